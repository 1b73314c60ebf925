"""Runners as Kubernetes Jobs."""

from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from uuid import UUID

from django.conf import settings

from terrace.cluster.client import (
    CONFIG_MAPS,
    EVENTS,
    JOBS,
    NAMESPACES,
    PODS,
    TOKEN_REVIEWS,
    ClusterError,
    Object,
    ignoring,
)
from terrace.cluster.jobs import manifest
from terrace.cluster.jobs.pod_status import observe_pod, runner_state, sidecars_of
from terrace.cluster.labels import PLAN_ONLY_LABEL, RUN_LABEL, RUNNER_LABEL, WORKSPACE_LABEL
from terrace.cluster.namespaces.access import NamespaceMissing, Right, bind
from terrace.cluster.namespaces.preparation import prepare_run_namespace
from terrace.executors.base import Launch, LeftState, Life, Observation, Unstartable, Witness
from terrace.executors.serial_file import SerialFile
from terrace.variables.references import TOKEN_AUDIENCE
from terrace.workspaces.pod_policy import account_of

SIDECAR_GRACE_SECONDS = 5


class JobExecutor:
    def start(self, launch: Launch) -> None:
        prepare_run_namespace(launch.namespace, launch.tenant_id)
        try:
            JOBS.create_once(manifest.job(launch))
        except ClusterError as error:
            raise Unstartable(str(error)) if error.status in (400, 413, 422) else error from None
        earlier = f"{WORKSPACE_LABEL}={launch.workspace_id},{RUN_LABEL}!={launch.run_id}"
        if launch.plan_only:
            earlier += f",{PLAN_ONLY_LABEL}"
        for job in [] if launch.is_path_check else JOBS.find(launch.namespace, labelSelector=earlier):
            if is_finished(job):
                JOBS.delete(launch.namespace, job["metadata"]["name"])

    def observe(self, launch: Launch) -> Observation:
        try:
            bind(Right.RUNS, launch.namespace, launch.tenant_id)
        except NamespaceMissing:
            return Observation(Life.MISSING, "its namespace was deleted")
        # Pods first: a deleted Job's pod can still be applying.
        if pods := _pods(launch):
            seen = min(map(observe_pod, pods), key=lambda seen: seen.gone)
            # Only an event tells of a volume that cannot be mounted.
            return Observation(Life.STARTING, _last_warning(pods[0])) if seen == Observation(Life.STARTING) else seen
        job = JOBS.get(launch.namespace, manifest.job_name(launch))
        if job is None:
            return Observation(Life.MISSING, "its Job was deleted")
        status = job.get("status", {})
        if is_finished(job) or status.get("failed") or status.get("uncountedTerminatedPods"):
            return Observation(Life.EXITED, "its pod was deleted")
        return Observation(Life.STARTING, _last_warning(job))

    def stop(self, launch: Launch) -> None:
        # Pods first: the Job's deletion would give each the full grace period, which a node may not cut short later.
        for pod in _pods(launch):
            _delete_pod(pod)
        JOBS.delete(launch.namespace, manifest.job_name(launch))

    def interrupt(self, launch: Launch, grace_seconds: int) -> None:
        # The Job stays: its deletion would give the pod the ordinary grace period.
        for pod in _pods(launch):
            if "deletionTimestamp" not in pod["metadata"]:
                PODS.delete(launch.namespace, pod["metadata"]["name"], grace_seconds=grace_seconds)

    def kill(self, launch: Launch) -> None:
        for pod in _pods(launch):
            # With 0 the pod would vanish before its node had confirmed anything.
            PODS.delete(launch.namespace, pod["metadata"]["name"], grace_seconds=1)

    def left_state(self, launch: Launch, engine_workspace: str) -> AbstractContextManager[LeftState]:
        """A pod's work folder ends with it."""
        return nullcontext(LeftState())

    def release(self, launch: Launch, seen: Observation) -> None:
        """The Job stays, for `kubectl describe`, until the next run. But an injected container may never exit."""
        if seen.life == Life.EXITED:
            pods = _pods(launch)
            if any(_has_injected_containers(pod) and pod["status"]["phase"] == "Running" for pod in pods):
                self.stop(launch)

    def discard(self, launch: Launch) -> None:
        with suppress(NamespaceMissing):
            bind(Right.RUNS, launch.namespace, launch.tenant_id)
            JOBS.delete(launch.namespace, manifest.job_name(launch))

    @staticmethod
    @cache
    def place() -> str:
        return str((NAMESPACES.get("", "kube-system") or {}).get("metadata", {}).get("uid"))

    def witness(self) -> Witness:
        # With a kubeconfig there is no release, and the data is on this machine.
        return SerialConfigMap() if settings.SERIAL_CONFIG_MAP else SerialFile()

    def identifies(self, launch: Launch, credential: str) -> bool:
        """A token for Terrace's audience, of the runner's account, bound to a pod of this runner's Job."""
        review = TOKEN_REVIEWS.create({"spec": {"token": credential, "audiences": [TOKEN_AUDIENCE]}})
        status = review.get("status", {})
        user = status.get("user", {})
        pod_names = user.get("extra", {}).get("authentication.kubernetes.io/pod-name", [])
        return (
            status.get("authenticated") is True
            and TOKEN_AUDIENCE in status.get("audiences", [])
            and user.get("username") == f"system:serviceaccount:{launch.namespace}:{account_of(launch.pod)}"
            and any(name.startswith(f"{manifest.job_name(launch)}-") for name in pod_names)
        )


def remove_jobs(namespace: str, workspace_id: UUID, tenant_id: UUID) -> None:
    selector = f"{WORKSPACE_LABEL}={workspace_id}"
    with suppress(NamespaceMissing):
        bind(Right.RUNS, namespace, tenant_id)
        for job in JOBS.find(namespace, only_metadata=True, labelSelector=selector):
            JOBS.delete(namespace, job["metadata"]["name"])


def _delete_pod(pod: Object) -> None:
    """Only a runner needs the long grace period. An injected container that ignores the signal would use it up."""
    metadata = pod["metadata"]
    if runner_state(pod).keys() & {"terminated", "waiting"}:
        PODS.delete(metadata["namespace"], metadata["name"], grace_seconds=SIDECAR_GRACE_SECONDS)
    elif "deletionTimestamp" not in metadata:
        PODS.delete(metadata["namespace"], metadata["name"])


def _has_injected_containers(pod: Object) -> bool:
    names = [*(item["name"] for item in pod["spec"]["containers"]), *sidecars_of(pod)]
    return sum(not name.startswith(manifest.TASK_CONTAINER_PREFIX) for name in names) > 1


def _last_warning(about: Object) -> str:
    metadata = about["metadata"]
    warnings = EVENTS.find(metadata["namespace"], fieldSelector=f"involvedObject.uid={metadata['uid']},type=Warning")
    return str(warnings[-1].get("message", "")) if warnings else ""


def _pods(launch: Launch) -> list[Object]:
    return PODS.find(launch.namespace, labelSelector=f"{RUNNER_LABEL}={launch.runner_id}")


def is_finished(job: Object) -> bool:
    conditions = job.get("status", {}).get("conditions", [])
    return any(item["type"] in ("Complete", "Failed") and item["status"] == "True" for item in conditions)


class SerialConfigMap:
    """The cluster's copy of the database's serial. The chart makes the ConfigMap, so no process needs to."""

    def read(self) -> int:
        return _serial_in(_serial_config_map())

    def raise_to(self, serial: int) -> None:
        while _serial_in(live := _serial_config_map()) < serial:
            # At a conflict another process has raised it, though perhaps not as far.
            with ignoring(409):
                CONFIG_MAPS.replace({**live, "data": {"serial": str(serial)}})
                return


def _serial_config_map() -> Object:
    name = settings.SERIAL_CONFIG_MAP
    if live := CONFIG_MAPS.get(settings.OWN_NAMESPACE, name):
        return live
    raise ClusterError(404, f"The ConfigMap {settings.OWN_NAMESPACE}/{name} is missing. `helm upgrade` makes it again.")


def _serial_in(config_map: Object) -> int:
    text = config_map.get("data", {}).get("serial", "")
    return int(text) if text.isdecimal() else 0
