"""Copies the latest run into its workspace's row, so that the status and the fleet read one table."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet, Subquery
from django.db.models.functions import Coalesce, Least

from terrace.core.conditions import timestamp
from terrace.core.db.precompiled import precompiled
from terrace.core.queue import Task, enqueue_on_commit
from terrace.runs.models import HOLDS_WORKSPACE, SUCCEEDED, Kind, Run, Status
from terrace.workspaces.models import RunStatus, Workspace

WORKSPACE_STATUS: dict[str, RunStatus] = {
    Status.QUEUED: RunStatus.STARTED,
    Status.WAITING_FOR_DEPENDENCY: RunStatus.WAITING_FOR_DEPENDENCY,
    Status.NEEDS_APPROVAL: RunStatus.WAITING_FOR_APPROVAL,
    **dict.fromkeys([Status.PLANNING, Status.APPLYING], RunStatus.RUNNING),
    **dict.fromkeys(SUCCEEDED, RunStatus.COMPLETED),
    **dict.fromkeys([Status.REJECTED, Status.CANCELED, Status.FAILED, Status.INTERRUPTED], RunStatus.FAILED),
}
PASSING = (RunStatus.STARTED, RunStatus.RUNNING)
# A short run is over before its custom resource would say that it is under way.
PASSING_SECONDS = 2


def _reported(workspace_id: UUID) -> QuerySet[Run]:
    own = Run.objects.filter(workspace=workspace_id, kind=Kind.APPLY).exclude(status=Status.SUPERSEDED)
    return own.only("number", "status", "status_message", "started_at", "finished_at", "summary")


@precompiled
def _unfinished(workspace_id: UUID) -> QuerySet[Run]:
    return _reported(workspace_id).filter(finished_at=None)


@precompiled
def _last_two_finished(workspace_id: UUID) -> QuerySet[Run]:
    own = _reported(workspace_id)
    # By number, since the clock may have been set back. But a run can end while an earlier one is still at work,
    # so from the last that started onwards, the time decides.
    last_started = Subquery(own.exclude(started_at=None).order_by("-number").values("number")[:1])
    newest_first = (Least("number", Coalesce(last_started, 0)).desc(), "-finished_at")
    return own.exclude(finished_at=None).order_by(*newest_first)[:2]


def report_latest_run(workspace: Workspace) -> None:
    unfinished = sorted(_unfinished(workspace.id), key=lambda run: (run.status not in HOLDS_WORKSPACE, run.number))
    latest = [*unfinished[:1], *_last_two_finished(workspace.id)]
    status, report = "", dict[str, Any]()
    if latest:
        run = latest[0]
        status = WORKSPACE_STATUS[run.status]
        report = {
            "currentRunId": str(run.id),
            "previousRunId": str(latest[1].id) if len(latest) > 1 else "",
            "message": run.status_message,
            "startTime": timestamp(run.started_at),
            "completionTime": timestamp(run.finished_at),
            **({"summary": run.summary} if run.summary else {}),
        }
    if (status, report) != (workspace.run_status, workspace.run_report):
        # An earlier run's result must go at once, or `kubectl wait` would take it for this one's.
        is_passing = status in PASSING and workspace.run_status in ("", *PASSING)
        # A run under way changes its message often, so that is left to the resync.
        before = (workspace.run_status, workspace.run_report.get("currentRunId"))
        is_progress = is_passing and before == (status, report["currentRunId"])
        workspace.run_status, workspace.run_report = status, report
        workspace.save(update_fields=["run_status", "run_report"])
        if not is_progress:
            enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id, delay=PASSING_SECONDS if is_passing else None)


def set_readiness(workspace: Workspace, readiness: str) -> None:
    if readiness != workspace.readiness:
        workspace.readiness = readiness
        workspace.save(update_fields=["readiness"])
        # Otherwise the change of the run's status brings the custom resource up to date.
        if workspace.run_status == RunStatus.COMPLETED:
            enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)
