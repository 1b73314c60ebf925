"""Teaches the redactor the secrets of a state or a plan, and tells which outputs hold one."""

from collections.abc import Iterator
from typing import Any

from terrace_hcl.declarations import Declaration
from terrace_masking.redactor import Redactor
from terrace_masking.spellings import SHORTEST_PART
from terrace_masking.values import at, marked_paths, parts_of, text_of
from terrace_runner.plan.differences import sides_of
from terrace_runner.plan.document import Plan, declaring_module, marked_values, outputs_in, sensitive_outputs_in

Outputs = dict[str, Declaration]


def learn_from_state(redactor: Redactor, state: dict[str, Any], declared: Outputs, *, is_new: bool) -> None:
    """An output's mark in an earlier state does not count if the code has taken it away."""
    for instance in (instance for resource in state.get("resources") or [] for instance in resource["instances"]):
        paths, attributes = marked_paths(instance.get("sensitive_attributes")), instance.get("attributes")
        redactor.add_marked((value for path in paths for value in at(attributes, path)), attributes)
    for name, output in (state.get("outputs") or {}).items():
        if output.get("sensitive") and (is_new or _is_declared_sensitive(declared.get(name))):
            redactor.add_marked(_secrets_of_output(output["value"], declared.get(name)))


def learn_from_plan(
    redactor: Redactor, plan: Plan, declared: Outputs, sensitive_keys: set[str], refused: set[str]
) -> None:
    """`sensitive_keys` are the variables that are sensitive in Terrace, and not in the code; `refused` have no mark."""
    values = {name: variable.get("value") for name, variable in (plan.get("variables") or {}).items()}
    code = declaring_module(plan, None).get("variables") or {}
    redactor.add_given(map(text_of, parts_of([values.get(name) for name in refused])))
    redactor.add_marked(
        values[name] for name in values if name in sensitive_keys or code.get(name, {}).get("sensitive")
    )
    for marked, attributes in marked_values(plan):
        redactor.add_marked(marked, attributes)
    planned = sensitive_outputs_in(plan)
    for name, change in outputs_in(plan).items():
        is_sensitive = name in planned or _is_declared_sensitive(declared.get(name))
        for side in (side for side in sides_of(change) if side.marks and is_sensitive):
            redactor.add_marked(_secrets_of_output(side.value, declared.get(name)))


def outputs_with_secrets(redactor: Redactor, state: dict[str, Any], declared: Outputs) -> set[str]:
    """Those without a mark. With `nonsensitive`, the code has said that one may be shown."""
    return {
        name
        for name, output in (state.get("outputs") or {}).items()
        if not output.get("sensitive")
        and "nonsensitive(" not in declared.get(name, Declaration()).text_of("value")
        and redactor.hides(output["value"], surely=True)
    }


def _is_declared_sensitive(declaration: Declaration | None) -> bool:
    """One that the code no longer has may have been."""
    return declaration is None or declaration.flag("sensitive")


def _secrets_of_output(value: Any, declaration: Declaration | None) -> Iterator[Any]:
    """One secret makes a whole output sensitive, so beside it are names, sizes and ports that people need to see."""
    if not isinstance(value, dict | list):
        yield value
    elif _is_declared_sensitive(declaration):
        yield from (part for part in parts_of(value) if isinstance(part, str) and len(part) >= SHORTEST_PART)
