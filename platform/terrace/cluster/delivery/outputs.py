"""Writes a workspace's stored outputs to its targets, and removes copies that should no longer exist."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from terrace.cluster import inventory, manifests
from terrace.cluster.client import SECRETS, ClusterError
from terrace.cluster.delivery.changes import ChangeRecorder
from terrace.cluster.delivery.restarts import restart_consumers
from terrace.cluster.delivery.takeover import take_over, why_never
from terrace.cluster.models import Placed
from terrace.core.measures import DELIVERY_FAILURES
from terrace.core.queue import Task, enqueue_on_commit
from terrace.core.schema import fingerprint
from terrace.outputs.actions import was_quoted
from terrace.outputs.content import MOST_NAMED, Content, absent_in_words, content_for
from terrace.outputs.models import OutputSet
from terrace.workspaces.models import Dependency, Workspace
from terrace.workspaces.targets import OutputTarget

# Kubernetes' own limit.
OBJECT_BYTES = 1024 * 1024
DELIVERED = "Delivered"


@dataclass(frozen=True)
class DeliveryResult:
    reason: str
    message: str
    # The object is up to date, though some keys may be left out.
    written: bool = False
    # Of a conflict: the object's uid, and why it can never be taken over.
    conflicting: dict[str, str] | None = None


def delivery_fingerprint(workspace: Workspace, outputs_revision: int) -> str:
    return fingerprint(workspace.generation, workspace.output_target, outputs_revision)


def deliver(workspace: Workspace) -> None:
    stored = OutputSet.objects.filter(workspace=workspace).first()
    rows = list(Placed.objects.filter(owner_id=workspace.id, kind__in=inventory.OUTPUT_KINDS))
    kept = rows
    if stored and stored.destroyed:
        kept = []
        message = "The resources were destroyed, so there is no Secret."
        _report(workspace, stored, {"delivered": None, "reason": "Destroyed", "message": message})
    elif stored and not workspace.deleted_at:
        outcomes = _write_all(workspace, stored)
        # A renamed output Secret stays until its successor is written.
        has_successor = next(iter(outcomes.values())).written
        kept = [row for row in rows if row.address in outcomes or (row.added_metadata is None and not has_successor)]
    if not stored or stored.destroyed or workspace.deleted_at:
        workspace.consumed_objects.all().delete()
    granted = workspace.tenant.spec.granted_namespaces
    for row in rows:
        if row.namespace not in granted or row not in kept:
            inventory.remove(row)


def _write_all(workspace: Workspace, stored: OutputSet) -> dict[tuple[str, str, str], DeliveryResult]:
    outputs, outcomes = stored.outputs, dict[tuple[str, str, str], DeliveryResult]()
    made_from = delivery_fingerprint(workspace, stored.revision)
    targets, granted = workspace.output_targets, workspace.tenant.spec.granted_namespaces
    consumed = {target.address for target in targets if target.restart_consumers and target.namespace in granted}
    for target in targets:
        # A change of the tenant's default namespace can make two targets one.
        if target.address not in outcomes:
            outcomes[target.address] = _write(
                workspace, target, outputs, made_from, is_consumed=target.address in consumed
            )
    failures = [outcome for outcome in outcomes.values() if outcome.reason != DELIVERED]
    for failure in failures:
        DELIVERY_FAILURES.count(failure.reason)
    shown = failures or list(outcomes.values())
    more = f" status.deliveries has {len(outcomes) - 3} more." if len(shown) > 3 else ""
    report = {
        "delivered": not failures,
        "reason": shown[0].reason,
        "message": " ".join(outcome.message for outcome in shown[:3]) + more,
        "targets": [
            {"kind": kind, "namespace": namespace, "name": name, "reason": outcome.reason, "message": outcome.message}
            for (kind, namespace, name), outcome in outcomes.items()
        ],
    }
    if conflicting_secrets := {
        "/".join(address): outcome.conflicting for address, outcome in outcomes.items() if outcome.conflicting
    }:
        report["conflicting_secrets"] = conflicting_secrets
    # What Terrace once delivered says nothing of an object that is now someone else's.
    consumed -= {address for address, outcome in outcomes.items() if outcome.conflicting}
    if restarts := restart_consumers(workspace, consumed):
        report["restarts"] = restarts
    _report(workspace, stored, report)
    return outcomes


def _write(
    workspace: Workspace,
    target: OutputTarget,
    outputs: dict[str, Any],
    made_from: str,
    *,
    is_consumed: bool,
    may_take: bool = True,
) -> DeliveryResult:
    kind, namespace, name = target.address
    if namespace not in workspace.tenant.spec.granted_namespaces:
        return DeliveryResult("NotGranted", f"The namespace {namespace} is not granted to this tenant.")
    content = content_for(target, workspace.spec, outputs, was_quoted=was_quoted(workspace, target))
    if (size := sum(len(value.encode()) for value in content.data.values())) > OBJECT_BYTES:
        return DeliveryResult(
            "TooLarge", f"The outputs for {name} are {size:,} bytes; a {kind} holds {OBJECT_BYTES:,}."
        )
    manifest = manifests.output_object(workspace, target, content.data)
    is_further = target.address != (SECRETS.name, *workspace.output_target)
    added = {"labels": sorted(target.labels), "annotations": sorted(target.annotations)} if is_further else None
    recorder = ChangeRecorder(workspace, manifest) if is_consumed else None
    before_write = recorder.before_write if recorder else None
    try:
        try:
            inventory.place(manifest, workspace.id, workspace.tenant_id, made_from, added, before_write)
        except inventory.NotOurs as error:
            if may_take and take_over(workspace, error.live):
                return _write(workspace, target, outputs, made_from, is_consumed=is_consumed, may_take=False)
            conflicting = {"uid": error.live["metadata"]["uid"], "never": str(why_never(workspace, error.live) or "")}
            return DeliveryResult("Conflict", str(error), conflicting=conflicting)
    except ClusterError as error:
        if error.status == 404:
            return DeliveryResult("NamespaceMissing", f"The namespace {namespace} does not exist yet.")
        return DeliveryResult("ClusterError", f"The {kind} {namespace}/{name} could not be written: {error}")
    if recorder:
        recorder.after_delivery()
    return _written(target, content)


def _written(target: OutputTarget, content: Content) -> DeliveryResult:
    count = len(content.data)
    message = f"The {target.kind} {target.namespace}/{target.name} holds {count} key{'s' if count != 1 else ''}."
    if content.absent:
        message += f" {absent_in_words(content.absent)}"
    for names, why in (
        (content.unusable, "These names are no valid key, so give them one in `outputs`"),
        (content.withheld, "These are sensitive, so they are left out"),
    ):
        if names:
            message += f" {why}: {', '.join(names[:MOST_NAMED])}."
    is_refused = content.withheld and target.keys is not None
    return DeliveryResult(
        "InvalidKey" if content.unusable else "Sensitive" if is_refused else DELIVERED, message, written=True
    )


def _report(workspace: Workspace, stored: OutputSet, findings: dict[str, object]) -> None:
    report = {**findings, "generation": workspace.generation}
    if report == workspace.delivery_report:
        return
    with transaction.atomic():
        current = Workspace.objects.lock(workspace.pk)
        # Outputs that arrived meanwhile have a delivery of their own coming.
        if OutputSet.objects.filter(workspace=current, revision=stored.revision).exists():
            current.save_fields(delivery_report=report)
            if Dependency.objects.filter(workspace__tenant=workspace.tenant_id, upstream=workspace.name).exists():
                enqueue_on_commit(Task.DISPATCH_RUNS, workspace.tenant_id)
