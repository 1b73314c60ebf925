"""How runs answer changes in the layers below, inside those changes' transactions."""

from django.dispatch import receiver

from terrace.accounts.models import User
from terrace.blobs.models import Blob
from terrace.core.errors import Conflict
from terrace.runs.actions import queue_run
from terrace.runs.lifecycle import move, unacknowledged_interruption
from terrace.runs.models import Run, Status
from terrace.runs.schemas import NewRun
from terrace.tenants.models import Tenant
from terrace.tenants.signals import tenant_deleting
from terrace.workspaces.models import Workspace
from terrace.workspaces.signals import inputs_changed, workspace_deleting


@receiver(inputs_changed)
def plan_again(workspace: Workspace, acting_user: User, **_: object) -> None:
    message = f"{acting_user.username} changed the workspace's source or variables."
    for run in workspace.runs.unfinished().filter(plan_only=False, applier_id=None):
        move(run, Status.SUPERSEDED, message, acting_user=acting_user)
    if workspace.spec.auto_plan:
        queue_run(workspace, NewRun(), acting_user=acting_user, trigger="change")


@receiver(workspace_deleting)
def cancel_runs(workspace: Workspace, acting_user: User, **_: object) -> None:
    for run in workspace.runs.unfinished():
        if run.is_spent:
            raise Conflict(f"Run {run.number} is applying. Let it end, or cancel it, before you delete the workspace.")
        move(run, Status.CANCELED, f"{acting_user.username} deleted the workspace.", acting_user=acting_user)


@receiver(tenant_deleting)
def release_runs(tenant: Tenant, **_: object) -> None:
    for pk in tenant.workspaces.values_list("pk", flat=True):
        workspace = Workspace.objects.lock(pk)
        if run := workspace.runs.unfinished().first():
            raise Conflict(f"{run} has not ended. Cancel it before you delete the tenant.")
        if run := unacknowledged_interruption(workspace):
            raise Conflict(
                f"{run} was interrupted, and may have left resources outside the state. Acknowledge it first."
            )
    blobs = Run.objects.filter(workspace__tenant=tenant).values_list("changes", "bundle")
    Blob.objects.filter(pk__in=[blob for pair in blobs for blob in pair if blob]).delete()
