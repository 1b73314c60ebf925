"""What the end of a runner means for its run."""

from collections.abc import Collection

from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit, notify_waiters
from terrace.runs.follow_up import follow_up
from terrace.runs.jobs.results import note_external, record_results
from terrace.runs.models import Phase, Run, Runner
from terrace.runs.recovery.leftovers import note_leftovers
from terrace.runs.transitions import end_applied, end_canceled, end_failed, end_interrupted
from terrace.state.document import StateDocument
from terrace_protocol.calls import Outcome


def end_runner(
    runner: Runner,
    outcome: Outcome,
    message: str,
    external: StateDocument | None = None,
    sensitive_outputs: Collection[str] = (),
) -> None:
    """Call with the workspace's lock held. Only the first ending counts."""
    if runner.ended_at:
        return
    runner.ended_at = timezone.now()
    runner.save(update_fields=["ended_at"])
    run = runner.run
    if run.applier_id == runner.id:
        _end_apply(run, outcome, message, external, sensitive_outputs)
    elif run.awaits_plan:
        end_failed(run, message)
    elif runner.phase == Phase.APPLY:
        end_failed(run, f"Nothing was applied. {message}")
    else:
        # The plan is stored, so a second runner can apply it.
        notify_waiters(run.id)
        enqueue_on_commit(Task.DISPATCH_RUNS, run.workspace.tenant_id)
    follow_up(run)


def _end_apply(
    run: Run, outcome: Outcome, message: str, external: StateDocument | None, sensitive_outputs: Collection[str]
) -> None:
    if external:
        note_external(run, external)
    if outcome == Outcome.APPLIED:
        record_results(run, external, sensitive_outputs)
        end_applied(run)
    elif outcome == Outcome.INTERRUPTED:
        end_interrupted(run, message)
        note_leftovers(run)
    elif outcome == Outcome.STOPPED and run.canceled_by:
        end_canceled(run, f"Canceled by {run.canceled_by} during the apply. What had finished is in the state.")
    else:
        end_failed(run, message)
