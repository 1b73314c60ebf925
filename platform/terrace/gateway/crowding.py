"""Keeps requests that wait for one tenant's locks from taking every connection, and answers those that give up."""

import logging
import re
import sys
import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.template.loader import render_to_string

from terrace.core.db.lock_waits import STATE_WAIT_SECONDS, gave_up_waiting
from terrace.core.errors import Busy
from terrace.core.http import messages
from terrace.tfe import jsonapi

logger = logging.getLogger(__name__)

OF_A_TENANT = re.compile(r"(?:/api/v1)?/tenants/(?P<tenant>[^/]+)/(?P<backend>workspaces/[^/]+/state/$)?")
# A request may find several others ahead of it, each of which waits for a lock.
LOCK_WAITS_IN_LINE = 3


class TakingTurns:
    """Only a few writes of one tenant are served at once. The others wait here, before they have a connection."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response
        pool = settings.DATABASES["default"]["OPTIONS"].get("pool")
        self._places = max(pool["max_size"] // 3, 1) if pool else 0
        self._lines, self._guard = WeakValueDictionary[str, threading.Semaphore](), threading.Lock()

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        name, seconds = _line_for(request)
        if not (name and self._places):
            return self.get_response(request)
        with self._guard:
            line = self._lines.setdefault(name, threading.Semaphore(self._places))
        if not line.acquire(timeout=seconds):
            return _busy(request)
        try:
            return self.get_response(request)
        finally:
            line.release()

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _busy(request) if gave_up_waiting(error) else None


def server_error(request: HttpRequest) -> HttpResponse:
    """Another middleware, such as the session's, can give up too."""
    return _busy(request) if gave_up_waiting(sys.exception()) else messages.server_error(request)


def _line_for(request: HttpRequest) -> tuple[str, float]:
    """The line's name, empty if there is none, and how long to stand in it."""
    seconds = LOCK_WAITS_IN_LINE * settings.LOCK_WAIT_SECONDS
    if request.method in ("GET", "HEAD"):
        return "", 0
    if place := OF_A_TENANT.match(request.path):
        # An engine's state never stands behind edits.
        is_engine = place["backend"] and request.path.startswith("/api/")
        return (f"states {place['tenant']}", STATE_WAIT_SECONDS) if is_engine else (place["tenant"], seconds)
    if request.path.startswith("/hooks/"):
        return request.path, seconds
    # It would take a query to learn the tenant, so the line is the sender's.
    sender = request.headers.get("Authorization") or request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    return f"from {sender}" if sender else "", seconds


def _busy(request: HttpRequest) -> HttpResponse:
    logger.warning("%s %s gave up waiting for a lock or a connection.", request.method, _without_secrets(request))
    busy = Busy()
    if request.path.startswith(jsonapi.BASE):
        return jsonapi.refused(busy)
    if request.path.startswith(("/api/", "/hooks/")):
        return JsonResponse(busy.as_json(), status=busy.status, headers=busy.headers)
    # Without the request, so that the page makes no query.
    return HttpResponse(render_to_string("refused.html", {"refusal": busy}), status=busy.status, headers=busy.headers)


def _without_secrets(request: HttpRequest) -> str:
    """Some addresses of HCP Terraform's API hold a signature."""
    return jsonapi.BASE if request.path.startswith(jsonapi.BASE) else request.path
