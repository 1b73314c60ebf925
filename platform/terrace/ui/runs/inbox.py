"""What waits for the person who is signed in, across tenants."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.runs.models import Run
from terrace.runs.public import Group, GroupedInbox
from terrace.ui.common.pages import page, paged

ROWS_PER_PAGE = 50
NAMED_RUNS = 3


@dataclass(frozen=True)
class Entry:
    # The oldest few.
    runs: list[Run]
    size: int
    differs_from: Group | None


def entries_for(user: User, inbox: GroupedInbox, groups: list[Group]) -> list[Entry]:
    """In the same few queries for any number. A workspace may have been deleted since the groups were read."""
    runs = Run.objects.visible_to(user).in_bulk([pk for group in groups for pk in group.waiting[:NAMED_RUNS]])
    return [
        Entry(named, len(group.waiting), inbox.nearest_to(group))
        for group in groups
        if (named := [runs[pk] for pk in group.waiting[:NAMED_RUNS] if pk in runs])
    ]


def size_of(inbox: GroupedInbox) -> int:
    return sum(len(group.waiting) for group in inbox.groups)


@page()
def show(request: HttpRequest, user: User) -> HttpResponse:
    inbox = GroupedInbox(user)
    listed = paged(request, inbox.groups, ROWS_PER_PAGE)
    context = {"listed": listed, "entries": entries_for(user, inbox, list(listed)), "inbox_size": size_of(inbox)}
    return render(request, "inbox.html", context)
