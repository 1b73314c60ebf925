"""What stands between a plan and its apply. The end of a plan, an approval and the start of an apply all ask here."""

from collections.abc import Callable
from dataclasses import dataclass

from terrace.accounts.models import User
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.gates.policies import JUDGING, PolicyStatus, objection_in_words
from terrace.runs.gates.state_identity import unconfirmed_change
from terrace.runs.models import Run, Status, WaitingFor
from terrace.runs.scheduling.upstream_outputs import changed_upstream
from terrace.runs.scheduling.waiting import SUSPENDED
from terrace.state.models import current_state
from terrace.workspaces.models import Adoption

STATE_TURNED_UP = "The plan was made without a state that has turned up since."


@dataclass(frozen=True)
class Wait:
    """The plan is good, but may not be applied yet."""

    reason: WaitingFor
    message: str


@dataclass(frozen=True)
class Refuse:
    """The plan may never be applied."""

    message: str
    # A newer plan is to take its place, so the run has not failed.
    is_stale: bool = False
    # Nothing else would queue that plan.
    needs_repeat: bool = False


Obstacle = Wait | Refuse


def stale_gate(run: Run) -> Refuse | None:
    workspace = run.workspace
    if run.inputs_revision != workspace.inputs_revision:
        return Refuse("The workspace's source or variables changed.", is_stale=True)
    if not run.deleting and (upstream := changed_upstream(workspace)):
        return Refuse(f"The outputs of {upstream} changed.", is_stale=True)
    if has_state_changed(run):
        return Refuse("The workspace's state changed.", is_stale=True)
    if workspace.adoption == Adoption.WAITING:
        return Refuse(STATE_TURNED_UP, is_stale=True, needs_repeat=True)
    return None


def backend_gate(run: Run) -> Refuse | None:
    return Refuse(change.detail) if (change := unconfirmed_change(run)) else None


def policy_gate(run: Run) -> Obstacle | None:
    status = PolicyStatus(run)
    if denying := status.with_effect("mandatory"):
        return Refuse(objection_in_words(denying))
    if status.unjudged:
        return Wait(WaitingFor.POLICY, JUDGING)
    if waiting := status.awaiting_override:
        admin = "a platform administrator" if waiting[0].is_platform else "an admin of the tenant"
        return Wait(WaitingFor.POLICY, f"{objection_in_words(waiting)} It waits for {admin} to override that.")
    return None


def lock_gate(run: Run) -> Wait | None:
    return Wait(WaitingFor.LOCK, run.workspace.lock_in_words) if run.workspace.state_lock else None


def confirmation_gate(run: Run) -> Wait | None:
    message = f"Waiting for {run.actor} to say yes on the command line."
    return Wait(WaitingFor.APPROVAL, message) if run.awaits_confirmation else None


def approval_gate(run: Run) -> Wait | None:
    status = ApprovalStatus(run)
    return Wait(WaitingFor.APPROVAL, status.message()) if status.missing else None


Gate = Callable[[Run], Obstacle | None]
# A plan without changes passes only these, since it records outputs and applies nothing.
VALIDITY_GATES: tuple[Gate, ...] = (stale_gate, backend_gate)
# People may approve a plan that these still hold.
CONSENT_GATES: tuple[Gate, ...] = (confirmation_gate, approval_gate)
GATES: tuple[Gate, ...] = (*VALIDITY_GATES, policy_gate, lock_gate, *CONSENT_GATES)


def first_obstacle(run: Run, gates: tuple[Gate, ...] = GATES) -> Obstacle | None:
    return next(filter(None, (gate(run) for gate in gates)), None)


def waiting_message(run: Run) -> str:
    """Of a run that needs approval."""
    obstacle = first_obstacle(run, (policy_gate, confirmation_gate))
    return obstacle.message if obstacle else ApprovalStatus(run).message()


def obstacle_to_approval(run: Run, user: User) -> Obstacle | None:
    """What keeps this person from approving now. Once a relaxed rule is met, whoever has approved can confirm."""
    if run.status != Status.NEEDS_APPROVAL:
        return Refuse("The run does not wait for approval.")
    status = ApprovalStatus(run)
    if barred := status.bar_on(user):
        return Refuse(barred.detail)
    if obstacle := first_obstacle(run, tuple(gate for gate in GATES if gate not in CONSENT_GATES)):
        return obstacle
    if run.awaits_confirmation and any(vote.approval.user_id == user.id for vote in status.votes):
        return confirmation_gate(run)
    if status.missing and any(vote.approval.user_id == user.id for vote in status.votes):
        message = f"You have approved this plan already. It needs {status.missing} more from other people."
        return Wait(WaitingFor.APPROVAL, message)
    return Wait(WaitingFor.SUSPENDED, SUSPENDED) if run.workspace.is_suspended else None


def would_apply_unattended(run: Run) -> bool:
    """Once the policies let it pass. An override is no approval, so this holds only for a plan that needs none."""
    if run.workspace.is_suspended or ApprovalStatus(run).need_without_waiting.people:
        return False
    return not first_obstacle(run, tuple(gate for gate in GATES if gate not in (policy_gate, approval_gate)))


def has_state_changed(run: Run) -> bool:
    state = current_state(run.workspace)
    return run.planned_state_id != (state.id if state else None)
