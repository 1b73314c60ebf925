"""What a person does with a bulk action: asks for its preview, starts it, or stops it."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Invalid
from terrace.core.queue import Task, enqueue_on_commit
from terrace.fleet.bulk.module_versions import wanted_address
from terrace.fleet.bulk.specs import BulkChange
from terrace.fleet.models import BulkAction, BulkItem, Result, Stage
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace

MOST_WORKSPACES = 5000
# Of one person. A further one takes the place of the oldest.
MOST_PREVIEWS = 10
PREVIEW_KEPT, RESULTS_KEPT = timedelta(days=1), timedelta(days=30)
TOO_MANY = f"A bulk action takes at most {MOST_WORKSPACES:,} workspaces. Narrow the filter."


@transaction.atomic
def preview(change: BulkChange, workspaces: QuerySet[Workspace], *, acting_user: User) -> BulkAction:
    """The selection is fixed now: a workspace that matches the filter later is not part of it."""
    if change.module:
        wanted_address(change.module, change.version or "")
    chosen = Workspace.objects.visible_to(acting_user).filter(pk__in=workspaces.values("pk"))
    ids = list(chosen.order_by("tenant__name", "name").values_list("pk", flat=True)[: MOST_WORKSPACES + 1])
    if not 0 < len(ids) <= MOST_WORKSPACES:
        raise Invalid({"": TOO_MANY if ids else "No workspace is selected."})
    unstarted = BulkAction.objects.of(acting_user).filter(stage__in=[Stage.PREVIEWING, Stage.PREVIEWED])
    unstarted.filter(
        pk__in=list(unstarted.order_by("-created_at").values_list("pk", flat=True)[MOST_PREVIEWS - 1 :])
    ).delete()
    now = timezone.now()
    action = BulkAction.objects.create(
        user=acting_user, document=change.as_given(), advanced_at=now, expires_at=now + PREVIEW_KEPT
    )
    BulkItem.objects.bulk_create((BulkItem(action=action, workspace_id=pk) for pk in ids), batch_size=500)
    enqueue_on_commit(Task.ADVANCE_BULK_ACTION, action.id)
    return action


@transaction.atomic
def start(action: BulkAction, *, acting_user: User) -> BulkAction:
    """Starting it again does nothing."""
    now, row = timezone.now(), BulkAction.objects.of(acting_user).filter(pk=action.pk)
    if row.filter(stage=Stage.PREVIEWED).update(stage=Stage.RUNNING, advanced_at=now, expires_at=now + RESULTS_KEPT):
        _audit(action, "bulk.start", acting_user)
        enqueue_on_commit(Task.ADVANCE_BULK_ACTION, action.id)
    elif row.filter(stage__in=[Stage.PREVIEWING, Stage.PREVIEWED]).exists():
        raise Conflict("The preview is not complete. Read it, and then start the action.")
    return BulkAction.objects.find(acting_user, action.pk)


@transaction.atomic
def stop(action: BulkAction, *, acting_user: User) -> BulkAction:
    """What is done stays, and so do the runs that it queued."""
    row = BulkAction.objects.of(acting_user).filter(pk=action.pk)
    if row.filter(stage=Stage.RUNNING).update(stage=Stage.STOPPED):
        _audit(action, "bulk.stop", acting_user)
        action.items.filter(result=Result.PENDING).update(
            result=Result.SKIPPED, reason="You stopped the action first.", changes=[], effects=[]
        )
    elif row.filter(stage__in=[Stage.PREVIEWING, Stage.PREVIEWED]).exists():
        raise Conflict("The action has not been started.")
    return BulkAction.objects.find(acting_user, action.pk)


def _audit(action: BulkAction, name: str, acting_user: User) -> None:
    """Each tenant learns only its own count."""
    pending = action.visible_items.filter(result=Result.PENDING)
    counts = dict(pending.values_list("workspace__tenant").annotate(Count("pk")))
    for tenant in Tenant.objects.filter(pk__in=counts):
        tenant.audit(acting_user, name, tenant.name, deed=action.change.in_words(counts[tenant.pk]), id=str(action.id))
