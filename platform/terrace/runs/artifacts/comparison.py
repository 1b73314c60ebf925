"""Whether plans make the same changes: the same actions, addresses and changed values.

This compares what people can see. `changes_key.py` adds what they cannot, for the inbox alone: a merged plan's result
goes to viewers and to the git host, where it would confirm a guess at a secret.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Literal
from uuid import UUID

from msgspec import Raw

from terrace.core import exact_json
from terrace.core.schema import Reply, fingerprint, storable
from terrace.runs.artifacts.plan_index import ACTIONS, PlanIndex
from terrace.runs.artifacts.plans import AttributeChange, OutputChange, ResourceChange, read_plan
from terrace.runs.models import SEALED, Run
from terrace.state.values import differing, load
from terrace_masking.redactor import MASK
from terrace_masking.values import spell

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
class Contrast:
    count: int
    # For each of the first differences: the plan's change, the other's, and the attributes in which they differ.
    pairs: list[tuple[ResourceChange | None, ResourceChange | None, list[AttributeDifference]]]
    # The addresses of the plan's changes that hide a value.
    masked: list[str]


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
    pairs = _unlike(ours, theirs)
    is_masked = any(entry.is_masked for entry in ours)
    return Comparison(
        result="different" if pairs else "same_where_visible" if is_masked else "same",
        count=len(pairs),
        places=[(now and now.place, before and before.place) for now, before in pairs[:MOST_DIFFERENCES]],
    )


def in_common(change: ResourceChange | OutputChange) -> ResourceChange:
    """The change without what is its workspace's own, such as ids and names, which would part any two workspaces.

    That is the values of what is deleted, the old value of what is known only after the apply, and whatever stays.
    """
    if isinstance(change, OutputChange):
        change = _as_change(change)
        change.attributes = _opened(change.attributes[0])
    attributes = [] if change.action == "delete" else change.attributes
    return change.model_copy(update={"attributes": list(map(_without_own_values, attributes))})


def changes_in_common(run: Run) -> list[ResourceChange]:
    """Destructive ones first, and outputs last."""
    plan = read_plan(run)
    return [*map(in_common, plan.changes(order=ACTIONS.index)), *map(in_common, plan.outputs)]


def is_output(change: ResourceChange) -> bool:
    """Of a change that this module has returned."""
    return not change.type and change.action != "unknown"


def digest_in_common(change: ResourceChange) -> str:
    """Its reason counts too, since a group shows one change for all its plans."""
    return fingerprint(_texts(change, without=set()))


def contrast_plans(run: Run, other: Run) -> Contrast:
    """For plans of two workspaces. Both are read whole, which their having a changes key bounds."""
    changes = {each.pk: changes_in_common(each) for each in (run, other)}
    ours, theirs = (
        [_entry(each, at, change, digest_in_common(change)) for at, change in enumerate(changes[each.pk])]
        for each in (run, other)
    )
    unlike = _unlike(ours, theirs)
    pairs = [[changes[it.run][it.position] if it else None for it in pair] for pair in unlike[:MOST_DIFFERENCES]]
    return Contrast(
        count=len(unlike),
        pairs=[(own, others, _difference(own, others).attributes) for own, others in pairs],
        masked=[entry.address for entry in ours if entry.is_masked],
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
    """Why the engine makes a change is no part of it."""
    plan = read_plan(run)
    for position, change in enumerate(chain(plan.changes(order=ACTIONS.index), map(_as_change, plan.outputs))):
        reasons = {"reason"} if change.action == "invoke" else {"reason", "triggers"}
        yield _entry(run, position, change, fingerprint(_texts(change, without=reasons)))


def _entry(run: Run, position: int, change: ResourceChange, digest: str) -> _Entry:
    rank = len(ACTIONS) if is_output(change) else ACTIONS.index(change.action)
    is_hidden = change.action == "unknown" or any(item.sensitive for item in change.attributes)
    return _Entry(run.pk, position, change.address, rank, digest, is_hidden or MASK in change.model_dump_json())


def _texts(change: ResourceChange, *, without: set[str]) -> list[str]:
    facts = change.model_dump_json(exclude={"attributes", *without})
    return [facts, *sorted(item.model_dump_json() for item in change.attributes)]


def _unlike(ours: list[_Entry], theirs: list[_Entry]) -> list[tuple[_Entry | None, _Entry | None]]:
    dropped = _without(theirs, ours)
    by_address = {entry.address: entry for entry in dropped}
    pairs: list[tuple[_Entry | None, _Entry | None]]
    pairs = [(entry, by_address.pop(entry.address, None)) for entry in _without(ours, theirs)]
    paired = {before for _, before in pairs}
    pairs += [(None, entry) for entry in dropped if entry not in paired]
    # What the plan now does matters more than what it no longer does.
    pairs.sort(key=lambda pair: (pair[0] is None, min(entry.rank for entry in pair if entry)))
    return pairs


def _without_own_values(item: AttributeChange) -> AttributeChange:
    if item.unknown:
        return item.model_copy(update={"before": None, "note": None})
    return item.model_copy(update={"before": None, "after": None}) if item.note in ("type", "sensitivity") else item


def _opened(output: AttributeChange) -> list[AttributeChange]:
    """A plan has an output's whole value, though only a part may change."""
    before, after = (load(Raw(text.encode())) if text else None for text in (output.before, output.after))
    if before is None or after is None:
        return [output]
    parts = []
    with suppress(RecursionError):
        parts = [
            AttributeChange(path=storable(spell((output.path, *path))), before=_as_text(old), after=_as_text(new))
            for path, old, new in differing(before, after, (), lambda _: False)
        ]
    return parts or [output]


def _as_text(value: object) -> str | None:
    return None if value is None else storable(exact_json.dumps(value))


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
