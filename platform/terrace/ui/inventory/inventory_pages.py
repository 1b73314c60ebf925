"""Who uses a resource type, a module, a provider or an engine, and at which version."""

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.inventory.export import export
from terrace.inventory.search import RESOURCES, ROWS, Search
from terrace.inventory.spread import spreads_of
from terrace.tenants.models import Role, Tenant
from terrace.ui.common.pages import page, query

ROWS_PER_PAGE = 100
CHARTS, BARS = 6, 8
HINTS = {
    RESOURCES: "Search by address, such as aws_vpc",
    "modules": "Search by source, version or call",
    "providers": "Search by source or version",
    "engines": "Search by name or version",
}


@page()
def first_with_matches(request: HttpRequest, user: User) -> HttpResponse:
    search = Search.of(user, request.GET)
    return _show(request, user, search, next(iter(search.kinds_with_matches() if search.words else []), RESOURCES))


@page()
def show(request: HttpRequest, user: User, kind: str) -> HttpResponse:
    return _show(request, user, Search.of(user, request.GET), kind)


@page()
def download(request: HttpRequest, user: User, kind: str) -> StreamingHttpResponse:
    return export(Search.of(user, request.GET), kind)


def _show(request: HttpRequest, user: User, search: Search, kind: str) -> HttpResponse:
    chosen = {name: query(request, name) for name in ("q", "tenant", "cursor")}
    exact = {} if kind == RESOURCES else search.exact
    spreads = [] if kind == RESOURCES else spreads_of(search.components(kind), CHARTS, BARS)
    context = {
        "kind": kind,
        "kinds": list(ROWS),
        "hint": HINTS[kind],
        "chosen": chosen,
        "exact": exact,
        "is_filtered": bool(exact or any(chosen.values())),
        "found": search.page(kind, chosen["cursor"], ROWS_PER_PAGE),
        "spreads": spreads,
        # Its version is what a bulk action is likely to be for.
        "only_source": spreads[0].source if len(spreads) == 1 else "",
        "can_act": Tenant.objects.visible_to(user, Role.EDITOR).exists(),
        "cut": search.cut_workspaces()[:5] if kind == RESOURCES else [],
        "tenants": Tenant.objects.visible_to(user).order_by("name").values_list("name", "document__displayName"),
    }
    return render(request, "inventory/listing.html", context)
