"""Counts a fleet by status, and finds one page of it, without reading all of a large one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from terrace.core.db.counting import Counted, count_up_to
from terrace.runs.public import STATUS_WORDS, shows_status, stored_as
from terrace.workspaces.models import RunStatus

MOST_COUNTED = 10_000
URGENT = (RunStatus.WAITING_FOR_APPROVAL, RunStatus.FAILED, RunStatus.RUNNING)


def count_by_status(workspaces: QuerySet[Any]) -> Mapping[str, Counted]:
    """By `shown_status`. In a larger fleet than MOST_COUNTED, that limit holds for each `run_status`."""
    if (found := _shown(workspaces, MOST_COUNTED + 1)).total() <= MOST_COUNTED:
        return defaultdict(Counted, {status: Counted(number) for status, number in found.items()})
    counts = defaultdict[str, Counted](Counted)
    for stored in ("", *RunStatus.values):
        part = workspaces.filter(run_status=stored)
        shown_as = [status for status in STATUS_WORDS if stored in stored_as(status)]
        size = count_up_to(MOST_COUNTED, part.values("tenant"))
        found = Counter({stored: size.number}) if shown_as == [stored] else _shown(part, size.number)
        for status in shown_as:
            counts[status] += Counted(found[status], size.is_cut_off)
    return counts


def _shown(workspaces: QuerySet[Any], most: int) -> Counter[str]:
    return Counter(workspaces.values_list("shown_status", flat=True)[:most])


def urgent_first(workspaces: QuerySet[Any], most: int, counts: Mapping[str, Counted]) -> list[UUID]:
    """Each status that is urgent, and then the rest, in order of name. One sort by status would read every row."""
    urgent = [shows_status(status) for status in URGENT if counts[status] != Counted()]
    rest = workspaces
    for found_by in urgent:
        rest = rest.exclude(found_by)
    ids: list[UUID] = []
    for part in (*map(workspaces.filter, urgent), rest):
        ids += part.order_by("name", "tenant__name").values_list("pk", flat=True)[: most - len(ids)]
    # One whose status has changed meanwhile is in two parts.
    return list(dict.fromkeys(ids))
