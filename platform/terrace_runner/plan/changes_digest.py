"""A digest of what a plan really changes, secrets included, so that the server can tell apart plans that look alike.

It leaves out what `in_common` leaves out of the masked plan, in the server's `runs/artifacts/comparison.py`.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from terrace_masking.redactor import Redactor
from terrace_runner.plan.differences import Side, differences, sides_of
from terrace_runner.plan.document import Plan, address_of, config_of, is_ephemeral, outputs_in, resources_in


def changes_digest(plan: Plan) -> str:
    texts = sorted(json.dumps(change, default=asdict, sort_keys=True) for change in _changes(plan))
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


def _changes(plan: Plan) -> Iterator[list[Any]]:
    # Only a refresh-only plan lists no resource at all.
    for resource in resources_in(plan) or plan.get("resource_drift") or []:
        change, previous = resource["change"], resource.get("previous_address")
        if not is_ephemeral(resource) and (change["actions"] != ["no-op"] or previous or "importing" in change):
            yield ["resource", address_of(resource), previous, change.get("importing"), *_deed(change)]
    for name, change in outputs_in(plan).items():
        if change["actions"] != ["no-op"]:
            yield ["output", name, *_deed(change)]
    for invocation in plan.get("action_invocations") or []:
        trigger = invocation.get("lifecycle_action_trigger")
        yield ["action", invocation["address"], trigger, _changed_values(Side(), config_of(invocation))]


def _deed(change: dict[str, Any]) -> list[Any]:
    goes = change["actions"] in (["delete"], ["forget"])
    return [change["actions"], [] if goes else _changed_values(*sides_of(change))]


def _changed_values(old: Side, new: Side) -> list[Any]:
    """Without their marks, secrets are opened too, so that their unchanged parts do not count."""
    # An output can be a plain value, which `differences` finds only below a key.
    one, other = (Side({"": side.value}, unknown={"": side.unknown}) for side in (old, new))
    return [
        [path, None if after.is_unknown else [before.exists, before.text], after.exists, after.text]
        for path, before, after in differences(one, other, Redactor())
    ]
