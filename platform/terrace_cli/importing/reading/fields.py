"""A manifest's fields, which remember being read. Whatever no converter read is reported."""

import json
from collections.abc import Iterator
from typing import Any, TypeVar

from terrace_cli.importing.outcomes import Finding, Level
from terrace_cli.importing.reading.documents import Bare, Mapping, plain

Scalar = TypeVar("Scalar", str, bool, int)
UNQUOTED = "needs quotes for Kubernetes to read a string; it is taken as written"
UNKNOWN = "is not a known field"
MISSHAPEN = "is left out, because it does not have the form that is documented for it"


def join(path: str, step: str | int) -> str:
    return f"{path}[{step}]" if isinstance(step, int) else f"{path}.{step}".removeprefix(".")


class Field:
    """It may be absent. It is false if it is absent, empty, false or 0, as Go would have it."""

    def __init__(self, raw: Any, path: str, findings: list[Finding]) -> None:
        self.raw, self.path, self.findings = raw, path, findings
        self._children: dict[str | int, Field] = {}
        self._is_read = self._is_opened = False

    def __bool__(self) -> bool:
        return bool(self.raw.value if isinstance(self.raw, Bare) else self.raw)

    def __getitem__(self, key: str) -> "Field":
        is_mapping = isinstance(self.raw, dict)
        self._is_opened |= is_mapping
        return self._child(key, self.raw.get(key) if is_mapping else None)

    def __iter__(self) -> Iterator["Field"]:
        if isinstance(self.raw, list):
            self._is_opened = True
            yield from (self._child(index, item) for index, item in enumerate(self.raw) if item is not None)

    def pairs(self) -> list[tuple[str, "Field"]]:
        return [(key, self[key]) for key in self.raw] if isinstance(self.raw, dict) else []

    @property
    def is_given(self) -> bool:
        return self.raw is not None

    def text(self, default: str = "") -> str:
        if isinstance(self.raw, Bare):
            self.note("differs", UNQUOTED)
            return self.raw.text
        return self._as(str, default) or default

    def flag(self, *, default: bool = False) -> bool:
        return self._as(bool, default)

    def number(self, default: int = 0) -> int:
        return self._as(int, default)

    def take(self) -> Any:
        """A copy of all of it, without nulls. The caller answers for every part."""
        self._is_read = True
        return _without_nulls(self.raw)

    def any_value(self) -> Any:
        """For a field that takes any JSON."""
        self._is_read = True
        for path, item in _walk(self.raw, self.path):
            if isinstance(item, Bare) and (seen := json.dumps(item.value)) != item.text.lower():
                message = f"is not quoted, so Kubernetes read it as {seen}, which is carried over"
                self.findings.append(Finding("differs", path, message))
        return plain(self.raw)

    def note(self, level: Level, message: str) -> None:
        """This answers for all of it."""
        self._is_read = True
        self.remark(level, message)

    def remark(self, level: Level, message: str) -> None:
        """Its parts must still be read."""
        self.findings.append(Finding(level, self.path, message))

    def drop(self, reason: str, level: Level = "dropped", *, default: object = None) -> None:
        """Says nothing of a field that asks for nothing."""
        if self and plain(self.raw) != default:
            self.remark(level, reason)
        self._is_read = True

    def report_the_rest(self) -> None:
        for path, item in _walk(self.raw, self.path):
            if isinstance(item, Mapping):
                self.findings += [Finding("differs", join(path, key), why) for key, why in item.remarks.items()]
        self._report_unread()

    def _report_unread(self) -> None:
        if self._is_read or not self:
            return
        if not self._is_opened:
            self.remark("blocker", MISSHAPEN)
            return
        for key, item in self.raw.items() if isinstance(self.raw, dict) else enumerate(self.raw):
            if key in self._children:
                self._children[key]._report_unread()
            elif item is not None:
                self.findings.append(Finding(self._level_of_unknown(), join(self.path, key), UNKNOWN))

    def _level_of_unknown(self) -> Level:
        return "dropped"

    def _child(self, key: str | int, raw: Any) -> "Field":
        return self._children.setdefault(key, type(self)(raw, join(self.path, key), self.findings))

    def _as(self, kind: type[Scalar], default: Scalar) -> Scalar:
        value: Scalar = plain(self.raw)
        if type(value) is not kind:
            return default
        self._is_read = True
        return value


def _walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, join(path, key))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
