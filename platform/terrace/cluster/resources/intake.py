"""Reads manifests into the database, through the same actions as the API. Nothing here calls the cluster."""

from contextlib import suppress
from uuid import UUID

from django.db import transaction

from terrace.accounts.models import User, stand_in
from terrace.audit.models import KUBERNETES
from terrace.cluster.client import CLUSTER_POLICY_SETS, POLICY_SETS, TENANTS, VARIABLE_SETS, Object
from terrace.cluster.resources.addresses import Address, Row
from terrace.cluster.resources.tenant_entries import store_entries
from terrace.cluster.resources.tenant_manifest import split
from terrace.core.errors import Invalid, NotFound, Refusal
from terrace.editing.api.policy_sets import NewClusterPolicySet, NewPolicySet
from terrace.editing.api.tenants import NewTenant
from terrace.editing.api.variable_sets import NewVariableSet
from terrace.editing.api.workspaces import NewWorkspace
from terrace.editing.policy_sets import create_policy_set, delete_policy_set, update_policy_set
from terrace.editing.tenants import create_tenant, delete_tenant, update_tenant
from terrace.editing.variable_sets import create_set, delete_set, update_set
from terrace.editing.workspaces import create_workspace, delete_workspace, update_workspace
from terrace.policies.models import PolicySet
from terrace.policies.queries import compile_set
from terrace.policies.specs import ClusterPolicySetSpec
from terrace.runs.public import inputs_changed
from terrace.tenants.models import Tenant
from terrace.tenants.ownership import MISSING
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace

RAN_ELSEWHERE = "This resource has run under another operator or installation, whose state Terrace does not have."


def accept(address: Address, live: Object) -> None:
    """Raises a Refusal, and then changes nothing."""
    if address.kind in (POLICY_SETS, CLUSTER_POLICY_SETS) and not _is_read(address.row(), live):
        # Before the lock. The action then finds the result in the cache.
        compile_set(ClusterPolicySetSpec.parse(live.get("spec") or {}, "spec"))
    _store(address, live)


def _is_read(row: Row | None, live: Object) -> bool:
    metadata = live["metadata"]
    return bool(row and row.manifest_uid == metadata["uid"] and row.manifest_generation >= metadata["generation"])


@transaction.atomic
def _store(address: Address, live: Object) -> None:
    uid, generation, spec = live["metadata"]["uid"], live["metadata"]["generation"], live.get("spec") or {}
    if tenant := address.tenant():
        Tenant.objects.lock(tenant.pk)
    row = address.row()
    if row and _is_read(row, live):
        note_problem(row, None)
        return
    if row and not row.manifest_uid:
        raise Invalid({"name": "was taken in Terrace's pages or API"})
    _check_no_secrets(spec)
    if row:
        _update(row, spec, is_successor=row.manifest_uid != uid)
    else:
        row = _create(address, tenant, spec)
        if isinstance(row, Workspace):
            _note_if_run_elsewhere(row, live.get("status", {}).get("currentRunId", ""))
    type(row).objects.filter(pk=row.pk).update(manifest_uid=uid, manifest_generation=generation, manifest_problem=None)


@transaction.atomic
def delete(address: Address, row: Row, live: Object) -> None:
    """Raises a Refusal while the resource must stay. A workspace may also stay for its destroy run."""
    if isinstance(row, Workspace):
        # The policy may have changed a moment before. It takes both the row and the manifest to destroy.
        with suppress(Refusal):
            accept(address, live)
        note_problem(row, None)
        may_destroy = live.get("spec", {}).get("deletionPolicy") == "destroy"
        delete_workspace(row, acting_user=_author(), policy=None if may_destroy else "retain")
    elif isinstance(row, VariableSet):
        delete_set(row, acting_user=_author())
    elif isinstance(row, PolicySet):
        delete_policy_set(row, acting_user=_author())
    else:
        delete_tenant(row, acting_user=_author())


def lose(row: Row) -> None:
    """Its manifest went without a deletion of its own. Nothing is destroyed, and no other workspace's inputs change."""
    if isinstance(row, Workspace):
        # During an apply this is refused, and the resync comes back.
        with suppress(Refusal):
            delete_workspace(row, acting_user=_author(), policy="retain")
            return
    message = (
        f"Its manifest is gone, but the {row._meta.verbose_name} is kept. Apply one again, or delete it in the API."
    )
    note_problem(row, {"reason": MISSING, "message": message})


def note_problem(row: Row, problem: dict[str, str] | None) -> None:
    if problem != row.manifest_problem:
        row.manifest_problem = problem
        type(row).objects.filter(pk=row.pk).update(manifest_problem=problem)


def _create(address: Address, tenant: Tenant | None, spec: Object) -> Row:
    if address.kind == TENANTS:
        own, entries = split(spec)
        new_tenant = NewTenant.parse({"name": address.name, "spec": own})
        created = create_tenant(new_tenant.name, new_tenant.spec, acting_user=_author())
        store_entries(created, entries)
        return created
    if address.kind == CLUSTER_POLICY_SETS:
        shared = NewClusterPolicySet.parse({"name": address.name, "spec": spec})
        return create_policy_set(None, shared.name, shared.spec, acting_user=_author())
    if tenant is None:
        raise NotFound("The tenant was deleted.")
    given = {"name": tenant.name_for(address.namespace, address.name), "spec": spec}
    if address.kind == VARIABLE_SETS:
        new_set = NewVariableSet.parse(given)
        return create_set(tenant, new_set.name, new_set.spec, acting_user=_author()).variable_set
    if address.kind == POLICY_SETS:
        policies = NewPolicySet.parse(given)
        return create_policy_set(tenant, policies.name, policies.spec, acting_user=_author())
    new = NewWorkspace.parse(given)
    return create_workspace(tenant, new.name, new.spec, acting_user=_author())


def _update(row: Row, spec: Object, *, is_successor: bool) -> None:
    if isinstance(row, Tenant):
        own, entries = split(spec)
        store_entries(update_tenant(row, lambda _: own, acting_user=_author()), entries)
    elif isinstance(row, VariableSet):
        update_set(row, lambda _: spec, acting_user=_author())
    elif isinstance(row, PolicySet):
        update_policy_set(row, lambda _: spec, acting_user=_author())
    else:
        # A new resource of that name does not inherit the deletion of the old one.
        being_deleted = Workspace.objects.filter(pk=row.pk).exclude(deleting_at=None)
        is_revived = is_successor and being_deleted.update(deleting_at=None)
        workspace = update_workspace(row, lambda _: spec, acting_user=_author())
        if is_revived:
            inputs_changed(workspace, _author())


def _check_no_secrets(spec: Object) -> None:
    for index, variable in enumerate(spec.get("variables") or []):
        if variable.get("value") and (variable.get("sensitive") or variable.get("credential")):
            cause = "is sensitive, so a manifest must use valueFrom, valueFromFile or dependencyRef for it"
            raise Invalid({f"spec.variables[{index}].value": cause})


def _note_if_run_elsewhere(workspace: Workspace, run_id: str) -> None:
    """With an empty state, an unattended plan would create everything a second time."""
    with suppress(ValueError):
        if not run_id or workspace.runs.filter(pk=UUID(run_id)).exists():
            return
    Workspace.objects.filter(pk=workspace.pk).update(review_reason=RAN_ELSEWHERE, has_run_elsewhere=True)


def _author() -> User:
    return stand_in(KUBERNETES)
