from datetime import datetime
from uuid import UUID

from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.errors import Refusal
from terrace.core.http.api import route
from terrace.core.schema import Reply
from terrace.editing.api.tenants import find_tenant
from terrace.runs.public import find_run
from terrace.tenants.models import Tenant
from terrace.vcs.merged_runs import MergedPullRequests, merged_into
from terrace.vcs.models import GitWebhook, Receipt
from terrace.vcs.webhooks import address_of, delete_webhook, receive, renew_secret

LATEST_RECEIPTS = 20


class GitDelivery(Reply):
    at: datetime
    service: str
    """`github`, `gitlab` or `gitea`."""
    outcome: str


class GitWebhookInfo(Reply):
    url: str
    secret_created_at: datetime | None
    """Null while there is no secret, and every delivery is refused."""
    deliveries: list[GitDelivery]
    """The latest that were signed correctly, newest first."""


class GitWebhookSecret(Reply):
    url: str
    secret: str
    """It is not shown again."""


def present(tenant: Tenant) -> GitWebhookInfo:
    receipts = Receipt.objects.filter(webhook__tenant=tenant).order_by("-at")[:LATEST_RECEIPTS]
    return GitWebhookInfo(
        url=address_of(tenant),
        secret_created_at=GitWebhook.objects.filter(tenant=tenant).values_list("created_at", flat=True).first(),
        deliveries=[GitDelivery.model_validate(receipt) for receipt in receipts],
    )


class TenantGitWebhook(APIView):
    @route("getGitWebhook", gives=GitWebhookInfo)
    def get(self, request: Request, tenant: str) -> Response:
        return Response(present(find_tenant(request, tenant)).as_json())

    @route("renewGitWebhookSecret", gives=GitWebhookSecret, status=201)
    def post(self, request: Request, tenant: str) -> Response:
        """Make a secret. The earlier one stops working."""
        webhook = renew_secret(find_tenant(request, tenant), acting_user=user_of(request))
        made = GitWebhookSecret(url=address_of(webhook.tenant), secret=webhook.secret)
        return Response(made.as_json(), status=201, headers={"Cache-Control": "no-store"})

    @route("deleteGitWebhook", status=204)
    def delete(self, request: Request, tenant: str) -> Response:
        delete_webhook(find_tenant(request, tenant), acting_user=user_of(request))
        return Response(status=204)


class RunPullRequests(APIView):
    @route("getMergedPullRequests", gives=MergedPullRequests)
    def get(self, request: Request, id: UUID) -> Response:
        """The merged pull requests that the run carries, and how its plan compares with the reviewed ones."""
        return Response(merged_into(find_run(user_of(request), id)).model_dump(mode="json", by_alias=True))


@csrf_exempt
@require_POST
def deliver(request: HttpRequest, tenant: str) -> JsonResponse:
    try:
        return JsonResponse({"detail": receive(tenant, request.headers, request.body)})
    except Refusal as refusal:
        return JsonResponse(refusal.as_json(), status=refusal.status)


routes = [
    path("tenants/<str:tenant>/git-webhook/", TenantGitWebhook.as_view()),
    path("runs/<uuid:id>/pull-requests/", RunPullRequests.as_view()),
]
