"""Changes that reach many workspaces of a tenant.

The request does only what safety needs at once, in one statement, and stores a `FanOut`. The worker does the rest in
batches, and each workspace in a transaction of its own, so that no lock and no thread is held for long.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet, Value

from terrace.accounts.models import User
from terrace.core.db.expressions import WithKey
from terrace.core.db.lock_waits import holding_nobody_up
from terrace.core.queue import BATCH, FEW, Task, enqueue_on_commit
from terrace.runs.actions import recount_approvals
from terrace.runs.gates.inbox import WAITING
from terrace.runs.models import Run
from terrace.runs.queueing import follow_set_edits
from terrace.runs.readiness import AFTER_NEW_INPUTS
from terrace.tenants.models import Tenant
from terrace.workspaces.models import FanOut, Workspace

logger = logging.getLogger(__name__)

# SQLite limits the parameters of a statement.
NAMES_PER_STATEMENT = 10_000
HAS_WAITING_PLAN = Q(pk__in=Run.objects.filter(WAITING).values("workspace"))


def set_edited(
    tenant: Tenant, names: Sequence[str], secrets: Collection[str], acting_user: User, *, reaches_all: bool
) -> None:
    """Changes the inputs of the named workspaces. Call under the tenant's lock.

    Their plans are stale, they are not ready, and the user is an author, from the moment that this commits.
    """
    if not names:
        return
    author, revision = acting_user.username, F("inputs_revision") + 1
    edit = FanOut.objects.create(tenant=tenant, kind=FanOut.Kind.SET_EDIT, secrets=sorted(secrets))
    live = Workspace.objects.live().filter(tenant=tenant)
    parts = (names[at : at + NAMES_PER_STATEMENT] for at in range(0, len(names), NAMES_PER_STATEMENT))
    selections = [live] if reaches_all else [live.filter(name__in=part) for part in parts]
    # What `note_new_inputs` does to one workspace.
    new_inputs = {
        "inputs_revision": revision,
        "authors": WithKey("authors", author, revision),
        "readiness": AFTER_NEW_INPUTS,
        "set_edits": WithKey("set_edits", str(edit.pk), Value(author)),
    }
    holding_nobody_up(lambda: [rows.update(**new_inputs) for rows in selections])
    if len(names) > FEW:
        enqueue_on_commit(Task.FAN_OUT, tenant.id)
        return
    for pk in list(live.filter(name__in=names).values_list("pk", flat=True)):
        _follow(pk)
    edit.delete()


def recount_tenant(tenant: Tenant) -> None:
    """After a change of roles or rules. Only the waiting plans' messages are behind: each decision counts afresh."""
    waiting = Run.objects.filter(WAITING, workspace__tenant=tenant)
    if waiting[: FEW + 1].count() <= FEW:
        recount_approvals(waiting)
    else:
        FanOut.objects.create(tenant=tenant, kind=FanOut.Kind.RECOUNT)
        enqueue_on_commit(Task.FAN_OUT, tenant.id)


def take_batch(tenant_id: UUID | str) -> bool:
    """Returns whether to go on at once. Safe to repeat, and to stop at any point."""
    # A workspace that always fails must hold up no later change.
    fan_outs = FanOut.objects.filter(tenant__pk=tenant_id).defer("secrets").order_by("failures", "pk")
    if not (fan_out := fan_outs.first()):
        return False
    is_edit, row = fan_out.kind == FanOut.Kind.SET_EDIT, FanOut.objects.filter(pk=fan_out.pk)
    if not (is_edit or fan_out.reached):
        # This pass begins after all of them, so it stands for all. Only later ones go, or two workers could each drop
        # the other's.
        fan_outs.filter(kind=fan_out.kind, pk__gt=fan_out.pk).delete()
    due = _due(fan_out)
    # Lists offer a waiting plan for review until it is superseded, so those go first.
    first = list(due.filter(HAS_WAITING_PLAN).values_list("pk", flat=True)[:BATCH]) if is_edit else []
    if first and all(_attempt(_follow, pk) for pk in first):
        return True
    batch = list(due.filter(name__gt=fan_out.reached).order_by("name").values_list("pk", "name")[:BATCH])
    succeeded = [_attempt(_follow if is_edit else _recount, pk) for pk, _ in batch]
    if not (is_edit or all(succeeded)):
        row.update(failures=F("failures") + 1)
        return False
    if len(batch) == BATCH:
        row.update(reached=batch[-1][1])
    elif is_edit and due.exists():
        row.update(reached="", failures=F("failures") + 1)
    else:
        row.delete()
    # What has failed is left to the resync.
    return len(batch) == BATCH or fan_outs.filter(failures=0).exists()


def _due(fan_out: FanOut) -> QuerySet[Workspace]:
    own = Workspace.objects.filter(tenant=fan_out.tenant_id)
    if fan_out.kind == FanOut.Kind.SET_EDIT:
        return own.filter(set_edits__has_key=str(fan_out.pk))
    return own.filter(HAS_WAITING_PLAN)


def _attempt(work: Callable[[UUID], None], workspace_id: UUID) -> bool:
    try:
        work(workspace_id)
    except Exception:
        logger.exception("The workspace %s could not follow a change of its tenant.", workspace_id)
        return False
    return True


@transaction.atomic
def _follow(workspace_id: UUID) -> None:
    follow_set_edits(Workspace.objects.lock(workspace_id))


def _recount(workspace_id: UUID) -> None:
    recount_approvals(Run.objects.filter(workspace=workspace_id))
