"""The worker's side of a bulk action. The preview is the change itself, made and then undone.

An item's result is written by a conditional UPDATE, in the transaction of its change. So a crash loses nothing, and
neither a second worker nor a repeated message makes a change twice.
"""

import logging
import time
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.db.connection import undone_if
from terrace.core.errors import Conflict, Refusal
from terrace.core.queue import Task, enqueue_on_commit
from terrace.fleet.bulk.deeds import carry_out
from terrace.fleet.models import DUE, BulkAction, BulkItem, Result, Stage
from terrace.tenants.models import Role, Tenant
from terrace.workspaces.models import Workspace

logger = logging.getLogger(__name__)

# A batch ends at either, and the next one queues behind other tasks.
BATCH, BATCH_SECONDS = 25, 2
STALLED = timedelta(seconds=20)
NEXT: dict[str, Stage] = {Stage.PREVIEWING: Stage.PREVIEWED, Stage.RUNNING: Stage.FINISHED}
CHANGED = "It changed after the preview, so it was left alone."
BROKE = "Terrace met an error, and left the workspace alone. The worker's log has the details."


def advance(action_id: UUID | str) -> None:
    if not (action := BulkAction.objects.filter(pk=action_id, stage__in=DUE).first()):
        return
    due, deadline = action.items.filter(result=DUE[action.stage]), time.monotonic() + BATCH_SECONDS
    for item in due.order_by("id")[:BATCH]:
        if not _settle(action, item):
            # It was stopped, or another worker is at it and goes on.
            return
        if time.monotonic() > deadline:
            break
    row = BulkAction.objects.filter(pk=action.pk, stage=action.stage)
    if due.exists():
        row.update(advanced_at=timezone.now())
        enqueue_on_commit(Task.ADVANCE_BULK_ACTION, action.id)
    else:
        row.update(stage=NEXT[action.stage])


def resync() -> None:
    """Takes up what a crash or a lost message has left, and removes what has expired."""
    now = timezone.now()
    for pk in BulkAction.objects.filter(stage__in=DUE, advanced_at__lt=now - STALLED).values_list("pk", flat=True):
        BulkAction.objects.filter(pk=pk).update(advanced_at=now)
        enqueue_on_commit(Task.ADVANCE_BULK_ACTION, pk, expires=settings.SWEEP_SECONDS)
    for pk in BulkAction.objects.filter(expires_at__lt=now).values_list("pk", flat=True)[:BATCH]:
        BulkAction.objects.filter(pk=pk, expires_at__lt=now).delete()


@transaction.atomic
def _settle(action: BulkAction, item: BulkItem) -> bool:
    """False if the item was no longer due, in which case nothing is changed."""
    nothing: dict[str, Any] = {"changes": [], "effects": []}
    try:
        with undone_if(action.stage == Stage.PREVIEWING):
            fields = _attempt(action, item)
    except Refusal as refusal:
        fields = nothing | {"result": Result.SKIPPED, "reason": refusal.detail}
    except (InterfaceError, OperationalError):
        # The database's trouble is not this workspace's. The resync tries again.
        raise
    except Exception:
        logger.exception("Bulk action %s failed for workspace %s", action.id, item.workspace_id)
        fields = nothing | {"result": Result.FAILED, "reason": BROKE}
    was_due = BulkItem.objects.filter(pk=item.pk, result=item.result).update(**fields)
    transaction.set_rollback(not was_due)
    return bool(was_due)


def _attempt(action: BulkAction, item: BulkItem) -> dict[str, Any]:
    # Afresh each time, for the rights that the person has now.
    user = User.objects.filter(pk=action.user_id).first()
    tenant = Tenant.objects.filter(workspaces=item.workspace_id).first()
    if not (user and tenant):
        raise Conflict("The workspace was deleted.")
    tenant.require(user, Role.EDITOR, "do this")
    Tenant.objects.lock(tenant.pk)
    workspace = Workspace.objects.lock_live(item.workspace_id)
    is_preview = action.stage == Stage.PREVIEWING
    if not is_preview and workspace.generation != item.generation:
        raise Conflict(CHANGED)
    outcome = carry_out(action.change, workspace, user)
    if is_preview:
        shown = {"generation": workspace.generation, "changes": outcome.changes, "effects": outcome.effects}
        return {"result": Result.PENDING, **shown}
    if unseen := [effect for effect in outcome.effects if effect not in item.effects]:
        raise Conflict(f"{CHANGED} The preview did not say: {' '.join(unseen)}")
    return {"result": Result.DONE, "effects": outcome.effects, "run_id": outcome.run_id}
