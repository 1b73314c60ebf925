"""Workspaces, their tags and their variables."""

import re
from pathlib import PurePosixPath
from typing import Any

from django.http import HttpResponse

from terrace.core.conditions import timestamp
from terrace.core.errors import Conflict, Invalid
from terrace.core.schema import merge_patch
from terrace.editing.api.workspaces import NewWorkspace
from terrace.editing.workspaces import create_workspace, delete_workspace, update_workspace
from terrace.runs.models import HOLDS_WORKSPACE, Kind
from terrace.state.models import resource_count
from terrace.state_ops.locks import lock_of
from terrace.tenants.models import Role, Tenant
from terrace.tfe.finding import find_tenant, find_workspace, name_of, named_workspace, public_id
from terrace.tfe.jsonapi import Attributes, Call, Resource, every, link, many, nothing, one, resource, resources_in
from terrace.workspaces.inputs import inputs_of
from terrace.workspaces.models import Workspace
from terrace_protocol.hcp_names import label_of, local_name, tags_of

TAG_FILTER = re.compile(r"filter\[tagged\]\[(\d+)\]\[key\]")


class WorkspaceChange(Attributes):
    terraform_version: str = ""
    description: str = ""


class GivenWorkspace(WorkspaceChange):
    name: str


class Tag(Attributes):
    name: str


class TagBinding(Attributes):
    key: str
    value: str = ""


def found_by(call: Call, id: str = "", organization: str = "", name: str = "") -> Workspace:
    return find_workspace(call.user, id) if id else named_workspace(call.user, organization, name)


def working_directory(workspace: Workspace) -> str:
    """The CLI uploads from that far above its own folder."""
    if git := workspace.spec.git:
        return "/".join(PurePosixPath(git.path).parts)
    return workspace.uploads.filter(is_current=True).values_list("path", flat=True).first() or ""


def present(workspace: Workspace, permissions: dict[str, bool]) -> Resource:
    spec = workspace.spec
    version = spec.terraform_version or spec.tofu_version or ""
    attributes = {
        "name": name_of(workspace),
        "description": spec.description or None,
        "created-at": timestamp(workspace.created_at),
        "execution-mode": "remote",
        "operations": True,
        # The CLI then always asks, and follows the run to its end.
        "auto-apply": False,
        "speculative-enabled": True,
        "structured-run-output-enabled": False,
        "allow-destroy-plan": True,
        "locked": lock_of(workspace) is not None,
        "terraform-version": f"~> {version}.0" if version.count(".") == 1 else version or "latest",
        "working-directory": working_directory(workspace),
        "vcs-repo": {"identifier": spec.git.url, "branch": spec.git.ref} if spec.git else None,
        "tag-names": tags_of(spec.labels),
        "resource-count": resource_count(workspace),
        "permissions": permissions,
    }
    unfinished = workspace.runs.unfinished().values_list("id", "kind", "status", "number", named=True)
    first = min(
        unfinished,
        key=lambda run: (run.kind != Kind.APPLY, run.status not in HOLDS_WORKSPACE, run.number),
        default=None,
    )
    return resource(
        "workspaces",
        public_id("ws", workspace.id),
        attributes,
        organization=link("organizations", workspace.tenant.name),
        current_run=link("runs", public_id("run", first.id)) if first else None,
    )


def permissions_in(call: Call, tenant: Tenant) -> dict[str, bool]:
    editing = ["can-queue-run", "can-queue-apply", "can-queue-destroy", "can-update", "can-destroy", "can-force-delete"]
    locking = ["can-lock", "can-unlock", "can-force-unlock"]
    is_editor, is_admin = (tenant.allows(call.user, role) for role in (Role.EDITOR, Role.ADMIN))
    return dict.fromkeys(editing, is_editor) | dict.fromkeys(locking, is_admin)


def answer(call: Call, workspace: Workspace, status: int = 200) -> HttpResponse:
    return one(present(workspace, permissions_in(call, workspace.tenant)), status)


def list_all(call: Call, organization: str) -> HttpResponse:
    tenant, part = find_tenant(call.user, organization), local_name(call.query("search[name]"))
    tags, excluded = ({*filter(None, call.query(f"search[{name}]").split(","))} for name in ("tags", "exclude-tags"))
    pairs = {
        call.query(found[0]): call.query(f"filter[tagged][{found[1]}][value]")
        for found in filter(None, map(TAG_FILTER.fullmatch, call.request.GET))
    }

    def is_wanted(labels: dict[str, str]) -> bool:
        has_pairs = all(key in labels and value in ("", labels[key]) for key, value in pairs.items())
        # Beside pairs, Terraform sends their keys as tags.
        own = {*labels, *tags_of(labels)}
        return has_pairs and tags <= own and excluded.isdisjoint(own)

    workspaces, permissions = tenant.workspaces.filter(deleted_at=None), permissions_in(call, tenant)
    listed = workspaces.filter(name__contains=part).order_by("name").values_list("pk", "document__labels")
    ids = [pk for pk, labels in listed if is_wanted(labels or {})]
    return many(call, ids, lambda pk: present(workspaces.defer("secrets").get(pk=pk), permissions))


def create(call: Call, organization: str) -> HttpResponse:
    tenant, given = find_tenant(call.user, organization), call.attributes(GivenWorkspace)
    spec: dict[str, Any] = {"upload": True, **_engine(call, given)}
    if given.description:
        spec["description"] = given.description
    if local_name(given.name) != given.name:
        spec["workspace"] = given.name
    if labels := _with_tags({}, call.related("tags")) | _bindings_in(call.related("tag-bindings")):
        spec["labels"] = labels
    new = NewWorkspace.parse({"name": local_name(given.name), "spec": spec})
    try:
        return answer(call, create_workspace(tenant, new.name, new.spec, acting_user=call.user), 201)
    except Conflict as conflict:
        raise Invalid({"": f"{conflict.detail} Terrace spells names in lower case, with - for _."}) from None


def read(call: Call, **where: str) -> HttpResponse:
    return answer(call, found_by(call, **where))


def update(call: Call, **where: str) -> HttpResponse:
    """The CLI gives a workspace that it has made its own version."""
    workspace, given = found_by(call, **where), call.attributes(WorkspaceChange)
    if others := call.given_attributes.keys() - {"terraform-version", "description"}:
        raise Invalid(dict.fromkeys(others, "cannot be changed here; use the web UI or /api/v1/"))
    if patch := _engine(call, given):
        patch = {"terraformVersion": None, "tofuVersion": None} | patch
    if "description" in call.given_attributes:
        patch["description"] = given.description or None
    return answer(call, update_workspace(workspace, lambda spec: merge_patch(spec, patch), acting_user=call.user))


def delete(call: Call, **where: str) -> HttpResponse:
    """The CLI's `workspace delete` never destroys."""
    delete_workspace(found_by(call, **where), acting_user=call.user, policy="retain")
    return nothing()


def delete_if_empty(call: Call, **where: str) -> HttpResponse:
    workspace = found_by(call, **where)
    workspace.tenant.require(call.user, Role.EDITOR, "delete workspaces")
    if held := resource_count(workspace):
        raise Conflict(f"The workspace is still managing {held} resource(s).")
    return delete(call, **where)


def add_tags(call: Call, id: str) -> HttpResponse:
    tags = resources_in(call.data)
    workspace = find_workspace(call.user, id)
    update_workspace(
        workspace, lambda spec: spec | {"labels": _with_tags(spec.get("labels", {}), tags)}, acting_user=call.user
    )
    return nothing()


def tag_bindings(call: Call, id: str) -> HttpResponse:
    labels = find_workspace(call.user, id).spec.labels
    return every([resource("tag-bindings", f"tb-{key}", {"key": key, "value": labels[key]}) for key in labels])


def add_tag_bindings(call: Call, id: str) -> HttpResponse:
    workspace, patch = find_workspace(call.user, id), {"labels": _bindings_in(resources_in(call.data))}
    update_workspace(workspace, lambda spec: merge_patch(spec, patch), acting_user=call.user)
    return tag_bindings(call, id)


def variables(call: Call, id: str) -> HttpResponse:
    """For a command that runs on the person's machine. A value that it may not have is unknown to it."""
    workspace = find_workspace(call.user, id)
    winners = {entry["key"]: entry for entry in inputs_of(workspace)["variables"] if not entry["environmentVariable"]}
    listed = []
    for key, entry in winners.items():
        is_hidden = entry["sensitive"] or "value" not in entry or key in workspace.sensitive_keys
        facts = {"key": key, "category": "terraform", "hcl": entry["hcl"], "sensitive": is_hidden}
        listed.append(resource("vars", f"var-{key}", facts | {"value": None if is_hidden else entry["value"]}))
    return every(listed)


def _engine(call: Call, given: WorkspaceChange) -> dict[str, Any]:
    if given.terraform_version in ("", "latest"):
        return {}
    is_tofu = "opentofu" in call.request.headers.get("User-Agent", "").lower()
    return {"tofuVersion" if is_tofu else "terraformVersion": given.terraform_version}


def _with_tags(labels: dict[str, str], tags: list[Resource]) -> dict[str, str]:
    labels = dict(labels)
    for tag in tags:
        key, value = label_of(name := Tag.parse(tag.get("attributes")).name)
        if value not in (labels.setdefault(key, value), ""):
            raise Invalid({"tags": f"{name} cannot be added, because the label {key} has another value"})
    return labels


def _bindings_in(items: list[Resource]) -> dict[str, str]:
    return {binding.key: binding.value for binding in (TagBinding.parse(item.get("attributes")) for item in items)}
