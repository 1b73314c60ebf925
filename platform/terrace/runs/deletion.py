"""A deletion that destroys first: its start, its end, and the two ways out of it."""

from django.db import transaction
from django.utils import timezone

from terrace.accounts.models import User, stand_in
from terrace.core.errors import Conflict
from terrace.core.queue import Task, enqueue_on_commit
from terrace.outputs.actions import record_outputs
from terrace.outputs.sharing import publish_shares
from terrace.runs.api.schemas import NewRun
from terrace.runs.gates import Wait
from terrace.runs.gates.approvals import unacknowledged_interruption
from terrace.runs.gates.state_identity import BACKEND
from terrace.runs.models import Kind, Run, Trigger
from terrace.runs.models.run import WaitingFor
from terrace.runs.queueing import inputs_changed, queue_run
from terrace.runs.transitions import end_canceled, save
from terrace.state.models import resource_count
from terrace.tenants.models import Role
from terrace.workspaces.graph import Graph
from terrace.workspaces.models import Workspace, workspace_deleting


def begin_deletion(workspace: Workspace, acting_user: User) -> None:
    is_applying = workspace.runs.unfinished().exclude(applier_id=None).exists()
    is_empty = is_known_empty(workspace) and not wait_for_certainty(workspace)
    if is_applying or not is_empty or Graph(workspace.tenant_id).descendants(workspace.name):
        queue_run(workspace, NewRun(), acting_user=acting_user, trigger=Trigger.DELETION)
        workspace.refresh_from_db()
    else:
        _finish(workspace, acting_user)


def finish_deletion(run: Run) -> None:
    # A script that replaces a step can succeed without destroying anything.
    if left := resource_count(run.workspace):
        save(run, f"{run.status_message} The state still holds {left} resource(s), so the workspace stays.")
    else:
        _finish(run.workspace, stand_in(run.actor))


def is_known_empty(workspace: Workspace) -> bool:
    """Only a run can tell what a backend of the workspace's own holds."""
    if workspace.awaits_adoption or workspace.external_state or resource_count(workspace):
        return False
    if BACKEND in workspace.state_identity:
        return True
    elsewhere = workspace.runs.exclude(kind=Kind.SPECULATIVE, variable_keys=[]).exclude(backend__in=["", "local"])
    return not (workspace.spec.backend.strip() or elsewhere.exists())


def wait_for_certainty(workspace: Workspace) -> Wait | None:
    """A deletion waits while resources may exist that no destroy would find."""
    if run := unacknowledged_interruption(workspace):
        doubt = f"Run {run.number} was interrupted, and may have left resources outside the state."
        return Wait(WaitingFor.DEPENDENCY, f"{doubt} Acknowledge it first.")
    if workspace.review_reason and is_known_empty(workspace):
        remedy = "It is empty, so nothing can be destroyed. An admin can abandon the workspace."
        return Wait(WaitingFor.DEPENDENCY, f"{workspace.review_reason} {remedy}")
    return None


@transaction.atomic
def abandon_workspace(workspace: Workspace, *, acting_user: User) -> None:
    """Finish the deletion without the destroy. The state stays."""
    workspace.tenant.require(acting_user, Role.ADMIN, "abandon resources that were to be destroyed")
    retire(_lock_deleting(workspace), acting_user)


@transaction.atomic
def keep_workspace(workspace: Workspace, *, acting_user: User) -> None:
    """Call the deletion off."""
    workspace.tenant.require(acting_user, Role.EDITOR, "call a deletion off")
    workspace = _lock_deleting(workspace)
    workspace.require_owner(acting_user)
    if run := workspace.runs.unfinished().filter(deleting=True).exclude(applier_id=None).first():
        raise Conflict(f"Run {run.number} is destroying the resources. Cancel it first.")
    workspace.deleting_at = None
    workspace.save(update_fields=["deleting_at"])
    workspace.tenant.audit(acting_user, "workspace.keep", workspace.name)
    inputs_changed(workspace, acting_user)


def retire(workspace: Workspace, acting_user: User, *, destroyed: bool = False) -> None:
    """Call under the workspace's lock. The state stays, but a new workspace of this name gives its own variables."""
    require_unlocked(workspace)
    for run in workspace.runs(manager="objects").filter(finished_at=None):
        if run.apply_started:
            raise Conflict(f"Run {run.number} is applying. Let it end, or cancel it, before you delete the workspace.")
        end_canceled(run, f"{acting_user.username} deleted the workspace.", acting_user)
    workspace_deleting.send(Workspace, workspace=workspace)
    action = "workspace.abandon" if workspace.deleting_at and not destroyed else "workspace.delete"
    workspace.deleted_at, workspace.deleting_at, workspace.secrets = timezone.now(), None, {}
    workspace.save(update_fields=["deleted_at", "deleting_at", "secrets"])
    publish_shares(workspace)
    workspace.tenant.audit(acting_user, action, workspace.name, destroyed=destroyed)
    enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)
    enqueue_on_commit(Task.DISPATCH_RUNS, workspace.tenant_id)
    enqueue_on_commit(Task.HIDE_SECRETS, workspace.id)


def require_unlocked(workspace: Workspace) -> None:
    if workspace.state_lock:
        raise Conflict(f"Unlock the workspace before you delete it. {workspace.lock_in_words}")


def _lock_deleting(workspace: Workspace) -> Workspace:
    workspace = Workspace.objects.lock_live(workspace.pk)
    if not workspace.deleting_at:
        raise Conflict(f"The workspace {workspace.name} is not being deleted.")
    return workspace


def _finish(workspace: Workspace, acting_user: User) -> None:
    record_outputs(workspace, {}, destroyed=True, secrets=[])
    retire(workspace, acting_user, destroyed=True)
