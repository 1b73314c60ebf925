"""A form for any spec, or for some of its fields. The spec does all the validating.

Each input is named by its path, as in `tasks[0].script.inline`. A list also posts its rows' ids, in order. The id of
a stored row is its index, so a control that was not touched keeps the stored value exactly, even one that a browser
would rewrite. A picker posts its names, in order.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from django.http import HttpRequest, QueryDict

from terrace.core.errors import Conflict, Invalid, Refusal
from terrace.core.schema import Schema, fingerprint
from terrace.tenants.credentials import SECRETS
from terrace.tenants.models import Tenant
from terrace.ui.common.pages import Problem
from terrace.ui.forms.controls import (
    ABSENT,
    PARAGRAPHS,
    Control,
    as_typed,
    below,
    control,
    lines,
    picked,
    picks_of,
    row_ids,
    text_of,
)
from terrace.ui.forms.links import link_from
from terrace.ui.forms.offers import offered
from terrace.ui.forms.shapes import LISTS, PICKERS, Shape, shape_of
from terrace.ui.forms.variable_rows import REFERENCES, as_row, by_slot, from_rows, slot_of
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace

TYPE_AGAIN = "must be typed again, since a sensitive value is never sent back to the page"


@dataclass(frozen=True)
class Section:
    title: str
    controls: list[Control]
    is_folded: bool
    has_values: bool


@dataclass
class SchemaForm:
    # A long form's fields under their headings, in place of `only`, and the headings that open on a click.
    layout: ClassVar[dict[str, list[str]]] = {}
    folded: ClassVar[Collection[str]] = ()

    request: HttpRequest
    schema: type[Schema]
    document: dict[str, Any]
    # The fields to show. The rest are kept as they are.
    only: Collection[str] | None = None
    editable: bool = True
    # What the form changes, or the tenant that it adds to.
    owner: Tenant | VariableSet | Workspace | None = None
    problems: list[Problem] = field(default_factory=list)
    # What the page asks about before it saves.
    review: dict[str, Any] = field(default_factory=dict)
    # Each path in the document that was read, as its input and its name for people.
    _places: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        whole = shape_of(self.schema)
        keys = [key for keys in self.layout.values() for key in keys] or self.only
        return whole if keys is None else replace(whole, fields={key: whole.fields[key] for key in keys})

    @property
    def kind(self) -> str:
        return self.schema.__name__

    @property
    def controls(self) -> list[Control]:
        typed = self.request.POST if self.request.method == "POST" else self.untouched()
        return control(self.shape, "", typed).children or []

    @property
    def sections(self) -> list[Section]:
        found = {each.shape.key: each for each in self.controls}
        return [
            Section(title, [found[key] for key in keys], title in self.folded, any(map(self.document.get, keys)))
            for title, keys in self.layout.items()
        ]

    @property
    def offers(self) -> dict[str, list[str]]:
        tenant = self.owner.tenant if isinstance(self.owner, VariableSet | Workspace) else self.owner
        workspace = self.owner if isinstance(self.owner, Workspace) else None
        return {offer: offered(offer, tenant, workspace) for offer in sorted(self.shape.offers) if self.editable}

    @property
    def is_one_field(self) -> bool:
        """Its label is then the form's title."""
        return len(self.shape.fields) == 1

    @property
    def seen(self) -> str:
        return self.request.POST.get("seen") or self.fingerprint_of(self.document)

    @property
    def secrets(self) -> Collection[str]:
        """The slots of the stored sensitive values that this form can change."""
        is_shown = "variables" in self.shape.fields
        return self.owner.secrets.keys() if is_shown and isinstance(self.owner, VariableSet | Workspace) else ()

    @property
    def removed_secrets(self) -> list[str]:
        """The slots of those whose row is gone."""
        post = self.request.POST
        rows = [
            {key: post.get(f"{name}.{key}", "").strip() for key in ("key", "kind", "origin")}
            for name in self._filled_rows()
        ]
        return sorted(set(self.secrets) - {slot for row in rows for slot in (row["origin"], slot_of(row))})

    def untouched(self) -> QueryDict:
        return as_typed(self.shape, self.document)

    def edit(self, current: dict[str, Any]) -> dict[str, Any]:
        """For an action to call under its lock."""
        self.require_unchanged(current)
        return self.read(current)

    def require_unchanged(self, current: dict[str, Any]) -> None:
        if self.request.POST.get("seen") != self.fingerprint_of(current):
            raise Conflict("Someone changed these fields after you opened the form. Open it again in a new tab.")

    def fingerprint_of(self, document: dict[str, Any]) -> str:
        # A sensitive value can change while everything that the form shows stays the same.
        generation = self.owner.generation if isinstance(self.owner, VariableSet | Workspace) and self.secrets else None
        return fingerprint({key: document.get(key) for key in self.shape.fields}, generation)

    def is_confirmed(self, affected: Sequence[str] = ()) -> bool:
        """Otherwise `review` asks about the sensitive values that would be lost, and the `affected` workspaces."""
        removed = self.removed_secrets
        confirm = fingerprint(affected, removed)
        if (affected or removed) and self.request.POST.get("confirm") != confirm:
            keys = [slot.partition(":")[2] for slot in removed]
            self.review = {"affected": affected, "removed_secrets": keys, "confirm": confirm}
        return not self.review

    def read(self, stored: dict[str, Any]) -> dict[str, Any]:
        return dict(self._object(self.shape, "", "", "", stored))

    def explain(self, refusal: Refusal) -> None:
        self.review = {}
        if refusal.status != 400 or not refusal.fields:
            self.problems = [Problem(refusal.detail, field=next(iter(refusal.fields), ""))]
        else:
            self.problems = [self._problem(*pair) for pair in refusal.fields.items()]

    def _problem(self, path: str, cause: str) -> Problem:
        """Goes to the nearest control at or above the path."""
        if path == "spec":
            return Problem(f"The spec {cause}")
        place = path = path.removeprefix("spec.")
        if place not in self._places:
            above = (known for known in self._places if path.startswith((f"{known}.", f"{known}[")))
            place = max(above, key=len, default="")
        name, label = self._places.get(place) or (path, path.capitalize() if path in ("name", "tenant") else path)
        if index := re.match(r"\[(\d+)\]", path.removeprefix(place)):
            cause = f"{'item' if place in PICKERS else 'line'} {int(index[1]) + 1}: {cause}"
        return Problem(cause, label, name)

    def _value(self, shape: Shape, name: str, path: str, label: str, stored: Any) -> Any:
        self._places[path] = name, label
        if shape.kind == "object" and shape.nullable:
            return self._object(shape, name, path, label, stored) if name in self.request.POST else ABSENT
        if shape.kind == "picks":
            return _picks(shape, picked(self.request.POST, name), stored)
        if shape.kind not in ("object", *LISTS):
            return _scalar(shape, self.request.POST.get(name, ""), stored)
        read = {"object": self._object, "rows": self._rows, "map": self._map, "variables": self._variables}[shape.kind]
        value = read(shape, name, path, label, stored)
        return value if value or shape.required or value == stored else ABSENT

    def _object(self, shape: Shape, name: str, path: str, label: str, stored: Any) -> Any:
        found = {} if stored is ABSENT else dict(stored)
        for key, child in shape.fields.items():
            within = f"{label}, {child.label}" if label else child.label
            found[key] = self._value(child, below(name, key), below(path, key), within, found.get(key, ABSENT))
        found = {key: value for key, value in found.items() if value is not ABSENT}
        withheld = [key for key in shape.fields if below(name, key) in self.request.POST.getlist("withheld")]
        # These are alternatives, so any of them takes the place of a withheld one. A report token goes beside them.
        alternatives = {"value", *REFERENCES, *SECRETS, "githubApp"} - {"reportToken"}
        is_replaced = any(map(found.get, alternatives))
        if missing := [key for key in withheld if not (found.get(key) if key == "reportToken" else is_replaced)]:
            raise Invalid({below(path, key): TYPE_AGAIN for key in missing})
        return found

    def _rows(self, shape: Shape, name: str, path: str, label: str, stored: Any) -> Any:
        assert shape.item
        before = {} if stored is ABSENT else {str(index): item for index, item in enumerate(stored)}
        return [
            self._value(shape.item, f"{name}[{row}]", f"{path}[{n}]", f"{label} {n + 1}", before.get(row, ABSENT))
            for n, row in enumerate(row_ids(self.request.POST, name))
        ]

    def _variables(self, shape: Shape, name: str, path: str, label: str, stored: Any) -> Any:
        assert shape.item
        before, rows = by_slot([] if stored is ABSENT else stored), []
        for n, row in enumerate(self._filled_rows()):
            origin = before.get(self.request.POST.get(f"{row}.origin", ""))
            rows.append(
                self._value(shape.item, row, f"{path}[{n}]", f"Variable {n + 1}", as_row(origin) if origin else ABSENT)
            )
        return from_rows(rows, before, self.secrets)

    def _filled_rows(self) -> list[str]:
        """The names of the variables' rows. One with neither key nor value counts as removed."""
        post = self.request.POST
        names = (f"variables[{row}]" for row in row_ids(post, "variables"))
        return [name for name in names if post.get(f"{name}.key", "").strip() or post.get(f"{name}.value")]

    def _map(self, shape: Shape, name: str, path: str, label: str, stored: Any) -> Any:
        post, found = self.request.POST, {}
        for row in row_ids(post, name):
            key, text = post.get(f"{name}[{row}].key", "").strip(), lines(post.get(f"{name}[{row}].value", ""))
            if key in found or (text and not key):
                raise Invalid({path: f"has the key {key} twice" if key else "has a value without a key"})
            if key:
                self._places[f"{path}.{key}"] = f"{name}[{row}].value", f"{label}, {key}"
                before = ABSENT if stored is ABSENT else stored.get(key, ABSENT)
                found[key] = before if before is not ABSENT and lines(str(before)) == text else text
        return found


def _picks(shape: Shape, texts: list[str], stored: Any) -> Any:
    if texts == picks_of(stored):
        return stored
    return [link_from(text) if shape.offer == "workspaces" else text for text in texts] or ABSENT


def _scalar(shape: Shape, typed: str, stored: Any) -> Any:
    typed = lines(typed)
    if typed == text_of(shape, stored):
        return stored
    if shape.kind == "flag":
        return ABSENT if bool(typed) == shape.default else bool(typed)
    if shape.kind == "lines":
        return [line.strip() for line in typed.split("\n") if line.strip()] or ABSENT
    if shape.key not in PARAGRAPHS:
        typed = typed.strip()
    if shape.kind == "number" and re.fullmatch("-?[0-9]{1,18}", typed):
        return int(typed)
    return next((choice for choice in shape.choices if str(choice) == typed), typed) if typed else ABSENT
