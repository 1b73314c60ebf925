"""Writes a workspace's stored outputs to its Secret, and removes copies that should no longer exist."""

from dataclasses import dataclass

from django.db import transaction

from terrace.cluster import inventory, manifests
from terrace.cluster.client import SECRETS, ClusterError
from terrace.cluster.models import Placed
from terrace.core.measures import DELIVERY_FAILURES
from terrace.outputs.content import secret_content
from terrace.outputs.models import OutputSet
from terrace.workspaces.models import Workspace

# Kubernetes' own limit.
SECRET_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Outcome:
    delivered: bool | None
    reason: str
    message: str
    # The Secret at the target is up to date, or there should be none, so older copies can go.
    settled: bool = False


def delivery_fingerprint(workspace: Workspace, outputs_revision: int) -> str:
    return inventory.fingerprint(workspace.generation, workspace.output_target, outputs_revision)


def deliver(workspace: Workspace) -> None:
    stored = OutputSet.objects.filter(workspace=workspace).first()
    wanted, settled = None, False
    if stored and not workspace.deleted_at:
        outcome = _write(workspace, stored)
        if outcome.delivered is False:
            DELIVERY_FAILURES.count(outcome.reason)
        _report(workspace, stored, outcome)
        wanted, settled = None if stored.destroyed else workspace.output_target, outcome.settled
    granted = workspace.tenant.spec.granted_namespaces
    for row in Placed.objects.filter(owner_id=workspace.id, kind=SECRETS.name):
        if row.namespace not in granted or (settled and (row.namespace, row.name) != wanted):
            inventory.remove(row)


def _write(workspace: Workspace, stored: OutputSet) -> Outcome:
    namespace, name = workspace.output_target
    if stored.destroyed:
        return Outcome(None, "Destroyed", "The resources were destroyed, so there is no Secret.", settled=True)
    if namespace not in workspace.tenant.spec.granted_namespaces:
        return Outcome(False, "NotGranted", f"The namespace {namespace} is not granted to this tenant.")
    outputs = stored.outputs
    content, unusable = secret_content(workspace.spec, outputs)
    if (size := sum(map(len, content.values()))) > SECRET_BYTES:
        return Outcome(False, "TooLarge", f"The outputs are {size:,} bytes; a Secret holds {SECRET_BYTES:,}.")
    try:
        row, live = inventory.place(
            manifests.output_secret(workspace, content), "data", workspace.id, workspace.tenant_id
        )
    except inventory.NotOurs as error:
        return Outcome(False, "Conflict", str(error))
    except ClusterError as error:
        if error.status == 404:
            return Outcome(False, "NamespaceMissing", f"The namespace {namespace} does not exist yet.")
        return Outcome(False, "ClusterError", f"The Secret {namespace}/{name} could not be written: {error}")
    inventory.remember(row, live, delivery_fingerprint(workspace, stored.revision))

    message = f"The Secret {namespace}/{name} holds {len(content)} key{'s' * (len(content) != 1)}."
    if absent := [item.output_name for item in workspace.spec.outputs if item.output_name not in outputs]:
        message += f" These outputs are null or do not exist: {', '.join(absent[:20])}."
    if unusable:
        message += f" These names are no valid key, so give them one in `outputs`: {', '.join(unusable[:20])}."
        return Outcome(False, "InvalidKey", message, settled=True)
    return Outcome(True, "Delivered", message, settled=True)


def _report(workspace: Workspace, stored: OutputSet, outcome: Outcome) -> None:
    report = {
        "delivered": outcome.delivered,
        "reason": outcome.reason,
        "message": outcome.message,
        "generation": workspace.generation,
    }
    if report == workspace.delivery_report:
        return
    with transaction.atomic():
        current = Workspace.objects.lock(workspace.pk)
        # Outputs that arrived meanwhile have a delivery of their own coming.
        if OutputSet.objects.filter(workspace=current, revision=stored.revision).exists():
            current.delivery_report = report
            current.save(update_fields=["delivery_report"])
