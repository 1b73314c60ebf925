"""Writes and removes objects that have one owner. Never server-side apply: that merges into a stranger's object."""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from terrace.cluster.client import (
    CONFIG_MAPS,
    RESOURCE_KINDS,
    SECRETS,
    ClusterError,
    Kind,
    Object,
)
from terrace.cluster.labels import POLICY_SET_LABEL, SET_LABEL, TENANT_LABEL, WORKSPACE_LABEL
from terrace.cluster.models import Placed
from terrace.cluster.namespaces.access import NamespaceMissing, Right, bind

OUTPUT_KINDS = {kind.name: kind for kind in (SECRETS, CONFIG_MAPS)}
KINDS = OUTPUT_KINDS | RESOURCE_KINDS
METADATA = ("labels", "annotations")


class NotOurs(Exception):
    def __init__(self, message: str, live: Object) -> None:
        super().__init__(message)
        self.live = live


def place(
    manifest: Object,
    owner_id: UUID,
    tenant_id: UUID,
    made_from: str = "",
    added_metadata: Object | None = None,
    before_write: Callable[[Object | None], None] | None = None,
) -> Object:
    """Make the object exist with the manifest's metadata and exactly its data or spec. What others labelled stays.

    `before_write` gets the object whose data is about to be replaced, or None if it is about to be created.
    """
    kind, metadata = KINDS[manifest["kind"]], manifest["metadata"]
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    field = "data" if kind.name in OUTPUT_KINDS else "spec"
    _enter(kind, namespace, tenant_id)
    place = {"owner_id": owner_id, "kind": kind.name, "namespace": namespace, "name": name}
    live = kind.get(namespace, name)
    row = Placed.objects.filter(**place).first() or Placed(**place, tenant_id=tenant_id)
    # The row comes first, so that a crash cannot leave an object that nothing knows of.
    if not row.pk and (live is None or _owns(row, live)):
        row, _ = Placed.objects.get_or_create(**place, defaults={"tenant_id": tenant_id})
    if live is None:
        if before_write:
            before_write(None)
        live = kind.create_once(manifest) or kind.get(namespace, name)
    if live is None:
        raise ClusterError(409, f"The {kind.name} {name} is being deleted and made by someone else.")
    if not _owns(row, live):
        if row.pk:
            row.delete()
        raise NotOurs(_whose(kind, live), live)
    merged = {part: _merged(row, part, live["metadata"], metadata) for part in METADATA}
    differs = live.get(field, {}) != manifest[field]
    if differs and before_write:
        before_write(live)
    if differs and live.get("immutable"):
        kind.delete(namespace, name, live["metadata"]["uid"])
        live = kind.create(manifest)
    elif differs or any(merged[part] != live["metadata"].get(part, {}) for part in METADATA):
        live = kind.replace({**live, "metadata": live["metadata"] | merged, field: manifest[field]})
    seen = (live["metadata"]["uid"], live["metadata"]["resourceVersion"], made_from, added_metadata)
    if seen != (row.uid, row.resource_version, row.fingerprint, row.added_metadata):
        row.uid, row.resource_version, row.fingerprint, row.added_metadata = seen
        row.save()
    return live


def remove(row: Placed) -> None:
    kind = KINDS[row.kind]
    with suppress(NamespaceMissing):
        _enter(kind, row.namespace, row.tenant_id)
        live = kind.get(row.namespace, row.name)
        if live and _owns(row, live):
            kind.delete(row.namespace, row.name, live["metadata"]["uid"])
    Placed.objects.filter(pk=row.pk).delete()


def _merged(row: Placed, part: str, live: Object, wanted: Object) -> Object:
    earlier = (row.added_metadata or {}).get(part, [])
    return {key: value for key, value in live.get(part, {}).items() if key not in earlier} | dict(wanted.get(part, {}))


def _enter(kind: Kind, namespace: str, tenant_id: UUID) -> None:
    if namespace:
        bind(Right.OUTPUTS if kind.name in OUTPUT_KINDS else Right.RUNS, namespace, tenant_id)


def _owns(row: Placed, live: Object) -> bool:
    """By uid, which survives an edit of the labels; or by label, which survives a restore from a backup."""
    labels = live["metadata"].get("labels", {})
    owner = next(filter(None, map(labels.get, (WORKSPACE_LABEL, SET_LABEL, POLICY_SET_LABEL, TENANT_LABEL))), None)
    return bool(live["metadata"]["uid"] == row.uid or owner == str(row.owner_id))


def _whose(kind: Kind, live: Object) -> str:
    metadata = live["metadata"]
    address = "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))
    owner = "belongs to another workspace" if WORKSPACE_LABEL in metadata.get("labels", {}) else "is not Terrace's"
    return f"The {kind.name} {address} exists and {owner}, so it is left alone."
