"""What a Deployment, StatefulSet or DaemonSet takes from Secrets and ConfigMaps, and how it is restarted."""

from collections import defaultdict
from collections.abc import Iterator

from terrace.cluster.client import CONFIG_MAPS, DAEMON_SETS, DEPLOYMENTS, GROUP, SECRETS, STATEFUL_SETS, Object
from terrace.core.schema import fingerprint

KINDS = {kind.name: kind for kind in (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)}
# Kubernetes' limit on what follows the slash in an annotation's key.
KEY_LENGTH = 63


def workloads_in(namespace: str) -> list[Object]:
    # The items of a list do not say their kind.
    found = [item | {"kind": kind.name} for kind in KINDS.values() for item in kind.find(namespace)]
    return [item for item in found if "deletionTimestamp" not in item["metadata"]]


def objects_used_by(workload: Object) -> dict[tuple[str, str], set[str]]:
    """By kind and name, each with the ways in which the pods take it."""
    used = defaultdict(set)
    for kind, name, way in _references(workload["spec"]["template"]["spec"]):
        if name:
            used[kind, name].add(way)
    return used


def caveat_of(workload: Object) -> str:
    """Its owner has chosen to hold new pods back. The restart is then recorded, and takes effect when they say so."""
    strategy = workload["spec"].get("updateStrategy", {})
    if workload["spec"].get("paused"):
        return "It is paused, so its pods restart only once it is resumed."
    if strategy.get("type") == "OnDelete":
        return "Its update strategy is OnDelete, so each pod keeps the old values until it is deleted."
    if partition := strategy.get("rollingUpdate", {}).get("partition"):
        return f"Its partition is {partition}, so the pods below that number keep the old values."
    return ""


def annotation_for(kind: str, name: str) -> str:
    """Each object has its own, so that one restart never erases the proof of another."""
    key = f"{kind.lower()}.{name}"
    if len(key) > KEY_LENGTH:
        key = f"{key[: KEY_LENGTH - 12]}{fingerprint(key)[:12]}"
    return f"restart.{GROUP}/{key}"


def pod_annotations(workload: Object) -> dict[str, str]:
    return dict(workload["spec"]["template"].get("metadata", {}).get("annotations") or {})


def restart(workload: Object, annotations: dict[str, str]) -> None:
    """As `kubectl rollout restart` does. Terrace owns only these annotations, so a GitOps tool leaves them alone."""
    metadata, change = workload["metadata"], {"spec": {"template": {"metadata": {"annotations": annotations}}}}
    KINDS[workload["kind"]].patch(metadata["namespace"], metadata["name"], change)


def _references(pod: Object) -> Iterator[tuple[str, str | None, str]]:
    for container in (*pod.get("initContainers", []), *pod.get("containers", [])):
        for variable in container.get("env", []):
            yield from _named(variable.get("valueFrom", {}), "secretKeyRef", "configMapKeyRef", "env")
        for source in container.get("envFrom", []):
            yield from _named(source, "secretRef", "configMapRef", "envFrom")
    for volume in pod.get("volumes", []):
        for source in (volume, *(volume.get("projected", {}).get("sources") or [])):
            yield from _named(source, "secret", "configMap", "volume")
        # A `secret` volume, and the credentials with which a driver mounts another kind.
        for source in (value for value in volume.values() if isinstance(value, dict)):
            yield SECRETS.name, source.get("secretName"), "volume"
            for field in ("secretRef", "nodePublishSecretRef"):
                yield SECRETS.name, source.get(field, {}).get("name"), "volume"


def _named(source: Object, secret: str, config_map: str, way: str) -> Iterator[tuple[str, str | None, str]]:
    yield SECRETS.name, source.get(secret, {}).get("name"), way
    yield CONFIG_MAPS.name, source.get(config_map, {}).get("name"), way
