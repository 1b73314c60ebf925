"""The tenant that is copied into. It alone remembers what an earlier import did, in labels and sets' descriptions."""

import re
from collections.abc import Iterable
from typing import IO

from terrace.core.schema import fingerprint
from terrace_cli.api.client import Client, Document, Query, Refused
from terrace_cli.errors import Code, Problem
from terrace_cli.importing.hcp.report import Item
from terrace_cli.importing.hcp.variables import slot_of

# Labels: the id in HCP, the digest of the spec as it was written, and the state version's id there and number here.
ID, DIGEST, STATE = "hcp/id", "hcp/spec", "hcp/state"
SET_MARK = re.compile(r" ?\[from HCP: (?P<id>\S+) (?P<digest>\w+)\]")
# Keeps a workspace from planning without its state, even if someone resumes it.
STATE_PENDING = "HCP_STATE_NOT_COPIED_YET"
# The steps of a move change these, so a change of them is no edit.
STEPS = ("suspend", "approval", "allWorkspaces")


class Destination:
    def __init__(self, client: Client, tenant: str, *, writes: bool) -> None:
        if not re.fullmatch("[-a-z0-9]+", tenant):
            raise Problem("--tenant takes a tenant's name.")
        self.client, self.tenant, self.writes, self._path = client, tenant, writes, f"tenants/{tenant}/"
        self.spec: Document = self.get("")["spec"]
        self.namespace: str = (self.spec.get("runNamespaces") or [f"terrace-{tenant}"])[0]
        try:
            # Only an admin may write states. Find that out before anything is locked.
            self.get("service-accounts/")
        except Refused:
            raise Problem(f"You need the admin role in {tenant} to import into it.", Code.DENIED) from None
        self.workspaces = {row["name"]: row["spec"] for row in self.rows("workspaces/")}
        self.sets = {row["name"]: row["spec"] for row in self.rows("variable-sets/")}

    def get(self, path: str) -> Document:
        return self.client.get(self._path + path)

    def rows(self, path: str) -> Iterable[Document]:
        return self.client.rows(self._path + path)

    def write(self, method: str, path: str, body: Document) -> None:
        if self.writes:
            self.client.write(method, self._path + path, body)

    def send(self, method: str, path: str, file: IO[bytes], media_type: str, query: Query = None) -> Document:
        return self.client.send(self._path + path, file, media_type, query, method)

    @property
    def imported_workspaces(self) -> dict[str, str]:
        """Their names, by their ids in HCP. The label has the name too, so that a copy of one does not pass for it."""
        marked = [(spec["labels"][ID], name) for name, spec in self.workspaces.items() if ID in spec.get("labels", {})]
        return {mark.partition(" ")[0]: name for mark, name in marked if mark.partition(" ")[2] == name}

    @property
    def imported_sets(self) -> dict[str, str]:
        return {mark["id"]: name for name, spec in self.sets.items() if (mark := set_mark(spec))}


def set_mark(spec: Document) -> re.Match[str] | None:
    return SET_MARK.search(spec.get("description", ""))


def digest_of(spec: Document) -> str:
    return fingerprint(_comparable(spec))[:12]


def is_pending(spec: Document) -> bool:
    return any(variable["key"] == STATE_PENDING for variable in spec.get("variables", []))


def is_outdated(current: Document, written: str, wanted: Document, item: Item) -> bool:
    """True if it changed in HCP, and nobody has edited it here. `written` is the digest that the import left."""
    if digest_of(wanted) == written:
        return False
    ours, theirs = _comparable(current), _comparable(wanted)
    fields = sorted(field for field in ours | theirs if ours.get(field) != theirs.get(field))
    # A secret that someone has entered is not part of the digest, and must not vanish with its variable.
    loses_secret = any(_is_entered(row) and ours[slot_of(row)] != theirs.get(slot_of(row)) for row in _rows(current))
    if digest_of(current) == written and not loses_secret:
        return True
    if fields:
        names = ", ".join(field.rpartition(":")[2] for field in fields)
        item.note("todo", "", f"It has changed in HCP and in Terrace, so it is left as it is. Compare: {names}.")
    return False


def with_entered_values(wanted: Document, current: Document) -> list[Document]:
    entered = [row for row in _rows(current) if _is_entered(row)]
    return [*(row for row in _rows(wanted) if slot_of(row) not in map(slot_of, entered)), *entered]


def _rows(spec: Document) -> list[Document]:
    return [row for row in spec.get("variables", []) if row["key"] != STATE_PENDING]


def _is_entered(row: Document) -> bool:
    return not ("value" in row or row.get("awaitsValue"))


def _comparable(spec: Document) -> Document:
    found = {field: value for field, value in spec.items() if field not in (*STEPS, "variables")}
    found["labels"] = {key: value for key, value in spec.get("labels", {}).items() if key not in (ID, DIGEST, STATE)}
    found["description"] = SET_MARK.sub("", spec.get("description", ""))
    return found | {slot_of(row): row if "value" in row else "hidden" for row in _rows(spec)}
