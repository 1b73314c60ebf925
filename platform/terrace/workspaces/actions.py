import ipaddress
import json
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Invalid, NotFound, TooLarge
from terrace.core.nudges import Task, nudge
from terrace.tenants.models import Role, Tenant
from terrace.variables.specs import Variable
from terrace.variables.values import check_limits, split_secrets
from terrace.workspaces.models import Workspace
from terrace.workspaces.signals import inputs_changed, workspace_deleting
from terrace.workspaces.specs import GitSource, WorkspaceSpec


@transaction.atomic
def create_workspace(tenant: Tenant, name: str, spec: WorkspaceSpec, *, acting_user: User) -> Workspace:
    tenant.require(acting_user, Role.EDITOR, "create workspaces")
    tenant = Tenant.objects.lock(tenant.pk)
    workspace = Workspace(tenant=tenant, name=name, namespace=tenant.home)
    if earlier := tenant.workspaces.filter(name=name).first():
        if earlier.deleted_at is None:
            raise Conflict(f"The workspace {name} already exists in {tenant.name}.", {"name": "is taken"})
        workspace = Workspace.objects.lock(earlier.pk)
        workspace.deleted_at = None
    _store(workspace, spec, previous=None)
    tenant.audit(acting_user, "workspace.create", name, retainedState=earlier is not None)
    _inputs_changed(workspace, acting_user)
    return workspace


@transaction.atomic
def update_workspace(workspace: Workspace, edit: Callable[[dict[str, Any]], object], *, acting_user: User) -> Workspace:
    """`edit` turns the current spec into the new one under the lock, so that no concurrent change is lost."""
    workspace.tenant.require(acting_user, Role.EDITOR, "change workspaces")
    workspace = Workspace.objects.lock_live(workspace.pk)
    old, old_secrets, old_inputs = workspace.document, workspace.secrets, workspace.inputs()
    _store(workspace, WorkspaceSpec.parse(edit(old), "spec"), previous=workspace.spec)
    changed = {field for field in old | workspace.document if old.get(field) != workspace.document.get(field)}
    if workspace.secrets != old_secrets:
        changed.add("variables")
    if changed:
        workspace.tenant.audit(acting_user, "workspace.update", workspace.name, fields=sorted(changed))
    if workspace.inputs() != old_inputs:
        _inputs_changed(workspace, acting_user)
    return workspace


def set_variable(workspace: Workspace, variable: Variable, *, acting_user: User) -> Workspace:
    """Replaces the variable of that key and kind, or adds it."""

    def edit(spec: dict[str, Any]) -> object:
        given = spec.get("variables", [])
        same = [index for index, item in enumerate(given) if Variable.model_validate(item).slot == variable.slot]
        others = [item for index, item in enumerate(given) if index not in same]
        others.insert(same[0] if same else len(others), variable.as_given())
        return {**spec, "variables": others}

    return update_workspace(workspace, edit, acting_user=acting_user)


def delete_variable(workspace: Workspace, key: str, *, acting_user: User) -> Workspace:
    def edit(spec: dict[str, Any]) -> object:
        others = [item for item in spec.get("variables", []) if item["key"] != key]
        if others == spec.get("variables", []):
            raise NotFound(f"The workspace {workspace.name} has no variable {key}.")
        return {**spec, "variables": others}

    return update_workspace(workspace, edit, acting_user=acting_user)


@transaction.atomic
def delete_workspace(workspace: Workspace, *, acting_user: User) -> None:
    """Retains the state and the delivered Secret. A new workspace of this name gives its own variables."""
    workspace.tenant.require(acting_user, Role.EDITOR, "delete workspaces")
    workspace = Workspace.objects.lock_live(workspace.pk)
    workspace_deleting.send(Workspace, workspace=workspace, acting_user=acting_user)
    workspace.deleted_at = timezone.now()
    workspace.secrets = {}
    workspace.save(update_fields=["deleted_at", "secrets"])
    workspace.tenant.audit(acting_user, "workspace.delete", workspace.name)
    nudge(Task.RECONCILE_WORKSPACE, workspace.id)


def _store(workspace: Workspace, spec: WorkspaceSpec, previous: WorkspaceSpec | None) -> None:
    _check(spec, previous, workspace.tenant)
    readable, secrets = split_secrets(spec.variables, workspace.variables if previous else [], "spec.variables")
    document = (spec.model_copy(update={"variables": readable}) if readable else spec).as_given()
    if len(json.dumps([document, secrets], ensure_ascii=False).encode()) > settings.MAX_SPEC_BYTES:
        raise TooLarge("The spec's size in bytes", settings.MAX_SPEC_BYTES, "MAX_SPEC_BYTES")
    if previous is None or (document, secrets) != (workspace.document, workspace.secrets):
        workspace.document, workspace.secrets = document, secrets
        workspace.generation += 1
        workspace.save()
        nudge(Task.RECONCILE_WORKSPACE, workspace.id)


def _check(spec: WorkspaceSpec, previous: WorkspaceSpec | None, tenant: Tenant) -> None:
    check_limits(spec.variables, "spec.variables")
    # After a grant is revoked the workspace stays editable; delivery is what stops.
    allowed = (None, previous and previous.output_namespace, *tenant.spec.granted_namespaces)
    if spec.output_namespace not in allowed:
        cause = (
            f"the namespace {spec.output_namespace} is not granted to the tenant {tenant.name}; "
            "a platform administrator can add it to outputNamespaces"
        )
        raise Invalid({"spec.outputNamespace": cause})
    if spec.git and _is_local(spec.git) and not settings.ALLOW_LOCAL_SOURCES:
        raise Invalid({"spec.git.url": "file:// and loopback addresses work only with `terrace up`"})


def _is_local(git: GitSource) -> bool:
    try:
        return ipaddress.ip_address(git.host).is_loopback
    except ValueError:
        return git.host in ("", "localhost")


def _inputs_changed(workspace: Workspace, acting_user: User) -> None:
    workspace.inputs_revision += 1
    workspace.save(update_fields=["inputs_revision"])
    inputs_changed.send(Workspace, workspace=workspace, acting_user=acting_user)
