"""A plan cut into parts, destructive changes first, so that a page of it costs the same whatever the plan's size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from typing import Any, get_args
from uuid import UUID

from django.db import transaction

from terrace.core.errors import NotFound
from terrace.runs.artifacts.plans import Action, AttributeChange, OutputChange, ResourceChange, read_plan
from terrace.runs.models import SEALED, PlanPart, Run

PART_SIZE = 50
ACTIONS: tuple[str, ...] = get_args(Action)
NAMED_ATTRIBUTES = 4
REPORTED: set[str] = {"create", "update", "delete", "read", "import"}
DEPOSED = re.compile(r" \(deposed object \w+\)$")


@dataclass(frozen=True)
class Row:
    """A change without its values."""

    position: int
    address: str
    action: Action
    previous_address: str | None
    import_id: str | None
    reason: str | None
    # The first attributes that force a replacement, or that an update changes; and how many more there are.
    attributes: list[str]
    more_attributes: int
    triggers: Sequence[str] = ()
    create_before_destroy: bool = False

    @property
    def resource(self) -> str:
        """The address as the engine's JSON plan has it."""
        return DEPOSED.sub("", self.address)

    @property
    def operations(self) -> set[str]:
        """What the engine will report."""
        own = {"delete", "create"} if self.action == "replace" else {self.action} & REPORTED
        return own | ({"import"} if self.import_id else set())

    @property
    def targets(self) -> list[str]:
        """For `-target`. The engine refuses a plan that names only one end of a move."""
        if self.action in ("invoke", "unknown"):
            return []
        return [DEPOSED.sub("", address) for address in (self.address, self.previous_address) if address]


class PlanIndex:
    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def counts(self) -> dict[str, int]:
        """By action, in the rows' order."""
        return dict(self._outline["counts"])

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def operation_count(self) -> int:
        return int(self._outline["operations"])

    def outputs(self) -> list[OutputChange]:
        return [OutputChange.stored(item) for part in self._parts("outputs") for item in part.content]

    def find(self, action: str = "", search: str = "") -> Sequence[int]:
        """The positions of the changes with that action whose address has every word."""
        positions, start = range(0 if action else self.size), 0
        for name, count in self.counts.items():
            if name == action:
                positions = range(start, start + count)
            start += count
        if not (words := search.casefold().split()):
            return positions
        texts = (
            (row.position, f"{row.address} {row.previous_address or ''}".casefold()) for row in self.rows(positions)
        )
        return [position for position, text in texts if all(word in text for word in words)]

    def rows(self, positions: Sequence[int]) -> list[Row]:
        return [Row(**item) for item in self._items("rows", positions)]

    def change(self, position: int) -> ResourceChange:
        return self.changes([position])[0]

    def changes(self, positions: Sequence[int]) -> list[ResourceChange]:
        return [ResourceChange.stored(item) for item in self._items("changes", positions)]

    def _items(self, kind: str, positions: Sequence[int]) -> list[Any]:
        if any(position >= self.size for position in positions):
            raise NotFound(f"The plan has only {self.size} changes.")
        parts = {part.number: part.content for part in self._parts(kind, {at // PART_SIZE for at in positions})}
        return [parts[position // PART_SIZE][position % PART_SIZE] for position in positions]

    def _parts(self, kind: str, numbers: Iterable[int] = (0,)) -> Iterable[PlanPart]:
        return PlanPart.objects.filter(plan=self._outline["plan"], kind=kind, number__in=numbers)

    @cached_property
    def _outline(self) -> dict[str, Any]:
        """The parts are made at their first use."""
        if (plan_id := self.run.changes_id) is None:
            raise NotFound(f"The run has no plan: its status is {self.run.status}.")
        outline = PlanPart.objects.filter(plan_id=plan_id, kind="outline").first()
        if outline is None:
            with transaction.atomic():
                for kind, number, content in _cut(self.run):
                    outline = PlanPart(plan_id=plan_id, kind=kind, number=number, content=content)
                    PlanPart.objects.bulk_create([outline], ignore_conflicts=True)
        assert outline
        return {**outline.content, "plan": plan_id}


def in_reading_order(attributes: list[AttributeChange]) -> list[AttributeChange]:
    return sorted(attributes, key=lambda item: (not item.forces_replacement, item.unknown))


def prepare_index(run_id: UUID) -> None:
    """So that the first reader does not wait for it."""
    if run := Run.objects.filter(pk=run_id).exclude(changes=None).defer(*SEALED).first():
        PlanIndex(run).find()


def _cut(run: Run) -> Iterator[tuple[str, int, Any]]:
    """The outline comes last."""
    plan, counts, operations = read_plan(run), Counter[str](), 0
    changes = plan.changes(order=ACTIONS.index)
    for number, start in enumerate(range(0, plan.size, PART_SIZE)):
        part = list(islice(changes, PART_SIZE))
        rows = [row_of(position, change) for position, change in enumerate(part, start)]
        counts.update(row.action for row in rows)
        operations += sum(len(row.operations) for row in rows)
        yield "rows", number, [asdict(row) for row in rows]
        yield "changes", number, [change.as_given() for change in part]
    yield "outputs", 0, [output.as_given() for output in plan.outputs]
    yield "outline", 0, {"counts": counts, "operations": operations}


def row_of(position: int, change: ResourceChange) -> Row:
    named = [item.path for item in change.attributes if item.forces_replacement or change.action == "update"]
    return Row(
        position=position,
        address=change.address,
        action=change.action,
        previous_address=change.previous_address,
        import_id=change.import_id,
        reason=change.reason,
        attributes=named[:NAMED_ATTRIBUTES],
        more_attributes=len(named[NAMED_ATTRIBUTES:]),
        triggers=change.triggers,
        create_before_destroy=change.create_before_destroy,
    )
