"""Lets a state, code or a module through to Django, once its sender may send it. Other bodies must be small."""

import re
from collections.abc import AsyncIterator

from django.conf import settings
from starlette.requests import Request
from starlette.types import Message, Receive

from terrace.accounts.authentication import token_in
from terrace.accounts.models import User
from terrace.core.db.connection import in_thread
from terrace.core.errors import Unauthenticated
from terrace.gateway.bodies import capped
from terrace.gateway.live import signed_in_user
from terrace.registry.actions import check_may_publish
from terrace.tenants.models import Role, Tenant
from terrace.tfe.finding import find_workspace
from terrace.tfe.jsonapi import BASE
from terrace.tfe.signatures import route_for, signer_of
from terrace.uploads.actions import check_may_upload
from terrace.workspaces.models import Workspace

WORKSPACE = r"/tenants/(?P<tenant>[^/]+)/workspaces/(?P<name>[^/]+)/"
THROUGH_THE_API = re.compile(rf"/api/v1{WORKSPACE}state(?:-versions)?/")
FROM_A_PAGE = re.compile(rf"{WORKSPACE}state/upload/")
CODE = re.compile(rf"/api/v1{WORKSPACE}uploads/")
MODULE = re.compile(r"/api/v1/tenants/(?P<tenant>[^/]+)/modules/[^/]+/[^/]+/[^/]+/")
SIGNED_CODE, SIGNED_STATE = (re.compile(BASE + route_for(purpose)) for purpose in ("code", "state"))
INLINE_STATE = re.compile(rf"{BASE}workspaces/(?P<id>[^/]+)/state-versions")
# Room for a form's other fields.
FORM_BYTES = 64 * 1024


async def large_upload(request: Request) -> Receive | None:
    """None if the request is not one."""
    path = request.scope["path"]
    for method, route, check, what, limit in (
        ("POST", CODE, _check_uploader, "The upload's", "MAX_BUNDLE_BYTES"),
        ("PUT", MODULE, _check_publisher, "The upload's", "MAX_BUNDLE_BYTES"),
        ("PUT", SIGNED_CODE, _check_signature, "The upload's", "MAX_BUNDLE_BYTES"),
        ("PUT", SIGNED_STATE, _check_signature, "The state's", "MAX_STATE_BYTES"),
    ):
        if request.method == method and (place := route.fullmatch(path)):
            await in_thread(check, request, place)
            return _passing_on(request, capped(request, what, limit))
    place = THROUGH_THE_API.fullmatch(path) or FROM_A_PAGE.fullmatch(path) or INLINE_STATE.fullmatch(path)
    declared = request.headers.get("content-length")
    if request.method != "POST" or not place or (declared and int(declared) <= settings.MAX_REQUEST_BYTES):
        return None
    await in_thread(_check_admin, request, place)
    spare = FORM_BYTES * (place.re is FROM_A_PAGE)
    return _passing_on(request, capped(request, "The state's", "MAX_STATE_BYTES", spare=spare))


def _passing_on(request: Request, pieces: AsyncIterator[bytes]) -> Receive:
    is_read = False

    async def receive() -> Message:
        nonlocal is_read
        if is_read:
            return await request.receive()
        piece = await anext(pieces, None)
        is_read = piece is None
        return {"type": "http.request", "body": piece or b"", "more_body": not is_read}

    return receive


def _check_admin(request: Request, place: re.Match[str]) -> None:
    if place.re is FROM_A_PAGE:
        user = signed_in_user(request.cookies.get(settings.SESSION_COOKIE_NAME))
    else:
        user = _sender(request, as_password=True)
    is_by_id = place.re is INLINE_STATE
    found = (
        find_workspace(user, place["id"]) if is_by_id else Workspace.objects.find(user, place["tenant"], place["name"])
    )
    found.tenant.require(user, Role.ADMIN, "upload state")


def _check_uploader(request: Request, place: re.Match[str]) -> None:
    user = _sender(request, as_password=False)
    check_may_upload(Workspace.objects.find(user, place["tenant"], place["name"]), user)


def _check_publisher(request: Request, place: re.Match[str]) -> None:
    user = _sender(request, as_password=False)
    check_may_publish(Tenant.objects.find(user, place["tenant"]), user)


def _check_signature(request: Request, place: re.Match[str]) -> None:
    signer_of("code" if place.re is SIGNED_CODE else "state", **place.groupdict())


def _sender(request: Request, *, as_password: bool) -> User:
    if token := token_in(request.headers.get("authorization", ""), as_password=as_password):
        return token.user
    raise Unauthenticated("Send a token.")
