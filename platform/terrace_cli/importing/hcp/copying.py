"""The order of an import: read everything, then copy modules and sets, and then the workspaces that need them."""

import re
from urllib.parse import urlsplit

from terrace_cli.errors import Problem
from terrace_cli.importing.hcp.destination import Destination
from terrace_cli.importing.hcp.hcp_api import HcpApi
from terrace_cli.importing.hcp.modules import copy_modules
from terrace_cli.importing.hcp.names import names_for
from terrace_cli.importing.hcp.organization import Organization
from terrace_cli.importing.hcp.report import Item, Report, Stopped
from terrace_cli.importing.hcp.sets import Sets
from terrace_cli.importing.hcp.specs import Specs
from terrace_cli.importing.hcp.workspaces import WorkspaceCopy
from terrace_cli.terminal import note
from terrace_protocol.hcp_names import local_name


def copy_organization(api: HcpApi, name: str, destination: Destination, *, lock: bool, auto_apply: bool) -> Report:
    if not re.fullmatch(r"[-\w]+", name, re.ASCII):
        raise Problem("--organization takes an organization's name.")
    if auto_apply and not lock:
        raise Problem("--auto-apply needs --lock, or both HCP and Terrace would apply each push.")
    organization, report = Organization(api, name), Report(destination.writes)
    note(f"Reading {len(organization.workspaces)} workspace(s) of {organization.name}.")
    items = _read_workspaces(organization, destination)
    overall = Item("organization", destination.tenant, organization.name)
    _note_what_is_left(organization, destination, overall, lock=lock)
    copy_modules(organization, destination, report, overall)
    sets = Sets(organization, destination, report)
    sets.copy_all()
    # One that is only unreadable for now keeps its dependants, which wait for it.
    run_here = {
        workspace.id: items[workspace.id].name
        for workspace in organization.workspaces
        if not (workspace.is_local or _is_taken(destination, workspace.id, items[workspace.id].name))
    }
    specs = Specs(organization, sets, destination.tenant, run_here)
    for workspace in organization.workspaces:
        item = items[workspace.id]
        if destination.writes:
            note(f"Copying {item.name}.")
        with item.noting_errors():
            if not item.has_failed:
                copy = WorkspaceCopy(workspace, organization, destination, item)
                copy.copy(specs.of(workspace, item), lock=lock, auto_apply=auto_apply)
    report.items += [*items.values(), overall]
    return report


def _read_workspaces(organization: Organization, destination: Destination) -> dict[str, Item]:
    names, items = names_for(organization.workspaces, destination.imported_workspaces), {}
    for workspace in organization.workspaces:
        item = items[workspace.id] = Item("workspace", names[workspace.id], workspace["name"])
        with item.noting_errors():
            if _is_taken(destination, workspace.id, item.name):
                raise Stopped("The tenant has a workspace of this name that no import made. Rename the one in HCP.")
            organization.complete(workspace)
        if item.name != local_name(item.hcp_name):
            item.note("todo", "name", f"When you point its cloud block at Terrace, name the workspace {item.name}.")
    return items


def _is_taken(destination: Destination, workspace_id: str, name: str) -> bool:
    return name in destination.workspaces and destination.imported_workspaces.get(workspace_id) != name


def _note_what_is_left(organization: Organization, destination: Destination, item: Item, *, lock: bool) -> None:
    if not lock:
        item.note("danger", "", "HCP can still apply. Import again with --lock before you approve a plan in Terrace.")
    repositories = [workspace["vcs-repo"] or {} for workspace in organization.workspaces]
    hosts = {urlsplit(found.get("repository-http-url") or "").netloc.rpartition("@")[2] for found in repositories}
    for host in sorted(hosts - {row["spec"]["host"] for row in destination.rows("credentials/")} - {""}):
        item.note("todo", "git", f"Add a credential for {host} to the tenant, and the tenant's webhook to that host.")
    for name, spec in destination.sets.items():
        if spec.get("allWorkspaces") and name not in destination.imported_sets.values():
            item.note("differs", "sets", f"The tenant's own set {name} applies to the imported workspaces too.")
    organization.note_what_is_not_copied(item)
    readers = "Module sources, terraform_remote_state and tfe_outputs go on reading from HCP."
    item.note("todo", "code", f"{readers} Give them Terrace's host, and {destination.tenant} as the organization.")
