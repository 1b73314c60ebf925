from datetime import datetime
from uuid import UUID

from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.api import page, route
from terrace.core.errors import NotFound
from terrace.core.schema import Reply
from terrace.state.models import StateVersion
from terrace.tenants.models import Role
from terrace.workspaces.api import WORKSPACE, find_workspace


class StateVersionInfo(Reply):
    id: UUID
    number: int
    serial: int | None
    lineage: str
    resource_count: int
    set_aside: str
    """Why this version is no part of the current history. Empty for one that is."""
    run_id: UUID | None
    created_by: str
    created_at: datetime


class StateVersions(APIView):
    @route("listStateVersions", lists=StateVersionInfo)
    def get(self, request: Request, tenant: str, workspace: str) -> Response:
        """Newest first."""
        versions = StateVersion.objects.filter(workspace=find_workspace(request, tenant, workspace))
        return page(request, versions.defer("secrets"), "-number", StateVersionInfo.model_validate)


class StateDownload(APIView):
    @route("downloadStateVersion", gives=OpenApiTypes.OBJECT)
    def get(self, request: Request, tenant: str, workspace: str, id: UUID) -> StreamingHttpResponse:
        """The state file, byte for byte. For the tenant's admins."""
        found, user = find_workspace(request, tenant, workspace), user_of(request)
        found.tenant.require(user, Role.ADMIN, "download state")
        version = found.state_versions.select_related("blob").filter(pk=id).first()
        if version is None:
            raise NotFound(f"The workspace {workspace} has no state version {id}.")
        found.tenant.audit(user, "state.download", found.name, version=version.number)
        headers = {
            "Content-Length": str(version.blob.size),
            "Content-Disposition": f'attachment; filename="{found.name}-{version.number}.tfstate"',
            "Cache-Control": "no-store",
        }
        return StreamingHttpResponse(version.blob.stream(), content_type="application/json", headers=headers)


routes = [
    path(f"{WORKSPACE}state-versions/", StateVersions.as_view()),
    path(f"{WORKSPACE}state-versions/<uuid:id>/download/", StateDownload.as_view()),
]
