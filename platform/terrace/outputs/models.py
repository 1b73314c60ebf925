from typing import Any

from django.db import models

from terrace.core import exact_json
from terrace.core.db.fields import SealedBytesField, SealedJSONField
from terrace.workspaces.models import Workspace


class OutputSet(models.Model):
    """A workspace's outputs as of its last run that succeeded."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="output_set")
    # JSON text, so that numbers keep their digits: {name: {value, type, sensitive}}.
    document = SealedBytesField()
    # After a destroy there is no Secret; with no outputs there is an empty one.
    destroyed = models.BooleanField(default=False)
    revision = models.IntegerField(default=0)

    @property
    def outputs(self) -> dict[str, dict[str, Any]]:
        return dict(exact_json.loads(self.document))


class Restarts(models.TextChoices):
    # Data is being written, or a workload has yet to be restarted. The resync tries again.
    DUE = "due"
    SETTLED = "settled"
    # The installation lacks the right.
    OFF = "off"


class ConsumedObject(models.Model):
    """A Secret or ConfigMap with `restartConsumers`, and the workloads that use it. Only delivery writes it."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="consumed_objects")
    # The workspace's, so that a resync finds what is due without reading any workspace.
    tenant_id = models.UUIDField()
    kind = models.CharField(max_length=16)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    restarts = models.CharField(max_length=8, choices=Restarts, default=Restarts.DUE)
    # Of the data that was last `delivered`, and of the data that a worker is `writing`. Empty for no object.
    digests = SealedJSONField()
    # When the data last changed. It names that change in the annotation of each restarted workload.
    changed_at = models.DateTimeField(null=True)
    # Nobody has listed the workloads since that change, so all of them are owed a restart.
    owes_all = models.BooleanField(default=False)
    # Each is a Workload of outputs/consumers.py, as of `listed_at`.
    workloads = models.JSONField(default=list)
    listed_at = models.DateTimeField(null=True)
    # Why the last attempt to list them failed.
    problem = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "kind", "namespace", "name"], name="one_row_per_consumed")
        ]
        indexes = [models.Index(fields=["tenant_id", "restarts"], name="restarts_of_tenant")]

    @property
    def address(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name
