from django.db import models
from django.db.models import Q

from terrace.core.db.fields import SealedJSONField
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace


class Inventory(models.Model):
    """Whether a workspace's sheets and components are up to date, and what its state and runs cannot tell."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    # Rises with each change, so that the worker never stores what it has worked out from an earlier one.
    revision = models.IntegerField(default=0)
    # When the resync should take it up. Null while it is up to date.
    due_at = models.DateTimeField(null=True)
    # The resources in the workspace's own backend, each as a `Resource`'s fields.
    in_backend = SealedJSONField(null=True)
    # The `digest_of` each key or source that was ever found to hold a secret, since an old state can be restored.
    hidden = SealedJSONField(null=True)
    # It has more resources than are listed.
    is_cut = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="due_inventories"),
            models.Index(fields=["workspace"], condition=Q(is_cut=True), name="cut_inventories"),
        ]


class Listed(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    # Copied from the workspace, so that one index both limits a list to some tenants and orders it.
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    # `TENANT WORKSPACE NUMBER`. Bytes sort alike in every database, whatever its locale.
    position = models.BinaryField()

    class Meta:
        abstract = True

    @staticmethod
    def position_in(workspace: Workspace, number: int) -> bytes:
        return f"{workspace.tenant.name} {workspace.name} {number:05}".encode()

    @property
    def names(self) -> tuple[str, str]:
        """Of the tenant and the workspace."""
        tenant, workspace, _ = bytes(self.position).decode().split(" ")
        return tenant, workspace


class Sheet(Listed):
    """Up to 100 resources of one workspace. A search finds sheets by their terms, and reads only those."""

    # A line for each resource: its address, type and provider, between tabs.
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["position"], name="sheets_in_order")]
        indexes = [models.Index(fields=["tenant", "position"], name="sheets_of_tenant")]


class Term(models.Model):
    """A piece of an address on a sheet. It is bytes, so that a plain index finds all that begin alike."""

    pk = models.CompositePrimaryKey("sheet_id", "text")
    sheet = models.ForeignKey(Sheet, models.CASCADE, related_name="+", db_index=False)
    text = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["text", "sheet"], name="sheets_by_term")]


class Kind(models.TextChoices):
    PROVIDERS = "providers"
    MODULES = "modules"
    ENGINES = "engines"


class Component(Listed):
    """A provider, a call of a module, or the engine."""

    kind = models.CharField(max_length=16, choices=Kind)
    source = models.TextField()
    version = models.TextField(blank=True)
    commit = models.CharField(max_length=64, blank=True)
    # A module's calls from the root, joined by dots. Empty for the workspace's own source.
    call = models.TextField(blank=True)
    # Only a run that failed, or that had targets, has applied it.
    partial = models.BooleanField(default=False)
    # What a search looks in, in lower case.
    words = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "position"], name="components_in_order")]
        indexes = [models.Index(fields=["tenant", "kind", "position"], name="components_of_tenant")]
