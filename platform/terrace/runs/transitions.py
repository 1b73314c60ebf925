"""Every change of a run's status. Callers hold the workspace's lock."""

from datetime import datetime

from django.utils import timezone

from terrace.accounts.models import User
from terrace.audit.models import SYSTEM
from terrace.core.measures import PHASE_DURATION, QUEUE_WAIT
from terrace.core.queue import Task, enqueue_on_commit, notify_waiters
from terrace.runs.artifacts.evidence import note_outcome
from terrace.runs.artifacts.json_plans import drop_needless_json_plans
from terrace.runs.artifacts.retention import drop_needless_bundles
from terrace.runs.figures import count_move
from terrace.runs.gates.approvals import forget_authors
from terrace.runs.models import NEXT, Kind, Run, RunnerStatus, Status
from terrace.runs.models.run import unfinished_runs
from terrace.runs.readiness import RunEffect, after_run
from terrace.runs.secrets.forgetting import note_kept_secrets
from terrace.runs.signals import run_ended, run_moved, wait_changed
from terrace.runs.workspace_status import report_latest_run, set_readiness
from terrace_protocol.summary import counts_in_words

# No dispatch is needed: an unattended apply keeps its runner, and the dispatcher itself releases held runs.
WITHOUT_DISPATCH = ((Status.PLANNING, Status.APPLYING), (Status.WAITING_FOR_DEPENDENCY, Status.QUEUED))


def hold(run: Run, message: str) -> None:
    _move(run, Status.WAITING_FOR_DEPENDENCY, message)


def release(run: Run, message: str) -> None:
    _move(run, Status.QUEUED, message)


def start_planning(run: Run) -> None:
    _move(run, Status.PLANNING, "Starting the runner.")


def await_approval(run: Run, message: str) -> None:
    _move(run, Status.NEEDS_APPROVAL, message)


def keep_waiting(run: Run, message: str) -> None:
    save(run, message)
    wait_changed.send(Run, run=run)


def start_applying(run: Run, message: str) -> None:
    _move(run, Status.APPLYING, message)
    _supersede_drift_check(run)


def end_planned(run: Run, message: str) -> None:
    _move(run, Status.PLANNED, message)


def end_unchanged(run: Run, message: str) -> None:
    _move(run, Status.NO_CHANGES, message)
    if run.kind == Kind.APPLY:
        _supersede_drift_check(run)


def end_applied(run: Run) -> None:
    _move(run, Status.APPLIED, f"Applied: {counts_in_words(run.summary or {}, applied=True)}.")


def end_rejected(run: Run, message: str, acting_user: User, comment: str) -> None:
    _move(run, Status.REJECTED, message, acting_user, comment=comment)


def end_canceled(run: Run, message: str, acting_user: User | None = None, **details: str) -> None:
    _move(run, Status.CANCELED, message, acting_user, **details)


def end_superseded(run: Run, message: str, acting_user: User | None = None) -> None:
    _move(run, Status.SUPERSEDED, message, acting_user)


def end_failed(run: Run, message: str) -> None:
    _move(run, Status.FAILED, message)


def end_interrupted(run: Run, message: str) -> None:
    _move(run, Status.INTERRUPTED, f"{message} Resources may be missing from the state.")


def save(run: Run, message: str | None = None) -> None:
    """Stores a change, and tells the workspace's status and everyone who waits."""
    if message is not None:
        run.status_message = message
    run.revision += 1
    run.save()
    if run.kind == Kind.APPLY:
        report_latest_run(run.workspace)
    notify_waiters(run.id)


def is_audited(run: Run) -> bool:
    """Nothing prunes the audit log, so it gets what a scheduled drift check changes, and not each check."""
    is_scheduled = run.kind == Kind.DRIFT_CHECK and run.actor == SYSTEM and not run.canceled_by
    return not (is_scheduled or run.is_path_check)


def _move(run: Run, status: Status, message: str, acting_user: User | None = None, **details: str) -> None:
    """`details` go into the audit log, if the status is final."""
    if status not in NEXT[run.status]:
        raise AssertionError(f"A run cannot go from {run.status} to {status}.")
    now = timezone.now()
    if not run.is_path_check:
        _measure(run, status, now)
    count_move(run, status, now)
    needs_dispatch = status != Status.PLANNING and (run.status, status) not in WITHOUT_DISPATCH
    run.status, run.status_changed_at, run.status_message = status, now, message
    run.runner_status = RunnerStatus.STARTING if status in (Status.PLANNING, Status.APPLYING) else ""
    if status == Status.PLANNING:
        run.started_at = now
    if run.is_final:
        _close(run)
        if is_audited(run):
            run.audit(acting_user, f"run.{status}", **details)
    save(run)
    if run.is_final and run.plan_json_id:
        drop_needless_json_plans(run.workspace)
        # A later save must not point to the one that is gone.
        run.refresh_from_db(fields=["plan_json"])
    if needs_dispatch:
        enqueue_on_commit(Task.DISPATCH_RUNS, run.workspace.tenant_id)
    if not run.is_path_check:
        run_moved.send(Run, run=run)
    if run.is_final:
        run_ended.send(Run, run=run)


def _measure(run: Run, status: Status, now: datetime) -> None:
    if status == Status.PLANNING:
        QUEUE_WAIT.observe(max((now - (run.not_before or run.status_changed_at)).total_seconds(), 0))
    elif run.status in (Status.PLANNING, Status.APPLYING):
        PHASE_DURATION.observe((now - run.status_changed_at).total_seconds(), run.status)


def _close(run: Run) -> None:
    run.finished_at = run.status_changed_at
    if run.status not in (Status.NO_CHANGES, Status.PLANNED):
        run.policy_wait = ""
    for runner in run.runners.filter(ended_at=None):
        runner.ended_at = run.finished_at
        runner.save(update_fields=["ended_at"])
        enqueue_on_commit(Task.RECONCILE_RUNNER, runner.id)
    if run.kind == Kind.APPLY:
        _settle_workspace(run)
        note_outcome(run)
        drop_needless_bundles(run)
    if not run.is_path_check:
        note_kept_secrets(run)


def _settle_workspace(run: Run) -> None:
    workspace = run.workspace
    set_readiness(workspace, after_run(workspace.readiness, RunEffect.of(run)))
    if not run.is_complete:
        return
    if run.status == Status.APPLIED:
        forget_authors(run)
    if workspace.inherits_state and run.status in (Status.APPLIED, Status.NO_CHANGES):
        workspace.save_fields(inherits_state=False)
    # A review reason that arose during an unattended apply has been seen by nobody.
    if workspace.review_reason and (run.status == Status.NO_CHANGES or run.approvals.exists()):
        workspace.review_reason, workspace.has_run_elsewhere = "", False
        workspace.save(update_fields=["review_reason", "has_run_elsewhere"])


def _supersede_drift_check(run: Run) -> None:
    """From here on, an open check has the wrong code, or reads resources that are changing."""
    for check in unfinished_runs(run.workspace, Kind.DRIFT_CHECK):
        end_superseded(check, f"Run {run.number} came after the code that this check was to plan.")
