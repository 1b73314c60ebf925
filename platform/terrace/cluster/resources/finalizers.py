"""Terrace's finalizer, which only manifests carry."""

from terrace.cluster.client import CRDS, NAMESPACES, RESOURCE_KINDS, Object
from terrace.cluster.resources.crds import definition_name

FINALIZER = "finalizers.terraform-operator.io"


def hold(live: Object) -> Object:
    held = live["metadata"].get("finalizers", [])
    return live if FINALIZER in held else _replace(live, [*held, FINALIZER])


def release(live: Object) -> None:
    held = live["metadata"].get("finalizers", [])
    if FINALIZER in held:
        _replace(live, [name for name in held if name != FINALIZER])


def is_swept_away(live: Object) -> bool:
    """Whether it goes because its namespace or its CRD does, which is no wish to destroy anything."""
    namespace = live["metadata"].get("namespace")
    parents = [CRDS.get("", definition_name(RESOURCE_KINDS[live["kind"]]))]
    parents += [NAMESPACES.get("", namespace)] if namespace else []
    return any(parent is None or "deletionTimestamp" in parent["metadata"] for parent in parents)


def _replace(live: Object, finalizers: list[str]) -> Object:
    return RESOURCE_KINDS[live["kind"]].replace({**live, "metadata": {**live["metadata"], "finalizers": finalizers}})
