from django.db import models


class Placed(models.Model):
    """The inventory of objects that Terrace keeps in the cluster. Nothing outside it is ever changed or deleted."""

    # A tenant's or workspace's id. No foreign key: the row must outlive its owner until the object is removed.
    owner_id = models.UUIDField()
    tenant_id = models.UUIDField()
    kind = models.CharField(max_length=32)
    namespace = models.CharField(max_length=63, blank=True)
    name = models.CharField(max_length=253)
    uid = models.CharField(max_length=64, blank=True)
    # What was last seen in the cluster and what it was made from. The resync compares both.
    resource_version = models.CharField(max_length=64, blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    # For one of `outputTargets`: the keys of the labels and annotations that it was given, so that they can go again.
    added_metadata = models.JSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner_id", "kind", "namespace", "name"], name="one_row_per_placed_object")
        ]
        indexes = [models.Index(fields=["tenant_id", "kind", "namespace", "name"], name="placed_by_address")]

    @property
    def address(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name
