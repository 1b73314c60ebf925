from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.db.models import Q, QuerySet
from django.urls import path
from drf_spectacular.utils import OpenApiParameter
from pydantic import Field, model_validator
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from terrace.accounts.authentication import user_of
from terrace.accounts.models import User
from terrace.core.errors import Invalid, NotFound
from terrace.core.http.api import Pages, body, page, route
from terrace.core.schema import Reply, Schema, storable
from terrace.editing.api.workspaces import WorkspaceResource
from terrace.fleet.bulk import actions
from terrace.fleet.bulk.specs import BulkChange
from terrace.fleet.filters import TRAITS, Filter
from terrace.fleet.models import BulkAction
from terrace.runs.public import STATUS_WORDS, shown_status
from terrace.workspaces.models import Workspace
from terrace.workspaces.status import status_of

FILTERS = [
    OpenApiParameter("q", str, description="Words, each in the name, the description or the tenant's name."),
    OpenApiParameter("tenant", str),
    OpenApiParameter("status", str, enum=list(STATUS_WORDS), description="As the fleet's page has it: `shownStatus`."),
    OpenApiParameter("only", str, enum=list(TRAITS)),
    OpenApiParameter("label", str, many=True, description="`KEY=VALUE`, `KEY` or `!KEY`. Each must hold."),
]


class FleetWorkspace(WorkspaceResource):
    tenant: str
    shown_status: str
    """`status.runStatus`, except that it tells `rejected`, `canceled` and `superseded` from `Failed`, and is `none`
    before the first run."""


class FleetFilter(Schema):
    """The query parameters of `GET /workspaces/`."""

    q: str = ""
    tenant: str = ""
    status: str = ""
    only: str = ""
    label: list[str] = []


class NewBulkAction(Schema):
    change: BulkChange
    workspaces: list[str] | None = Field(None, max_length=actions.MOST_WORKSPACES)
    """Each as `TENANT/NAME`."""
    filter: FleetFilter | None = None
    """Instead of `workspaces`: all that match now."""

    @model_validator(mode="after")
    def check_selection(self) -> Self:
        if (self.workspaces is None) == (self.filter is None):
            raise ValueError("needs either workspaces or filter")
        return self


class BulkActionSummary(Reply):
    id: UUID
    change: BulkChange
    stage: str
    """`previewing`, `previewed`, `running`, `finished` or `stopped`."""
    created_at: datetime


class BulkActionInfo(BulkActionSummary):
    counts: dict[str, int]
    """The number of workspaces with each `result`."""


class BulkFieldChange(Reply):
    field: str
    before: str | None
    after: str | None


class BulkItemInfo(Reply):
    tenant: str
    workspace: str
    result: str
    """`unchecked` until the preview has reached it, `pending` until it is `done`, or `skipped` or `failed`."""
    reason: str
    """Why it is skipped, or failed."""
    changes: list[BulkFieldChange]
    effects: list[str]
    """What follows, in sentences: the run that it queues, and the approvals that this discards."""
    run_id: UUID | None


def present_workspace(workspace: Workspace) -> FleetWorkspace:
    return FleetWorkspace(
        tenant=workspace.tenant.name,
        name=workspace.name,
        spec=workspace.spec,
        status=status_of(workspace),
        shown_status=shown_status(workspace),
    )


def present(action: BulkAction, status: int = 200) -> Response:
    summary = BulkActionSummary.model_validate(action)
    return Response(BulkActionInfo(**dict(summary), counts=action.counts()).as_json(), status=status)


def present_item(item: Any) -> BulkItemInfo:
    fields = {field: getattr(item, field) for field in ("result", "reason", "changes", "effects", "run_id")}
    return BulkItemInfo(tenant=item.tenant_name, workspace=item.workspace_name, **fields)


def _selected(new: NewBulkAction, user: User) -> QuerySet[Workspace]:
    if chosen := new.filter:
        return Filter(chosen.q, chosen.tenant, chosen.status, chosen.only, chosen.label).workspaces(user)
    wanted = new.workspaces or []
    tenants, names = {each.partition("/")[0] for each in wanted}, {each.partition("/")[2] for each in wanted}
    rows = Workspace.objects.visible_to(user).filter(tenant__name__in=tenants, name__in=names)
    found = {f"{tenant}/{name}": pk for tenant, name, pk in rows.values_list("tenant__name", "name", "pk")}
    for missing in (each for each in wanted if each not in found):
        raise NotFound(f"There is no workspace {missing}.")
    return Workspace.objects.filter(pk__in=[found[each] for each in wanted])


class Fleet(APIView):
    @route("listAllWorkspaces", lists=FleetWorkspace, query=FILTERS)
    def get(self, request: Request) -> Response:
        """Of every tenant that you can see, in order of name and then of tenant."""
        rows = Filter.of(request.query_params).workspaces(user_of(request)).defer("secrets")
        if cursor := storable(request.query_params.get("cursor", "")):
            tenant, slash, name = cursor.partition("/")
            if not slash:
                raise Invalid({"cursor": "is not one that this list gave out"})
            # Many tenants can have a workspace of one name, which is more than `page` can tell apart.
            rows = rows.filter(Q(name__gt=name) | Q(tenant__name__gt=tenant), name__gte=name)
        size = Pages().get_page_size(request)
        ordered = rows.order_by("name", "tenant__name")
        found = list(ordered.filter(pk__in=ordered.values("pk")[: size + 1]))
        following = (
            replace_query_param(request.build_absolute_uri(), "cursor", found[size - 1]) if found[size:] else None
        )
        return Response({"results": [present_workspace(row).as_json() for row in found[:size]], "next": following})


class BulkActions(APIView):
    @route("listBulkActions", lists=BulkActionSummary)
    def get(self, request: Request) -> Response:
        """Your own, newest first."""
        return page(request, BulkAction.objects.of(user_of(request)), "-created_at", BulkActionSummary.model_validate)

    @route("previewBulkAction", takes=NewBulkAction, gives=BulkActionInfo, status=201)
    def post(self, request: Request) -> Response:
        """Changes nothing. Once its `stage` is `previewed`, read its workspaces, and start it."""
        user, new = user_of(request), NewBulkAction.parse(body(request))
        return present(actions.preview(new.change, _selected(new, user), acting_user=user), status=201)


class OneBulkAction(APIView):
    @route("getBulkAction", gives=BulkActionInfo)
    def get(self, request: Request, id: UUID) -> Response:
        return present(BulkAction.objects.find(user_of(request), id))


class BulkItems(APIView):
    @route("listBulkActionWorkspaces", lists=BulkItemInfo)
    def get(self, request: Request, id: UUID) -> Response:
        return page(request, BulkAction.objects.find(user_of(request), id).named_items, "id", present_item)


class Start(APIView):
    @route("startBulkAction", gives=BulkActionInfo)
    def post(self, request: Request, id: UUID) -> Response:
        """Does what the preview shows. Starting it again does nothing."""
        user = user_of(request)
        return present(actions.start(BulkAction.objects.find(user, id), acting_user=user))


class Stop(APIView):
    @route("stopBulkAction", gives=BulkActionInfo)
    def post(self, request: Request, id: UUID) -> Response:
        """Skips the workspaces that it has not reached."""
        user = user_of(request)
        return present(actions.stop(BulkAction.objects.find(user, id), acting_user=user))


routes = [
    path("workspaces/", Fleet.as_view()),
    path("bulk-actions/", BulkActions.as_view()),
    path("bulk-actions/<uuid:id>/", OneBulkAction.as_view()),
    path("bulk-actions/<uuid:id>/workspaces/", BulkItems.as_view()),
    path("bulk-actions/<uuid:id>/start/", Start.as_view()),
    path("bulk-actions/<uuid:id>/stop/", Stop.as_view()),
]
