"""Writes and removes objects that have one owner. Never server-side apply: that merges into a stranger's object."""

import hashlib
import json
from uuid import UUID

from terrace.cluster.client import SECRETS, TENANTS, TERRAFORMS, Kind, Object
from terrace.cluster.manifests import TENANT_LABEL, WORKSPACE_LABEL
from terrace.cluster.models import Placed

KINDS = {kind.name: kind for kind in (SECRETS, TENANTS, TERRAFORMS)}


class NotOurs(Exception):
    pass


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def place(manifest: Object, field: str, owner_id: UUID, tenant_id: UUID) -> tuple[Placed, Object]:
    """Make the object exist with the manifest's labels and exactly its `field`. Others' labels and annotations stay."""
    kind, metadata = KINDS[manifest["kind"]], manifest["metadata"]
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    # The row comes first, so that a crash cannot leave an object that nothing knows of.
    row, _ = Placed.objects.get_or_create(
        owner_id=owner_id, kind=kind.name, namespace=namespace, name=name, defaults={"tenant_id": tenant_id}
    )
    live = kind.get(namespace, name)
    if live is None:
        return row, kind.create(manifest)
    if not _owns(row, live):
        row.delete()
        raise NotOurs(_whose(kind, live))
    labels = live["metadata"].get("labels", {})
    if live.get(field, {}) != manifest[field] or labels | metadata["labels"] != labels:
        metadata = {**live["metadata"], "labels": labels | metadata["labels"]}
        live = kind.replace({**live, "metadata": metadata, field: manifest[field]})
    return row, live


def remember(row: Placed, live: Object, made_from: str) -> None:
    seen = (live["metadata"]["uid"], live["metadata"]["resourceVersion"], made_from)
    if seen != (row.uid, row.resource_version, row.fingerprint):
        row.uid, row.resource_version, row.fingerprint = seen
        row.save()


def remove(row: Placed) -> None:
    kind = KINDS[row.kind]
    live = kind.get(row.namespace, row.name)
    if live and _owns(row, live):
        kind.delete(row.namespace, row.name, live["metadata"]["uid"])
    row.delete()


def _owns(row: Placed, live: Object) -> bool:
    """By uid, which survives an edit of the labels; or by label, which survives a restore from a backup."""
    label = TENANT_LABEL if row.kind == TENANTS.name else WORKSPACE_LABEL
    metadata = live["metadata"]
    return bool(metadata["uid"] == row.uid or metadata.get("labels", {}).get(label) == str(row.owner_id))


def _whose(kind: Kind, live: Object) -> str:
    metadata = live["metadata"]
    address = "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))
    owner = "belongs to another workspace" if WORKSPACE_LABEL in metadata.get("labels", {}) else "is not Terrace's"
    return f"The {kind.name} {address} exists and {owner}, so it is left alone."
