"""JSON whose numbers keep every digit: a float would change a 29-digit output."""

from typing import Any

import simplejson


def loads(text: str | bytes) -> Any:
    return simplejson.loads(text, parse_float=simplejson.RawJSON)


def dumps(value: Any, indent: int | None = None) -> str:
    return simplejson.dumps(value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))
