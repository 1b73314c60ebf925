"""Turns a .tfvars, .tfvars.json or .env file into variables."""

from collections.abc import Sequence
from typing import Literal

from django.conf import settings

from terrace.core.errors import Invalid, TooLarge
from terrace.core.schema import Reply
from terrace.variables.env_files import read_env
from terrace.variables.specs import Variable
from terrace.variables.values import check_count, why_too_long
from terrace_hcl.text import Unreadable, decode
from terrace_hcl.tfvars import Assignment, assignments_in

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
    """A variable that exists keeps its description, and stays sensitive or a credential of its phase."""
    if file_format not in FORMATS:
        raise Invalid({"format": f"must be one of {', '.join(FORMATS)}"})
    try:
        found = _assignments(decode(data), file_format)
    except Unreadable as error:
        raise Invalid({"file": str(error)}) from None
    if not found:
        raise Invalid({"file": "holds no variables"})
    before = {(item.key, item.environment_variable): item for item in existing}
    in_both = set.intersection(*({item.key for item in existing if item.phase == phase} for phase in ("plan", "apply")))
    variables = []
    for item in found:
        old = before.get((item.key, file_format == "env"))
        flags: dict[str, object] = {
            "hcl": item.hcl,
            "environmentVariable": file_format == "env",
            "sensitive": sensitive,
        }
        if old:
            flags |= {"sensitive": sensitive or old.is_secret, "credential": old.credential, "phase": old.phase}
        if old and old.phase and item.key in in_both:
            raise Invalid({"file": f"line {item.line}: {item.key} has a value for each phase; set each by itself"})
        given = {**flags, "description": old and old.description}
        try:
            variable = {"key": item.key, "value": item.value, **{name: given[name] for name in given if given[name]}}
            variables.append(Variable.parse(variable))
        except Invalid as error:
            raise Invalid({"file": f"line {item.line}: {error.detail}"}) from None
    return variables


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


def _assignments(text: str, file_format: str) -> list[Assignment]:
    """Stops at the first limit that is passed. Only a .env file can repeat a key, and then the later one wins."""
    if len(text.encode()) > settings.MAX_SPEC_BYTES:
        raise TooLarge("The file's size in bytes", settings.MAX_SPEC_BYTES, "MAX_SPEC_BYTES")
    found = {}
    for item in read_env(text) if file_format == "env" else assignments_in(text, is_json=file_format == "json"):
        found[item.key] = item
        check_count(len(found), "file")
        if cause := why_too_long(item.value):
            raise Unreadable(item.line, f"the value {cause}")
    return list(found.values())
