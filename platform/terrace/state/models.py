import uuid

from django.db import models
from django.dispatch import Signal

from terrace.blobs.models import Blob
from terrace.core.db.fields import SealedJSONField
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import Conflict, NotFound
from terrace.state.document import NotAState, StateDocument, parse_state
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace

# Sent inside the transaction, with the `version` that is now current.
state_saved = Signal()


class VersionOrigin(models.TextChoices):
    RUN = "run"
    BACKEND = "backend"
    UPLOAD = "upload"
    RESTORE = "restore"
    ADOPTION = "adoption"


class StateVersion(models.Model):
    """One state file, as it was uploaded. The newest that is not set aside is current."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="state_versions")
    number = models.IntegerField()
    blob = models.OneToOneField(Blob, models.CASCADE, related_name="+")
    serial = models.BigIntegerField(null=True)
    lineage = models.CharField(max_length=200, blank=True)
    resource_count = models.IntegerField(default=0)
    # Why it cannot be current. Such a file may be the only record of real resources, so it is kept.
    set_aside = models.TextField(blank=True)
    # Values of sensitive variables, present or past, that occur in the file. Later plans would print them.
    secrets = SealedJSONField(default=list)
    run_id = models.UUIDField(null=True)
    created_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(auto_now_add=True)
    origin = models.CharField(
        max_length=16, choices=VersionOrigin, default=VersionOrigin.RUN, db_default=VersionOrigin.RUN.value
    )
    # The number of the version that it repeats.
    restored_from = models.IntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "number"], name="one_state_per_number")]

    def read(self) -> StateDocument:
        try:
            return parse_state(self.blob.mapped())
        except NotAState as error:
            raise Conflict(f"Version {self.number} can only be downloaded: {error}.") from None


def find_version(workspace: Workspace, id: uuid.UUID) -> StateVersion:
    if version := workspace.state_versions.select_related("blob").filter(pk=id).first():
        return version
    raise NotFound(f"The workspace {workspace.name} has no state version {id}.")


def current_state(workspace: Workspace) -> StateVersion | None:
    if version := _current.first(workspace.id):
        version.workspace = workspace
    return version


@precompiled
def _current(workspace_id: uuid.UUID) -> models.QuerySet[StateVersion]:
    versions = StateVersion.objects.filter(workspace=workspace_id, set_aside="")
    return versions.select_related("blob").order_by("-number")[:1]


def resource_count(workspace: Workspace) -> int:
    if workspace.external_state:
        return int(workspace.external_state["resourceCount"])
    state = current_state(workspace)
    return state.resource_count if state else 0


def retained_states(tenant: Tenant) -> models.QuerySet[Workspace]:
    """The deleted workspaces whose `resource_count` is not zero, the latest first."""
    versions = StateVersion.objects.filter(workspace=models.OuterRef("pk"), set_aside="").order_by("-number")
    deleted = tenant.workspaces.exclude(deleted_at=None).alias(
        held=models.Subquery(versions.values("resource_count")[:1])
    )
    holding = models.Q(external_state__isnull=True, held__gt=0) | models.Q(external_state__resourceCount__gt=0)
    return deleted.filter(holding).order_by("-deleted_at")
