"""Walks the values of a plan or a state."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from terrace_hcl.text import Number

Path = tuple[str | int, ...]
PLAIN_KEY = re.compile(r"[A-Za-z_][-\w]*")
STRING_KEY = re.compile(r'\["((?:[^"\\]|\\.)*)"\]')


def digest_of(text: str) -> str:
    """It is unsalted, so it is stored only encrypted."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def to_json(value: Any) -> str:
    if isinstance(value, Number):
        return value.text
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def text_of(value: Any) -> str:
    """Of a string or a number, which the engine turns into each other. Empty for anything else."""
    if isinstance(value, Number):
        return value.text
    return "" if value is None or isinstance(value, bool | dict | list) else str(value)


def parts_of(value: Any) -> Iterator[Any]:
    """The value, and every value in it."""
    waiting = [value]
    while waiting:
        yield (item := waiting.pop())
        if isinstance(item, dict | list):
            waiting += item.values() if isinstance(item, dict) else item


def child(value: Any, step: Any) -> Any:
    with suppress(KeyError, IndexError, TypeError):
        return value[step] if isinstance(value, dict | list) else None
    return None


def spell(path: Path) -> str:
    steps = (
        f".{step}" if isinstance(step, str) and PLAIN_KEY.fullmatch(step) else f"[{to_json(step)}]" for step in path
    )
    return "".join(steps).removeprefix(".")


def unwrapped(value: Any) -> Any:
    """In a state, an attribute of no fixed type is stored with its type beside it."""
    if not (isinstance(value, dict) and value.keys() == {"value", "type"}):
        return value
    return value["value"] if isinstance(value["type"], list) or value["type"] in ("string", "number", "bool") else value


def at(attributes: Any, path: Path) -> list[Any]:
    """In a state. An object can look like a wrapped value, so this reads it both ways."""
    found = [attributes]
    for step in path:
        readings = {id(item): item for each in found for item in (each, unwrapped(each))}
        found = [part for item in readings.values() if (part := child(item, step)) is not None]
    return [unwrapped(item) for item in found]


def marked_paths(sensitive_attributes: Any) -> set[Path]:
    """Reads that field of an instance in a state. If it cannot be read, everything counts as marked."""
    try:
        return {
            tuple(step["value"] if step["type"] == "get_attr" else step["value"]["value"] for step in steps)
            for steps in sensitive_attributes or []
        }
    except (TypeError, KeyError):
        return {()}
