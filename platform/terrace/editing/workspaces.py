from datetime import datetime
from typing import Literal

from django.db import transaction
from django.utils import timezone
from pydantic.alias_generators import to_camel

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Invalid
from terrace.core.queue import Task, enqueue_on_commit
from terrace.editing.spec_changes import workspace_change
from terrace.identity.tokens import check_subject_fits
from terrace.outputs.sharing import publish_shares
from terrace.runs.models import Kind, Status, Trigger
from terrace.runs.public import (
    applied_runs,
    begin_deletion,
    end_canceled,
    inputs_changed,
    queue_automatically,
    request_dispatch,
    require_unlocked,
    retire,
)
from terrace.state.models import resource_count
from terrace.tenants.approval import ApprovalChange
from terrace.tenants.models import Role, Tenant
from terrace.variables.edits import Edit
from terrace.variables.limited_sets import why_closed
from terrace.variables.values import stored_form
from terrace.workspaces.graph import check_no_cycle_across, store_links
from terrace.workspaces.inputs import attached_sets, closed_sets, inputs_of, sets_of
from terrace.workspaces.labels import store_labels
from terrace.workspaces.models import Readiness, Workspace, spec_saved
from terrace.workspaces.pod_policy import check_pod_policy
from terrace.workspaces.specs import WorkspaceSpec

DeletionPolicy = Literal["retain", "destroy"]
DELETION_GOES_ON = (
    "The workspace is being deleted, and this would not stop the destroy. "
    "To save its resources, keep the workspace, or have an admin abandon them."
)


@transaction.atomic
def create_workspace(tenant: Tenant, name: str, spec: WorkspaceSpec, *, acting_user: User) -> Workspace:
    tenant.require(acting_user, Role.EDITOR, "create workspaces")
    tenant = Tenant.objects.lock(tenant.pk)
    workspace = Workspace(tenant=tenant, name=name, namespace=tenant.namespace_for(name))
    if earlier := tenant.workspaces.filter(name=name).first():
        if earlier.deleted_at is None:
            state = "is still being deleted" if earlier.deleting_at else "already exists"
            raise Conflict(f"The workspace {name} {state} in {tenant.name}.", {"name": "is taken"})
        workspace = Workspace.objects.lock(earlier.pk)
        workspace.deleted_at, workspace.manifest_uid, workspace.manifest_problem = None, "", None
        workspace.projection_problem, workspace.created_at = "", timezone.now()
        workspace.readiness, workspace.sensitive_keys = Readiness.NOT_APPLIED, []
        workspace.inherits_state = resource_count(workspace) > 0
    _store(workspace, spec, None, acting_user)
    change = workspace_change(workspace, None, {})
    tenant.audit(acting_user, "workspace.create", name, changes=change.changes(), retainedState=earlier is not None)
    change.conceal_earlier()
    inputs_changed(workspace, acting_user)
    return workspace


@transaction.atomic
def update_workspace(workspace: Workspace, edit: Edit, *, acting_user: User) -> Workspace:
    """`edit` turns the current spec into the new one under the lock, so that no concurrent change is lost."""
    workspace.tenant.require(acting_user, Role.EDITOR, "change workspaces")
    # So that a set cannot change unseen while this attaches it.
    Tenant.objects.lock(workspace.tenant_id)
    workspace = Workspace.objects.lock_live(workspace.pk)
    workspace.require_owner(acting_user)
    old, old_secrets, old_inputs = workspace.document, workspace.secrets, inputs_of(workspace)
    old_sets = {item.name for _, item in sets_of(workspace)}
    spec = WorkspaceSpec.parse(edit(old), "spec")
    _check_deletion_policy(workspace, spec)
    _store(workspace, spec, workspace.spec, acting_user)
    changed = {field for field in old | workspace.document if old.get(field) != workspace.document.get(field)}
    if workspace.secrets != old_secrets:
        changed.add("variables")
    if changed:
        change = workspace_change(workspace, old, old_secrets)
        workspace.tenant.audit(
            acting_user, "workspace.update", workspace.name, changes=change.changes(), fields=sorted(changed)
        )
        change.conceal_earlier()
    if inputs_of(workspace) != old_inputs:
        inputs_changed(workspace, acting_user, _authors_of_new_sets(workspace, old_sets))
    elif old.get("suspend") and not workspace.is_suspended:
        _plan_what_was_missed(workspace, acting_user)
    if workspace.is_suspended:
        for check in workspace.runs.filter(kind=Kind.DRIFT_CHECK, status=Status.QUEUED, finished_at=None):
            end_canceled(check, "The workspace was suspended.")
    return workspace


@transaction.atomic
def delete_workspace(workspace: Workspace, *, acting_user: User, policy: DeletionPolicy | None = None) -> Workspace:
    """Without a `policy`, it follows the spec's. The result has no `deleted_at` while a destroy is due."""
    workspace.tenant.require(acting_user, Role.EDITOR, "delete workspaces")
    workspace = Workspace.objects.lock_live(workspace.pk)
    workspace.require_owner(acting_user)
    # A repeated request must not turn a destroy that is under way into an abandonment.
    if (policy or ("destroy" if workspace.deleting_at else workspace.spec.deletion_policy)) == "retain":
        if workspace.deleting_at:
            workspace.tenant.require(acting_user, Role.ADMIN, "abandon resources that were to be destroyed")
        retire(workspace, acting_user)
    elif not workspace.deleting_at:
        require_unlocked(workspace)
        workspace.deleting_at = timezone.now()
        # No apply of the present inputs may clear this author.
        workspace.authors[acting_user.username] = workspace.inputs_revision + 1
        workspace.save(update_fields=["deleting_at", "authors"])
        workspace.tenant.audit(acting_user, "workspace.begin_deletion", workspace.name)
        begin_deletion(workspace, acting_user)
    return workspace


def _store(workspace: Workspace, spec: WorkspaceSpec, previous: WorkspaceSpec | None, acting_user: User) -> None:
    _check_targets(workspace, spec, previous)
    check_pod_policy(workspace, spec)
    _check_sets(workspace, spec, acting_user, is_new=previous is None)
    check_subject_fits(workspace, spec.identity)
    _check_approval(workspace, spec.approval, acting_user)
    _check_shares(workspace, spec, previous, acting_user)
    old = workspace.variables if previous else []
    document, secrets = stored_form(spec, spec.variables, old, workspace.sensitive_keys)
    if previous is None or (document, secrets) != (workspace.document, workspace.secrets):
        workspace.document, workspace.secrets = document, secrets
        workspace.description = spec.description
        workspace.generation += 1
        workspace.save()
        store_labels(workspace, spec.labels)
        store_links(workspace, spec)
        publish_shares(workspace)
        check_no_cycle_across(workspace, spec, previous)
        _check_distinct_targets(workspace)
        spec_saved.send(Workspace, workspace=workspace, is_new=previous is None)
        enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)
        # Others may wait for it, or take values under its `outputs` keys.
        request_dispatch(workspace)


def _check_deletion_policy(workspace: Workspace, spec: WorkspaceSpec) -> None:
    """A manifest is exempt: setting `retain` there is how it abandons the resources."""
    turns_to_retain = (workspace.spec.deletion_policy, spec.deletion_policy) == ("destroy", "retain")
    if workspace.deleting_at and turns_to_retain and not workspace.manifest_uid:
        raise Conflict(DELETION_GOES_ON)


def _check_targets(workspace: Workspace, spec: WorkspaceSpec, previous: WorkspaceSpec | None) -> None:
    def namespaces(spec: WorkspaceSpec) -> dict[str, str | None]:
        further = {
            f"outputTargets[{index}].namespace": item.namespace for index, item in enumerate(spec.output_targets)
        }
        return {"outputNamespace": spec.output_namespace, **further}

    tenant = workspace.tenant
    # After a grant is revoked the workspace stays editable; delivery is what stops.
    allowed = {None, *tenant.spec.granted_namespaces, *(namespaces(previous).values() if previous else [])}
    for path, namespace in namespaces(spec).items():
        if namespace not in allowed:
            cause = (
                f"the namespace {namespace} is not granted to the tenant {tenant.name}; "
                "a platform administrator can add it to outputNamespaces"
            )
            raise Invalid({f"spec.{path}": cause})


def _check_distinct_targets(workspace: Workspace) -> None:
    addresses = [target.address for target in workspace.output_targets]
    for index, address in enumerate(addresses[1:]):
        if address in addresses[: index + 1]:
            raise Invalid({f"spec.outputTargets[{index}]": "the {} {}/{} is a target already".format(*address)})


def _check_approval(workspace: Workspace, new: ApprovalChange, acting_user: User) -> None:
    """Like an enforced set, a stricter rule survives deleting the workspace and making it again."""
    old, floor = workspace.own_approval, workspace.tenants_rule
    for field, value in new.model_dump(exclude_none=True).items():
        least = getattr(floor, field)
        is_looser = value > least if field == "allow_self" else value < least
        # A tenant that tightens its rule later does not make the workspace uneditable.
        if is_looser and value != getattr(old, field):
            cause = f"can only be stricter than {floor.source}, which has {str(least).lower()}"
            raise Invalid({f"spec.approval.{to_camel(field)}": cause})
    if (rule := floor.tightened(new)).tightened(old) != rule:
        workspace.tenant.require(acting_user, Role.ADMIN, "relax a workspace's approval")


def _check_shares(workspace: Workspace, spec: WorkspaceSpec, previous: WorkspaceSpec | None, acting_user: User) -> None:
    """A workspace that is made again inherits no share, since its code may be another."""
    before = [share.model_dump() for share in previous.share_outputs] if previous else []
    if [share.model_dump() for share in spec.share_outputs] != before:
        workspace.tenant.require(acting_user, Role.ADMIN, "change what a workspace shares with other tenants")
    for index, share in enumerate(spec.share_outputs):
        if workspace.tenant.name in share.tenants:
            cause = f"{workspace.tenant.name} is the workspace's own tenant, which can read every output already"
            raise Invalid({f"spec.shareOutputs[{index}].tenants": cause})


def _check_sets(workspace: Workspace, spec: WorkspaceSpec, acting_user: User, *, is_new: bool) -> None:
    """A workspace that is made again still has its earlier document, so deleting it sheds no enforced set."""
    sets = {item.name: item.spec for item in workspace.tenant.variable_sets.defer("secrets")}
    names = attached_sets(workspace.namespace, spec.variable_sets, sets)
    for index, name in enumerate(names):
        if name not in sets or name in names[:index]:
            cause = f"{name} is listed twice" if name in sets else f"there is no variable set {name} in this tenant"
            raise Invalid({f"spec.variableSets[{index}]": cause})
    before = attached_sets(workspace.namespace, (workspace.document or {}).get("variableSets", []), sets)
    closed = {item.name: item.document for item in closed_sets(workspace)}
    for index, name in enumerate(names):
        # After a set is narrowed the workspace stays editable; its runs are what stops.
        if name in closed and (is_new or name not in before):
            raise Invalid({f"spec.variableSets[{index}]": why_closed(name, closed[name])})
    for name in set(before) - set(names) - closed.keys():
        if name in sets and sets[name].enforced:
            workspace.tenant.require(acting_user, Role.ADMIN, f"detach the enforced set {name}")


def _authors_of_new_sets(workspace: Workspace, old_sets: set[str]) -> set[str]:
    """Changing a set before it is attached makes an author, as changing it afterwards does."""
    if not (sets := [item for _, item in sets_of(workspace) if item.name not in old_sets]):
        return set()
    applied = applied_runs(workspace).filter(status=Status.APPLIED).values_list("finished_at", flat=True).first()
    since = applied or workspace.created_at
    return {name for item in sets for name, at in item.authors.items() if datetime.fromisoformat(at) >= since}


def _plan_what_was_missed(workspace: Workspace, acting_user: User) -> None:
    if not workspace.runs.filter(kind=Kind.APPLY, inputs_revision=workspace.inputs_revision).exists():
        queue_automatically(workspace, Trigger.CHANGE, "The workspace changed while it was suspended.", acting_user)
