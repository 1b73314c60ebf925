"""Reads the engine's JSON plan."""

from collections.abc import Iterator
from typing import Any

from terrace_masking.values import Path, parts_of, text_of
from terrace_runner.plan.differences import Side, has_same_value, sides_of

Plan = dict[str, Any]
Resource = dict[str, Any]
# The engine takes a new mark for an update, and an update of a resource can set these off.
KNOCK_ON_REASONS = ("replace_by_triggers", "read_because_dependency_pending")


def resources_in(plan: Plan) -> list[Resource]:
    return plan.get("resource_changes") or []


def outputs_in(plan: Plan) -> dict[str, dict[str, Any]]:
    return plan.get("output_changes") or {}


def sensitive_outputs_in(plan: Plan) -> set[str]:
    """By the code, overrides included. The plan's own marks also count an output that was sensitive before."""
    declared = declaring_module(plan, None).get("outputs") or {}
    return {name for name, output in declared.items() if output.get("sensitive")}


def address_of(resource: Resource) -> str:
    """As the engine prints it."""
    deposed = f" (deposed object {resource['deposed']})" if resource.get("deposed") else ""
    return f"{resource['address']}{deposed}"


def sides_of_resource(resource: Resource) -> tuple[Side, Side]:
    change = dict(resource["change"])
    # The engine's own terraform_data copies its input to its output, without the marks.
    for side in ("before", "after") if resource.get("type") == "terraform_data" else ():
        values, marks = change.get(side) or {}, change.get(f"{side}_sensitive")
        if isinstance(marks, dict) and "input" in marks and values.get("output") == values.get("input") is not None:
            change[f"{side}_sensitive"] = marks | {"output": marks["input"]}
    return sides_of(change)


def config_of(invocation: dict[str, Any]) -> Side:
    return Side(invocation.get("config_values"), invocation.get("config_sensitive"), invocation.get("config_unknown"))


def declaring_module(plan: Plan, wrapped_as: str | None) -> dict[str, Any]:
    root: dict[str, Any] = plan.get("configuration", {}).get("root_module", {})
    return root["module_calls"][wrapped_as].get("module", {}) if wrapped_as else root


def empties_the_state(plan: Plan, module: dict[str, Any]) -> bool:
    """Code with nothing in it, such as a lone backend or variables file, reads as a wish to destroy everything."""
    deletes = any("delete" in resource["change"]["actions"] for resource in resources_in(plan))
    return deletes and not any(module.get(part) for part in ("resources", "module_calls", "outputs"))


def has_changes(plan: Plan) -> bool:
    changes = [resource["change"] for resource in resources_in(plan) if not is_ephemeral(resource)]
    return bool(
        any(change["actions"] != ["no-op"] or "importing" in change for change in changes)
        or any(change["actions"] != ["no-op"] for change in outputs_in(plan).values())
        or any(resource.get("previous_address") for resource in resources_in(plan))
        or plan.get("action_invocations")
    )


def is_ephemeral(resource: Resource) -> bool:
    """Such a resource is only opened and closed: it changes nothing, and is in no state."""
    return resource.get("mode") == "ephemeral"


def failed_checks(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each one's address and message."""
    for instance in (instance for check in plan.get("checks") or [] for instance in check.get("instances") or []):
        if instance["status"] in ("fail", "error"):
            yield instance["address"]["to_display"], " ".join(it["message"] for it in instance.get("problems") or [])


def marked_values(plan: Plan) -> Iterator[tuple[list[Any], Any]]:
    """Those of each resource, with all of its attributes.

    A mark on one side of a change counts for the other: the value may have been a secret without one.
    """
    changes = [sides_of(it["change"]) for it in [*resources_in(plan), *(plan.get("resource_drift") or [])]]
    others = [(side,) for side in [*map(config_of, plan.get("action_invocations") or []), *_prior_values(plan)]]
    for sides in [*changes, *others]:
        marks = set[Path]().union(*(side.marks for side in sides))
        outermost = [path for path in marks if not any(path[:length] in marks for length in range(len(path)))]
        yield from (([side.at(path).value for path in outermost], side.value) for side in sides if marks)


def makes_secrets(plan: Plan) -> bool:
    """Whether the apply will come up with a sensitive value that nobody knows yet."""
    changes = [*(resource["change"] for resource in resources_in(plan)), *outputs_in(plan).values()]
    return any(new.at(path).is_unknown for _, new in map(sides_of, changes) for path in new.marks)


def newly_marked(plan: Plan) -> Iterator[str]:
    """What is sensitive from now on, but is in the state without a mark."""
    for old, new in (sides_of(resource["change"]) for resource in resources_in(plan)):
        for path in new.marks:
            if (side := old.at(path)).sensitive is not True and has_same_value(side, new.at(path)):
                yield from map(text_of, parts_of(side.value))


def without_new_marks(plan: Plan) -> Plan:
    """The plan without the updates that only make a value sensitive."""
    idle = {"actions": ["no-op"]}
    sensitive = sensitive_outputs_in(plan)
    resources = [
        resource | {"change": resource["change"] | idle} if _only_gains_marks(resource) else resource
        for resource in resources_in(plan)
    ]
    outputs = {
        name: change | idle if name in sensitive and _keeps_value(change) else change
        for name, change in outputs_in(plan).items()
    }
    return plan | {"resource_changes": resources, "output_changes": outputs}


def marks_may_change_resources(plan: Plan) -> bool:
    resources = resources_in(plan)
    follows = plan.get("action_invocations") or any(it.get("action_reason") in KNOCK_ON_REASONS for it in resources)
    return bool(follows) and any(map(_only_gains_marks, resources))


def _keeps_value(change: dict[str, Any]) -> bool:
    return change["actions"] == ["update"] and has_same_value(*sides_of(change))


def _only_gains_marks(resource: Resource) -> bool:
    if not _keeps_value(resource["change"]):
        return False
    old, new = sides_of(resource["change"])
    return old.marks != new.marks and all(new.at(path).sensitive is True for path in old.marks)


def prior_resources(plan: Plan) -> Iterator[Resource]:
    modules = [plan.get("prior_state", {}).get("values", {}).get("root_module", {})]
    while modules:
        module = modules.pop()
        modules += module.get("child_modules") or []
        yield from module.get("resources") or []


def _prior_values(plan: Plan) -> Iterator[Side]:
    """Only here are the data sources that the plan has read."""
    data = (resource for resource in prior_resources(plan) if resource["mode"] == "data")
    return (Side(resource.get("values"), resource.get("sensitive_values")) for resource in data)
