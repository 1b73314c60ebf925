"""Rows that a set refuses, because every workspace that uses it would fail or silently get another value.

A workspace may hold them: the manifests of other operators repeat keys, and declare keys without a value.
"""

from collections import Counter
from collections.abc import Sequence

from terrace.core.errors import Invalid
from terrace.variables.specs import Variable
from terrace_hcl.text import Unreadable
from terrace_hcl.tfvars import read_expression


def check_rows(new: Sequence[Variable], old: Sequence[Variable]) -> None:
    """Both have their secrets in them. A fault that is stored already must not hold up a change to another row."""
    unchanged = {variable.model_dump_json() for variable in old}
    stored, seen = Counter(variable.slot for variable in old), Counter[str]()
    causes = {}
    for index, variable in enumerate(new):
        seen[variable.slot] += 1
        if seen[variable.slot] > max(1, stored[variable.slot]):
            causes[f"spec.variables[{index}].key"] = f"{variable.title} is in the set twice; keep one of them"
        elif variable.model_dump_json() not in unchanged and (cause := _fault_in_value(variable)):
            causes[f"spec.variables[{index}].value"] = cause
    if causes:
        raise Invalid(causes)


def check_expressions(new: Sequence[Variable], old: Sequence[Variable]) -> None:
    """For what a person types into a workspace's form."""
    unchanged = {variable.model_dump_json() for variable in old}
    for index, variable in enumerate(new):
        if variable.value and variable.model_dump_json() not in unchanged and (cause := _fault_in_value(variable)):
            raise Invalid({f"spec.variables[{index}].value": cause})


def _fault_in_value(variable: Variable) -> str:
    if variable.is_reference or variable.awaits_value:
        return ""
    if variable.value is None:
        return f"is required, since {variable.key} is sensitive and has no stored value" if variable.sensitive else ""
    try:
        if variable.hcl:
            read_expression(variable.key, variable.value)
    except Unreadable as error:
        return f"cannot be read, at {error}"
    return ""
