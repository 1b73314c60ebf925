"""Turns HCP's variables into Terrace's, and works out which of them wins on each side."""

import re
from collections.abc import Iterable, Iterator

from terrace.core.errors import Invalid
from terrace.variables.set_rows import check_rows
from terrace.variables.specs import Variable
from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.organization import HcpWorkspace, Row
from terrace_cli.importing.hcp.report import Item

# Settings of HCP itself. They become the spec's `identity`.
IDENTITY = re.compile(r"TFC_(DEFAULT_)?(AWS|GCP|AZURE|VAULT|HCP|KUBERNETES|WORKLOAD_IDENTITY)_")
LONGEST_DESCRIPTION = 1000


def slot_of(variable: Document) -> str:
    """Of a variable in either side's form."""
    is_environment = (
        variable.get("category") == "env" or variable.get("environmentVariable") or variable.get("credential")
    )
    return f"{'env' if is_environment else 'var'}:{variable['key']}"


def environment(key: str, value: str) -> Document:
    return {"key": key, "value": value, "environmentVariable": True}


def placeholder(key: str, description: str) -> Document:
    """No run starts until someone has dealt with it."""
    return {"key": key, "environmentVariable": True, "awaitsValue": True, "description": description}


def converted(variables: Iterable[Document], item: Item) -> list[Document]:
    found = (_converted(variable, item) for variable in variables if not is_identity(variable))
    return sorted(filter(None, found), key=slot_of)


def is_identity(variable: Document) -> bool:
    return variable["category"] == "env" and bool(IDENTITY.match(variable["key"]))


def cannot_be_enforced(variable: Document) -> bool:
    return slot_of(variable).startswith("env:TF_VAR_")


def strongest_first(workspace: HcpWorkspace, sets: Iterable[Row]) -> list[Row]:
    """HCP's order of precedence."""

    def rank(found: Row) -> tuple[int, str]:
        is_direct = any(row["id"] == workspace.id for row in found.related("workspaces") or [])
        is_projects = (found.related("parent") or {}).get("type") == "projects"
        breadth = 5 if found["global"] else (1 if is_projects else 3) + (not is_direct)
        # The workspace's own variables are at 0. Among priority sets the broadest wins, and among others the narrowest.
        return -breadth if found["priority"] else breadth, found["name"]

    ordered = sorted(sets, key=rank)
    return [*(row for row in ordered if row["priority"]), workspace, *(row for row in ordered if not row["priority"])]


def winners(owners: Iterable[Row]) -> Iterator[tuple[Row, Document]]:
    """The owners come strongest first."""
    seen = set()
    for owner in owners:
        for variable in owner.variables:
            if slot_of(variable) not in seen:
                seen.add(slot_of(variable))
                yield owner, variable


def _converted(variable: Document, item: Item) -> Document | None:
    key, is_environment = variable["key"], variable["category"] == "env"
    row: Document = {"key": key}
    row |= {"environmentVariable": True} if is_environment else {"hcl": True} if variable.get("hcl") else {}
    row |= {"description": text[:LONGEST_DESCRIPTION]} if (text := variable.get("description")) else {}
    awaiting = row | {"awaitsValue": True} | ({"sensitive": True} if variable.get("sensitive") else {})
    if cause := _fault(awaiting):
        item.note("todo", key, f"Left out: {cause}")
        return None
    if variable.get("sensitive"):
        return awaiting
    if cause := _fault(row := row | {"value": variable.get("value") or ""}):
        advice = " List variable files in tfvarsPaths." if key.startswith("TF_CLI_ARGS") else ""
        item.note("todo", key, f"Terrace refuses its value: {cause}{advice}")
        return awaiting
    return row


def _fault(row: Document) -> str:
    try:
        check_rows([Variable.parse(row)], [])
    except Invalid as refusal:
        return f"{'; '.join(refusal.fields.values())}."
    return ""
