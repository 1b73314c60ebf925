"""Translates between a spec's variables and their one-line rows, which have a kind in place of their flags."""

from collections.abc import Collection
from typing import Any

from terrace.core.errors import Invalid
from terrace.ui.forms.links import output_from, output_text
from terrace.variables.specs import Variable
from terrace_protocol.work import title_of

Row = dict[str, Any]
REFERENCES = ("valueFrom", "valueFromFile", "dependencyRef")
CREDENTIAL = {"environmentVariable": True, "credential": True, "sensitive": True}
FLAGS: dict[str, dict[str, Any]] = {
    "hcl": {"hcl": True},
    "env": {"environmentVariable": True},
    "credential": CREDENTIAL,
    "credential-plan": CREDENTIAL | {"phase": "plan"},
    "credential-apply": CREDENTIAL | {"phase": "apply"},
    "env-output": {"environmentVariable": True},
}
OUTPUT_KINDS = ("output", "env-output")
NEW_KEY = "must be given again, since a sensitive value does not follow a new key"


def by_slot(variables: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {Variable.stored(item).slot: item for item in variables}


def as_row(stored: dict[str, Any]) -> Row:
    """`origin` is the slot that the variable had when the form was opened."""
    variable = Variable.stored(stored)
    row = {"key": variable.key, "sensitive": variable.sensitive, "origin": variable.slot}
    if link := stored.get("dependencyRef"):
        kind = "env-output" if variable.environment_variable else "output"
        return row | {"kind": kind, "value": output_text(link)}
    kind = "env" if variable.environment_variable else "hcl" if variable.hcl else "text"
    reference = described_reference(variable)
    return row | {
        "kind": f"credential-{variable.phase}" if variable.phase else "credential" if variable.credential else kind,
        "value": variable.value or "",
        "from": reference,
    }


def slot_of(row: Row) -> str:
    flags = FLAGS.get(row.get("kind", ""), {})
    return f"{'env' if 'environmentVariable' in flags else 'var'}:{title_of(row.get('key', ''), flags.get('phase'))}"


def from_rows(rows: list[Row], stored: dict[str, Any], secrets: Collection[str]) -> list[dict[str, Any]]:
    """`stored` are the variables by slot, and `secrets` the slots that have a sensitive value."""
    slots = set(map(slot_of, rows))
    losses = {
        f"variables[{index}].value": _bad_link(row) or _loss(row, stored, slots, secrets)
        for index, row in enumerate(rows)
    }
    if causes := {path: cause for path, cause in losses.items() if cause}:
        raise Invalid(causes)
    # A new row stands for the stored variable of its slot, unless another row took that along.
    unclaimed = {slot: stored[slot] for slot in stored.keys() - {row.get("origin") for row in rows}}
    return [_variable(row, stored.get(row.get("origin", "")) or unclaimed.get(slot_of(row), {})) for row in rows]


def described_reference(variable: Variable) -> str:
    if variable.value_from:
        ((kind, target),) = variable.value_from.as_given().items()
        if "key" in target:
            return (
                f"the key {target['key']} of the {'Secret' if kind == 'secretKeyRef' else 'ConfigMap'} {target['name']}"
            )
        return f"the pod's {target.get('fieldPath') or target['resource']}"
    if link := variable.dependency_ref:
        return f"the output {link.key} of {f'{link.tenant}/' if link.tenant else ''}{link.name}"
    return f"the file {variable.value_from_file}" if variable.value_from_file else ""


def _bad_link(row: Row) -> str:
    name, _, key = row.get("value", "").rpartition("/")
    if row.get("kind") in OUTPUT_KINDS and not (name.strip() and key.strip()):
        return "must name a workspace and its output, as in network/vpc_id. For a value of its own, choose another kind"
    return ""


def _loss(row: Row, stored: dict[str, Any], slots: set[str], secrets: Collection[str]) -> str:
    """Why saving the row would lose its value, if it would."""
    origin, slot = row.get("origin"), slot_of(row)
    if row.get("value") or not origin:
        return ""
    if origin not in stored:
        return "" if slot in stored else "must be given again, since someone removed or renamed the variable"
    if origin not in secrets or origin == slot:
        return ""
    # Under another key it could reach code that was never meant to read it.
    if row.get("key") != stored[origin]["key"]:
        return NEW_KEY
    # `split_secrets` carries it to the other kind only if it cannot be mistaken for another.
    if origin in slots or slot in stored:
        return f"must be given again, since another variable has the key {row['key']}"
    return ""


def _variable(row: Row, stored: dict[str, Any]) -> dict[str, Any]:
    shown = as_row(stored) if stored else {}
    if row == shown:
        return stored
    kind, value = row.get("kind", "text"), row.get("value", "")
    variable = {"key": row.get("key", ""), **FLAGS.get(kind, {})}
    variable |= {"sensitive": True} if row.get("sensitive") else {}
    variable |= {name: stored[name] for name in ("description", "awaitsValue") if name in stored}
    reference = {name: stored[name] for name in REFERENCES if name in stored}
    if reference and value == shown["value"]:
        return variable | reference
    if kind in OUTPUT_KINDS:
        return variable | {"dependencyRef": output_from(value)}
    # An empty box leaves a hidden or absent value as it is.
    is_left = not value and (variable.get("sensitive") or (stored and not reference and "value" not in stored))
    return variable if is_left else variable | {"value": value}
