"""Brings the cluster in line with a tenant or a workspace. With nothing to change, it only reads."""

from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

from django.db.models import QuerySet

from terrace.cluster import inventory
from terrace.cluster.adoption.search import look_for_state
from terrace.cluster.client import (
    CLUSTER_POLICY_SETS,
    POLICY_SETS,
    TENANTS,
    VARIABLE_SETS,
    ClusterError,
    Kind,
    Object,
    ignoring,
)
from terrace.cluster.delivery.outputs import deliver
from terrace.cluster.delivery.restarts import restarts_out_of_line
from terrace.cluster.models import Placed
from terrace.cluster.namespaces.access import Right, bind, unbind_unused
from terrace.cluster.namespaces.checked import check_again
from terrace.cluster.namespaces.preparation import prepare_run_namespace, remove_stale_pull_secrets
from terrace.cluster.resources.addresses import Address, Row, sets_of
from terrace.cluster.resources.agreement import reconcile_resource, withdraw
from terrace.cluster.resources.projection import agreement
from terrace.cluster.resync import groups, unsettled, watching
from terrace.core.db.precompiled import precompiled
from terrace.core.queue import Task, enqueue_on_commit
from terrace.policies.models import PLATFORM_ID, PolicySet
from terrace.runs.public import PASSING_SECONDS
from terrace.state_ops.adoption import STILL_LOOKING
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Adoption, RunStatus, Workspace


def reconcile_tenant(tenant_id: UUID | str) -> None:
    if str(tenant_id) == str(PLATFORM_ID):
        shared = PolicySet.objects.filter(tenant=None)
        for address in _sets_out_of_line(PLATFORM_ID, [CLUSTER_POLICY_SETS], [""], shared):
            enqueue_on_commit(Task.RECONCILE_RESOURCE, str(address))
        return
    check_again(tenant_id)
    tenant = Tenant.objects.filter(pk=tenant_id).first()
    if tenant is None:
        for row in Placed.objects.filter(tenant_id=tenant_id, kind__in=inventory.KINDS):
            withdraw(row)
        unbind_unused(tenant_id, run_namespaces=[], granted=[])
        return
    problems = []
    for name in tenant.spec.run_namespaces:
        try:
            prepare_run_namespace(name, tenant.id)
        except ClusterError as error:
            problems.append(f"The namespace {name} could not be set up: {error}")
    for name in tenant.spec.output_namespaces:
        # Delivery reports what is wrong with one.
        with suppress(ClusterError):
            bind(Right.OUTPUTS, name, tenant.id)
    if (problem := " ".join(problems)) != tenant.problem:
        Tenant.objects.filter(pk=tenant.pk).update(problem=problem)
    # Sets first, since workspaces may list them.
    for address in _sets_out_of_line(
        tenant.id, [POLICY_SETS, VARIABLE_SETS], tenant.spec.run_namespaces, sets_of(tenant)
    ):
        enqueue_on_commit(Task.RECONCILE_RESOURCE, str(address))
    unsettled.settle(tenant)
    places = groups.output_places(tenant)
    _withdraw_ungranted(tenant, {namespace for _, namespace in places} - set(tenant.spec.granted_namespaces))
    for group in groups.groups_of(tenant, places):
        watching.keep_in_line(group)
    for workspace_id in restarts_out_of_line(tenant.id):
        enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace_id)
    reconcile_resource(Address.of(tenant))
    remove_stale_pull_secrets(tenant)
    unbind_unused(tenant.id, tenant.spec.run_namespaces, tenant.spec.granted_namespaces)


@precompiled
def _with_tenant(workspace_id: UUID | str) -> QuerySet[Workspace]:
    return Workspace.objects.select_related("tenant").defer("secrets").filter(pk=workspace_id)


def reconcile_workspace(workspace_id: UUID | str) -> None:
    workspace = _with_tenant.first(workspace_id)
    if workspace is None:
        return
    if workspace.adoption in STILL_LOOKING and not workspace.deleted_at:
        is_starting = workspace.adoption == Adoption.LOOKING and workspace.run_status == RunStatus.STARTED
        look_for_state(workspace)
        if is_starting:
            # Its run has waited for that look, and goes first.
            enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id, delay=PASSING_SECONDS)
            return
    try:
        deliver(workspace)
    finally:
        if workspace.tenant.problem is None and not workspace.deleted_at:
            prepare_run_namespace(workspace.namespace, workspace.tenant_id)
        reconcile_resource(Address.of(workspace))
        if workspace.deleted_at and workspace.resource_seen:
            # Tells the resync that its custom resource has been let go.
            Workspace.objects.filter(pk=workspace.pk, deleted_at=workspace.deleted_at).update(resource_seen="")


def tenants_to_resync() -> set[UUID]:
    """Deleted ones too, while the cluster still holds something of theirs. The platform has policy sets."""
    return {
        PLATFORM_ID,
        *Tenant.objects.values_list("pk", flat=True),
        *Placed.objects.values_list("tenant_id", flat=True).distinct(),
    }


def unread_tenants() -> list[Address]:
    known = set(Tenant.objects.values_list("name", flat=True))
    return [Address(TENANTS, "", item["name"]) for item in _metadata(TENANTS, "") if item["name"] not in known]


def _sets_out_of_line(tenant_id: UUID, kinds: list[Kind], namespaces: list[str], rows: Iterable[Row]) -> set[Address]:
    """A refused manifest is always among them: what it lacks, such as a set or a grant, may have come since."""
    unmatched = {
        Address(kind, namespace, metadata["name"]): metadata
        for kind in kinds
        for namespace in namespaces
        for metadata in _metadata(kind, namespace)
    }
    copies = Placed.objects.filter(tenant_id=tenant_id, kind__in=[kind.name for kind in kinds])
    found = {Address(inventory.KINDS[row.kind], row.namespace, row.name) for row in copies} | unmatched.keys()
    for row in rows:
        metadata = unmatched.get(address := Address.of(row))
        if metadata and not row.manifest_problem and row.resource_seen == agreement(row, metadata):
            found.remove(address)
        else:
            found.add(address)
    return found


def _withdraw_ungranted(tenant: Tenant, namespaces: set[str]) -> None:
    """All at once, unlike a repair: a revoked grant must not wait its turn."""
    placed = Placed.objects.filter(tenant_id=tenant.id, kind__in=inventory.OUTPUT_KINDS, namespace__in=namespaces)
    for workspace_id in tenant.workspaces.filter(pk__in=placed.values("owner_id")).values_list("pk", flat=True):
        enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace_id)


def _metadata(kind: Kind, namespace: str) -> list[Object]:
    """One list for a whole kind and namespace, so that a resync need not read each object."""
    # One closed namespace, or a missing CRD, must not stall the others. Its rows will report the cause.
    with ignoring(403, 404):
        return [item["metadata"] for item in kind.find(namespace, only_metadata=True)]
    return []
