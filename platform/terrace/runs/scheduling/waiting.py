"""What a run waits for. The answer takes no query, so that a list can show it."""

from django.utils import timezone

from terrace.runs.models import NOT_STARTED, Kind, Run, Status, WaitingFor

SUSPENDED = "The workspace is suspended, so nothing starts."


def waiting_for(run: Run) -> WaitingFor | None:
    workspace = run.workspace
    if run.status in NOT_STARTED and workspace.awaits_adoption:
        return WaitingFor.ADOPTION
    if run.status == Status.WAITING_FOR_DEPENDENCY:
        return WaitingFor.DEPENDENCY
    if run.policy_wait and not run.is_final:
        return WaitingFor.POLICY
    if run.status not in (Status.QUEUED, Status.NEEDS_APPROVAL):
        return WaitingFor.RUNNER if run.runner_status else None
    if workspace.is_suspended:
        return WaitingFor.SUSPENDED
    if workspace.state_lock and run.kind == Kind.APPLY:
        return WaitingFor.LOCK
    if run.status == Status.NEEDS_APPROVAL:
        return WaitingFor.APPROVAL
    return WaitingFor.RETRY if run.not_before and run.not_before > timezone.now() else WaitingFor.TURN


def queued_message(run: Run) -> str:
    if run.workspace.is_suspended:
        return SUSPENDED
    return (run.kind == Kind.APPLY and run.workspace.lock_in_words) or "Waiting for its turn."
