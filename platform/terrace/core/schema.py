"""The base of every spec, request and response. Validation, OpenAPI, the CRDs and the reference come from these."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import reduce
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from terrace.core.errors import Invalid

# PostgreSQL cannot store NUL in text, and UTF-8 cannot hold half a surrogate pair.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
STORED = object()
CAUSES = {
    "extra_forbidden": "is not a known field",
    "missing": "is required",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "string_type": "must be a string",
    "bool_type": "must be true or false",
    "int_type": "must be a whole number",
    "list_type": "must be a list",
}


class Schema(BaseModel):
    """What a client sends: camelCase, no coercion, no unknown field."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, data: object, at: str = "") -> Self:
        for path in _unstorable(data, at):
            raise Invalid({storable(path): "holds a NUL character or broken Unicode"})
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Invalid({_place(item["loc"], at): _cause(item) for item in error.errors()}) from None

    @classmethod
    def stored(cls, document: object) -> Self:
        """Skips the checks that only new input must pass."""
        return cls.model_validate(document, context=STORED)

    def as_given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


class Reply(BaseModel):
    """What the server answers."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, from_attributes=True, use_attribute_docstrings=True
    )

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def fingerprint(*parts: object) -> str:
    """Tells later whether these are still the same, as when a form comes back."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def merge_patch(target: object, patch: object) -> Any:
    """RFC 7386: objects merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def _place(steps: tuple[int | str, ...], at: str) -> str:
    """Pydantic adds the step `[key]` after a mapping's key that is itself at fault."""
    return reduce(_join, (step for step in steps if step != "[key]"), at)


def _join(path: str, step: str | int) -> str:
    if isinstance(step, int):
        return f"{path}[{step}]"
    return f"{path}.{step}" if path else step


def _unstorable(data: object, path: str) -> Iterator[str]:
    if isinstance(data, str) and UNSTORABLE.search(data):
        yield path
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from _unstorable(key, _join(path, key))
            yield from _unstorable(value, _join(path, key))
    elif isinstance(data, list):
        for index, value in enumerate(data):
            yield from _unstorable(value, _join(path, index))


def _cause(error: ErrorDetails) -> str:
    # Never quote the input: it may be a secret.
    message = error["msg"].removeprefix("Value error, ").partition(" after validation")[0]
    return CAUSES.get(error["type"], re.sub(r"^(Input|String|List|Dictionary) should", "must", message))
