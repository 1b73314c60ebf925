"""Changes to the `variables` of a workspace's or a set's spec."""

from collections.abc import Callable, Sequence
from typing import Any

from terrace.core.errors import NotFound
from terrace.variables.specs import Variable

Edit = Callable[[dict[str, Any]], object]


def setting(variables: Sequence[Variable]) -> Edit:
    """Each replaces the variable of its key and kind, or is added."""

    def edit(spec: dict[str, Any]) -> object:
        by_slot = {Variable.stored(item).slot: item for item in spec.get("variables", [])}
        by_slot |= {variable.slot: variable.as_given() for variable in variables}
        return {**spec, "variables": list(by_slot.values())}

    return edit


def removing(key: str) -> Edit:
    def edit(spec: dict[str, Any]) -> object:
        others = [item for item in spec.get("variables", []) if item["key"] != key]
        if others == spec.get("variables", []):
            raise NotFound(f"There is no variable {key}.")
        return {**spec, "variables": others}

    return edit
