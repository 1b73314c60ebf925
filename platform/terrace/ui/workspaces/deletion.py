"""Deleting a workspace. The person chooses what becomes of its resources, with a list of them in sight."""

from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Conflict
from terrace.core.schema import fingerprint
from terrace.editing.workspaces import DeletionPolicy, delete_workspace
from terrace.runs.public import abandon_workspace, keep_workspace
from terrace.state.inventory import resources_in
from terrace.state.models import current_state, resource_count
from terrace.tenants.models import Role
from terrace.ui.common.pages import done, page, posted, refusal_as_message
from terrace.workspaces.graph import Graph
from terrace.workspaces.models import Workspace

MOST_LISTED = 50


def deletion_page(workspace: Workspace) -> str:
    return reverse("workspace-settings", args=[workspace.tenant.name, workspace.name]) + "?section=deletion"


def resource_addresses(workspace: Workspace) -> list[str]:
    """The first few, and then how many more there are. Terrace cannot list a backend of the workspace's own."""
    state = None if workspace.external_state else current_state(workspace)
    addresses = [item.address for item in resources_in(state) if not item.is_data] if state else []
    left_out = len(addresses) - MOST_LISTED
    return addresses if left_out <= 0 else [*addresses[:MOST_LISTED], f"and {left_out} more"]


def affected_by_deletion(workspace: Workspace) -> dict[str, Any]:
    affected = {
        "count": resource_count(workspace),
        "resources": resource_addresses(workspace),
        "dependants": Graph(workspace.tenant_id).descendants(workspace.name),
        "consumers": sorted(workspace.spec.consumer_tenants),
    }
    return affected | {"seen": fingerprint([affected, workspace.created_at, workspace.deleting_at])}


@page("POST", of=Workspace)
def delete(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    workspace.tenant.require(user, Role.EDITOR, "delete this workspace")
    workspace.require_owner(user)
    with refusal_as_message(request), transaction.atomic():
        _require_name(request, workspace)
        if (resources := posted(request, "resources")) not in ("retain", "destroy"):
            raise Conflict("Choose whether to keep the resources or to destroy them.")
        workspace = Workspace.objects.lock_live(workspace.pk)
        if posted(request, "affected") != affected_by_deletion(workspace)["seen"]:
            raise Conflict("Nothing was deleted, because the workspace changed after you opened the page. Look again.")
        policy: DeletionPolicy = "destroy" if resources == "destroy" else "retain"
        workspace = delete_workspace(workspace, acting_user=user, policy=policy)
        if workspace.deleted_at:
            return _deleted(request, workspace)
        return redirect("run", workspace.runs.filter(deleting=True).latest("number").id)
    return redirect(deletion_page(workspace))


@page("POST", of=Workspace)
def abandon(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    workspace.tenant.require(user, Role.ADMIN, "delete this workspace")
    with refusal_as_message(request):
        _require_name(request, workspace)
        abandon_workspace(workspace, acting_user=user)
        return _deleted(request, workspace)
    return redirect(deletion_page(workspace))


@page("POST", of=Workspace)
def keep(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    keep_workspace(workspace, acting_user=user)
    return redirect("workspace", workspace.tenant.name, workspace.name)


def _require_name(request: HttpRequest, workspace: Workspace) -> None:
    if posted(request, "name") != workspace.name:
        raise Conflict(f"To delete the workspace, type its name: {workspace.name}")


def _deleted(request: HttpRequest, workspace: Workspace) -> HttpResponse:
    kept = (
        " Its resources stay, and the tenant lists its state under Retained states."
        if resource_count(workspace)
        else ""
    )
    return done(request, f"The workspace {workspace.name} is deleted.{kept}", reverse("workspaces"))
