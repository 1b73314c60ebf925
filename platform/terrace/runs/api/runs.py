from collections.abc import Callable
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpResponseBase, StreamingHttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.content import mapped
from terrace.core.errors import Invalid
from terrace.core.http.api import body, count, flag, page, route
from terrace.core.http.messages import json_response
from terrace.runs import actions, deletion
from terrace.runs.api import activity, review
from terrace.runs.api.schemas import ApprovalInfo, Approve, Cancel, NewRun, Reason, RunInfo, Trigger
from terrace.runs.artifacts.logs import stream_log
from terrace.runs.artifacts.plans import Plan, read_plan
from terrace.runs.artifacts.provenance import VariablesByKey, variables_of
from terrace.runs.artifacts.uploaded import upload_of, with_uploads
from terrace.runs.models import Kind, Run, Status
from terrace.runs.policy.overrides import Override, override
from terrace.runs.queueing import queue_run
from terrace.runs.recovery.leftovers import leftovers_of
from terrace.runs.scheduling.waiting import waiting_for
from terrace.runs.secrets.history import find_run
from terrace.workspaces.api import WORKSPACE, find_workspace

STATUS_FILTER = [
    OpenApiParameter("status", str, enum=Status.values),
    OpenApiParameter("driftChecks", bool, description="List drift checks instead of the other runs."),
]


def present(run: Run) -> RunInfo:
    went_wrong = run.status in (Status.FAILED, Status.INTERRUPTED)
    approvals = [
        ApprovalInfo(user=item.user.username, at=item.at, comment=item.comment) for item in run.approvals.all()
    ]
    derived = {
        "tenant": run.workspace.tenant.name,
        "workspace": run.workspace.name,
        "url": f"{settings.PUBLIC_URL}/runs/{run.id}/",
        "message": run.status_message if went_wrong else run.message or run.status_message,
        "note": run.message,
        "waiting_for": waiting_for(run),
        "trigger": Trigger(
            kind=run.trigger, actor=run.actor, commit=run.commit, base_commit=run.base_commit, url=run.link
        ),
        "upload": upload_of(run),
        "plan_digest": run.plan_digest or None,
        "approvals": approvals,
        "leftovers": leftovers_of(run),
    }
    stored = {name: getattr(run, name) for name in RunInfo.model_fields if name not in derived}
    return RunInfo.model_validate(stored | derived)


def list_runs(request: Request, runs: QuerySet[Run], ordering: str) -> Response:
    runs = runs.filter(kind=Kind.DRIFT_CHECK) if flag(request, "driftChecks") else runs.exclude(kind=Kind.DRIFT_CHECK)
    if status := request.query_params.get("status"):
        if status not in Status.values:
            raise Invalid({"status": f"must be one of {', '.join(Status.values)}"})
        runs = runs.filter(status=status)
    return page(request, with_uploads(runs).prefetch_related("approvals__user"), ordering, present)


def with_reason(action: Callable[..., Run], request: Request, pk: UUID) -> Response:
    run = action(find_run(user_of(request), pk), Reason.parse(body(request)).comment, acting_user=user_of(request))
    return Response(present(run).as_json())


def log_response(run: Run, offset: str) -> StreamingHttpResponse:
    start = min(count(offset, "offset"), run.log_size)
    headers = {"X-Next-Offset": str(run.log_size), "Cache-Control": "no-store"}
    content = stream_log(run.id, start, run.log_size)
    return StreamingHttpResponse(content, content_type="text/plain; charset=utf-8", headers=headers)


class WorkspaceRuns(APIView):
    @route("listWorkspaceRuns", lists=RunInfo, query=STATUS_FILTER)
    def get(self, request: Request, tenant: str, workspace: str) -> Response:
        """Newest first."""
        runs = Run.objects.visible_to(user_of(request)).filter(workspace=find_workspace(request, tenant, workspace))
        return list_runs(request, runs, "-number")

    @route("queueRun", takes=NewRun, gives=RunInfo, status=201)
    def post(self, request: Request, tenant: str, workspace: str) -> Response:
        """Unless it is plan-only, the new run supersedes any that is not yet approved."""
        found = find_workspace(request, tenant, workspace)
        run = queue_run(found, NewRun.parse(body(request)), acting_user=user_of(request))
        return Response(present(run).as_json(), status=201)


class Runs(APIView):
    @route("listRuns", lists=RunInfo, query=STATUS_FILTER)
    def get(self, request: Request) -> Response:
        """The runs of all your tenants, newest first."""
        return list_runs(request, Run.objects.visible_to(user_of(request)), "-created_at")


class OneRun(APIView):
    @route("getRun", gives=RunInfo)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(present(find_run(user_of(request), id)).as_json())


class RunPlan(APIView):
    @route("getPlan", gives=Plan)
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """The changes, with sensitive values masked."""
        return json_response(mapped(read_plan(find_run(user_of(request), id)).text()))


class RunVariables(APIView):
    @route("getRunVariables", gives=VariablesByKey)
    def get(self, request: Request, id: UUID) -> Response:
        """Each key's winning value and source, and what it overrode. Empty until the runner has read the code."""
        return Response(variables_of(find_run(user_of(request), id)))


class RunLog(APIView):
    @route("getLog", gives=OpenApiTypes.STR, media_type="text/plain", query=[OpenApiParameter("offset", int)])
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """The redacted log from a byte offset. The `X-Next-Offset` header says where to go on."""
        return log_response(find_run(user_of(request), id), request.query_params.get("offset", "0"))


class ApproveRun(APIView):
    @route("approveRun", takes=Approve, gives=RunInfo)
    def post(self, request: Request, id: UUID) -> Response:
        """Answers 409 if the plan is stale, or is not the one that `planDigest` names."""
        run = actions.approve(
            find_run(user_of(request), id), Approve.parse(body(request)), acting_user=user_of(request)
        )
        return Response(present(run).as_json())


class OverrideRun(APIView):
    @route("overrideRun", takes=Override, gives=RunInfo)
    def post(self, request: Request, id: UUID) -> Response:
        """Lifts the overridable denials at your level, for this plan only. It is no approval."""
        run = override(find_run(user_of(request), id), Override.parse(body(request)), acting_user=user_of(request))
        return Response(present(run).as_json())


class RejectRun(APIView):
    @route("rejectRun", takes=Reason, gives=RunInfo)
    def post(self, request: Request, id: UUID) -> Response:
        return with_reason(actions.reject, request, id)


class CancelRun(APIView):
    @route("cancelRun", takes=Cancel, gives=RunInfo)
    def post(self, request: Request, id: UUID) -> Response:
        """During an apply the engine gets one signal, and the run ends when its state is saved."""
        run, asked = find_run(user_of(request), id), Cancel.parse(body(request))
        action = actions.force_stop if asked.force else actions.cancel
        return Response(present(action(run, asked.comment, acting_user=user_of(request))).as_json())


class AcknowledgeRun(APIView):
    @route("acknowledgeRun", takes=Reason, gives=RunInfo)
    def post(self, request: Request, id: UUID) -> Response:
        """Lets unattended applies go on after an interrupted run."""
        return with_reason(actions.acknowledge, request, id)


class AbandonWorkspace(APIView):
    @route("abandonWorkspace", status=204)
    def post(self, request: Request, tenant: str, workspace: str) -> Response:
        """Finish a deletion without its destroy run. The resources and the state stay. For the tenant's admins."""
        deletion.abandon_workspace(find_workspace(request, tenant, workspace), acting_user=user_of(request))
        return Response(status=204)


class KeepWorkspace(APIView):
    @route("keepWorkspace", status=204)
    def post(self, request: Request, tenant: str, workspace: str) -> Response:
        """Call off a deletion whose destroy run has not begun to apply."""
        deletion.keep_workspace(find_workspace(request, tenant, workspace), acting_user=user_of(request))
        return Response(status=204)


routes = [
    *review.routes,
    *activity.routes,
    path(f"{WORKSPACE}abandon/", AbandonWorkspace.as_view()),
    path(f"{WORKSPACE}keep/", KeepWorkspace.as_view()),
    path(f"{WORKSPACE}runs/", WorkspaceRuns.as_view()),
    path("runs/", Runs.as_view()),
    path("runs/<uuid:id>/", OneRun.as_view()),
    path("runs/<uuid:id>/plan/", RunPlan.as_view()),
    path("runs/<uuid:id>/variables/", RunVariables.as_view()),
    path("runs/<uuid:id>/log/", RunLog.as_view()),
    path("runs/<uuid:id>/approve/", ApproveRun.as_view()),
    path("runs/<uuid:id>/override/", OverrideRun.as_view()),
    path("runs/<uuid:id>/reject/", RejectRun.as_view()),
    path("runs/<uuid:id>/cancel/", CancelRun.as_view()),
    path("runs/<uuid:id>/acknowledge/", AcknowledgeRun.as_view()),
]
