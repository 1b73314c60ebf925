"""Reads what `<c-selection>` sends: the workspaces that were ticked, or all that a list's filter matches."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict

from terrace.accounts.models import User
from terrace.core.errors import Invalid
from terrace.fleet.bulk.actions import MOST_WORKSPACES
from terrace.fleet.filters import Filter
from terrace.inventory.search import ROWS, Search
from terrace.ui.common.pages import choice
from terrace.workspaces.models import Workspace


def _in_inventory(kind: str, user: User, query: QueryDict) -> QuerySet[Workspace]:
    """One more than an action may have is enough to refuse it."""
    return Workspace.objects.filter(pk__in=Search.of(user, query).workspace_ids(kind, MOST_WORKSPACES + 1))


# For each list that offers "all that match": the workspaces that its query string finds.
LISTS: dict[str, Callable[[User, QueryDict], QuerySet[Workspace]]] = {
    "fleet": lambda user, query: Filter.of(query).workspaces(user),
    **{kind: partial(_in_inventory, kind) for kind in ROWS},
}


def selected(request: HttpRequest, user: User) -> QuerySet[Workspace]:
    visible = Workspace.objects.visible_to(user)
    if of := choice(request, "all", LISTS):
        return visible.filter(pk__in=LISTS[of](user, QueryDict(request.GET.get("filter"))).values("pk"))
    try:
        return visible.filter(pk__in=[UUID(pk) for pk in request.GET.getlist("workspace")])
    except ValueError:
        raise Invalid({"workspace": "must be a workspace's id"}) from None
