"""Lays out the workspaces that one depends on, and those that depend on it, in columns from left to right."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import mean

from terrace.outputs.sharing import readable
from terrace.runs.public import SHOWN_STATUS
from terrace.workspaces.graph import Graph, is_foreign
from terrace.workspaces.models import Workspace

WIDTH, HEIGHT, GAP, ROW, MARGIN = 184, 52, 48, 68, 4
MOST_EACH_WAY = 30
LONGEST_LABEL = 22

# A workspace, or the place where a link crosses a column: (upstream, dependant, column).
Slot = str | tuple[str, str, int]


@dataclass(frozen=True)
class Box:
    name: str
    # None while it does not exist, and for one of another tenant. The words then stand in for its status.
    workspace: Workspace | None
    words: str
    x: int
    y: int

    @property
    def label(self) -> str:
        """Long names often differ only at the end."""
        half = LONGEST_LABEL // 2
        return self.name if len(self.name) <= LONGEST_LABEL else f"{self.name[: half - 1]}…{self.name[-half:]}"


@dataclass(frozen=True)
class Arrow:
    upstream: str
    dependant: str
    path: str


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int
    left_out: int
    box_width: int = WIDTH
    box_height: int = HEIGHT


def draw(workspace: Workspace) -> Drawing | None:
    graph = Graph(workspace.tenant_id)
    before, after = graph.ancestors(workspace.name), graph.descendants(workspace.name)
    if not (before or after):
        return None
    names = sorted({workspace.name, *before[:MOST_EACH_WAY], *after[:MOST_EACH_WAY]})
    upstreams = {name: [other for other in graph.upstreams[name] if other in names] for name in names}
    column: dict[str, int] = {}
    for name in TopologicalSorter(upstreams).static_order():
        column[name] = max((column[other] + 1 for other in upstreams[name]), default=0)
    routes: dict[tuple[str, str], list[Slot]] = {
        (start, end): [start, *((start, end, index) for index in range(column[start] + 1, column[end])), end]
        for end in names
        for start in upstreams[end]
    }
    places = _places(column, list(routes.values()))
    found = Workspace.objects.live().filter(tenant=workspace.tenant_id, name__in=names).defer("secrets", "document")
    found = found.annotate(shown_status=SHOWN_STATUS)
    existing = {item.name: item for item in found}
    shared = readable(workspace.tenant_id, filter(is_foreign, names))
    words = {name: "Not shared with you" if is_foreign(name) else "Does not exist" for name in names}
    words |= dict.fromkeys(shared, "Shared with you")
    ordered = sorted(names, key=places.__getitem__)
    return Drawing(
        boxes=[Box(name, existing.get(name), words[name], *places[name]) for name in ordered],
        arrows=[Arrow(*ends, _path([places[slot] for slot in route])) for ends, route in routes.items()],
        width=max(x for x, _ in places.values()) + WIDTH + MARGIN,
        height=max(y for _, y in places.values()) + HEIGHT + MARGIN,
        left_out=len(before) + len(after) + 1 - len(names),
    )


def _places(column: dict[str, int], routes: list[list[Slot]]) -> dict[Slot, tuple[int, int]]:
    """Each slot goes near those that lead to it, which keeps most lines from crossing."""
    feeders: defaultdict[Slot, list[Slot]] = defaultdict(list)
    for route in routes:
        for start, end in pairwise(route):
            feeders[end].append(start)
    columns: defaultdict[int, list[Slot]] = defaultdict(list)
    for slot in sorted({*column, *feeders}, key=str):
        columns[column[slot] if isinstance(slot, str) else slot[2]].append(slot)
    tallest = max(map(len, columns.values()))
    places: dict[Slot, tuple[int, int]] = {}
    for index, slots in sorted(columns.items()):
        slots.sort(key=lambda slot: mean([places[feeder][1] for feeder in feeders[slot]] or [0]))
        top = MARGIN + (tallest - len(slots)) * ROW // 2
        places |= {slot: (MARGIN + index * (WIDTH + GAP), top + row * ROW) for row, slot in enumerate(slots)}
    return places


def _path(corners: list[tuple[int, int]]) -> str:
    points = [(x, y + HEIGHT // 2) for x, y in corners]
    curves = (
        f"C{x - GAP // 2} {start} {x - GAP // 2} {y} {x - 8} {y} H{x - 2}" for (_, start), (x, y) in pairwise(points)
    )
    return f"M{points[0][0] + WIDTH} {points[0][1]} " + f" h{WIDTH + 2} ".join(curves)
