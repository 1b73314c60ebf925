"""The pure builder of a runner's Job."""

import hashlib
from typing import Any

from django.conf import settings

from terrace.cluster.client import JOBS, Object
from terrace.cluster.labels import MANAGED, PLAN_ONLY_LABEL, RUN_LABEL, RUNNER_LABEL, TENANT_LABEL, WORKSPACE_LABEL
from terrace.cluster.manifests import pull_secret_name
from terrace.core.http.runner_tls import pinned_ca
from terrace.executors.base import Launch
from terrace.variables.references import TOKEN_AUDIENCE
from terrace.workspaces.pod_policy import account_of

RUNNER_CONTAINER = "runner"
TASK_CONTAINER_PREFIX = "task-"
# The runner image's user. A task's container shares its files, whatever user its own image names.
USER = 65532
# Takes launchers from a FIFO, whose name the runner derives from the image too. Its hooks/shell.py writes them.
TASK_LOOP = """trap 'exit 0' TERM
[ -p "$1" ] || mkfifo -m 600 "$1" || exit
exec 3<>"$1"
while :; do read -r launcher <&3 && (. "$launcher") 3<&-; done"""
# The engine's time to finish what is in flight and save its state when the pod is deleted.
GRACE_SECONDS = 600
DISK = "ephemeral-storage"
# Room for the AWS provider, packed and unpacked, beside the code and the plan.
DEFAULT_REQUESTS = {"cpu": "100m", "memory": "640Mi", DISK: "3Gi"}
# The runner's container requests the shared folders for the whole pod.
TASK_DISK = "64Mi"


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
        **({PLAN_ONLY_LABEL: "true"} if launch.plan_only else {}),
    }
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
    metadata = {
        "labels": launch.pod.get("runnerLabels", {}) | labels,
        "annotations": annotations | launch.pod.get("runnerAnnotations", {}),
    }
    template = {"metadata": metadata, "spec": _pod(launch)}
    # No owner reference: deleting the workspace's custom resource must not end an apply.
    return JOBS.manifest(launch.namespace, job_name(launch), labels, spec={"backoffLimit": 0, "template": template})


def _pod(launch: Launch) -> Object:
    asked, operator = launch.pod, settings.RUNNER_POD
    volumes = {name: _readable(item["volume"]) for name, item in launch.references.items() if "volume" in item}
    images = dict.fromkeys(task["image"] for task in asked.get("tasks", []) if task["image"])
    token = {"audience": TOKEN_AUDIENCE, "expirationSeconds": 3600, "path": "token"}
    ids = {
        **({"runAsUser": USER, "runAsGroup": USER} if images else {}),
        # Or a new claim, and a file of mode 0400, would be root's alone.
        **({"fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch"} if "volumes" in asked else {}),
    }
    security = {
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
        # OpenShift gives all containers one user and an fsGroup from the namespace's range, and refuses any other.
        **({} if settings.ASSIGNED_IDS else ids),
    }
    return {
        **_chosen("priorityClassName"),
        **{field: asked.get(field, {}) | (operator.get(field) or {}) for field in ("nodeSelector", "affinity")},
        "tolerations": [*(operator.get("tolerations") or []), *asked.get("tolerations", [])],
        "imagePullSecrets": [{"name": pull_secret_name(name)} for name in settings.PULL_SECRETS],
        "restartPolicy": "Never",
        "serviceAccountName": account_of(asked),
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": security,
        "initContainers": [_task_container(image, asked) for image in images],
        "containers": [_runner_container(launch, list(volumes))],
        "volumes": [
            {"name": "terrace-work", "emptyDir": {}},
            {"name": "terrace-tmp", "emptyDir": {}},
            {"name": "terrace-token", "projected": {"sources": [{"serviceAccountToken": token}]}},
            *({"name": f"reference-{name}", **source} for name, source in volumes.items()),
            *asked.get("volumes", []),
        ],
    }


def _runner_container(launch: Launch, volumes: list[str]) -> Object:
    environment = {
        "TERRACE_SERVER": settings.RUNNER_URL,
        "TERRACE_SERVER_CA": pinned_ca(),
        "TERRACE_RUNNER_ID": str(launch.runner_id),
        "TERRACE_TOKEN_FILE": "/var/run/terrace/token",
        "TERRACE_WORK_DIR": "/terrace/run",
    }
    container = _container(RUNNER_CONTAINER, launch.pod.get("image", settings.RUNNER_IMAGE), launch.pod)
    container["env"] += [{"name": name, "value": value} for name, value in environment.items()]
    container["env"] += [
        {"name": f"TERRACE_REFERENCE_{name}", "valueFrom": item["env"]}
        for name, item in launch.references.items()
        if "env" in item
    ]
    container["volumeMounts"] += [
        {"name": "terrace-token", "mountPath": "/var/run/terrace", "readOnly": True},
        *(
            {"name": f"reference-{name}", "mountPath": f"/var/run/terrace-references/{name}", "readOnly": True}
            for name in volumes
        ),
    ]
    return container


def _task_container(image: str, asked: Object) -> Object:
    """A native sidecar: the Job completes without it, and at an eviction it outlives the runner."""
    name = TASK_CONTAINER_PREFIX + hashlib.sha256(image.encode()).hexdigest()[:12]
    command = ["sh", "-c", TASK_LOOP, "sh", f"/terrace/{name}"]
    container = _container(name, image, asked)
    container["resources"]["requests"][DISK] = TASK_DISK
    return {**container, "restartPolicy": "Always", "command": command}


def _container(name: str, image: str, asked: Object) -> Object:
    return {
        "name": name,
        "image": image,
        # A tenant's image gets Kubernetes' default, which pulls `latest` anew.
        **(_chosen("imagePullPolicy") if image == settings.RUNNER_IMAGE else {}),
        "env": [*asked.get("env", [])],
        "envFrom": asked.get("envFrom", []),
        "resources": _resources(asked),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "terrace-work", "mountPath": "/terrace"},
            {"name": "terrace-tmp", "mountPath": "/tmp"},
            *asked.get("volumeMounts", []),
        ],
    }


def _resources(asked: Object) -> Object:
    """A workspace that names only CPU or memory keeps the default request for disk."""
    default = settings.RUNNER_POD.get("resources") or {"requests": DEFAULT_REQUESTS}
    chosen = asked.get("resources", default)
    requests = dict(chosen.get("requests", {}))
    if DISK not in requests | chosen.get("limits", {}) and DISK in default.get("requests", {}):
        requests[DISK] = default["requests"][DISK]
    return {**chosen, "requests": requests}


def _readable(source: Any) -> Any:
    """Without its file modes: the files belong to root, so a mode such as 0400 would shut the runner out."""
    if isinstance(source, list):
        return [_readable(item) for item in source]
    if not isinstance(source, dict) or "csi" in source:
        return source
    return {field: _readable(item) for field, item in source.items() if field not in ("mode", "defaultMode")}


def _chosen(*fields: str) -> Object:
    return {field: settings.RUNNER_POD[field] for field in fields if settings.RUNNER_POD.get(field)}
