"""What every API view shares: paging, query parameters, edits and the description of a route."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import DataError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, create_model
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from terrace.core.errors import Invalid
from terrace.core.schema import Reply, Schema, merge_patch

Row = TypeVar("Row", bound=Model)
Item = TypeVar("Item")
Handler = TypeVar("Handler", bound=Callable[..., Any])
DRY_RUN = OpenApiParameter("dryRun", bool, description="Check and answer, but change nothing.")


class FieldError(Reply):
    field: str
    cause: str


class Error(Reply):
    detail: str
    errors: list[FieldError]


class Envelope(Schema):
    """A change to a resource. PUT replaces the spec; PATCH is a JSON merge patch of it."""

    name: str | None = None
    """Cannot change."""
    spec: dict[str, Any] | None = None
    status: dict[str, Any] | None = None
    """Ignored, so that what was read can be sent back."""


class Pages(CursorPagination):
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 500

    def get_page_size(self, request: Request) -> int:
        """DRF would take a bad limit for the default."""
        asked = request.query_params.get(self.page_size_query_param) or str(self.page_size)
        if not (size := count(asked, self.page_size_query_param)):
            raise Invalid({self.page_size_query_param: "must be 1 or more"})
        return min(size, self.max_page_size)


def page(request: Request, rows: QuerySet[Row], ordering: str, present: Callable[[Row], Reply]) -> Response:
    pages = Pages()
    # A cursor counts its way through equal times, so they need an order of their own.
    pages.ordering = (ordering, "pk") if ordering.endswith("_at") else ordering
    try:
        found = pages.paginate_queryset(rows, request) or []
    except (ValueError, OverflowError, DataError, ValidationError, NotFound):
        raise Invalid({"cursor": "is not one that this list gave out"}) from None
    return Response({"results": [present(row).as_json() for row in found], "next": pages.get_next_link()})


def page_of_list(request: Request, items: Sequence[Item], present: Callable[[Item], Reply]) -> Response:
    """For a list that never changes, so that a position can be the cursor."""
    start = count(request.query_params.get("cursor") or "0", "cursor")
    end = start + Pages().get_page_size(request)
    following = replace_query_param(request.build_absolute_uri(), "cursor", end) if end < len(items) else None
    return Response({"results": [present(item).as_json() for item in items[start:end]], "next": following})


def body(request: Request) -> Any:
    """The parsed body, or an empty object when there is none."""
    return request.data if request.stream is not None else {}


def flag(request: Request, name: str) -> bool:
    value = request.query_params.get(name, "false").lower()
    if value not in ("true", "false"):
        raise Invalid({name: "must be true or false"})
    return value == "true"


def count(value: str, name: str) -> int:
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        raise Invalid({name: "must be a whole number, 0 or more"})
    return int(value)


def requested_edit(request: Request, name: str) -> Callable[[dict[str, Any]], object]:
    envelope = Envelope.parse(body(request))
    if envelope.name not in (None, name):
        raise Invalid({"name": f"cannot change from {name}"})
    if request.method == "PATCH":
        return lambda spec: merge_patch(spec, envelope.spec or {})
    if envelope.spec is None:
        raise Invalid({"spec": "is required"})
    return lambda _: envelope.spec


@cache
def _list_of(item: type[BaseModel]) -> type[BaseModel]:
    return create_model(f"{item.__name__}List", results=(list[item], ...), next=(str | None, ...))  # type: ignore[valid-type]


@require_safe
def schema(request: HttpRequest) -> JsonResponse:
    return JsonResponse(openapi())


@cache
def openapi() -> dict[str, Any]:
    return dict(SchemaGenerator().get_schema(public=True))  # type: ignore[no-untyped-call]


def route(
    operation: str,
    *,
    takes: Any = None,
    gives: Any = None,
    lists: type[BaseModel] | None = None,
    status: int = 200,
    or_later: type[BaseModel] | None = None,
    media_type: str = "application/json",
    query: Sequence[OpenApiParameter] = (),
) -> Callable[[Handler], Handler]:
    """Describe a handler for the OpenAPI schema. `or_later` is its answer with 202."""
    if lists:
        gives, query = _list_of(lists), [*query, OpenApiParameter("cursor", str), OpenApiParameter("limit", int)]
    return extend_schema(
        operation_id=operation,
        request=takes,
        parameters=list(query),
        responses={(status, media_type): gives, **({202: or_later} if or_later else {}), "4XX": Error},
    )
