from django.dispatch import receiver

from terrace.blobs.models import Blob
from terrace.core.errors import Conflict
from terrace.state.actions import remember_secrets
from terrace.state.models import StateVersion, resource_count
from terrace.tenants.models import Tenant
from terrace.tenants.signals import tenant_deleting
from terrace.workspaces.inputs import inputs_of, secrets_in
from terrace.workspaces.models import Workspace
from terrace.workspaces.signals import inputs_changed


@receiver(inputs_changed)
def note_secrets(workspace: Workspace, **_: object) -> None:
    remember_secrets(workspace, secrets_in(inputs_of(workspace)))


@receiver(tenant_deleting)
def release_state(tenant: Tenant, **_: object) -> None:
    for pk in tenant.workspaces.values_list("pk", flat=True):
        workspace = Workspace.objects.lock(pk)
        if count := resource_count(workspace):
            remedy = "Create it again and destroy them" if workspace.deleted_at else "Destroy them"
            raise Conflict(f"The state of {workspace.name} holds {count} resource(s). {remedy} first.")
    blobs = list(StateVersion.objects.filter(workspace__tenant=tenant).values_list("blob", flat=True))
    Blob.objects.filter(pk__in=blobs).delete()
