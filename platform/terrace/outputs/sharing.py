"""Outputs that a workspace shares with other tenants. Only the producer's side writes, and only under its own lock."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from terrace.core import exact_json
from terrace.core.queue import Task, enqueue_on_commit
from terrace.core.schema import fingerprint
from terrace.outputs.models import OutputSet
from terrace.outputs.sensitivity import marked_for_set_edits
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Share, Workspace
from terrace.workspaces.targets import OutputShare


def names_by_tenant(shares: Iterable[OutputShare], is_sensitive: Mapping[str, bool]) -> dict[str, list[str]]:
    """Which of these outputs each tenant gets."""
    found: dict[str, set[str]] = {}
    for share in shares:
        covered = {name for name, sensitive in is_sensitive.items() if share.covers(name, sensitive=sensitive)}
        for tenant in share.tenants:
            found.setdefault(tenant, set()).update(covered)
    return {tenant: sorted(found[tenant]) for tenant in sorted(found)}


def publish_shares(workspace: Workspace) -> None:
    """Call under the workspace's lock, whenever its outputs or its spec have changed, or it was deleted."""
    wanted = {share.consumer: share for share in _shares_due(workspace)}
    stored = dict(workspace.shares.values_list("consumer", "digest"))
    kept = {consumer for consumer, share in wanted.items() if stored.get(consumer) == share.digest}
    if changed := (wanted.keys() | stored.keys()) - kept:
        workspace.shares.filter(consumer__in=changed).delete()
        Share.objects.bulk_create(wanted[consumer] for consumer in sorted(wanted.keys() - kept))
        wake_consumers(changed)


def wake_consumers(names: Iterable[str]) -> None:
    """Each tenant's own dispatch does the rest. If that task is lost, the resync finds the links that are behind."""
    for tenant_id in Tenant.objects.filter(name__in=names).values_list("pk", flat=True):
        enqueue_on_commit(Task.DISPATCH_RUNS, tenant_id)


def shared_outputs(tenant_id: UUID, address: str) -> tuple[int, dict[str, dict[str, Any]]]:
    """The share's revision and outputs. Whatever the reason that there is none, the answer is the same."""
    # One statement, so that the names and the values are of the same moment.
    fields = ("pk", "names", "workspace__output_set__document", "consumer", "workspace", "workspace__set_edits")
    rows = Share.objects.offered_to(tenant_id).at(address).values_list(*fields)
    for revision, names, document, consumer, producer_id, set_edits in rows:
        outputs = dict(exact_json.loads(document)) if names else {}
        if set_edits:
            producer = Workspace.objects.defer("secrets").get(pk=producer_id)
            producer.set_edits = set_edits
            outputs = marked_for_set_edits(producer, outputs)
            is_sensitive = {name: outputs[name]["sensitive"] for name in names}
            names = names_by_tenant(producer.spec.share_outputs, is_sensitive).get(consumer, [])
        return revision, {name: outputs[name] for name in names}
    return 0, {}


def offers_to(tenant_id: UUID) -> dict[str, list[str]]:
    """The names of the outputs that a tenant may read, by address. A share that is still empty tells it nothing."""
    rows = Share.objects.offered_to(tenant_id).order_by("address").values_list("address", "names")
    return {address: names for address, names in rows if names}


def readable(tenant_id: UUID, addresses: Iterable[str]) -> set[str]:
    """Those at which the tenant may read any output."""
    if not (addresses := set(addresses)):
        return set()
    rows = Share.objects.offered_to(tenant_id).at_any(addresses).values_list("address", "full_address", "names")
    return addresses & {address for *both, names in rows if names for address in both}


def _shares_due(workspace: Workspace) -> list[Share]:
    if workspace.deleted_at or not workspace.document.get("shareOutputs"):
        return []
    stored = OutputSet.objects.filter(workspace=workspace, destroyed=False).first()
    outputs = stored.outputs if stored else {}
    digests = {name: hashlib.sha256(exact_json.dumps(item).encode()).hexdigest() for name, item in outputs.items()}
    offered = names_by_tenant(workspace.spec.share_outputs, {name: item["sensitive"] for name, item in outputs.items()})
    address, full_address = workspace.addresses
    return [
        Share(
            workspace=workspace,
            consumer=consumer,
            address=address,
            full_address=full_address,
            names=names,
            digest=fingerprint({name: digests[name] for name in names}),
        )
        for consumer, names in offered.items()
    ]
