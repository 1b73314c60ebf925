"""Compares workspaces with what was last written for them. It never calls the cluster."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from terrace.cluster import inventory
from terrace.cluster.client import TERRAFORMS
from terrace.cluster.delivery.outputs import delivery_fingerprint
from terrace.cluster.models import Placed
from terrace.cluster.resources.addresses import Address
from terrace.cluster.resources.projection import row_half
from terrace.core.queue import Task, enqueue_on_commit, redis_client
from terrace.outputs.models import OutputSet
from terrace.state_ops.adoption import STILL_LOOKING
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace

Repair = tuple[Task, str]

# The repairs of one resync. Tenants that have unsettled workspaces share them, but each gets a few.
REPAIRS, FEWEST_REPAIRS = 100, 5
# Most unsettled workspaces prove to be in line, since the task that followed their change did arrive.
BATCH, MOST_BATCHES = 100, 10
# The full comparison takes this many in each resync, and remembers the last.
IN_FULL = 100
CURSOR = "terrace:compared-up-to"


def settle(tenant: Tenant) -> None:
    """Longest waiting first. One that is out of line goes to the back, so it is tried again until it is in line."""
    unsettled = Workspace.objects.filter(unsettled_at__isnull=False)
    own = tenant.workspaces.filter(unsettled_at__isnull=False).defer("secrets").order_by("unsettled_at")
    repaired, share = set[UUID](), 0
    for _ in range(MOST_BATCHES):
        batch = list(own.exclude(pk__in=repaired)[:BATCH])
        if (needed := repairs_for(batch)) and not share:
            sharers = Tenant.objects.filter(Exists(unsettled.filter(tenant=OuterRef("pk")))).count()
            share = max(REPAIRS // max(sharers, 1), FEWEST_REPAIRS)
        chosen = set(list(needed)[: share - len(repaired)])
        _note(batch, in_line={workspace.id for workspace in batch} - needed.keys(), to_the_back=chosen)
        for pk in chosen:
            enqueue_on_commit(*needed[pk])
        repaired |= chosen
        if len(batch) < BATCH or (repaired and len(repaired) == share):
            return


def compare_next() -> None:
    """Finds what no write announces, such as a new public address or a release that words a status differently."""
    # From a random place, or a Redis that often restarts would keep the comparison from ever reaching the end.
    cursor = redis_client().get(CURSOR)
    after = UUID(cursor.decode()) if isinstance(cursor, bytes) else uuid4()
    workspaces = Workspace.objects.defer("secrets").prefetch_related("tenant")
    batch = list(workspaces.filter(pk__gt=after).order_by("pk")[:IN_FULL])
    redis_client().set(CURSOR, str(batch[-1].id if len(batch) == IN_FULL else UUID(int=0)))
    settled = [workspace for workspace in batch if workspace.unsettled_at is None]
    _note(settled, in_line=set(), to_the_back=set(repairs_for(settled)))


def repairs_for(workspaces: Sequence[Workspace]) -> dict[UUID, Repair]:
    """For those that are out of line, in their order."""
    ids = [workspace.id for workspace in workspaces]
    stored = OutputSet.objects.defer("document").in_bulk(ids)
    placed = defaultdict(list)
    for row in Placed.objects.filter(owner_id__in=ids):
        placed[row.owner_id].append(row)
    repairs: dict[UUID, Repair] = {}
    for workspace in workspaces:
        own = placed[workspace.id]
        if _awaits_work(workspace, own) or not _is_delivered(workspace, stored.get(workspace.id), own):
            repairs[workspace.id] = Task.RECONCILE_WORKSPACE, str(workspace.id)
        elif not workspace.deleted_at and not _is_reported(workspace):
            repairs[workspace.id] = Task.RECONCILE_RESOURCE, str(Address.of(workspace))
    return repairs


def _awaits_work(workspace: Workspace, placed: list[Placed]) -> bool:
    if workspace.deleted_at:
        # Its manifest may still have the finalizer, or its copy may still exist.
        return bool(workspace.resource_seen) or any(row.kind == TERRAFORMS.name for row in placed)
    return workspace.adoption in STILL_LOOKING or workspace.delivery_report.get("reason") in ("Pending", "ClusterError")


def _is_delivered(workspace: Workspace, outputs: OutputSet | None, placed: list[Placed]) -> bool:
    own = [row for row in placed if row.kind in inventory.OUTPUT_KINDS]
    if outputs is None or outputs.destroyed:
        return not own
    if workspace.deleted_at:
        return True
    wanted, granted = delivery_fingerprint(workspace, outputs.revision), workspace.tenant.spec.granted_namespaces
    has_every_target = {row.address for row in own} == {target.address for target in workspace.output_targets}
    return has_every_target and all(row.fingerprint == wanted and row.namespace in granted for row in own)


def _is_reported(workspace: Workspace) -> bool:
    """A refused manifest never is: what it lacks, such as a set or a grant, may have come since."""
    has_problem = workspace.manifest_problem or workspace.projection_problem
    return not has_problem and workspace.resource_seen.endswith(row_half(workspace))


def _note(compared: Sequence[Workspace], *, in_line: set[UUID], to_the_back: set[UUID]) -> None:
    """Passes over a row that has changed since it was read, or is locked. So it never waits, and loses no change."""
    if not (in_line or to_the_back):
        return
    as_read = {(workspace.id, workspace.unsettled_at) for workspace in compared}
    with transaction.atomic():
        free = Workspace.objects.select_for_update(no_key=True, skip_locked=True).filter(pk__in=in_line | to_the_back)
        unchanged = {pk for pk, _ in as_read.intersection(free.values_list("pk", "unsettled_at"))}
        Workspace.objects.filter(pk__in=in_line & unchanged).update(unsettled_at=None)
        Workspace.objects.filter(pk__in=to_the_back & unchanged).update(unsettled_at=timezone.now())
