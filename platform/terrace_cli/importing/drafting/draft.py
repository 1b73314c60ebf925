"""A Terrace spec in the making. Each piece is checked as it is added, so a refusal can name the field it came from."""

from functools import reduce
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from terrace.core.errors import Invalid
from terrace.core.schema import CAUSES, STORED
from terrace.workspaces.specs import WorkspaceSpec
from terrace_cli.importing.outcomes import Finding, Unconvertible
from terrace_cli.importing.reading.documents import Bare, plain
from terrace_cli.importing.reading.fields import UNQUOTED, Field, join

API_VERSION = "run.terraform-operator.io/v1alpha1"
# Whether an item is valid depends on the others.
CHECKED_TOGETHER = ("outputs", "runner.volumes", "runner.volumeMounts")
ORDER = [field.alias for field in WorkspaceSpec.model_fields.values()]
SOURCES = ("inline", "git", "module")


class Draft:
    """Keys are Terrace's fields, such as `runner.volumes`. Without a `value`, that of `origin` is carried as it is."""

    def __init__(self, name: str, namespace: str) -> None:
        self.name, self.namespace = name, namespace
        self.spec: dict[str, Any] = {}
        self.secrets: dict[str, Any] = {}

    def set(self, key: str, origin: Field, value: Any = None) -> bool:
        value = origin.take() if value is None else value
        if value in (None, "", [], {}) or (checked := self._checked(key, origin, value, None)) is None:
            return False
        self._holder(key)[key.rpartition(".")[2]] = checked
        return True

    def add(self, key: str, origin: Field, value: Any = None) -> bool:
        earlier = self.get(key, []) if key in CHECKED_TOGETHER else []
        value = origin.take() if value is None else value
        if plain(value) in earlier:
            return True
        if (checked := self._checked(key, origin, value, earlier)) is None:
            return False
        self._holder(key).setdefault(key.rpartition(".")[2], []).append(checked)
        return True

    def add_each(self, key: str, origin: Field) -> None:
        for item in origin:
            self.add(key, item)

    def merge(self, key: str, origin: Field, name: str) -> None:
        if checked := self._checked(key, origin, {name: origin.text()}, None):
            merged = self._holder(key).setdefault(key.rpartition(".")[2], {})
            if merged.get(name, checked[name]) != checked[name]:
                origin.remark("differs", "replaces an earlier value, since all tasks share one pod")
            merged.update(checked)

    def merge_each(self, key: str, origin: Field) -> None:
        for name, item in origin.pairs():
            self.merge(key, item, name)

    def get(self, key: str, default: Any = None) -> Any:
        outer, _, inner = key.rpartition(".")
        return (self.spec.get(outer, {}) if outer else self.spec).get(inner, default)

    def manifest(self, metadata: dict[str, Any], origin: Field) -> dict[str, Any]:
        if any(finding.level == "blocker" for finding in origin.findings):
            self.spec["suspend"] = True
            origin.remark("todo", "The result has suspend: true. Remove that once each blocker is settled")
        return {"apiVersion": API_VERSION, "kind": "Terraform", "metadata": metadata, "spec": self._finished()}

    def _finished(self) -> dict[str, Any]:
        try:
            WorkspaceSpec.parse(self.spec, "spec")
        except Invalid as error:
            raise Unconvertible("", f"Terrace would refuse the result: {error.detail}") from None
        return dict(sorted(self.spec.items(), key=lambda pair: _rank(pair[0])))

    def _holder(self, key: str) -> dict[str, Any]:
        outer = key.rpartition(".")[0]
        holder: dict[str, Any] = self.spec.setdefault(outer, {}) if outer else self.spec
        return holder

    def _checked(self, key: str, origin: Field, value: Any, earlier: list[Any] | None) -> Any:
        """The value as Terrace takes it, or None. `earlier` is for an item of a list."""
        outer, _, inner = key.rpartition(".")
        depth, box, repairs = bool(outer) + 1 + (earlier is not None), [value], list[Finding]()
        while True:
            piece = {inner: plain(box[0]) if earlier is None else [*earlier, plain(box[0])]}
            try:
                # As stored, a spec may still lack its source.
                WorkspaceSpec.model_validate({outer: self.get(outer, {}) | piece} if outer else piece, context=STORED)
            except ValidationError as refusal:
                errors = [(error, error["loc"][depth:]) for error in refusal.errors()]
            else:
                origin.findings += repairs
                return plain(box[0])
            if not (repaired := [found for error, at in errors if (found := _repair(box, error, at, origin.path))]):
                causes = [f"{item.field} {item.message}" for item in repairs if item.level == "dropped"]
                causes += [f"{reduce(join, at, '')} {_cause(error)}".strip() for error, at in errors]
                message = f"Terrace's {key} does not take it: {'; '.join(causes)}"
                if key in SOURCES:
                    raise Unconvertible(origin.path, message)
                origin.remark("blocker", f"is left out. {message}")
                return None
            repairs += repaired


def _repair(box: list[Any], error: ErrorDetails, at: tuple[int | str, ...], path: str) -> Finding | None:
    holder: Any = box
    step: int | str = 0
    try:
        for deeper in at:
            holder, step = holder[step], deeper
        found = holder[step]
    except (LookupError, TypeError):
        return None
    if error["type"] == "extra_forbidden" and at:
        del holder[step]
        return Finding("dropped", reduce(join, at, path), "has no counterpart in Terrace")
    if isinstance(found, Bare) and (error["type"] == "string_type" or "quantity" in error["msg"]):
        holder[step] = found.text
        return Finding("differs", reduce(join, at, path), UNQUOTED)
    return None


def _cause(error: ErrorDetails) -> str:
    return CAUSES.get(error["type"], error["msg"].removeprefix("Value error, "))


def _rank(key: str) -> int:
    """The source first, and the pod's settings last."""
    return (ORDER.index(key) - ORDER.index(SOURCES[0])) % len(ORDER)
