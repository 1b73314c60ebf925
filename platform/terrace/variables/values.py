"""Keeps sensitive values apart from the spec that people can read, and puts them back for a run."""

import json
from collections.abc import Container, Iterable, Sequence
from typing import Any

from django.conf import settings

from terrace.core.errors import Invalid, TooLarge
from terrace.core.schema import Schema
from terrace.variables.specs import Variable


def check_limits(variables: Sequence[Variable], at: str) -> None:
    check_count(len(variables), at)
    for index, variable in enumerate(variables):
        if cause := why_too_long(variable.value or ""):
            raise Invalid({f"{at}[{index}].value": cause})


def check_count(count: int, at: str) -> None:
    if count > settings.MAX_VARIABLES:
        raise Invalid({at: f"is over the limit of {settings.MAX_VARIABLES:,} variables (TERRACE_MAX_VARIABLES)"})


def why_too_long(value: str) -> str:
    if len(value.encode(errors="replace")) <= settings.MAX_VALUE_BYTES:
        return ""
    return f"is over the limit of {settings.MAX_VALUE_BYTES:,} bytes (TERRACE_MAX_VALUE_BYTES)"


def _check_phases(variables: Sequence[Variable]) -> None:
    """A value without a phase goes to both, even where one with a phase overrides it."""
    phased = {variable.key for variable in variables if variable.phase}
    for index, variable in enumerate(variables):
        if variable.environment_variable and variable.key in phased and not variable.phase:
            cause = f"{variable.key} is given with a phase and without one; give each of its values a phase"
            raise Invalid({f"spec.variables[{index}].key": cause})


def with_secrets(variables: Iterable[Variable], secrets: dict[str, str]) -> list[Variable]:
    return [
        variable.model_copy(update={"value": secrets.get(variable.slot)}) if variable.sensitive else variable
        for variable in variables
    ]


def split_secrets(new: Sequence[Variable], old: Sequence[Variable], at: str) -> tuple[list[Variable], dict[str, str]]:
    """Returns the readable variables, and the sensitive values by slot. `old` has its secrets in it."""
    new_slots = {variable.slot for variable in new}
    by_slot = {variable.slot: variable for variable in old}
    # A variable that switches between input and environment keeps its value too.
    left = sorted((item for item in old if item.slot not in new_slots), key=lambda item: item.phase == "apply")
    switched = {variable.key: variable for variable in left}
    readable, secrets = [], {}
    for index, variable in enumerate(new):
        before = by_slot.get(variable.slot) or switched.get(variable.key)
        kept = before.value if before else None
        if variable.awaits_value and not (before and before.sensitive and before.slot == variable.slot):
            kept = None
        if variable.awaits_value and (variable.is_reference or variable.value is not None or kept is not None):
            variable = Variable.stored({key: item for key, item in variable.as_given().items() if key != "awaitsValue"})
        if variable.is_reference:
            variable = variable.model_copy(update={"value": None})
        elif variable.sensitive:
            if variable.value is not None:
                secrets[variable.slot] = variable.value
            elif kept is not None and before and before.phase == "apply" and variable.phase != "apply":
                cause = f"must be given again, since the stored value of {variable.key} is only for applies"
                raise Invalid({f"{at}[{index}].value": cause})
            elif kept is not None:
                secrets.setdefault(variable.slot, kept)
            variable = variable.model_copy(update={"value": None})
        elif variable.value is None and before and before.sensitive and kept is not None:
            raise Invalid({f"{at}[{index}].value": f"{variable.key} is sensitive: keep it so, or give a new value"})
        readable.append(variable)
    return readable, secrets


def input_key(key: str, *, is_environment: bool) -> str:
    """The input variable that this sets. Empty for an environment variable that sets none."""
    if not is_environment:
        return key
    return key.removeprefix("TF_VAR_") if key.startswith("TF_VAR_") else ""


def keys_for_inputs(inputs: Iterable[str]) -> set[str]:
    """Every key that can set one of these input variables."""
    return {key for name in inputs for key in (name, f"TF_VAR_{name}")}


def is_readable_secret(variable: Variable, sensitive_keys: Container[str]) -> bool:
    """`sensitive_keys` are the variables that the code declares sensitive."""
    key = input_key(variable.key, is_environment=variable.environment_variable)
    return bool(variable.value) and not variable.sensitive and key in sensitive_keys


def stored_form(
    spec: Schema, variables: Sequence[Variable], old: Sequence[Variable], sensitive_keys: Container[str] = ()
) -> tuple[dict[str, Any], dict[str, str]]:
    """A workspace's or set's readable document and its secrets. `old` has its secrets in it."""
    check_limits(variables, "spec.variables")
    _check_phases(variables)
    variables = [
        item.model_copy(update={"sensitive": True}) if is_readable_secret(item, sensitive_keys) else item
        for item in variables
    ]
    readable, secrets = split_secrets(variables, old, "spec.variables")
    document = (spec.model_copy(update={"variables": readable}) if readable else spec).as_given()
    if len(json.dumps([document, secrets], ensure_ascii=False).encode()) > settings.MAX_SPEC_BYTES:
        raise TooLarge("The spec's size in bytes", settings.MAX_SPEC_BYTES, "MAX_SPEC_BYTES")
    return document, secrets
