"""Pure builders of what Terrace puts in a cluster. Labels and Job names hold ids, since names can be too long."""

from base64 import b64encode
from uuid import UUID

from django.conf import settings

from terrace.cluster.client import (
    CLUSTER_POLICY_SETS,
    CONFIG_MAPS,
    NAMESPACES,
    POLICY_SETS,
    ROLE_BINDINGS,
    SECRETS,
    TENANTS,
    TERRAFORMS,
    VARIABLE_SETS,
    Object,
)
from terrace.cluster.labels import MANAGED, POLICY_SET_LABEL, SET_LABEL, TENANT_LABEL, WORKSPACE_LABEL
from terrace.policies.models import PLATFORM_ID, PolicySet
from terrace.tenants.models import Tenant
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace
from terrace.workspaces.targets import OutputTarget


def namespace(name: str, tenant_id: UUID) -> Object:
    labels = {**MANAGED, TENANT_LABEL: str(tenant_id), "pod-security.kubernetes.io/enforce": "restricted"}
    return NAMESPACES.manifest("", name, labels)


def role_binding(namespace: str, role: str) -> Object:
    worker = {"kind": "ServiceAccount", "name": settings.WORKER_ACCOUNT, "namespace": settings.OWN_NAMESPACE}
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
    return ROLE_BINDINGS.manifest(namespace, role, MANAGED, roleRef=reference, subjects=[worker])


def pull_secret_name(original: str) -> str:
    return f"terrace-pull-{original}"


def pull_secret(original: Object, namespace: str, tenant_id: UUID) -> Object:
    name, labels = pull_secret_name(original["metadata"]["name"]), {**MANAGED, TENANT_LABEL: str(tenant_id)}
    return SECRETS.manifest(namespace, name, labels, type=original["type"], data=original.get("data", {}))


def is_managed(live: Object) -> bool:
    return bool(MANAGED.items() <= live["metadata"].get("labels", {}).items())


def is_copy(resource: Object) -> bool:
    return TENANT_LABEL in resource["metadata"].get("labels", {})


def copy_of(row: Tenant | VariableSet | PolicySet | Workspace) -> Object:
    if isinstance(row, Workspace):
        return TERRAFORMS.manifest(row.namespace, row.bare_name, labels_of(row), spec=row.document)
    if isinstance(row, VariableSet):
        labels = {**MANAGED, TENANT_LABEL: str(row.tenant_id), SET_LABEL: str(row.id)}
        return VARIABLE_SETS.manifest(*row.address, labels, spec=row.document)
    if isinstance(row, PolicySet):
        labels = {**MANAGED, TENANT_LABEL: str(row.tenant_id or PLATFORM_ID), POLICY_SET_LABEL: str(row.id)}
        return (POLICY_SETS if row.tenant_id else CLUSTER_POLICY_SETS).manifest(*row.address, labels, spec=row.document)
    return TENANTS.manifest("", row.name, {**MANAGED, TENANT_LABEL: str(row.id)}, spec=row.document)


def output_object(workspace: Workspace, target: OutputTarget, data: dict[str, str]) -> Object:
    _, namespace, name = target.address
    labels = target.labels | labels_of(workspace)
    if target.kind == CONFIG_MAPS.name:
        manifest = CONFIG_MAPS.manifest(namespace, name, labels, data=data)
    else:
        encoded = {key: b64encode(value.encode()).decode() for key, value in data.items()}
        manifest = SECRETS.manifest(namespace, name, labels, type="Opaque", data=encoded)
    manifest["metadata"]["annotations"] = target.annotations
    return manifest


def labels_of(workspace: Workspace) -> dict[str, str]:
    return {**MANAGED, TENANT_LABEL: str(workspace.tenant_id), WORKSPACE_LABEL: str(workspace.id)}
