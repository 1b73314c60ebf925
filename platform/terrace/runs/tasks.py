import logging
import threading
from collections import defaultdict
from contextlib import suppress

from django.conf import settings

from terrace.core.db.connection import NewerDatabase
from terrace.core.errors import NotFound
from terrace.core.measures import note_resync
from terrace.core.queue import Task, enqueue_on_commit, send, turn_at
from terrace.core.worker_task import worker_task
from terrace.executors.base import ExecutorError
from terrace.runs.actions import recount_approvals
from terrace.runs.artifacts import retention
from terrace.runs.fan_out import take_batch
from terrace.runs.figures import merge_tallies
from terrace.runs.jobs import supervision
from terrace.runs.models import Run, Runner
from terrace.runs.policy import judging, previews
from terrace.runs.recovery.restores import notice_restore, tell_witness
from terrace.runs.scheduling import dispatcher
from terrace.runs.secrets.forgetting import forget_needless_secrets
from terrace.runs.secrets.history import mask_history
from terrace.uploads.actions import prune_uploads
from terrace.workspaces.models import FanOut, Workspace

logger = logging.getLogger(__name__)
_masking = defaultdict[str, threading.Lock](threading.Lock)


@worker_task(Task.DISPATCH_RUNS)
def dispatch_runs(tenant_id: str) -> None:
    try:
        with turn_at(Task.DISPATCH_RUNS, tenant_id):
            runners = dispatcher.dispatch(tenant_id)
    except (ExecutorError, NewerDatabase) as error:
        logger.warning("The runs of tenant %s wait for the next resync: %s", tenant_id, error)
        return
    for runner_id in runners:
        enqueue_on_commit(Task.RECONCILE_RUNNER, runner_id)


@worker_task(Task.FAN_OUT)
def fan_out(tenant_id: str) -> None:
    with turn_at(Task.FAN_OUT, tenant_id):
        if take_batch(tenant_id):
            send(Task.FAN_OUT, tenant_id)


@worker_task(Task.RECONCILE_RUNNER)
def reconcile_runner(runner_id: str) -> None:
    try:
        supervision.reconcile_runner(runner_id)
    except ExecutorError as error:
        logger.warning("Runner %s waits for the next resync: %s", runner_id, error)


@worker_task(Task.RESYNC_RUNS)
def resync_runs() -> None:
    """Finds whatever is due, so that no lost message strands a run."""
    for tenant_id in dispatcher.tenants_with_work():
        enqueue_on_commit(Task.DISPATCH_RUNS, tenant_id, expires=settings.SWEEP_SECONDS)
    for tenant_id in FanOut.objects.values_list("tenant", flat=True).distinct():
        enqueue_on_commit(Task.FAN_OUT, tenant_id)
    for runner_id in Runner.objects.filter(gone=False).values_list("pk", flat=True):
        enqueue_on_commit(Task.RECONCILE_RUNNER, runner_id, expires=settings.SWEEP_SECONDS)
    for workspace_id in Workspace.objects.filter(exposed_secrets__isnull=False).values_list("pk", flat=True):
        enqueue_on_commit(Task.HIDE_SECRETS, workspace_id, expires=settings.SWEEP_SECONDS)
    # An approval also lapses with its giver's sign-on groups.
    with suppress(NotFound):
        recount_approvals(Run.objects.filter(approvals__user__sign_on_groups__isnull=False).distinct())
    try:
        notice_restore()
        tell_witness()
    except ExecutorError as error:
        logger.warning("The resync cannot tell whether the database was restored: %s", error)
    else:
        note_resync()


@worker_task(Task.JUDGE_PLANS)
def judge_plans(tenant_id: str) -> None:
    judging.judge_plans(tenant_id)


@worker_task(Task.PREVIEW_POLICIES)
def preview_policies(preview_id: str) -> None:
    previews.judge_preview(preview_id)


@worker_task(Task.RESYNC_POLICIES)
def resync_policies() -> None:
    judging.resync_policies()
    previews.resync_previews()


@worker_task(Task.HIDE_SECRETS)
def hide_secrets(workspace_id: str) -> None:
    # A long history outlasts many resyncs, and one thread is enough for it.
    if _masking[workspace_id].acquire(blocking=False):
        try:
            mask_history(workspace_id)
        finally:
            _masking[workspace_id].release()
    forget_needless_secrets(workspace_id)


@worker_task(Task.PRUNE)
def prune() -> None:
    if any([retention.prune(), prune_uploads(), merge_tallies()]):
        send(Task.PRUNE, delay=1)
