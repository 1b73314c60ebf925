"""Brings one custom resource and its row into agreement, whichever of the two is the owner."""

from contextlib import suppress

from terrace.cluster import inventory, manifests
from terrace.cluster.client import TERRAFORMS, ClusterError, Object
from terrace.cluster.jobs.executor import remove_jobs
from terrace.cluster.labels import TENANT_LABEL
from terrace.cluster.models import Placed
from terrace.cluster.resources import finalizers, intake
from terrace.cluster.resources.addresses import Address, Row
from terrace.cluster.resources.projection import project, report, status_of
from terrace.cluster.resources.statuses import emit, write_refusal, write_status
from terrace.cluster.resources.tenant_entries import sync_entries
from terrace.core.errors import Refusal
from terrace.core.queue import one_at_a_time
from terrace.tenants.models import Tenant
from terrace.tenants.ownership import DELETION_HELD
from terrace.workspaces.models import Workspace

UNCLAIMED = "No tenant has this namespace in its runNamespaces, so Terrace leaves the resource alone."
STRAY_COPY = f"This is a copy that Terrace wrote of something else. To make it a manifest, remove {TENANT_LABEL}."


def reconcile_resource(address: Address) -> None:
    with one_at_a_time(address):
        row = address.row()
        copies = Placed.objects.filter(kind=address.kind.name, namespace=address.namespace, name=address.name)
        for placed in copies.exclude(owner_id=row.id) if row and not row.manifest_uid else copies:
            withdraw(placed)
        if row and not row.manifest_uid:
            project(row)
        elif live := address.read():
            _follow(address, row, live)
        elif row:
            _lose(row)


def withdraw(placed: Placed) -> None:
    if placed.kind == TERRAFORMS.name and not Workspace.objects.live().filter(pk=placed.owner_id).exists():
        remove_jobs(placed.namespace, placed.owner_id, placed.tenant_id)
    inventory.remove(placed)


def _follow(address: Address, row: Row | None, live: Object) -> None:
    tenant, is_known = address.tenant(), row is not None and row.manifest_uid == live["metadata"]["uid"]
    if address.namespace and tenant is None:
        _leave_alone(live)
    elif "deletionTimestamp" in live["metadata"]:
        _let_go(address, row if is_known else None, live)
    elif manifests.is_copy(live) and not is_known:
        # Read as a manifest, it would have neither its state nor its sensitive values.
        if not live.get("status"):
            write_refusal(live, "Copy", STRAY_COPY)
    else:
        _take_in(address, live)


def _leave_alone(live: Object) -> None:
    """kuptan's operator uses the same finalizer, so only the status tells that one is Terrace's."""
    if live.get("status", {}).get("managedBy") == "manifest":
        # Its tenant was deleted, which left nothing in its state.
        if "deletionTimestamp" not in live["metadata"]:
            live = write_refusal(live, "NoTenant", UNCLAIMED)
        finalizers.release(live)
    elif "deletionTimestamp" not in live["metadata"] and not manifests.is_copy(live):
        emit(live, "NoTenant", UNCLAIMED, warning=True, once=True)


def _take_in(address: Address, live: Object) -> None:
    problem = None
    try:
        intake.accept(address, live)
    except Refusal as refusal:
        problem = {"reason": "Invalid", "message": refusal.detail[:2000]}
    row = address.row()
    if row and row.manifest_uid:
        intake.note_problem(row, problem)
        if isinstance(row, Tenant):
            sync_entries(row)
        report(row, finalizers.hold(live) if row.manifest_uid == live["metadata"]["uid"] else live)
    elif problem:
        write_refusal(live, **problem)


def _let_go(address: Address, row: Row | None, live: Object) -> None:
    if finalizers.is_swept_away(live):
        # At once: nothing can run in a terminating namespace, so a wait could last for ever.
        finalizers.release(live)
        if row:
            _lose(row)
        return
    if row:
        try:
            intake.delete(address, row, live)
        except Refusal as refusal:
            intake.note_problem(row, {"reason": DELETION_HELD, "message": refusal.detail[:2000]})
        if staying := address.row():
            report(staying, live)
            return
    gone = Workspace.objects.filter(namespace=address.namespace, manifest_uid=live["metadata"]["uid"]).first()
    if gone and finalizers.FINALIZER in live["metadata"].get("finalizers", []):
        remove_jobs(gone.namespace, gone.id, gone.tenant_id)
        live = write_status(live, status_of(gone))
    finalizers.release(live)


def _lose(row: Row) -> None:
    intake.lose(row)
    if isinstance(row, Workspace) and not Workspace.objects.live().filter(pk=row.pk).exists():
        # A terminating namespace refuses the binding, and removes the Jobs itself.
        with suppress(ClusterError):
            remove_jobs(row.namespace, row.id, row.tenant_id)
