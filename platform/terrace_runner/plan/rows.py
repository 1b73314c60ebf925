"""The masked plan: a row for everything that the engine would do, and for everything that Terrace cannot read."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from terrace_hcl.outline import unescaped
from terrace_masking.redactor import MASK, Redactor
from terrace_masking.values import STRING_KEY, Path, digest_of, spell, text_of, to_json
from terrace_runner.plan.differences import Difference, Side, differences, has_same_value, sides_of
from terrace_runner.plan.document import (
    Plan,
    Resource,
    address_of,
    config_of,
    is_ephemeral,
    outputs_in,
    resources_in,
    sides_of_resource,
)

Row = dict[str, Any]
ACTIONS: dict[tuple[str, ...], str] = {
    **{(action,): action for action in ("create", "read", "update", "delete", "forget")},
    ("delete", "create"): "replace",
    ("create", "delete"): "replace",
}
OUTPUT_ACTIONS = (["create"], ["update"], ["delete"])
# The fields that Terrace shows, or knows to do nothing. Any other may make the apply do more than the rows say.
PLAN_FIELDS = {
    *("format_version", "terraform_version", "timestamp", "applyable", "complete", "errored", "variables"),
    *("configuration", "prior_state", "planned_values", "relevant_attributes", "checks", "condition_results"),
    *("resource_changes", "resource_drift", "output_changes", "action_invocations"),
}
RESOURCE_FIELDS = {
    *("address", "previous_address", "module_address", "mode", "type", "name", "index", "index_unknown"),
    *("provider_name", "deposed", "change", "action_reason"),
}
CHANGE_FIELDS = {
    *("actions", "before", "after", "after_unknown", "before_sensitive", "after_sensitive", "replace_paths"),
    *("importing", "generated_config", "before_identity", "after_identity"),
}
INVOCATION_FIELDS = {
    *("address", "type", "name", "provider_name", "config_values", "config_sensitive", "config_unknown"),
    *("lifecycle_action_trigger", "invoke_action_trigger"),
}


class MaskedPlan:
    def __init__(self, plan: Plan, redactor: Redactor, triggers_of: Callable[[Resource], list[str]]) -> None:
        self._plan, self._redactor, self._triggers_of = plan, redactor, triggers_of
        # For each masked key, the real ones that it stands for, numbered.
        self._keys = defaultdict[str, dict[str, int]](dict)

    @cached_property
    def addresses(self) -> dict[str, str]:
        """Each resource's address as people see it."""
        return {address: self.address(address) for address in map(address_of, resources_in(self._plan))}

    def key_digests(self) -> list[str]:
        """Of the keys that are masked in those addresses. By them the server knows such a key in a state."""
        hidden = (address for address, shown in self.addresses.items() if address != shown)
        keys = {unescaped(key) for address in hidden for key in STRING_KEY.findall(address)}
        return sorted(map(digest_of, filter(self._redactor.finds, keys)))

    def report(self, *, has_changes: bool) -> dict[str, list[Row]]:
        """A plan without changes is never applied, so nothing in it can surprise."""
        plan = self._plan
        resources = [row for resource in resources_in(plan) if (row := self._resource(resource))]
        resources += map(self._invocation, plan.get("action_invocations") or [])
        if has_changes:
            resources += self._unknown_parts()
            # Only a refresh-only plan lists no resource at all.
            resources += map(self._refresh, [] if resources_in(plan) else plan.get("resource_drift") or [])
        outputs = [
            {"name": name, "action": change["actions"][0], **self._values(*sides_of(change))}
            for name, change in outputs_in(plan).items()
            if change["actions"] in OUTPUT_ACTIONS
        ]
        return {"resources": resources, "outputs": outputs}

    def _resource(self, resource: Resource) -> Row | None:
        change = resource["change"]
        actions, importing = tuple(change["actions"]), change.get("importing")
        if actions == ("no-op",):
            action = "import" if importing is not None else "move" if resource.get("previous_address") else ""
        else:
            action = ACTIONS.get(actions, "unknown")
        if not action or is_ephemeral(resource):
            return None
        previous = resource.get("previous_address")
        return {
            "address": self.addresses[address_of(resource)],
            "previousAddress": previous and self.address(previous),
            "importId": None if importing is None else self._import_id(importing),
            "type": resource["type"],
            "action": action,
            "reason": " then ".join(actions) if action == "unknown" else resource.get("action_reason"),
            "triggers": self._triggers_of(resource) if resource.get("action_reason") == "replace_by_triggers" else [],
            "createBeforeDestroy": actions == ("create", "delete"),
            # What is forgotten stays as it is, so no value goes.
            "attributes": [] if action == "forget" else self._attributes(resource),
        }

    def _import_id(self, importing: dict[str, Any]) -> str:
        target = importing.get("id") or importing.get("identity")
        if self._redactor.hides(target):
            return MASK
        return target if isinstance(target, str) else to_json(target) if target else "(known after apply)"

    def _refresh(self, resource: Resource) -> Row:
        is_gone = resource["change"]["actions"] == ["delete"]
        row = {"address": self.address(address_of(resource)), "type": resource["type"], "action": "refresh"}
        return row | {
            "reason": "gone_outside" if is_gone else "changed_outside",
            "attributes": self._attributes(resource),
        }

    def _invocation(self, invocation: dict[str, Any]) -> Row:
        trigger = invocation.get("lifecycle_action_trigger")
        event = trigger and re.sub("(?<=.)(?=[A-Z])", "_", trigger["action_trigger_event"]).lower()
        found = self._differences(Side(), config_of(invocation))
        return {
            "address": self.address(invocation["address"]),
            "type": invocation["type"],
            "action": "invoke",
            "reason": None if trigger else "invoke_by_request",
            "triggers": [f"{event} of {self.address(trigger['triggering_resource_address'])}"] if trigger else [],
            "attributes": [self._attribute(difference, forces=False) for difference in found],
        }

    def _unknown_parts(self) -> Iterator[Row]:
        """Only their names: Terrace cannot tell which of their values are secret."""
        plan = self._plan
        parts = [("the plan", _others(plan, PLAN_FIELDS))]
        if not str(plan.get("format_version", "1.0")).startswith(("0.", "1.")):
            parts.append(("the plan", ["format_version"]))
        for resource in resources_in(plan):
            fields = _others(resource, RESOURCE_FIELDS) + _others(resource["change"], CHANGE_FIELDS)
            fields += ["mode"] if resource.get("mode", "managed") not in ("managed", "data", "ephemeral") else []
            parts.append((self.addresses[address_of(resource)], fields))
        for name, change in outputs_in(plan).items():
            is_known = change["actions"] in (["no-op"], *OUTPUT_ACTIONS)
            parts.append((f"output.{name}", _others(change, CHANGE_FIELDS) + ([] if is_known else ["actions"])))
        for invocation in plan.get("action_invocations") or []:
            parts.append((self.address(invocation["address"]), _others(invocation, INVOCATION_FIELDS)))
        for subject, fields in parts:
            for field in fields:
                yield {"address": f"{field}, in {subject}", "type": "", "action": "unknown", "attributes": []}

    def _attributes(self, resource: Resource) -> list[Row]:
        old, new = sides_of_resource(resource)
        found = self._differences(old, new)
        forcing: set[Path] = {tuple(path) for path in resource["change"].get("replace_paths") or []}
        enclosing = {path[:length] for path in forcing for length in range(1, len(path) + 1)}
        named = {path[:length] for path, *_ in found for length in range(1, len(path) + 1)}
        whole = {path for path, *_ in found}
        # A change of type, such as from a list to a set, does not show in JSON.
        for path in sorted(forcing - named, key=spell):
            if not _is_below(path, whole):
                path = self._outside_secrets(path, old, new)
                found.append((path, old.at(path), new.at(path)))
        return [
            self._attribute((path, before, after), forces=path in enclosing or _is_below(path, forcing))
            for path, before, after in found
        ]

    def _differences(self, old: Side, new: Side) -> list[Difference]:
        return list(differences(old, new, self._redactor))

    def _outside_secrets(self, path: Path, old: Side, new: Side) -> Path:
        """The start of the path that names no key of a secret."""
        starts = (path[:length] for length in range(1, len(path)))
        return next((start for start in starts if True in (old.at(start).sensitive, new.at(start).sensitive)), path)

    def _attribute(self, difference: Difference, *, forces: bool) -> Row:
        path, old, new = difference
        row = {"path": self._redactor.redact(spell(path)), "forcesReplacement": forces, **self._values(old, new)}
        if not (old.exists and new.exists):
            return row | {"note": "removed" if old.exists else "added"}
        if has_same_value(old, new):
            return row | {"note": "type" if old.marks == new.marks else "sensitivity"}
        return row

    def _values(self, old: Side, new: Side) -> Row:
        if old.marks or new.marks or any(self._redactor.hides(side.value, surely=True) for side in (old, new)):
            return {"sensitive": True, "unknown": new.is_unknown}
        before, after = (None if side.value is None else to_json(self._redacted(side.value)) for side in (old, new))
        return {"before": before, "after": None if new.is_unknown else after, "unknown": new.is_unknown}

    def _redacted(self, value: Any) -> Any:
        """A word that may be a secret must not hide the policy around it."""
        if isinstance(value, dict):
            return {self._redactor.redact(key): self._redacted(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._redacted, value))
        return self._redactor.redact(text) if self._redactor.finds(text := text_of(value)) else value

    def address(self, address: str) -> str:
        """Only a key can be a secret. Different ones stay different, so that each row has an address of its own."""

        def masked(key: str) -> str:
            if not self._redactor.finds(unescaped(key)):
                return key
            shown = redacted if (redacted := self._redactor.redact(key)) != key else MASK
            number = self._keys[shown].setdefault(key, len(self._keys[shown]) + 1)
            return shown if number == 1 else f"{shown} {number}"

        return STRING_KEY.sub(lambda found: f'["{masked(found[1])}"]', address)


def _is_below(path: Path, others: set[Path]) -> bool:
    return any(path[:length] in others for length in range(len(path)))


def _others(fields: dict[str, Any], known: set[str]) -> list[str]:
    return sorted(name for name in fields.keys() - known if fields[name])
