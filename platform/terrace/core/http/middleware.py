"""What comes before any view: the health probes, and the exception from HTTPS."""

import tempfile
from collections.abc import Callable
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.request import split_domain_port, validate_host

from terrace.core.db.connection import check_not_newer

# A full disk can still have a few blocks free, which no run would get far with.
LEAST_ROOM_BYTES = 1024 * 1024
FORWARDED = "HTTP_X_FORWARDED_PROTO"


class PlainHttp:
    """Lifts the HTTPS rules for every host but an https PUBLIC_URL, so that port-forward and the Service still work."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        public = urlsplit(settings.PUBLIC_URL)
        # `terrace up` serves both schemes under one name, which no other machine can reach.
        is_remote = public.scheme == "https" and public.hostname != "127.0.0.1"
        needs_https = is_remote and urlsplit(f"//{request.get_host()}").hostname == public.hostname
        if needs_https or request.is_secure():
            return self.get_response(request)
        # SecurityMiddleware exempts by path only, so it is shown a secure request; the view sees the truth.
        request.META |= {FORWARDED: "https", "terrace.plain_http": True}
        response = self.get_response(request)
        response.headers.pop("Strict-Transport-Security")
        for cookie in response.cookies.values():
            cookie["secure"] = ""
        return response

    def process_view(self, request: HttpRequest, *_: object) -> None:
        if request.META.get("terrace.plain_http"):
            request.META[FORWARDED] = "http"


def probes(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Answers /healthz and /readyz ahead of host checks, because the kubelet asks by pod address."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        # A cloud's load balancer asks for / by pod address, unless it is told another path.
        if request.path == "/readyz" or (request.path == "/" and _is_by_unlisted_address(request)):
            return _readiness()
        return _plain("ok") if request.path == "/healthz" else get_response(request)

    return middleware


def _is_by_unlisted_address(request: HttpRequest) -> bool:
    host, _ = split_domain_port(request.headers.get("Host", ""))
    try:
        ip_address(host.strip("[]"))
    except ValueError:
        return False
    return not validate_host(host, settings.ALLOWED_HOSTS)


def _readiness() -> HttpResponse:
    # The folders of this machine that hold state. With Jobs and PostgreSQL there is none.
    folders = set() if settings.IN_CLUSTER_MODE else {settings.DATA_DIR}
    if connection.vendor == "sqlite":
        folders.add(Path(connection.settings_dict["NAME"]).parent)
    try:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(LEAST_ROOM_BYTES))
        check_not_newer()
    except OSError:
        return _plain("the data folder is full or read-only", 503)
    except DatabaseError:
        return _plain("the database does not answer, or a newer release has migrated it", 503)
    return _plain("ok")


def _plain(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{text}\n", status=status, content_type="text/plain")
