"""Turns a document into what a browser would post for it, and that into the controls of a page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from django.http import QueryDict

from terrace.tenants.credentials import SECRETS
from terrace.ui.forms.links import link_text
from terrace.ui.forms.shapes import LISTS, Shape
from terrace.ui.forms.variable_rows import OUTPUT_KINDS, as_row

PARAGRAPHS = {"inline", "content", "backend", "providersConfig", "value", "knownHosts", "sshKey", "privateKey"}
ABSENT: Any = object()


@dataclass(frozen=True)
class Control:
    shape: Shape
    name: str
    text: str = ""
    # None for an optional object that is not there.
    children: list["Control"] | None = None
    # A row's list, and its id there.
    owner: str = ""
    row: str = ""
    # A map's row has a key beside its text.
    key: str = ""
    # A typed secret was left out of the page, so an empty box does not mean "unchanged".
    withheld: bool = False
    # What a picker holds, in order.
    picked: tuple[str, ...] = ()

    @property
    def by_key(self) -> dict[str, "Control"]:
        return {child.shape.key: child for child in self.children or []}

    @property
    def is_paragraph(self) -> bool:
        return self.shape.kind == "lines" or self.shape.key in PARAGRAPHS or "\n" in self.text

    @property
    def is_wide(self) -> bool:
        """A `value` is mostly short, and belongs beside its key."""
        return self.shape.key in PARAGRAPHS - {"value"}

    @property
    def options(self) -> list[tuple[str, str]]:
        words = {True: "Yes", False: "No", "": "None"}
        options = [(str(choice), words.get(choice, choice)) for choice in self.shape.choices]
        return [("", "Not set"), *options] if self.shape.default is None else options


def control(shape: Shape, name: str, typed: QueryDict) -> Control:
    if shape.kind == "picks":
        return Control(shape, name, picked=tuple(picked(typed, name)))
    if shape.kind in LISTS:
        return Control(shape, name, children=[row_control(shape, name, row, typed) for row in row_ids(typed, name)])
    if shape.kind != "object":
        text = lines(typed.get(name, ""))
        return Control(shape, name, text, withheld=not text and name in typed.getlist("withheld"))
    if shape.nullable and name not in typed:
        return Control(shape, name)
    kind = typed.get(below(name, "kind"), "")
    is_sensitive = kind.startswith("credential") or any(
        typed.get(below(name, flag)) for flag in ("sensitive", "credential")
    )
    # The value of an output's row only names the output.
    secret = {*SECRETS, *(["value"] if is_sensitive and kind not in OUTPUT_KINDS else [])}
    children = [control(child, below(name, key), typed) for key, child in shape.fields.items()]
    shown = [
        replace(each, text="", withheld=True) if each.text and each.shape.key in secret else each for each in children
    ]
    return Control(shape, name, children=shown)


def row_control(shape: Shape, owner: str, row: str, typed: QueryDict) -> Control:
    assert shape.item
    name = f"{owner}[{row}]"
    if shape.kind != "map":
        return replace(control(shape.item, name, typed), owner=owner, row=row)
    return Control(shape.item, name, typed.get(f"{name}.value", ""), None, owner, row, typed.get(f"{name}.key", ""))


def as_typed(shape: Shape, document: Any, name: str = "") -> QueryDict:
    """What a browser would post for this document."""
    typed = QueryDict(mutable=True)
    for input_name, text in _inputs(shape, name, document):
        typed.appendlist(input_name, text)
    return typed


def _inputs(shape: Shape, name: str, value: Any) -> Iterator[tuple[str, str]]:
    if shape.kind == "object":
        if value is not ABSENT or not shape.nullable:
            yield name, "present"
            for key, child in shape.fields.items():
                yield from _inputs(child, below(name, key), ABSENT if value is ABSENT else value.get(key, ABSENT))
    elif shape.kind == "picks":
        yield from ((name, text) for text in picks_of(value))
    elif shape.kind in LISTS:
        assert shape.item
        for index, item in enumerate([] if value is ABSENT else value):
            yield name, str(index)
            if shape.kind != "map":
                yield from _inputs(shape.item, f"{name}[{index}]", as_row(item) if shape.kind == "variables" else item)
            else:
                yield from ((f"{name}[{index}].key", item), (f"{name}[{index}].value", str(value[item])))
    else:
        yield name, text_of(shape, value)


def text_of(shape: Shape, value: Any) -> str:
    if value is ABSENT:
        # A box shows its default as a placeholder instead.
        value = shape.default if shape.kind in ("flag", "choice") else None
    if shape.kind == "flag":
        return "on" if value else ""
    return "" if value is None else lines("\n".join(map(str, value)) if isinstance(value, list) else str(value))


def picks_of(value: Any) -> list[str]:
    return [] if value is ABSENT else [link_text(item) if isinstance(item, dict) else item for item in value]


def picked(typed: QueryDict, name: str) -> list[str]:
    """The picker's box has the list's name too, so a name that was typed but not added counts."""
    return [text.strip() for text in typed.getlist(name) if text.strip()]


def row_ids(typed: QueryDict, name: str) -> list[str]:
    return list(dict.fromkeys(typed.getlist(name)))


def below(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
