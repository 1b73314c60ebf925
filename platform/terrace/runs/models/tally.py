from django.db import models

from terrace.tenants.models import Tenant


class Tally(models.Model):
    """Part of what a tenant's runs did on a day in UTC. The day's figures are the sums of its rows.

    Each event adds a row, since a shared counter would make all of a tenant's runs wait for one lock.
    runs/figures.py merges the rows later.
    """

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    succeeded = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    # Rejected or canceled.
    stopped = models.IntegerField(default=0)
    # Plans that people approved, those of them that waited at most an hour, and the wait of all together.
    approved = models.IntegerField(default=0)
    approved_in_an_hour = models.IntegerField(default=0)
    seconds_to_approval = models.BigIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["tenant", "day"], name="tallies_by_day")]
