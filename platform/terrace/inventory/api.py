from django.http import StreamingHttpResponse
from django.urls import URLPattern, path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.core.http.api import Pages, route
from terrace.inventory.export import export
from terrace.inventory.search import RESOURCES, ROWS, Search

TENANT = OpenApiParameter("tenant", str, description="A tenant's name.")
OF_RESOURCES = [OpenApiParameter("q", str, description="Words, each from the start of a word in the address."), TENANT]
OF_COMPONENTS = [
    OpenApiParameter("q", str, description="Words, each anywhere in the source, the version or a module's call."),
    TENANT,
    OpenApiParameter("source", str, description="A source, exactly."),
    OpenApiParameter("version", str, description="A version, exactly."),
]


def _routes(kind: str) -> list[URLPattern]:
    query = OF_RESOURCES if kind == RESOURCES else OF_COMPONENTS

    class Listing(APIView):
        @route(f"listInventory{kind.title()}", lists=ROWS[kind], query=query)
        def get(self, request: Request) -> Response:
            """Those of every workspace that you may see, by tenant and workspace."""
            size, cursor = Pages().get_page_size(request), request.query_params.get("cursor", "")
            found = Search.of(user_of(request), request.query_params).page(kind, cursor, size)
            following = found.cursor and replace_query_param(request.build_absolute_uri(), "cursor", found.cursor)
            return Response({"results": [match.row.as_json() for match in found.matches], "next": following or None})

    class Export(APIView):
        @route(f"exportInventory{kind.title()}", gives=OpenApiTypes.STR, media_type="text/csv", query=query)
        def get(self, request: Request) -> StreamingHttpResponse:
            """The whole list, as CSV."""
            return export(Search.of(user_of(request), request.query_params), kind)

    return [path(f"inventory/{kind}/", Listing.as_view()), path(f"inventory/{kind}/export/", Export.as_view())]


routes = [pattern for kind in ROWS for pattern in _routes(kind)]
