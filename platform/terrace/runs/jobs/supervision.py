"""Starts runners, notices their death and bounds their time. Every step can be repeated."""

from uuid import UUID

from django.conf import settings
from django.db import transaction

from terrace.core.queue import Task, enqueue_on_commit, send
from terrace.core.schema import storable
from terrace.executors.base import ExecutorError, Life, Observation, Unstartable, executor
from terrace.runs.jobs.countdown import enter, has_run_out, is_silent
from terrace.runs.jobs.endings import end_runner
from terrace.runs.models import SUCCEEDED, WINDING_DOWN, Phase, Run, Runner, RunnerStatus, Stage, Status
from terrace.runs.models.job import runner_with_workspace
from terrace.runs.recovery.left_state import take_in_left_state
from terrace.runs.recovery.restores import notice_restore
from terrace.runs.scheduling.admission import launch_of
from terrace.runs.transitions import save
from terrace_protocol.calls import Outcome

# How many resyncs a waiting runner has to take up an approval before a second one is started.
HAND_OVER_RESYNCS = 2
# How long an ended runner has to send its last lines and exit by itself.
EXIT_SECONDS = 30
# Runners keep their own time limit. This much later the server steps in.
OVERTIME_SECONDS = 600
# How long a runner has to kill its engine and upload what that left.
KILL_SECONDS = 60
# How long an engine has to stop by itself, once its runner has been told.
STOP_SECONDS = 600
# How long a runner that is cut off from web has to come back and hand in its state.
UNREACHED_SECONDS = 7 * 24 * 3600
SILENT = (
    "The runner does not answer, but may still be applying. "
    "The workspace stays locked until its pod is known to be gone, or an admin breaks the lock."
)
# No watch tells of a pod that cannot start, and with a long period the resync would be slow to.
EARLY_LOOKS_SECONDS = (3, 8)
SUCCESSES = (*SUCCEEDED, Status.PLANNED)


def phase_seconds(run: Run) -> int:
    limit: int = settings.MAX_PHASE_SECONDS
    return min(run.workspace.spec.runner.timeout_seconds or limit, limit)


def start_seconds(run: Run) -> int:
    limit: int = settings.MAX_START_SECONDS
    return min(run.workspace.spec.runner.start_timeout_seconds or limit, limit)


def reconcile_runner(runner_id: UUID | str) -> None:
    runner = runner_with_workspace.first(runner_id)
    if runner is None or runner.gone:
        return
    # The row is read before the look: a runner that had claimed by then cannot be missing for want of a start.
    try:
        seen = executor().observe(runner.launch)
        if seen.gone and runner.claimed_at:
            take_in_left_state(runner)
        if runner.ended_at:
            _clean_up_runner(runner, seen)
        elif runner.claimed_at:
            _watch(runner, seen)
        else:
            _start_runner(runner, seen)
    except Unstartable as error:
        _end(runner, Outcome.FAILED, f"The runner cannot start: {error}")
    except ExecutorError as error:
        if runner.claimed_at or runner.ended_at:
            raise
        _still_starting(runner, str(error), is_late=_is_late_to_start(runner))


def _start_runner(runner: Runner, seen: Observation) -> None:
    if seen.life == Life.EXITED:
        _end(runner, Outcome.INTERRUPTED, f"The runner ended before it began work: {seen.reason}")
    elif seen.life == Life.MISSING and not _is_late_to_start(runner):
        notice_restore()
        if Runner.objects.filter(pk=runner.pk, ended_at=None).exists():
            executor().start(launch_of(runner))
            _look_again_soon(runner)
    else:
        # What was never made is not missing for a reason of its own. The run shows why it could not be made.
        reason = "" if seen.life == Life.MISSING else seen.reason
        _still_starting(runner, reason, is_late=_is_late_to_start(runner, is_running=seen.life == Life.RUNNING))


def _is_late_to_start(runner: Runner, *, is_running: bool = False) -> bool:
    """A runner that is running waits only for web, so an outage of web does not count against it."""
    return has_run_out(runner, Stage.STARTING, start_seconds(runner.run), needs_web=is_running)


def _look_again_soon(runner: Runner) -> None:
    for seconds in EARLY_LOOKS_SECONDS if settings.IN_CLUSTER_MODE else ():
        if 2 * seconds < settings.SWEEP_SECONDS / settings.RUN_RESYNCS_PER_RESYNC:
            send(Task.RECONCILE_RUNNER, runner.id, delay=seconds)


@transaction.atomic
def _still_starting(runner: Runner, reason: str, *, is_late: bool = False) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    if runner.claimed_at or runner.ended_at:
        return
    reason = storable(reason)[:2000]
    if is_late:
        cause = reason or runner.start_problem or f"it never reached {settings.RUNNER_URL}"
        end_runner(runner, Outcome.FAILED, f"The runner did not start in {start_seconds(runner.run)} s: {cause}")
    elif reason and reason != runner.start_problem:
        Runner.objects.filter(pk=runner.pk).update(start_problem=reason)
        _tell_at_once(runner.run, f"The runner cannot start yet: {reason}")


def _tell_at_once(run: Run, message: str) -> None:
    save(run, message)
    enqueue_on_commit(Task.RECONCILE_WORKSPACE, run.workspace_id)


def _watch(runner: Runner, seen: Observation) -> None:
    run = runner.run
    if seen.gone:
        _end(runner, Outcome.INTERRUPTED, f"The runner died: {seen.reason.rstrip('.')}.")
    elif run.apply_started:
        _watch_apply(runner)
    elif run.status == Status.APPLYING and runner.phase == Phase.PLAN:
        if has_run_out(runner, Stage.TAKING_OVER, HAND_OVER_RESYNCS * settings.SWEEP_SECONDS):
            _end(runner, Outcome.STOPPED, "The runner did not take up the approval.", only_as_seen=True)
    elif run.status == Status.NEEDS_APPROVAL:
        if has_run_out(runner, Stage.HOLDING, run.workspace.spec.runner.hold_seconds + EXIT_SECONDS, needs_web=False):
            _end(runner, Outcome.STOPPED, "The runner waited too long.", only_as_seen=True)
    elif has_run_out(runner, Stage.PLANNING, phase_seconds(run) + OVERTIME_SECONDS):
        _end(runner, Outcome.FAILED, f"The runner was not done in {phase_seconds(run)} s.", only_as_seen=True)


def _watch_apply(runner: Runner) -> None:
    """Only its certain death, or an admin, frees the workspace, however late it is."""
    run = runner.run
    is_ending = run.forced_at or runner.stage in WINDING_DOWN
    if is_ending or has_run_out(runner, Stage.APPLYING, phase_seconds(run) + OVERTIME_SECONDS):
        _wind_down(runner)
    if is_silent(runner) != (run.runner_status == RunnerStatus.SILENT) and not run.canceled_by:
        _note_silence(runner)


def _wind_down(runner: Runner) -> None:
    """Ends a runner that may hold state, through its directive for as long as that can work.

    The executor's `stop` is not for this: a deleted pod is killed after its grace period, even while web is away.
    """
    if runner.run.forced_at or (runner.stage == Stage.KILLING and not is_silent(runner)):
        if has_run_out(runner, Stage.KILLING, KILL_SECONDS):
            executor().kill(runner.launch)
    elif is_silent(runner):
        if has_run_out(runner, Stage.UNREACHED, UNREACHED_SECONDS):
            executor().kill(runner.launch)
    elif has_run_out(runner, Stage.STOPPING, STOP_SECONDS):
        enter(runner, Stage.KILLING, KILL_SECONDS)


@transaction.atomic
def _note_silence(runner: Runner) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    if not (runner.ended_at or runner.run.canceled_by):
        runner.run.runner_status, message = (RunnerStatus.SILENT, SILENT) if is_silent(runner) else ("", "Applying.")
        _tell_at_once(runner.run, message)


def _clean_up_runner(runner: Runner, seen: Observation) -> None:
    run = runner.run
    is_unwanted = run.status in SUCCESSES and run.workspace.spec.delete_completed_jobs
    if is_unwanted or (run.is_path_check and seen.gone):
        for each in run.runners.all():
            executor().discard(each.launch)
    if seen.gone:
        executor().release(runner.launch, seen)
        Runner.objects.filter(pk=runner.pk).update(gone=True)
    elif run.applier_id == runner.id and not runner.has_finished:
        # Its lock was broken, so another apply may begin: its engine must stop even if no directive reaches it.
        if is_silent(runner):
            executor().interrupt(runner.launch, UNREACHED_SECONDS)
        _wind_down(runner)
    elif not runner.claimed_at or has_run_out(runner, Stage.EXITING, EXIT_SECONDS, needs_web=False):
        executor().stop(runner.launch)


@transaction.atomic
def _end(runner: Runner, outcome: Outcome, message: str, *, only_as_seen: bool = False) -> None:
    """A runner that may be alive is ended only if its run has not moved on, for it may have begun to apply."""
    current = Runner.lock(runner.run_id, runner.pk)
    if not only_as_seen or current.run.revision == runner.run.revision:
        end_runner(current, outcome, storable(message)[:2000])
