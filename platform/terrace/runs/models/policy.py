"""What policy sets have made of a run's plan."""

from django.db import models

from terrace.accounts.models import User
from terrace.core.db.fields import SealedJSONField
from terrace.runs.models.run import Run


class Verdict(models.Model):
    """Of one version of one set, on the run's one plan. The set is no foreign key, so that the verdict outlives it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="verdicts", db_index=False)
    set_id = models.UUIDField()
    set_name = models.CharField(max_length=253)
    set_sha256 = models.CharField(max_length=64)
    is_platform = models.BooleanField()
    # Each is a Result. A message can quote any value of the plan.
    results = SealedJSONField()
    # The strictest enforcement among the denials and errors. Empty if there is none.
    effect = models.CharField(max_length=16, blank=True)
    overridden_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    override_reason = models.TextField(blank=True)
    overridden_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-is_platform", "set_name"]
        constraints = [models.UniqueConstraint(fields=["run", "set_id"], name="one_verdict_per_set")]
