"""Whether a masked plan is true to a saved plan. Two runners know different secrets, so a mask fits anything."""

import re
from collections import deque
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from terrace_hcl.text import load_exact
from terrace_masking.redactor import MASK, Redactor
from terrace_masking.values import STRING_KEY, Path, spell, text_of, to_json
from terrace_protocol.calls import PlanOptions
from terrace_runner.plan.differences import Difference, Side, differences
from terrace_runner.plan.document import Plan, Resource
from terrace_runner.plan.policy_input import policy_input
from terrace_runner.plan.rows import MaskedPlan, Row

TEXTS = ("address", "previousAddress", "importId", "path")
VALUES = ("before", "after", "sensitive")
# The engine fills some other lists from maps, in any order.
ORDERED = {"resource_changes", "actions"}


def difference_in_rows(shown: dict[str, list[Row]], plan: Plan, triggers_of: Callable[[Resource], list[str]]) -> str:
    """The first row of the plan that people saw otherwise, or not at all. Empty if there is none."""
    real = _CutLike(shown["resources"], plan, triggers_of).report(has_changes=True)
    for part, name in (("resources", "address"), ("outputs", "name")):
        for seen, row in zip_longest(shown[part], real[part]):
            if not (seen and row and _row_fits(seen, row)):
                return str((row or seen)[name])
    return ""


def difference_in_json(judged: Plan, plan: Plan) -> str:
    """The first field of the plan that policies saw otherwise. Empty if there is none."""
    real, most_masked = (
        load_exact(policy_input(plan, MaskedPlan(plan, redactor, lambda _: []), redactor, set()))
        for redactor in (Redactor(), _HidesEverything())
    )
    for field in sorted(judged.keys() | real.keys()):
        if not _part_fits(judged.get(field), real.get(field), most_masked.get(field), field):
            return str(field)
    return ""


def options_fit(seen: dict[str, Any], real: PlanOptions) -> bool:
    return all(
        len(seen[name]) == len(value) and all(map(_is_same_address, seen[name], value))
        if isinstance(value, list)
        else seen[name] == value
        for name, value in real.items()
    )


class _CutLike(MaskedPlan):
    """Secrets decide how far a value is opened. This opens each as far as the rows that were shown."""

    def __init__(self, shown: list[Row], plan: Plan, triggers_of: Callable[[Resource], list[str]]) -> None:
        super().__init__(plan, Redactor(), triggers_of)
        self._shown = (row for row in shown if row["type"] and row["action"] != "forget")

    def _differences(self, old: Side, new: Side) -> list[Difference]:
        row: Row = next(self._shown, {})
        paths = deque(attribute["path"] for attribute in row.get("attributes", []))

        def ends_at(path: Path) -> bool:
            if is_next := bool(paths) and _text_fits(paths[0], spell(path)):
                paths.popleft()
            return is_next

        return list(differences(old, new, self._redactor, ends_at))


class _HidesEverything(Redactor):
    """Shows where a mask can stand in an honest plan."""

    @property
    def knows_any(self) -> bool:
        return True

    def is_copy(self, value: Any) -> bool:
        return True

    def finds(self, text: str, *, surely: bool = False) -> bool:
        return True


def _row_fits(seen: Row, real: Row) -> bool:
    """The server leaves out the fields that have their defaults."""
    for field in seen.keys() | real.keys():
        one, other = seen.get(field) or None, real.get(field) or None
        if one == other or (field in VALUES and seen.get("sensitive")):
            continue
        if one is None or other is None:
            return False
        if field in ("attributes", "triggers"):
            fits = _row_fits if field == "attributes" else _address_fits
            is_same = len(one) == len(other) and all(map(fits, one, other))
        elif field in ("before", "after"):
            is_same = _value_fits(load_exact(one), load_exact(other))
        else:
            is_same = field in TEXTS and _address_fits(one, other)
        if not is_same:
            return False
    return True


def _part_fits(seen: Any, real: Any, most_masked: Any, field: str) -> bool:
    if most_masked == MASK:
        return _value_fits(seen, real)
    if isinstance(real, dict):
        if not (isinstance(seen, dict) and seen.keys() == real.keys()):
            return False
        return all(_part_fits(seen[name], real[name], most_masked[name], name) for name in real)
    if isinstance(real, list):
        return isinstance(seen, list) and len(seen) == len(real) and _list_fits(seen, real, most_masked, field)
    if isinstance(seen, str) and real != most_masked:
        return _is_same_address(seen, real)
    return to_json(seen) == to_json(real)


def _list_fits(seen: list[Any], real: list[Any], most_masked: list[Any], field: str) -> bool:
    def fits(one: Any, pair: tuple[Any, Any]) -> bool:
        return _part_fits(one, *pair, field="")

    pairs = list(zip(real, most_masked, strict=True))
    if (is_in_order := all(map(fits, seen, pairs))) or field in ORDERED:
        return is_in_order
    # Most are equal, and need no search.
    equal = set(map(to_json, seen)) & set(map(to_json, real))
    is_true = all(to_json(one) in equal or any(fits(one, pair) for pair in pairs) for one in seen)
    return is_true and all(to_json(pair[0]) in equal or any(fits(one, pair) for one in seen) for pair in pairs)


def _value_fits(seen: Any, real: Any) -> bool:
    if seen == MASK:
        return True
    if isinstance(real, list):
        return isinstance(seen, list) and len(seen) == len(real) and all(map(_value_fits, seen, real))
    if isinstance(real, dict):
        return isinstance(seen, dict) and _object_fits(seen, real)
    if isinstance(seen, str) and (text := text_of(real)):
        return _text_fits(seen, text)
    return to_json(seen) == to_json(real)


def _object_fits(seen: dict[str, Any], real: dict[str, Any]) -> bool:
    """Keys that are masked alike have become one, with the value of the last."""
    masked, hidden = seen.keys() - real.keys(), real.keys() - seen.keys()
    return (
        all(_value_fits(seen[key], real[key]) for key in seen.keys() & real.keys())
        and all(any(_text_fits(one, key) for one in masked) for key in hidden)
        and all(any(_text_fits(one, key) and _value_fits(seen[one], real[key]) for key in hidden) for one in masked)
    )


def _is_same_address(seen: str, real: str) -> bool:
    """Only a key can be a secret."""
    return STRING_KEY.sub("[]", seen) == STRING_KEY.sub("[]", real) and _address_fits(seen, real)


def _address_fits(seen: str, real: str) -> bool:
    """Keys that are masked alike are numbered."""
    unnumbered = STRING_KEY.sub(lambda key: re.sub(r' \d+"]$', f'{MASK}"]', key[0]) if MASK in key[1] else key[0], seen)
    return _text_fits(unnumbered, real)


def _text_fits(seen: str, real: str) -> bool:
    if MASK not in seen:
        return seen == real
    first, *middle, last = seen.split(MASK)
    place = len(first)
    for piece in middle:
        if (place := real.find(piece, place)) < 0:
            return False
        place += len(piece)
    return real.startswith(first) and real[place:].endswith(last)
