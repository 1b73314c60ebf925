"""The routes of what happens during a run: steps, diagnostics, progress and comments."""

from uuid import UUID

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.http.api import Pages, body, count, page, route
from terrace.runs.artifacts.comments import CommentInfo, NewComment, add_comment
from terrace.runs.artifacts.diagnostics import Diagnostics, diagnostics_of
from terrace.runs.artifacts.plan_index import PlanIndex
from terrace.runs.artifacts.progress import ResourceProgress, progress_of
from terrace.runs.artifacts.steps import Steps, steps_of
from terrace.runs.secrets.history import find_run


class RunDiagnostics(APIView):
    @route("listRunDiagnostics", gives=Diagnostics)
    def get(self, request: Request, id: UUID) -> Response:
        """The engine's errors, then its warnings, each with its file and line."""
        found = diagnostics_of(find_run(user_of(request), id))
        return Response(Diagnostics(results=found, next=None).as_json())


class RunProgress(APIView):
    @route("listRunProgress", lists=ResourceProgress)
    def get(self, request: Request, id: UUID) -> Response:
        """How far the apply has come with each change of the plan, destructive ones first. Empty without a plan."""
        run = find_run(user_of(request), id)
        start = count(request.query_params.get("cursor", "0"), "cursor")
        end = start + Pages().get_page_size(request)
        if not run.changes_id:
            return Response({"results": [], "next": None})
        index = PlanIndex(run)
        results = [item.as_json() for item in progress_of(run, index.rows(index.find()[start:end]))]
        onward = replace_query_param(request.build_absolute_uri(), "cursor", end) if end < index.size else None
        return Response({"results": results, "next": onward})


class RunComments(APIView):
    @route("listRunComments", lists=CommentInfo)
    def get(self, request: Request, id: UUID) -> Response:
        """Oldest first."""
        return page(request, find_run(user_of(request), id).comments.all(), "id", CommentInfo.model_validate)

    @route("addRunComment", takes=NewComment, gives=CommentInfo, status=201)
    def post(self, request: Request, id: UUID) -> Response:
        """For editors and above. A comment cannot be changed or removed."""
        user = user_of(request)
        comment = add_comment(find_run(user, id), NewComment.parse(body(request)), acting_user=user)
        return Response(CommentInfo.model_validate(comment).as_json(), status=201)


class RunSteps(APIView):
    @route("listRunSteps", gives=Steps)
    def get(self, request: Request, id: UUID) -> Response:
        """Each step that has begun, in order, with its duration."""
        return Response(Steps(results=steps_of(find_run(user_of(request), id)), next=None).as_json())


routes = [
    path("runs/<uuid:id>/steps/", RunSteps.as_view()),
    path("runs/<uuid:id>/diagnostics/", RunDiagnostics.as_view()),
    path("runs/<uuid:id>/progress/", RunProgress.as_view()),
    path("runs/<uuid:id>/comments/", RunComments.as_view()),
]
