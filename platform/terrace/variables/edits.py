"""Changes to the `variables` of a workspace's or a set's spec."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from terrace.core.errors import Invalid, NotFound
from terrace.variables.specs import Variable

Edit = Callable[[dict[str, Any]], object]


def setting(variables: Sequence[Variable]) -> Edit:
    """Each replaces the variable of its key and kind, or is added."""

    def edit(spec: dict[str, Any]) -> object:
        by_slot = {Variable.stored(item).slot: item for item in spec.get("variables", [])}
        _check_kinds([variable for variable in variables if variable.slot not in by_slot], by_slot.values())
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


def _check_kinds(added: Sequence[Variable], existing: Iterable[dict[str, Any]]) -> None:
    """A secret's new value that is sent as the other kind would rotate nothing, and reach readers or plans."""
    secrets = {(item.key, item.environment_variable): item for item in map(Variable.stored, existing) if item.is_secret}
    for new in added:
        old = secrets.get((new.key, not new.environment_variable))
        if old and (old.credential or not new.is_secret):
            kind = "a sensitive environment variable" if old.environment_variable else "a sensitive input variable"
            cause = (
                f"{old.key} is {'a credential' if old.credential else kind}, and this would add another kind of "
                "variable beside it. To change its value, give it as the same kind. To have both, edit the whole spec."
            )
            raise Invalid({"": cause})
