"""JSON:API as HashiCorp's clients speak it, and the decorator of every route."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any, TypeVar

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from pydantic import ConfigDict

from terrace.accounts.authentication import token_in
from terrace.accounts.models import Token, User
from terrace.accounts.request_rate import count_request
from terrace.core import exact_json
from terrace.core.errors import Invalid, NotFound, Refusal, Unauthenticated
from terrace.core.http.api import count
from terrace.core.http.messages import parse_json
from terrace.core.schema import Schema, storable

BASE = "/api/v2/"
MEDIA_TYPE = "application/vnd.api+json"
# The CLI turns its features on by this number.
API_VERSION = "2.6"
PAGE_SIZE, LARGEST_PAGE = 20, 100
NOT_SERVED = "Terrace serves only the part of this API that the CLI needs. Its own API is at /api/v1/."

Resource = dict[str, Any]
Row = TypeVar("Row")
Given = TypeVar("Given", bound="Attributes")


class Attributes(Schema):
    """Clients send more than Terrace has a use for, and null for what they leave unset."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), extra="ignore")


@dataclass
class Call:
    request: HttpRequest

    @cached_property
    def token(self) -> Token:
        if token := token_in(self.request.headers.get("Authorization", "")):
            count_request(token)
            return token
        raise Unauthenticated("Send a token.")

    @property
    def user(self) -> User:
        return self.token.user

    @property
    def is_from_cli(self) -> bool:
        return "Terraform-Version" in self.request.headers

    @cached_property
    def data(self) -> Any:
        # Not `request.body`, which has a limit of its own. The gateway has capped it.
        body = parse_json(self.request.read() or b"{}")
        return body.get("data") if isinstance(body, dict) else None

    @property
    def given_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in _object(self.data, "attributes").items() if value is not None}

    def attributes(self, form: type[Given]) -> Given:
        return form.parse(self.given_attributes)

    def related(self, name: str) -> list[Resource]:
        return resources_in(_object(_object(self.data, "relationships"), name).get("data"))

    def query(self, name: str) -> str:
        return storable(self.request.GET.get(name, ""))

    def address(self, path: str) -> str:
        """By the name under which this client has reached the server."""
        return self.request.build_absolute_uri(BASE + path)


Handler = Callable[..., HttpResponseBase]


def endpoint(*, needs_token: bool = True, **handlers: Handler) -> Callable[..., HttpResponseBase]:
    """`handlers` are by method. Without `needs_token`, each checks a signature instead."""

    @csrf_exempt
    def view(request: HttpRequest, **parameters: str) -> HttpResponseBase:
        call = Call(request)
        try:
            if not (handler := handlers.get((request.method or "").lower())):
                raise NotFound(NOT_SERVED)
            if needs_token:
                _ = call.token
            response = handler(call, **parameters)
        except Refusal as refusal:
            response = refused(refusal)
        response["TFP-API-Version"], response["Cache-Control"] = API_VERSION, "no-store"
        return response

    vars(view)["methods"] = [method.upper() for method in handlers]
    return view


def refused(refusal: Refusal) -> HttpResponse:
    status = HTTPStatus(422 if isinstance(refusal, Invalid) else refusal.status)
    error = {"status": str(status.value), "title": status.phrase.lower(), "detail": refusal.detail}
    response = _document({"errors": [error]}, status)
    if seconds := refusal.headers.get("Retry-After"):
        # HashiCorp's clients read only the second.
        response["Retry-After"] = response["X-RateLimit-Reset"] = seconds
    return response


def resource(kind: str, id: str, attributes: dict[str, Any], **related: Resource | list[Resource] | None) -> Resource:
    relationships = {name.replace("_", "-"): {"data": _linkage(value)} for name, value in related.items()}
    return {"type": kind, "id": id, "attributes": attributes, "relationships": relationships}


def link(kind: str, id: str) -> Resource:
    return {"type": kind, "id": id}


def one(data: Resource, status: int = 200, included: Sequence[Resource] = ()) -> HttpResponse:
    return _document({"data": data, **({"included": included} if included else {})}, status)


def many(call: Call, rows: Sequence[Row] | QuerySet[Any], present: Callable[[Row], Resource]) -> HttpResponse:
    size = min(count(call.query("page[size]") or "0", "page[size]") or PAGE_SIZE, LARGEST_PAGE)
    number, pages = max(count(call.query("page[number]") or "1", "page[number]"), 1), Paginator(rows, size)
    items = pages.page(number) if number <= pages.num_pages else []
    return _listing(list(map(present, items)), number, size, pages.num_pages, pages.count)


def every(items: list[Resource]) -> HttpResponse:
    """For the lists of which the CLI reads only the first page."""
    return _listing(items, 1, max(len(items), 1), 1, len(items))


def nothing(status: int = 204) -> HttpResponse:
    return HttpResponse(status=status)


def resources_in(data: object) -> list[Resource]:
    return [item for item in (data if isinstance(data, list) else [data]) if isinstance(item, dict)]


def _listing(items: list[Resource], number: int, size: int, pages: int, total: int) -> HttpResponse:
    pagination = {
        "current-page": number,
        "page-size": size,
        "prev-page": number - 1 or None,
        "next-page": number + 1 if number < pages else None,
        "total-pages": pages,
        "total-count": total,
    }
    return _document({"data": items, "meta": {"pagination": pagination}}, 200)


def _document(content: dict[str, Any], status: int) -> HttpResponse:
    return HttpResponse(exact_json.dumps(content).encode(errors="replace"), MEDIA_TYPE, status)


def _linkage(related: Resource | list[Resource] | None) -> Any:
    return (
        list(map(_linkage, related)) if isinstance(related, list) else related and link(related["type"], related["id"])
    )


def _object(parent: object, name: str) -> dict[str, Any]:
    found = parent.get(name) if isinstance(parent, dict) else None
    return found if isinstance(found, dict) else {}
