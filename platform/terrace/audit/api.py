from datetime import datetime
from typing import Any

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.audit.models import Event
from terrace.core.api import page, route
from terrace.core.errors import Forbidden
from terrace.core.schema import Reply


class AuditEvent(Reply):
    id: int
    at: datetime
    actor: str
    action: str
    target: str
    tenant: str
    details: dict[str, Any]


class PlatformAudit(APIView):
    @route("listAllAuditEvents", lists=AuditEvent)
    def get(self, request: Request) -> Response:
        """Every event, newest first. For platform administrators."""
        if not request.user.is_superuser:
            raise Forbidden("Only a platform administrator can read the whole audit log.")
        return page(request, Event.objects.all(), "-id", AuditEvent.model_validate)


routes = [path("audit/", PlatformAudit.as_view())]
