"""How the API reads requests and writes answers and errors."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import IO, Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from terrace.core import exact_json
from terrace.core.content import Content, blocks_of
from terrace.core.errors import NotFound, Refusal

DEEPEST = 32


def parse_json(data: bytes) -> Any:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The body is not valid JSON: {error}") from None
    level = [value]
    for _ in range(DEEPEST):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        )
        level = [child for container in containers for child in container]
    if level:
        raise Refusal(f"The body is nested more than {DEEPEST} levels deep.")
    return value


def json_response(content: Content, headers: Mapping[str, str] | None = None) -> HttpResponseBase:
    """For JSON text that may be too large to hold."""
    if isinstance(content, bytes):
        return HttpResponse(content, content_type="application/json", headers=headers)

    async def blocks() -> AsyncIterator[bytes]:
        for block in blocks_of(content):
            yield block

    headers = {**(headers or {}), "Content-Length": str(len(content))}
    return StreamingHttpResponse(blocks(), content_type="application/json", headers=headers)


class StrictJSONParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return parse_json(stream.read())


class MergePatchParser(StrictJSONParser):
    media_type = "application/merge-patch+json"


class ExactJSONRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else exact_json.dumps(data).encode(errors="replace")


class AlwaysAnswer(DefaultContentNegotiation):
    """Each route has one format, so `Accept` is no reason to refuse."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def error_response(error: Exception, context: Mapping[str, Any]) -> Response | None:
    if isinstance(error, Refusal):
        body, status, headers = error.as_json(), error.status, error.headers
    elif isinstance(error, APIException):
        body, status, headers = Refusal(str(error.detail)).as_json(), error.status_code, {}
    else:
        return None
    return Response(body, status=status, headers={"WWW-Authenticate": "Bearer"} if status == 401 else headers)


@csrf_exempt
def unknown_route(request: HttpRequest) -> HttpResponse:
    hint = "/api/v1/schema/ lists the routes" if request.path.endswith("/") else "every route ends with a slash"
    return JsonResponse(NotFound(f"No such route: {hint}.").as_json(), status=404)


def server_error(request: HttpRequest) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse(Refusal("The server failed; its log has the cause.").as_json(), status=500)
    return defaults.server_error(request)
