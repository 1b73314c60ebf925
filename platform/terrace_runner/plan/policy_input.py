"""The engine's JSON plan without its secrets, for policies to judge.

What the code names, such as types, actions and attributes, is never masked. Otherwise a sensitive variable with the
value `delete` would hide a deletion from every policy.
"""

from functools import cache
from typing import Any

from terrace_masking.redactor import MASK, Redactor
from terrace_masking.values import child, text_of, to_json
from terrace_runner.plan.document import Plan, declaring_module, sides_of_resource
from terrace_runner.plan.rows import MaskedPlan

NAMES = {
    *("format_version", "terraform_version", "timestamp", "mode", "type", "name", "kind", "status", "deposed"),
    *("provider_name", "provider_config_key", "full_name", "alias", "version_constraint", "schema_version"),
    *("actions", "action_reason", "action_trigger_event"),
}
ADDRESSES = {
    *("address", "previous_address", "module_address", "module", "resource", "to_display", "references"),
    *("depends_on", "triggering_resource_address"),
}
# The fields that hold a value, each with the fields that mark its sensitive parts.
VALUES = {
    "before": ("before_sensitive", "after_sensitive"),
    "after": ("before_sensitive", "after_sensitive"),
    "values": ("sensitive_values",),
    "config_values": ("config_sensitive",),
    "value": ("sensitive",),
    "default": ("sensitive",),
    **dict.fromkeys(["constant_value", "after_unknown", "before_sensitive", "after_sensitive", "sensitive_values"], ()),
}
# The keys of these fields are names from the code.
MAPS = {"variables", "outputs", "output_changes", "expressions", "module_calls", "provider_config"}


def policy_input(plan: Plan, masked: MaskedPlan, redactor: Redactor, sensitive_variables: set[str]) -> bytes:
    declared = declaring_module(plan, None).get("variables") or {}
    variables = {
        name: {"value": MASK} if name in sensitive_variables or declared.get(name, {}).get("sensitive") else variable
        for name, variable in (plan.get("variables") or {}).items()
    }
    masking = _Masking(masked, redactor)
    return to_json(masking.part(plan | ({"variables": variables} if variables else {}))).encode()


class _Masking:
    def __init__(self, masked: MaskedPlan, redactor: Redactor) -> None:
        self._redactor, self._address = redactor, cache(masked.address)
        # A plan holds most values three times.
        self._text = cache(self._masked_text)

    def part(self, part: Any) -> Any:
        """Of the plan's own structure."""
        if isinstance(part, list):
            return list(map(self.part, part))
        if not isinstance(part, dict):
            return self._value(part, [])
        if part.get("type") == "terraform_data" and "change" in part:
            before, after = sides_of_resource(part)
            marks = {"before_sensitive": before.sensitive, "after_sensitive": after.sensitive}
            part = part | {"change": part["change"] | marks}
        return {field: self._field(field, part) for field in part}

    def _field(self, field: str, part: dict[str, Any]) -> Any:
        content = part[field]
        texts = content if isinstance(content, list) else [content]
        if field in NAMES and all(isinstance(text, str | int) for text in texts):
            return content
        if field in ADDRESSES and all(isinstance(text, str) for text in texts):
            return list(map(self._address, texts)) if isinstance(content, list) else self._address(content)
        if field == "expressions":
            return self._expressions(content)
        if field in MAPS and isinstance(content, dict):
            return {name: self.part(item) for name, item in content.items()}
        # A state's `values` are its outputs and modules.
        if field not in VALUES or (field == "values" and "format_version" in part):
            return self.part(content)
        marks = [part.get(name) for name in VALUES[field]]
        is_of_resource = field not in ("value", "default", "constant_value") and True not in marks
        if is_of_resource and isinstance(content, dict) and not self._redactor.is_copy(content):
            return {name: self._value(item, _below(marks, name)) for name, item in content.items()}
        return self._value(content, marks)

    def _expressions(self, block: Any) -> Any:
        """An argument is an expression, and a nested block is an object or a list of more."""
        if isinstance(block, list):
            return list(map(self._expressions, block))
        if not isinstance(block, dict) or (block.keys() & {"constant_value", "references"}):
            return self.part(block)
        return {name: self._expressions(item) for name, item in block.items()}

    def _value(self, value: Any, marks: list[Any]) -> Any:
        """A null stays, so that a policy can tell whether a sensitive argument is set."""
        if value is None or not (marks or self._redactor.knows_any):
            return value
        if True in marks:
            return MASK
        if not isinstance(value, dict | list):
            return value if (text := self._text(text_of(value))) is None else text
        if self._redactor.is_copy(value):
            return MASK
        if isinstance(value, list):
            return [self._value(item, _below(marks, place)) for place, item in enumerate(value)]
        return {self._text(key) or key: self._value(item, _below(marks, key)) for key, item in value.items()}

    def _masked_text(self, text: str) -> str | None:
        """None if it holds no secret."""
        if self._redactor.is_copy(text):
            return MASK
        return self._redactor.redact(text) if self._redactor.finds(text) else None


def _below(marks: list[Any], step: str | int) -> list[Any]:
    return [mark for each in marks if (mark := child(each, step))]
