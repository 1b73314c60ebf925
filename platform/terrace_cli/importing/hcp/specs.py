"""Puts a workspace's whole spec together."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from terrace.workspaces.specs import WorkspaceSpec
from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.identities import identity_of
from terrace_cli.importing.hcp.organization import HcpWorkspace, Organization
from terrace_cli.importing.hcp.report import Item
from terrace_cli.importing.hcp.sets import Sets
from terrace_cli.importing.hcp.settings import settings_of
from terrace_cli.importing.hcp.variables import (
    cannot_be_enforced,
    converted,
    environment,
    slot_of,
    strongest_first,
    winners,
)


class Specs:
    def __init__(self, organization: Organization, sets: Sets, tenant: str, names: Mapping[str, str]) -> None:
        """`names` has the workspaces that can be waited for, by id."""
        self._organization, self._sets, self._tenant, self._names = organization, sets, tenant, names
        self._upstreams: dict[str, list[str]] = {}

    def of(self, workspace: HcpWorkspace, item: Item) -> Document:
        spec = settings_of(workspace, self._organization, item)
        if not workspace.is_local:
            spec |= self._variables(workspace, item) | {"dependsOn": self._depends_on(workspace, item)}
        spec = {field: value for field, value in spec.items() if value not in ([], {})}
        WorkspaceSpec.parse(spec, "spec")
        return spec

    def _variables(self, workspace: HcpWorkspace, item: Item) -> Document:
        owners = strongest_first(workspace, [self._organization.sets[set_id] for set_id in workspace.set_ids])
        won = list(winners(owners))
        lifted = [variable for owner, variable in won if owner["priority"] and cannot_be_enforced(variable)]
        own = {slot_of(variable): variable for variable in [*workspace.variables, *lifted]}
        settings = {
            variable["key"]: None if variable.get("sensitive") else variable.get("value") or ""
            for _, variable in won
            if variable["category"] == "env"
        }
        identity, placeholders = identity_of(settings, f"tenant:{self._tenant}:workspace:{item.name}", item)
        implied = [environment(key, value) for key, value in self._implied(workspace, settings).items()]
        variables = [*converted(own.values(), item), *placeholders]
        variables += [variable for variable in implied if variable["key"] not in settings and variable["value"]]
        return {"variables": variables, "identity": identity, "variableSets": self._sets.attach(owners)}

    def _implied(self, workspace: HcpWorkspace, settings: Mapping[str, str | None]) -> dict[str, str]:
        """What HCP adds to each run. Code that declares one of these inputs would otherwise take its default."""
        found = {
            "TF_VAR_TFC_WORKSPACE_NAME": workspace["name"],
            "TF_VAR_TFC_WORKSPACE_SLUG": f"{self._organization.name}/{workspace['name']}",
            "TF_VAR_TFC_PROJECT_NAME": workspace.project,
        }
        if (count := settings.get("TFE_PARALLELISM") or "").isdecimal():
            found |= dict.fromkeys(("TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"), f"-parallelism={count}")
        return found

    def _depends_on(self, workspace: HcpWorkspace, item: Item) -> list[Document]:
        upstreams = self._upstreams[item.name] = []
        for source, hcp_name in sorted(workspace.triggers.items()):
            if source not in self._names:
                item.note(
                    "todo", "dependsOn", f"The trigger from {hcp_name} is left out: Terrace does not run that one."
                )
                continue
            upstreams.append(self._names[source])
            try:
                TopologicalSorter(self._upstreams).prepare()
            except CycleError:
                item.note("dropped", "dependsOn", f"The trigger from {upstreams.pop()} would close a cycle.")
        return [{"name": name} for name in upstreams]
