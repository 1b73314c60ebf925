"""Terraform's HTTP backend protocol. It has verbs of its own, so docs/guides/state.md has it, not the schema."""

import hashlib
from base64 import b64encode

from django.http import HttpResponseBase
from django.urls import path
from pydantic import ConfigDict, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from terrace.accounts.authentication import TokenAsPassword, user_of
from terrace.core.content import Content
from terrace.core.db.lock_waits import patiently
from terrace.core.errors import Refusal
from terrace.core.http.messages import parse_json
from terrace.core.schema import Schema
from terrace.state.actions import download_state
from terrace.state.models import current_state
from terrace.state_ops.api import uploaded_to
from terrace.state_ops.locks import Locked, lock_for_engine, unlock_for_engine
from terrace.state_ops.writes import write_from_engine
from terrace.tenants.models import Role
from terrace.workspaces.api import WORKSPACE, find_workspace
from terrace.workspaces.models import Workspace

LONGEST_LOCK_INFO = 64 * 1024


class LockInfo(Schema):
    model_config = ConfigDict(extra="ignore")

    id: str = Field("", alias="ID", max_length=200)
    operation: str = Field("", alias="Operation", max_length=200)
    who: str = Field("", alias="Who", max_length=500)


class EnginesToken(TokenAsPassword):
    def is_limited(self, request: Request) -> bool:
        """An engine soon gives up, and would be left with a state that it could not save, or with the lock."""
        return request.method not in ("POST", "UNLOCK")


class Backend(APIView):
    authentication_classes = [EnginesToken]
    http_method_names = ["get", "post", "lock", "unlock"]
    schema = None

    def get(self, request: Request, tenant: str, workspace: str) -> HttpResponseBase:
        found = _workspace(request, tenant, workspace)
        state = current_state(found)
        return download_state(found, state.id, acting_user=user_of(request)) if state else Response(status=204)

    def post(self, request: Request, tenant: str, workspace: str) -> Response:
        found, data = _workspace(request, tenant, workspace), uploaded_to(request)
        if (sent := request.headers.get("Content-MD5")) and sent != _md5(data):
            raise Refusal("The body does not match its Content-MD5.")
        lock_id = request.query_params.get("ID", "")
        patiently(lambda: write_from_engine(found, data, lock_id, acting_user=user_of(request)))
        return Response({})

    def lock(self, request: Request, tenant: str, workspace: str) -> Response:
        found, info = _workspace(request, tenant, workspace), _lock_info(request)
        if not info.id:
            raise Refusal("The lock has no ID.")
        operation = info.operation.removeprefix("OperationType").lower() or "command"
        lock_for_engine(found, info.id, operation, info.who, acting_user=user_of(request))
        return Response({})

    def unlock(self, request: Request, tenant: str, workspace: str) -> Response:
        found, info = _workspace(request, tenant, workspace), _lock_info(request)
        patiently(lambda: unlock_for_engine(found, info.id, acting_user=user_of(request)))
        return Response({})

    def handle_exception(self, exc: Exception) -> Response:
        if not isinstance(exc, Locked):
            return super().handle_exception(exc)
        held = exc.lock
        info = {"ID": held.id, "Operation": held.operation, "Who": held.holder, "Info": held.reason}
        return Response({**info, "Created": held.since.isoformat(), **exc.as_json()}, status=exc.status)


def _workspace(request: Request, tenant: str, name: str) -> Workspace:
    workspace = find_workspace(request, tenant, name)
    workspace.tenant.require(user_of(request), Role.ADMIN, "use the state")
    return workspace


def _lock_info(request: Request) -> LockInfo:
    data = request._request.read(LONGEST_LOCK_INFO)
    return LockInfo.parse(parse_json(data) if data.strip() else {})


def _md5(data: Content) -> str:
    return b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


routes = [path(f"{WORKSPACE}state/", Backend.as_view())]
