"""Copies tenants and workspaces into custom resources. An edit to a copy is reverted; a deleted one is made again."""

from uuid import UUID

from django.utils import timezone

from terrace.cluster import inventory, manifests
from terrace.cluster.client import Object
from terrace.core.conditions import timestamp
from terrace.tenants import status as tenant_status
from terrace.tenants.models import Tenant
from terrace.workspaces import status as workspace_status
from terrace.workspaces.models import Workspace


def project_tenant(tenant: Tenant) -> None:
    _project(manifests.tenant_resource(tenant), tenant_status.status_of(tenant).as_json(), tenant.id, tenant.id)


def project_workspace(workspace: Workspace) -> None:
    status = workspace_status.status_of(workspace).as_json()
    _project(manifests.terraform_resource(workspace), status, workspace.id, workspace.tenant_id)


def workspace_fingerprint(workspace: Workspace) -> str:
    return inventory.fingerprint(workspace.document, workspace_status.status_of(workspace).as_json())


def _project(manifest: Object, status: Object, owner_id: UUID, tenant_id: UUID) -> None:
    row, live = inventory.place(manifest, "spec", owner_id, tenant_id)
    wanted = _as_resource_status(status, live)
    if live.get("status") != wanted:
        live = inventory.KINDS[row.kind].replace({**live, "status": wanted}, "status")
    inventory.remember(row, live, inventory.fingerprint(manifest["spec"], status))


def _as_resource_status(status: Object, live: Object) -> Object:
    since = {
        (condition["type"], condition["status"]): condition.get("lastTransitionTime")
        for condition in live.get("status", {}).get("conditions", [])
    }
    conditions = [
        {**item, "lastTransitionTime": since.get((item["type"], item["status"])) or timestamp(timezone.now())}
        for item in status["conditions"]
    ]
    return {**status, "conditions": conditions, "observedGeneration": live["metadata"]["generation"]}
