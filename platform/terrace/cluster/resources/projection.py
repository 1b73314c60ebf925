"""Copies what the API owns into custom resources. An edit to a copy is reverted; a deleted one is made again."""

from terrace.cluster import inventory, manifests
from terrace.cluster.client import ClusterError, Object
from terrace.cluster.resources.addresses import Address, Row
from terrace.cluster.resources.finalizers import release
from terrace.cluster.resources.statuses import write_refusal, write_status
from terrace.core.schema import fingerprint
from terrace.policies import status as policy_status
from terrace.policies.models import PLATFORM_ID, PolicySet
from terrace.tenants import status as tenant_status
from terrace.tenants.models import Tenant
from terrace.variables import status as set_status
from terrace.workspaces import status as workspace_status
from terrace.workspaces.models import Workspace

# Trying again at once would not help.
LASTING = (400, 403, 404, 405, 413, 422)


def project(row: Row) -> None:
    before, row.projection_problem = row.projection_problem, ""
    problem, tenant_id = "", row.id if isinstance(row, Tenant) else row.tenant_id or PLATFORM_ID
    try:
        report(row, inventory.place(manifests.copy_of(row), row.id, tenant_id))
    except inventory.NotOurs as error:
        _turn_away(Address.of(row).read(), row)
        problem = str(error)
    except ClusterError as error:
        if error.status not in LASTING:
            raise
        problem = f"The custom resource could not be written: {error}"
    if problem != before:
        type(row).objects.filter(pk=row.pk).update(projection_problem=problem)


def status_of(row: Row) -> Object:
    if isinstance(row, Workspace):
        return workspace_status.status_of(row).as_json()
    if isinstance(row, PolicySet):
        return policy_status.status_of(row).as_json()
    return (tenant_status.status_of(row) if isinstance(row, Tenant) else set_status.status_of(row)).as_json()


def agreement(row: Row, metadata: Object) -> str:
    """Stays the same while neither the row nor its custom resource changes. Each half can be compared alone."""
    return resource_half(metadata) + row_half(row)


def resource_half(metadata: Object) -> str:
    return fingerprint(metadata["uid"], metadata["resourceVersion"])[:32]


def row_half(row: Row) -> str:
    return fingerprint(row.document, status_of(row))[:32]


def report(row: Row, live: Object) -> None:
    seen = agreement(row, write_status(live, status_of(row))["metadata"])
    if seen != row.resource_seen:
        type(row).objects.filter(pk=row.pk).update(resource_seen=seen)


def _turn_away(conflicting: Object | None, row: Row) -> None:
    if conflicting and "deletionTimestamp" in conflicting["metadata"]:
        release(conflicting)
    elif conflicting and not manifests.is_copy(conflicting):
        message = f"The {row._meta.verbose_name} {row.name} was made in Terrace's pages or API. Delete it there first."
        write_refusal(conflicting, "NameTaken", message)
