"""The same routes serve the platform's sets and, below a tenant, its own."""

from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.http.api import DRY_RUN, Envelope, body, flag, page, requested_edit, route
from terrace.core.names import QualifiedName
from terrace.core.schema import Reply, Schema
from terrace.editing import policy_sets as actions
from terrace.editing.api.tenants import find_tenant
from terrace.policies.models import PolicySet, Preview, require_policy_admin
from terrace.policies.specs import ClusterPolicySetSpec, PolicySetSpec
from terrace.policies.status import PolicySetStatus, status_of


class NewPolicySet(Schema):
    name: QualifiedName
    spec: PolicySetSpec
    status: dict[str, Any] | None = None
    """Ignored."""


class NewClusterPolicySet(NewPolicySet):
    spec: ClusterPolicySetSpec


class Denial(Reply):
    tenant: str
    workspace: str
    run: UUID
    result: Literal["deny", "error"]
    messages: list[str]


class PreviewProgress(Reply):
    url: str
    """Read it until `done`. It is kept for an hour."""
    done: bool
    judged: int
    total: int
    """The number of plans to judge."""
    without_plan: int
    """How many of the selected workspaces have no plan to judge."""


class PreviewStatus(Reply):
    would_deny: list[Denial] | None = None
    """In the answer to a dry run: the workspaces whose latest plan the set denies. Null until `preview.done`."""
    preview: PreviewProgress | None = None


class PolicySetStatusWithPreview(PolicySetStatus, PreviewStatus):
    pass


class PolicySetResource(Reply):
    name: str
    spec: PolicySetSpec
    status: PolicySetStatusWithPreview


class ClusterPolicySetResource(PolicySetResource):
    spec: ClusterPolicySetSpec


def present_preview(preview: Preview) -> PreviewStatus:
    progress = PreviewProgress(
        url=f"{settings.PUBLIC_URL}/api/v1/policy-previews/{preview.id}/",
        done=preview.is_done,
        judged=preview.judged,
        total=preview.total,
        without_plan=preview.without_plan,
    )
    return PreviewStatus(would_deny=preview.would_deny if preview.is_done else None, preview=progress)


def present(request: Request, policy_set: PolicySet, preview: Preview | None = None) -> PolicySetResource:
    status = status_of(policy_set).as_json() | (present_preview(preview).as_json() if preview else {})
    resource = PolicySetResource if policy_set.tenant_id else ClusterPolicySetResource
    spec = policy_set.spec_for(user_of(request))
    return resource.model_validate({"name": policy_set.name, "spec": spec, "status": status})


def listing(request: Request, sets: QuerySet[PolicySet]) -> Response:
    return page(request, sets, "name", lambda found: present(request, found))


def answer(request: Request, policy_set: PolicySet, status: int = 200) -> Response:
    is_dry = flag(request, "dryRun")
    preview = actions.preview_policy_set(policy_set, acting_user=user_of(request)) if is_dry else None
    return Response(present(request, policy_set, preview).as_json(), 202 if preview and not preview.is_done else status)


def create(request: Request, tenant: str | None) -> Response:
    found = find_tenant(request, tenant) if tenant else None
    require_policy_admin(found, user_of(request))
    new, dry_run = (NewPolicySet if found else NewClusterPolicySet).parse(body(request)), flag(request, "dryRun")
    created = actions.create_policy_set(found, new.name, new.spec, acting_user=user_of(request), dry_run=dry_run)
    return answer(request, created, 201)


def read(request: Request, tenant: str | None, name: str) -> Response:
    return Response(present(request, PolicySet.objects.find(user_of(request), tenant, name)).as_json())


def update(request: Request, tenant: str | None, name: str) -> Response:
    found = PolicySet.objects.find(user_of(request), tenant, name)
    edit, dry_run = requested_edit(request, name), flag(request, "dryRun")
    return answer(request, actions.update_policy_set(found, edit, acting_user=user_of(request), dry_run=dry_run))


def delete(request: Request, tenant: str | None, name: str) -> Response:
    actions.delete_policy_set(PolicySet.objects.find(user_of(request), tenant, name), acting_user=user_of(request))
    return Response(status=204)


TENANTS: dict[str, Any] = {"gives": PolicySetResource, "or_later": PolicySetResource, "query": [DRY_RUN]}
PLATFORMS: dict[str, Any] = TENANTS | {"gives": ClusterPolicySetResource, "or_later": ClusterPolicySetResource}


class ClusterPolicySets(APIView):
    @route("listClusterPolicySets", lists=ClusterPolicySetResource)
    def get(self, request: Request) -> Response:
        """The platform's sets that select one of your tenants."""
        return listing(request, PolicySet.objects.visible_to(user_of(request)).filter(tenant=None))

    @route("createClusterPolicySet", takes=NewClusterPolicySet, status=201, **PLATFORMS)
    def post(self, request: Request) -> Response:
        return create(request, None)


class OneClusterPolicySet(APIView):
    @route("getClusterPolicySet", gives=ClusterPolicySetResource)
    def get(self, request: Request, name: str) -> Response:
        return read(request, None, name)

    @route("replaceClusterPolicySet", takes=NewClusterPolicySet, **PLATFORMS)
    def put(self, request: Request, name: str) -> Response:
        return update(request, None, name)

    @route("patchClusterPolicySet", takes=Envelope, **PLATFORMS)
    def patch(self, request: Request, name: str) -> Response:
        return update(request, None, name)

    @route("deleteClusterPolicySet", status=204)
    def delete(self, request: Request, name: str) -> Response:
        return delete(request, None, name)


class PolicySets(APIView):
    @route("listPolicySets", lists=PolicySetResource)
    def get(self, request: Request, tenant: str) -> Response:
        return listing(request, find_tenant(request, tenant).policy_sets.all())

    @route("createPolicySet", takes=NewPolicySet, status=201, **TENANTS)
    def post(self, request: Request, tenant: str) -> Response:
        return create(request, tenant)


class OnePolicySet(APIView):
    @route("getPolicySet", gives=PolicySetResource)
    def get(self, request: Request, tenant: str, name: str) -> Response:
        return read(request, tenant, name)

    @route("replacePolicySet", takes=NewPolicySet, **TENANTS)
    def put(self, request: Request, tenant: str, name: str) -> Response:
        return update(request, tenant, name)

    @route("patchPolicySet", takes=Envelope, **TENANTS)
    def patch(self, request: Request, tenant: str, name: str) -> Response:
        return update(request, tenant, name)

    @route("deletePolicySet", status=204)
    def delete(self, request: Request, tenant: str, name: str) -> Response:
        return delete(request, tenant, name)


class OnePreview(APIView):
    @route("getPolicyPreview", gives=PreviewStatus)
    def get(self, request: Request, id: UUID) -> Response:
        """What a dry run that was answered with 202 has found."""
        return Response(present_preview(Preview.objects.find(user_of(request), id)).as_json())


routes = [
    path("policy-sets/", ClusterPolicySets.as_view()),
    path("policy-sets/<str:name>/", OneClusterPolicySet.as_view()),
    path("tenants/<str:tenant>/policy-sets/", PolicySets.as_view()),
    path("tenants/<str:tenant>/policy-sets/<str:name>/", OnePolicySet.as_view()),
    path("policy-previews/<uuid:id>/", OnePreview.as_view()),
]
