"""Keeps sensitive values apart from the spec that people can read, and puts them back for a run."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.conf import settings

from terrace.core.errors import Invalid
from terrace.variables.specs import Variable


def check_limits(variables: Sequence[Variable], at: str) -> None:
    if len(variables) > settings.MAX_VARIABLES:
        raise Invalid({at: f"is over the limit of {settings.MAX_VARIABLES:,} variables (TERRACE_MAX_VARIABLES)"})
    for index, variable in enumerate(variables):
        if len((variable.value or "").encode()) > settings.MAX_VALUE_BYTES:
            limit = f"{settings.MAX_VALUE_BYTES:,} bytes (TERRACE_MAX_VALUE_BYTES)"
            raise Invalid({f"{at}[{index}].value": f"is over the limit of {limit}"})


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
    switched = {variable.key: variable for variable in old if variable.slot not in new_slots}
    readable, secrets = [], {}
    for index, variable in enumerate(new):
        before = by_slot.get(variable.slot) or switched.get(variable.key)
        kept = before.value if before else None
        if variable.sensitive:
            if variable.value is not None:
                secrets[variable.slot] = variable.value
            elif kept is not None:
                secrets.setdefault(variable.slot, kept)
            variable = variable.model_copy(update={"value": None})
        elif variable.value is None and before and before.sensitive and kept is not None:
            raise Invalid({f"{at}[{index}].value": f"{variable.key} is sensitive: keep it so, or give a new value"})
        readable.append(variable)
    return readable, secrets


def effective(variables: Iterable[Variable]) -> list[dict[str, Any]]:
    """What the engine gets: the last value of each slot, in a stable order, without what only people read."""
    winners = {variable.slot: variable for variable in variables if variable.value is not None}
    return [winners[slot].model_dump(by_alias=True, exclude={"description"}) for slot in sorted(winners)]
