"""What follows a run's end. Call it in the transaction that may have ended the run."""

from terrace.runs.deletion import finish_deletion
from terrace.runs.gates import Refuse
from terrace.runs.models import SUCCEEDED, Kind, Run, Status
from terrace.runs.queueing import follow_set_edits, queue_remainder, queue_retry, repeat_for_new_state
from terrace.runs.transitions import end_failed, end_superseded, save


def follow_up(run: Run) -> None:
    if run.kind != Kind.APPLY or not run.is_final:
        return
    if run.deleting and run.status in SUCCEEDED and run.workspace.deleting_at:
        finish_deletion(run)
    if run.status == Status.FAILED:
        queue_retry(run)
    if run.is_partial and run.status not in (Status.SUPERSEDED, Status.INTERRUPTED):
        queue_remainder(run)


def end_refused(run: Run, refusal: Refuse) -> None:
    if refusal.is_stale and run.workspace.set_edits:
        # What an edit queues depends on the run that it finds: a destroy that someone asked for is repeated.
        save(run)
        follow_set_edits(run.workspace)
        run.refresh_from_db()
        if run.is_final:
            return
    (end_superseded if refusal.is_stale else end_failed)(run, refusal.message)
    if refusal.needs_repeat:
        repeat_for_new_state(run, refusal.message)
