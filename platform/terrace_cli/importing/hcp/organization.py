"""Reads an organization's workspaces and variables, and lists what it has beside them."""

from dataclasses import dataclass, field
from typing import Any

from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.hcp_api import HcpApi, HcpRefused
from terrace_cli.importing.hcp.report import Item
from terrace_protocol.hcp_names import label_of

# By path below the organization: what it is, and what takes its place.
NOT_COPIED = {
    "policy-sets": ("policy sets", "Push OPA policies with `terrace policy push`, and rewrite Sentinel's in Rego."),
    "tasks": ("run tasks", "Call each service from a hook."),
    "agent-pools": ("agent pools", "Give Terrace's runners the same network access and tools."),
    "teams": ("teams", "Add their people or sign-on groups to the tenant. A role covers all its workspaces."),
    "registry-providers": ("private providers", "Serve them from another registry or a mirror."),
}


@dataclass
class Row:
    """A resource of the JSON:API."""

    raw: Document
    variables: list[Document] = field(default_factory=list)

    def __getitem__(self, attribute: str) -> Any:
        return self.raw["attributes"].get(attribute)

    @property
    def id(self) -> str:
        return str(self.raw["id"])

    def related(self, name: str) -> Any:
        return self.raw.get("relationships", {}).get(name, {}).get("data")

    def related_id(self, name: str) -> str:
        return str((self.related(name) or {}).get("id", ""))


@dataclass
class HcpWorkspace(Row):
    project: str = ""
    set_ids: list[str] = field(default_factory=list)
    # The names of the workspaces that trigger it, by id.
    triggers: dict[str, str] = field(default_factory=dict)
    # Keys and values.
    tags: list[tuple[str, str]] = field(default_factory=list)
    notifications: list[str] = field(default_factory=list)
    state: Row | None = None

    @property
    def is_local(self) -> bool:
        """HCP only keeps its state."""
        return bool(self["execution-mode"] == "local" or self["operations"] is False)


class Organization:
    def __init__(self, api: HcpApi, name: str) -> None:
        self.api, self.path = api, f"organizations/{name}"
        self.settings = Row(api.get(self.path)["data"])
        self.name: str = self.settings["name"]
        self.workspaces = [HcpWorkspace(row) for row in api.rows(f"{self.path}/workspaces")]
        self.sets: dict[str, Row] = {}
        self._projects = {row["id"]: Row(row)["name"] for row in api.rows_if_any(f"{self.path}/projects") or []}
        self._read_sets(f"{self.path}/varsets")

    def complete(self, workspace: HcpWorkspace) -> None:
        api, path = self.api, f"workspaces/{workspace.id}"
        workspace.project = self._projects.get(workspace.related_id("project"), "")
        workspace.variables = [row["attributes"] for row in api.rows(f"{path}/vars")]
        workspace.set_ids = self._read_sets(f"{path}/varsets")
        for trigger in map(Row, api.rows(f"{path}/run-triggers", {"filter[run-trigger][type]": "inbound"})):
            workspace.triggers[trigger.related_id("sourceable")] = trigger["sourceable-name"]
        bindings = map(Row, api.rows_if_any(f"{path}/effective-tag-bindings") or [])
        workspace.tags = [label_of(tag) for tag in workspace["tag-names"] or []]
        workspace.tags += [(tag["key"], tag["value"]) if tag["value"] else label_of(tag["key"]) for tag in bindings]
        workspace.notifications = _names(api.rows_if_any(f"{path}/notification-configurations") or [])
        workspace.state = self.current_state(workspace)

    def current_state(self, workspace: HcpWorkspace) -> Row | None:
        try:
            return Row(self.api.get(f"workspaces/{workspace.id}/current-state-version")["data"])
        except HcpRefused as refusal:
            # A state that the token may not read is a 404 too, and must not pass for none.
            if refusal.status != 404 or workspace.related("current-state-version") or workspace["resource-count"]:
                raise
            return None

    def note_what_is_not_copied(self, item: Item) -> None:
        for path, (what, advice) in NOT_COPIED.items():
            if (rows := self.api.rows_if_any(f"{self.path}/{path}")) is None:
                item.note("todo", what, f"HCP does not list them for this token. If you have any: {advice}")
            elif names := _names([row for row in rows if Row(row)["registry-name"] != "public"]):
                item.note("todo", what, f"Not copied: {', '.join(names)}. {advice}")

    def _read_sets(self, path: str) -> list[str]:
        listed = [Row(row) for row in self.api.rows(path)]
        for found in (row for row in listed if row.id not in self.sets):
            found.variables = [row["attributes"] for row in self.api.rows(f"varsets/{found.id}/relationships/vars")]
            self.sets[found.id] = found
        return [row.id for row in listed]


def _names(rows: list[Document]) -> list[str]:
    return [str(Row(row)["name"]) for row in rows]
