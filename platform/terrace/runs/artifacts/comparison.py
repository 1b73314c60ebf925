"""Whether plans make the same changes: the same actions, addresses and changed values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from terrace.core.schema import Reply, fingerprint
from terrace.runs.artifacts.plan_index import ACTIONS, PlanIndex
from terrace.runs.artifacts.plans import AttributeChange, OutputChange, ResourceChange, read_plan
from terrace.runs.models import SEALED, Run
from terrace_masking.redactor import MASK

MOST_DIFFERENCES = 50
ComparisonResult = Literal["same", "same_where_visible", "different"]


class Place(Reply):
    """Of a change in a plan's index, where the outputs follow the resources."""

    run: UUID
    position: int


class Comparison(Reply):
    """It holds no address or value, so it can be stored as it is, and a secret that is masked later stays masked."""

    result: ComparisonResult
    count: int
    # For each of the first differences, the change in the plan and the one in the others. Either can be missing.
    places: list[tuple[Place | None, Place | None]]


class AttributeDifference(Reply):
    path: str
    now: AttributeChange | None
    reviewed: AttributeChange | None


class Difference(Reply):
    address: str
    """A resource's, or `output.NAME`."""
    action: str | None
    """Null if only the reviewed plan has this change."""
    reviewed_action: str | None
    """Null if the reviewed plan lacks it."""
    attributes: list[AttributeDifference]
    """Where both plans have the change: those that differ."""


@dataclass(frozen=True)
class _Entry:
    run: UUID
    position: int
    address: str
    rank: int
    digest: str
    is_masked: bool

    @property
    def place(self) -> Place:
        return Place(run=self.run, position=self.position)


def compare_plans(run: Run, others: Sequence[Run]) -> Comparison:
    """Several `others` count as one plan with all their changes. Destructive differences come first."""
    ours, theirs = list(_entries(run)), list[_Entry]()
    for other in others:
        theirs += _without(list(_entries(other)), theirs)
    dropped = _without(theirs, ours)
    by_address = {entry.address: entry for entry in dropped}
    pairs: list[tuple[_Entry | None, _Entry | None]]
    pairs = [(entry, by_address.pop(entry.address, None)) for entry in _without(ours, theirs)]
    paired = {before for _, before in pairs}
    pairs += [(None, entry) for entry in dropped if entry not in paired]
    # What the plan now does matters more than what it no longer does.
    pairs.sort(key=lambda pair: (pair[0] is None, min(entry.rank for entry in pair if entry)))
    is_masked = any(entry.is_masked for entry in ours)
    return Comparison(
        result="different" if pairs else "same_where_visible" if is_masked else "same",
        count=len(pairs),
        places=[(now and now.place, before and before.place) for now, before in pairs[:MOST_DIFFERENCES]],
    )


def differences_in(comparison: Comparison) -> list[Difference]:
    places = [place for pair in comparison.places for place in pair if place]
    changes: dict[tuple[UUID, int], ResourceChange] = {}
    for run in Run.objects.filter(pk__in={place.run for place in places}).defer(*SEALED):
        index, wanted = PlanIndex(run), [place.position for place in places if place.run == run.pk]
        resources = [position for position in wanted if position < index.size]
        found = dict(zip(resources, index.changes(resources), strict=True))
        if len(resources) < len(wanted):
            found |= dict(enumerate(map(_as_change, index.outputs()), index.size))
        changes |= {(run.pk, position): change for position, change in found.items()}
    pairs = ([changes[place.run, place.position] if place else None for place in pair] for pair in comparison.places)
    return [_difference(now, reviewed) for now, reviewed in pairs]


def _difference(now: ResourceChange | None, reviewed: ResourceChange | None) -> Difference:
    attributes = []
    if now and reviewed:
        ours, theirs = ({item.path: item for item in change.attributes} for change in (now, reviewed))
        attributes = [
            AttributeDifference(path=path, now=ours.get(path), reviewed=theirs.get(path))
            for path in ours | theirs
            if ours.get(path) != theirs.get(path)
        ]
    return Difference(
        address=next(change.address for change in (now, reviewed) if change),
        action=now.action if now else None,
        reviewed_action=reviewed.action if reviewed else None,
        attributes=attributes,
    )


def _entries(run: Run) -> Iterator[_Entry]:
    plan = read_plan(run)
    for position, change in enumerate(plan.changes(order=ACTIONS.index)):
        yield _entry(run, position, change, ACTIONS.index(change.action))
    for position, output in enumerate(plan.outputs, plan.size):
        yield _entry(run, position, _as_change(output), len(ACTIONS))


def _entry(run: Run, position: int, change: ResourceChange, rank: int) -> _Entry:
    """Why the engine makes a change is no part of it."""
    attributes = sorted(item.model_dump_json() for item in change.attributes)
    facts = change.model_dump_json(
        exclude={"reason", "attributes"} | ({"triggers"} if change.action != "invoke" else set())
    )
    is_hidden = change.action == "unknown" or any(item.sensitive for item in change.attributes)
    is_masked = is_hidden or any(MASK in text for text in (facts, *attributes))
    return _Entry(run.pk, position, change.address, rank, fingerprint(facts, attributes), is_masked)


def _as_change(output: OutputChange) -> ResourceChange:
    value = AttributeChange(path="value", **output.model_dump(include={"before", "after", "unknown", "sensitive"}))
    return ResourceChange(address=f"output.{output.name}", type="", action=output.action, attributes=[value])


def _without(entries: list[_Entry], others: list[_Entry]) -> list[_Entry]:
    """An action can be invoked twice in a plan, so each of `others` matches only once."""
    left, found = Counter(entry.digest for entry in others), []
    for entry in entries:
        left[entry.digest] -= 1
        if left[entry.digest] < 0:
            found.append(entry)
    return found
