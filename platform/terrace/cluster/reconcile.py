"""Brings the cluster in line with the database. With nothing to change, it only reads."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar
from uuid import UUID

from terrace.cluster import inventory
from terrace.cluster.access import Right, bind, unbind_unused
from terrace.cluster.client import SECRETS, TERRAFORMS, ClusterError
from terrace.cluster.delivery import deliver, delivery_fingerprint
from terrace.cluster.executor import remove_jobs
from terrace.cluster.manifests import TENANT_LABEL
from terrace.cluster.models import Placed
from terrace.cluster.namespaces import prepare_run_namespace, remove_stale_pull_secrets
from terrace.cluster.projection import project_tenant, project_workspace, workspace_fingerprint
from terrace.core.nudges import Task, nudge
from terrace.outputs.models import OutputSet
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace

Row = TypeVar("Row", Tenant, Workspace)


def reconcile_tenant(tenant_id: UUID | str) -> None:
    tenant = Tenant.objects.filter(pk=tenant_id).first()
    if tenant is None:
        for row in Placed.objects.filter(tenant_id=tenant_id, kind__in=inventory.KINDS):
            _withdraw(row)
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
    before, tenant.problem = tenant.problem, " ".join(problems)
    tenant.problem = " ".join(filter(None, [tenant.problem, _refusal_of(project_tenant, tenant)]))
    if tenant.problem != before:
        Tenant.objects.filter(pk=tenant.pk).update(problem=tenant.problem)
    for workspace_id in _out_of_line(tenant):
        nudge(Task.RECONCILE_WORKSPACE, workspace_id)
    remove_stale_pull_secrets(tenant)
    unbind_unused(tenant.id, tenant.spec.run_namespaces, tenant.spec.granted_namespaces)


def reconcile_workspace(workspace_id: UUID | str) -> None:
    workspace = Workspace.objects.select_related("tenant").defer("secrets").filter(pk=workspace_id).first()
    if workspace is None:
        return
    try:
        deliver(workspace)
    finally:
        if workspace.deleted_at:
            for row in Placed.objects.filter(owner_id=workspace.id, kind=TERRAFORMS.name):
                _withdraw(row)
        else:
            if workspace.tenant.problem is None:
                prepare_run_namespace(workspace.namespace, workspace.tenant_id)
            workspace.refresh_from_db(fields=["delivery_report"])
            before, workspace.projection_problem = workspace.projection_problem, ""
            if (problem := _refusal_of(project_workspace, workspace)) != before:
                Workspace.objects.filter(pk=workspace.pk).update(projection_problem=problem)


def tenants_to_sweep() -> set[UUID]:
    """Deleted ones too, while the cluster still holds something of theirs."""
    return {
        *Tenant.objects.values_list("pk", flat=True),
        *Placed.objects.values_list("tenant_id", flat=True).distinct(),
    }


def _refusal_of(project: Callable[[Row], None], row: Row) -> str:
    """Why the custom resource cannot be written, if trying again soon would not help."""
    try:
        project(row)
    except inventory.NotOurs as error:
        return str(error)
    except ClusterError as error:
        if error.status not in (400, 403, 404, 413, 422):
            raise
        return f"The custom resource could not be written: {error}"
    return ""


def _withdraw(row: Placed) -> None:
    if row.kind == TERRAFORMS.name:
        remove_jobs(row.namespace, row.owner_id, row.tenant_id)
    inventory.remove(row)


def _out_of_line(tenant: Tenant) -> Iterator[UUID]:
    """The workspaces whose objects differ from the database, found with one list per kind and namespace."""
    rows = list(Placed.objects.filter(tenant_id=tenant.id, kind__in=[SECRETS.name, TERRAFORMS.name]))
    versions = _live_versions(tenant, {(row.kind, row.namespace) for row in rows})
    placed = defaultdict(list)
    for row in rows:
        placed[row.owner_id].append(row)
    outputs = OutputSet.objects.filter(workspace__tenant=tenant, destroyed=False)
    revisions = dict(outputs.values_list("workspace", "revision"))
    granted = tenant.spec.granted_namespaces

    for workspace in tenant.workspaces.defer("secrets"):
        own = placed[workspace.id]
        if workspace.deleted_at:
            in_line = all(row.kind == SECRETS.name and row.namespace in granted for row in own)
        else:
            wanted = {workspace_fingerprint(workspace)}
            if workspace.id in revisions:
                wanted.add(delivery_fingerprint(workspace, revisions[workspace.id]))
            in_line = (
                {row.fingerprint for row in own} == wanted
                and workspace.delivery_report.get("reason") not in ("Pending", "ClusterError")
                and all(row.namespace in granted and versions.get(row.uid) == row.resource_version for row in own)
            )
        if not in_line:
            yield workspace.id


def _live_versions(tenant: Tenant, places: set[tuple[str, str]]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for kind, namespace in places:
        try:
            found = inventory.KINDS[kind].find(
                namespace, only_metadata=True, labelSelector=f"{TENANT_LABEL}={tenant.id}"
            )
        except ClusterError as error:
            # One closed namespace must not stall the others. Its workspaces will report the cause.
            if error.status not in (403, 404):
                raise
        else:
            versions |= {item["metadata"]["uid"]: item["metadata"]["resourceVersion"] for item in found}
    return versions
