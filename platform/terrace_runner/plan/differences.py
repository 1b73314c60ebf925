"""The places in which the two sides of a change differ."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from terrace_masking.redactor import Redactor
from terrace_masking.values import Path, child

# Matching two lists takes quadratic time at worst. Beyond this, their differing middles are compared by position.
MOST_MATCHED = 2000


@dataclass(frozen=True)
class Side:
    """A value with the engine's marks, which mirror its shape."""

    value: Any = None
    sensitive: Any = None
    unknown: Any = None
    # False for a key or an element that only the other side has. A null one exists.
    exists: bool = True

    def child(self, step: str | int | None) -> "Side":
        if step is None:
            return Side(exists=not isinstance(self.value, list))
        marks = [mark if mark is True else child(mark, step) for mark in (self.sensitive, self.unknown)]
        is_missing = isinstance(self.value, dict) and step not in self.value and marks[1] is not True
        return Side(child(self.value, step), marks[0], marks[1], not is_missing)

    def steps(self) -> list[Any]:
        shapes = [part for part in (self.value, self.unknown) if isinstance(part, dict | list)]
        return list(dict.fromkeys(step for part in shapes for step in _steps(part)))

    def at(self, path: Path) -> "Side":
        return self.child(path[0]).at(path[1:]) if path else self

    @property
    def is_unknown(self) -> bool:
        return any(True for _ in paths_in(self.unknown))

    @property
    def marks(self) -> set[Path]:
        return set(paths_in(self.sensitive))

    @property
    def text(self) -> str:
        """Equal only for equal values: in Python, True equals 1."""
        return json.dumps([self.value, list(paths_in(self.unknown))], default=asdict, sort_keys=True)


Difference = tuple[Path, Side, Side]


def sides_of(change: dict[str, Any]) -> tuple[Side, Side]:
    before = Side(change.get("before"), change.get("before_sensitive"))
    return before, Side(change.get("after"), change.get("after_sensitive"), change.get("after_unknown"))


def paths_in(marks: Any, path: Path = ()) -> Iterator[Path]:
    if marks is True:
        yield path
    elif marks and isinstance(marks, dict | list):
        for step in _steps(marks):
            yield from paths_in(marks[step], (*path, step))


def has_same_value(old: Side, new: Side) -> bool:
    return bool(old.exists == new.exists and old.value == new.value and old.text == new.text)


def differences(
    old: Side, new: Side, redactor: Redactor, ends_at: Callable[[Path], bool] | None = None
) -> Iterator[Difference]:
    """The smallest places whose value or sensitivity changes. With `ends_at`, it says which places are not opened."""
    is_edit = old.value is not None and new.value is not None

    def stays_whole(before: Side, after: Side) -> bool:
        """A secret is never opened, since its keys may be secret too. What comes or goes is, only if it holds one."""
        if after.unknown is True or any(it.sensitive is True or redactor.is_copy(it.value) for it in (before, after)):
            return True
        if not (is_edit and None in (before.value, after.value)):
            return False
        return not any(it.marks or it.is_unknown or redactor.hides(it.value) for it in (before, after))

    def walk(before: Side, after: Side, path: Path) -> Iterator[Difference]:
        if has_same_value(before, after) and (before.value is None or before.marks == after.marks):
            return
        is_whole = path and (ends_at(path) if ends_at else stays_whole(before, after))
        pairs = () if is_whole else _pairs(before, after)
        found = [difference for step, one, other in pairs for difference in walk(one, other, (*path, step))]
        yield from found or ([(path, before, after)] if path else [])

    return walk(old, new, ())


def _steps(collection: dict[str, Any] | list[Any]) -> list[Any]:
    return list(collection if isinstance(collection, dict) else range(len(collection)))


def _pairs(old: Side, new: Side) -> Iterator[tuple[str | int, Side, Side]]:
    shapes = [shape for shape in (old.value, new.value) if shape is not None]
    shapes += [new.unknown] if isinstance(new.unknown, dict | list) and new.unknown else []
    if all(isinstance(shape, dict) for shape in shapes):
        yield from ((key, old.child(key), new.child(key)) for key in sorted({*old.steps(), *new.steps()}))
    elif all(isinstance(shape, list) for shape in shapes):
        texts = [[side.child(index).text for index in side.steps()] for side in (old, new)]
        for before, after in _matched(*texts):
            yield before if after is None else after, old.child(before), new.child(after)


def _matched(old: list[str], new: list[str]) -> Iterator[tuple[Any, Any]]:
    """Pairs of positions, with None for a missing partner, so that one new element is one difference."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    spans: list[Any] = [(0, len(middles[0]), 0, len(middles[1]))]
    if max(map(len, middles)) <= MOST_MATCHED:
        spans = [opcode[1:] for opcode in SequenceMatcher(None, *middles).get_opcodes()]
    yield from ((index, index) for index in range(head))
    for old_start, old_end, new_start, new_end in spans:
        yield from zip_longest(range(head + old_start, head + old_end), range(head + new_start, head + new_end))
    yield from zip(range(len(old) - tail, len(old)), range(len(new) - tail, len(new)), strict=True)


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((place for place, (one, other) in pairs if one != other), min(len(old), len(new)))
