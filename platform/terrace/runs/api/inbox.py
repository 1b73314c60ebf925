"""What waits for the caller, and the approval of many plans in one request."""

from uuid import UUID

from django.db.models import Case, Value, When
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.accounts.models import User
from terrace.core.errors import Refusal
from terrace.core.http.api import body, page, route
from terrace.runs.actions import approve
from terrace.runs.api.runs import present
from terrace.runs.api.schemas import ApprovalResult, ApprovalResults, Approve, ApproveMany, InboxEntry, ReadPlan
from terrace.runs.artifacts.changes_key import CHANGES_KEY
from terrace.runs.artifacts.uploaded import with_uploads
from terrace.runs.gates.inbox import WAITING, inbox_of
from terrace.runs.models import Run
from terrace.runs.secrets.history import find_run


def approve_one(plan: ReadPlan, comment: str, *, acting_user: User) -> ApprovalResult:
    """One of many, in a transaction of its own. A refusal is a result, so that it stops no other."""
    pk, approval = UUID(plan.id), Approve.parse({"planDigest": plan.plan_digest, "comment": comment})
    try:
        run = approve(find_run(acting_user, pk), approval, acting_user=acting_user)
    except Refusal as refusal:
        return ApprovalResult(id=pk, approved=False, code=refusal.status, detail=refusal.detail, status=None)
    return ApprovalResult(id=pk, approved=True, code=200, detail=run.status_message, status=run.status)


def _entry(run: Run) -> InboxEntry:
    return InboxEntry(**dict(present(run)), changes_key=vars(run)["key"] or None)


class Inbox(APIView):
    @route("listInbox", lists=InboxEntry)
    def get(self, request: Request) -> Response:
        """The plans that you can approve and the interrupted runs that you can acknowledge, oldest first."""
        runs = inbox_of(user_of(request)).annotate(key=Case(When(WAITING, CHANGES_KEY), default=Value("")))
        return page(request, with_uploads(runs).prefetch_related("approvals__user"), "created_at", _entry)


class Approvals(APIView):
    @route("approveRuns", takes=ApproveMany, gives=ApprovalResults)
    def post(self, request: Request) -> Response:
        """Approves up to 100 plans, each as `approve/` would. The answer is 200 even if some are refused."""
        asked = ApproveMany.parse(body(request))
        results = [approve_one(plan, asked.comment, acting_user=user_of(request)) for plan in asked.runs]
        return Response(ApprovalResults(results=results).as_json())


routes = [path("inbox/", Inbox.as_view()), path("approvals/", Approvals.as_view())]
