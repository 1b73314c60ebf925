"""Turns a .tfvars, .tfvars.json or .env file into variables."""

import io
from collections.abc import Sequence
from typing import Literal

from dotenv.parser import parse_stream

from terrace.core.errors import Invalid
from terrace.core.schema import Reply
from terrace.variables.specs import Variable
from terrace_hcl.text import Unreadable, decode
from terrace_hcl.tfvars import Assignment, read_tfvars

FORMATS = ("tfvars", "json", "env")


class ImportedVariable(Reply):
    key: str
    value: str | None
    """Null when sensitive."""
    hcl: bool
    environment_variable: bool
    sensitive: bool
    effect: Literal["add", "replace", "unchanged"]


def format_of(filename: str) -> str:
    """Empty if the name does not tell."""
    parts = filename.lower().split(".")[1:]
    return next((name for name in ("json", "tfvars", "env") if name in parts), "")


def read_variables(data: bytes, file_format: str, existing: Sequence[Variable], *, sensitive: bool) -> list[Variable]:
    """A variable that exists keeps its description, and stays sensitive or a credential."""
    if file_format not in FORMATS:
        raise Invalid({"format": f"must be one of {', '.join(FORMATS)}"})
    try:
        found = _from_env(decode(data)) if file_format == "env" else read_tfvars(data, is_json=file_format == "json")
    except Unreadable as error:
        raise Invalid({"file": str(error)}) from None
    if not found:
        raise Invalid({"file": "holds no variables"})
    before = {(item.key, item.environment_variable): item for item in existing}
    variables = {}
    for item in found:
        old = before.get((item.key, file_format == "env"))
        flags = {"hcl": item.hcl, "environmentVariable": file_format == "env", "sensitive": sensitive}
        if old:
            flags |= {"sensitive": sensitive or old.is_secret, "credential": old.credential}
        given = {**flags, "description": old and old.description}
        try:
            variable = {"key": item.key, "value": item.value, **{name: given[name] for name in given if given[name]}}
            variables[item.key] = Variable.parse(variable)
        except Invalid as error:
            raise Invalid({"file": f"line {item.line}: {error.detail}"}) from None
    return list(variables.values())


def preview(variables: Sequence[Variable], existing: Sequence[Variable]) -> list[ImportedVariable]:
    """A sensitive one is never called unchanged, which would confirm a guess."""
    before = {item.slot: item for item in existing}
    return [
        ImportedVariable(
            **item.model_dump(include={"key", "hcl", "environment_variable", "sensitive"}),
            value=None if item.sensitive else item.value,
            effect="add"
            if item.slot not in before
            else "replace"
            if item.sensitive or item != before[item.slot]
            else "unchanged",
        )
        for item in variables
    ]


def _from_env(text: str) -> list[Assignment]:
    """`${NAME}` stays as it is written: the server's environment is nobody's business."""
    found = []
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if binding.error or (binding.key is not None and binding.value is None):
            raise Unreadable(line, "this is not NAME=value, or a quote is left open")
        if binding.key is not None:
            found.append(Assignment(binding.key, binding.value or "", False, line))
    return found
