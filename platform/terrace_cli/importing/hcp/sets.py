"""Copies variable sets, and attaches them so that each variable has the winner that it had in HCP."""

from collections import defaultdict

from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.destination import Destination, digest_of, is_outdated, set_mark, with_entered_values
from terrace_cli.importing.hcp.names import names_for, with_suffix
from terrace_cli.importing.hcp.organization import Organization, Row
from terrace_cli.importing.hcp.report import Item, Report, Stopped
from terrace_cli.importing.hcp.variables import cannot_be_enforced, converted, slot_of, winners

LONGEST_DESCRIPTION = 900


class Sets:
    def __init__(self, organization: Organization, destination: Destination, report: Report) -> None:
        self._organization, self._destination, self._report = organization, destination, report
        self._names = names_for(organization.sets.values(), destination.imported_sets, avoid=destination.sets)
        self._items: dict[str, Item] = {}
        own = {destination.imported_workspaces.get(workspace.id) for workspace in organization.workspaces}
        # Neither the tenant's own workspaces nor those that ran locally have had the global sets.
        has_local = any(workspace.is_local for workspace in organization.workspaces)
        self._has_neighbours = has_local or bool(destination.workspaces.keys() - own)

    def copy_all(self) -> None:
        for found in self._organization.sets.values():
            self._copy(found, self._names[found.id])

    def attach(self, owners: list[Row]) -> list[str]:
        """`owners` are a workspace and its sets, strongest first. Returns its `variableSets`."""
        sets = [owner for owner in owners if owner.id in self._organization.sets]
        items = [self._items[found.id] for found in reversed(sets)] + self._corrections(sets)
        for item in (item for item in items if item.has_failed):
            raise Stopped(f"It needs the set {item.name}, which could not be copied.")
        return [item.name for item in items]

    def _corrections(self, sets: list[Row]) -> list[Item]:
        """The later name wins among enforced sets. If HCP chose the other, a still later set repeats its value."""
        in_hcp = [found for found in sets if found["priority"]]
        by_name = sorted(in_hcp, key=lambda found: self._names[found.id], reverse=True)
        in_terrace = {slot_of(variable): owner.id for owner, variable in winners(by_name)}
        beaten = defaultdict(list)
        for owner, variable in winners(in_hcp):
            if in_terrace[slot_of(variable)] != owner.id and not cannot_be_enforced(variable):
                beaten[owner.id].append(variable)
        items = []
        for owner_id, variables in beaten.items():
            winner, last = self._names[owner_id], self._names[by_name[0].id]
            identity = with_suffix(owner_id, " ".join([last, *sorted(map(slot_of, variables))]))
            if identity not in self._items:
                description = f"Repeats values of {winner} that another enforced set would beat. Change them in both."
                attributes = {"name": self._organization.sets[owner_id]["name"], "priority": True}
                row = Row({"id": identity, "attributes": attributes | {"description": description}}, variables)
                self._copy(row, with_suffix(f"{last}-then-{winner}", identity)).note("differs", "", description)
            items.append(self._items[identity])
        return items

    def _copy(self, found: Row, name: str) -> Item:
        item = self._items[found.id] = self._report.add("set", name, found["name"])
        variables = [row for row in found.variables if not (found["priority"] and cannot_be_enforced(row))]
        if len(variables) < len(found.variables):
            item.note("differs", "", "An enforced set cannot hold TF_VAR_*, so each workspace has its own copy.")
        spec = {"description": (found["description"] or "")[:LONGEST_DESCRIPTION]}
        spec |= {"variables": converted(variables, item)} | ({"enforced": True} if found["priority"] else {})
        current = self._destination.sets.get(name)
        is_global = (
            current.get("allWorkspaces", False) if current else bool(found["global"]) and not self._has_neighbours
        )
        if found["global"] and not is_global:
            item.note(
                "differs", "", "Only the workspaces that list it get it. For the whole tenant, set allWorkspaces."
            )
        with item.noting_errors():
            stored = self._write(name, found.id, spec | {"allWorkspaces": is_global and bool(found["global"])}, item)
            note_awaited(stored, item)
        return item

    def _write(self, name: str, identity: str, spec: Document, item: Item) -> Document:
        marked = spec | {"description": f"{spec['description']} [from HCP: {identity} {digest_of(spec)}]".strip()}
        if name not in self._destination.sets:
            self._destination.write("POST", "variable-sets/", {"name": name, "spec": marked})
            item.done.append("create")
            return marked
        current: Document = self._destination.get(f"variable-sets/{name}/")["spec"]
        if not (mark := set_mark(current)) or mark["id"] != identity:
            raise Stopped("The tenant has another set of this name.")
        if not is_outdated(current, mark["digest"], spec, item):
            return current
        marked["variables"] = with_entered_values(spec, current)
        self._destination.write("PUT", f"variable-sets/{name}/", {"spec": marked})
        item.done.append("update")
        return marked


def note_awaited(spec: Document, item: Item) -> None:
    for variable in spec.get("variables", []):
        if variable.get("awaitsValue") and variable.get("sensitive"):
            item.note("todo", variable["key"], "Enter this sensitive value. Until then, runs that need it fail.")
