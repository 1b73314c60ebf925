"""Pure builders of what Terrace puts in a cluster. Labels and Job names hold ids, since names can be too long."""

from base64 import b64encode
from typing import Any
from uuid import UUID

from django.conf import settings

from terrace.cluster.client import (
    GROUP,
    JOBS,
    NAMESPACES,
    ROLE_BINDINGS,
    SECRETS,
    SERVICE_ACCOUNTS,
    TENANTS,
    TERRAFORMS,
    Object,
)
from terrace.executors.base import Launch
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace

MANAGED = {"app.kubernetes.io/managed-by": "terrace"}
MANAGED_SELECTOR = "app.kubernetes.io/managed-by=terrace"
TENANT_LABEL = f"{GROUP}/tenant-id"
WORKSPACE_LABEL = f"{GROUP}/workspace-id"
RUN_LABEL = f"{GROUP}/run-id"
RUNNER_LABEL = f"{GROUP}/runner-id"
RUNNER_ACCOUNT = "terrace-runner"
RUNNER_CONTAINER = "runner"
TOKEN_AUDIENCE = "terrace"
# The engine's time to finish what is in flight and save its state when the pod is deleted.
GRACE_SECONDS = 600


def namespace(name: str, tenant_id: UUID) -> Object:
    labels = {**MANAGED, TENANT_LABEL: str(tenant_id), "pod-security.kubernetes.io/enforce": "restricted"}
    return NAMESPACES.manifest("", name, labels)


def runner_account(namespace: str) -> Object:
    return SERVICE_ACCOUNTS.manifest(namespace, RUNNER_ACCOUNT, MANAGED)


def role_binding(namespace: str, role: str) -> Object:
    worker = {"kind": "ServiceAccount", "name": settings.WORKER_ACCOUNT, "namespace": settings.OWN_NAMESPACE}
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
    return ROLE_BINDINGS.manifest(namespace, role, MANAGED, roleRef=reference, subjects=[worker])


def pull_secret_name(original: str) -> str:
    return f"terrace-pull-{original}"


def pull_secret(original: Object, namespace: str, tenant_id: UUID) -> Object:
    name, labels = pull_secret_name(original["metadata"]["name"]), {**MANAGED, TENANT_LABEL: str(tenant_id)}
    return SECRETS.manifest(namespace, name, labels, type=original["type"], data=original.get("data", {}))


def tenant_resource(tenant: Tenant) -> Object:
    return TENANTS.manifest("", tenant.name, {**MANAGED, TENANT_LABEL: str(tenant.id)}, spec=tenant.document)


def terraform_resource(workspace: Workspace) -> Object:
    return TERRAFORMS.manifest(workspace.namespace, workspace.name, _labels(workspace), spec=workspace.document)


def output_secret(workspace: Workspace, content: dict[str, bytes]) -> Object:
    data = {key: b64encode(value).decode() for key, value in content.items()}
    return SECRETS.manifest(*workspace.output_target, _labels(workspace), type="Opaque", data=data)


def job_name(launch: Launch) -> str:
    return f"terrace-{launch.runner_id.hex}"


def job(launch: Launch) -> Object:
    labels = {
        **MANAGED,
        "app.kubernetes.io/component": "runner",
        TENANT_LABEL: str(launch.tenant_id),
        WORKSPACE_LABEL: str(launch.workspace_id),
        RUN_LABEL: str(launch.run_id),
        RUNNER_LABEL: str(launch.runner_id),
    }
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": _pod(launch)}
    # No owner reference: deleting the workspace's custom resource must not end an apply.
    return JOBS.manifest(launch.namespace, job_name(launch), labels, spec={"backoffLimit": 0, "template": template})


def _pod(launch: Launch) -> Object:
    environment = {
        "TERRACE_SERVER": settings.RUNNER_URL,
        "TERRACE_RUNNER_ID": str(launch.runner_id),
        "TERRACE_TOKEN_FILE": "/var/run/terrace/token",
        "TERRACE_WORK_DIR": "/terrace/run",
    }
    references = launch.references.items()
    values = [
        {"name": f"TERRACE_REFERENCE_{name}", "valueFrom": item["env"]} for name, item in references if "env" in item
    ]
    volumes = {name: _readable(item["volume"]) for name, item in references if "volume" in item}
    container = {
        "name": RUNNER_CONTAINER,
        "image": settings.RUNNER_IMAGE,
        "env": [{"name": name, "value": value} for name, value in environment.items()] + values,
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        **_chosen("imagePullPolicy", "resources"),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "terrace-work", "mountPath": "/terrace"},
            {"name": "terrace-tmp", "mountPath": "/tmp"},
            {"name": "terrace-token", "mountPath": "/var/run/terrace", "readOnly": True},
            *(
                {"name": f"reference-{name}", "mountPath": f"/var/run/terrace-references/{name}", "readOnly": True}
                for name in volumes
            ),
        ],
    }
    token = {"audience": TOKEN_AUDIENCE, "expirationSeconds": 3600, "path": "token"}
    return {
        **_chosen("nodeSelector", "tolerations", "affinity", "priorityClassName"),
        "imagePullSecrets": [{"name": pull_secret_name(name)} for name in settings.PULL_SECRETS],
        "restartPolicy": "Never",
        "serviceAccountName": RUNNER_ACCOUNT,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [
            {"name": "terrace-work", "emptyDir": {}},
            {"name": "terrace-tmp", "emptyDir": {}},
            {"name": "terrace-token", "projected": {"sources": [{"serviceAccountToken": token}]}},
            *({"name": f"reference-{name}", **source} for name, source in volumes.items()),
        ],
    }


def _readable(source: Any) -> Any:
    """Without its file modes: the files belong to root, so a mode such as 0400 would shut the runner out."""
    if isinstance(source, list):
        return [_readable(item) for item in source]
    if not isinstance(source, dict) or "csi" in source:
        return source
    return {field: _readable(item) for field, item in source.items() if field not in ("mode", "defaultMode")}


def _chosen(*fields: str) -> Object:
    return {field: settings.RUNNER_POD[field] for field in fields if settings.RUNNER_POD.get(field)}


def _labels(workspace: Workspace) -> dict[str, str]:
    return {**MANAGED, TENANT_LABEL: str(workspace.tenant_id), WORKSPACE_LABEL: str(workspace.id)}
