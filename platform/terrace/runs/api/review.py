"""The routes of those who review runs: approvers and auditors."""

from uuid import UUID

from django.http import HttpResponseBase
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.http.api import route
from terrace.core.http.messages import json_response
from terrace.core.schema import Reply
from terrace.runs.api.schemas import OpenBallot
from terrace.runs.artifacts.downstream import Downstream, downstream_of
from terrace.runs.artifacts.evidence import RunEvidence, approval_of
from terrace.runs.gates import obstacle_to_approval
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.gates.policies import PolicyStatus
from terrace.runs.models import PolicyWait, Status
from terrace.runs.policy.overrides import offer_to
from terrace.runs.policy.results import PolicyResult, policy_results
from terrace.runs.secrets.history import find_evidence, find_run


class RunApprovals(APIView):
    @route("getApprovals", gives=OpenBallot)
    def get(self, request: Request, id: UUID) -> Response:
        """The rule, who has approved and who still can. After the apply has begun: as it was then."""
        run = find_run(user_of(request), id)
        approval_status = ApprovalStatus(run)
        obstacle = obstacle_to_approval(run, user_of(request))
        standing = OpenBallot(
            **dict(approval_of(run)),
            missing=approval_status.missing if run.status == Status.NEEDS_APPROVAL else 0,
            can_approve=approval_status.who_can(),
            why_you_cannot=obstacle.message if obstacle else "",
        )
        return Response(standing.as_json())


class PolicyResults(Reply):
    results: list[PolicyResult]
    pending: bool
    """A set has yet to judge the plan."""
    override_digest: str | None
    """Names the denials that you could override now. Null if there are none."""


class RunPolicies(APIView):
    @route("getPolicyResults", gives=PolicyResults)
    def get(self, request: Request, id: UUID) -> Response:
        """What each policy made of the plan. A policy that both denies and warns has two results."""
        run = find_run(user_of(request), id)
        offer, pending = offer_to(user_of(request), PolicyStatus(run)), run.policy_wait == PolicyWait.VERDICT
        found = PolicyResults(results=policy_results(run), pending=pending, override_digest=offer and offer.digest)
        return Response(found.as_json())


class RunDownstream(APIView):
    @route("getDownstream", gives=Downstream)
    def get(self, request: Request, id: UUID) -> Response:
        """Who gets the outputs that the plan changes, by the links, shares and workloads that there are now."""
        return Response(downstream_of(find_run(user_of(request), id), user_of(request)).as_json())


class Evidence(APIView):
    @route("getEvidence", gives=RunEvidence)
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """Frozen when the apply begins. It outlives the workspace; and the tenant, for platform administrators."""
        return json_response(find_evidence(user_of(request), id).text())


routes = [
    path("runs/<uuid:id>/approvals/", RunApprovals.as_view()),
    path("runs/<uuid:id>/policies/", RunPolicies.as_view()),
    path("runs/<uuid:id>/downstream/", RunDownstream.as_view()),
    path("runs/<uuid:id>/evidence/", Evidence.as_view()),
]
