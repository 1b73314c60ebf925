"""Writes deliveries inside the transaction of their event, under the workspace's lock."""

from django.dispatch import receiver

from terrace.core.queue import Task, enqueue_on_commit
from terrace.notifications import payloads
from terrace.notifications.models import Channel, Delivery, FailingCheck
from terrace.runs.models import Kind, PolicyWait, Run, Status
from terrace.runs.signals import drift_found, run_moved, wait_changed
from terrace.workspaces.models import Workspace, workspace_deleting

NOTIFIED = (Status.NEEDS_APPROVAL, Status.FAILED, Status.INTERRUPTED, Status.APPLIED)


@receiver(run_moved)
def tell_of_run(run: Run, **_: object) -> None:
    told = FailingCheck.objects.filter(workspace=run.workspace)
    # After either, the status no longer says that the check fails.
    if (run.kind == Kind.DRIFT_CHECK and run.status == Status.PLANNED) or run.is_complete:
        told.delete()
    is_at_prompt = run.status == Status.NEEDS_APPROVAL and run.awaits_confirmation
    if not (run.plan_only or is_at_prompt) and run.status in NOTIFIED:
        _tell(str(run.status), run)
    elif run.kind == Kind.DRIFT_CHECK and run.status == Status.FAILED and not told.exists() and _tell("failed", run):
        FailingCheck.objects.create(workspace=run.workspace)


@receiver(wait_changed)
def tell_of_other_need(run: Run, **_: object) -> None:
    """Whoever was told of an override has yet to hear that an approval is due, and the reverse.

    Nobody was told of a run that has just been confirmed.
    """
    if run.policy_wait == PolicyWait.VERDICT or run.awaits_confirmation:
        return
    event = str(Status.NEEDS_APPROVAL)
    recent = Delivery.objects.filter(channel__tenant=run.workspace.tenant_id, created_at__gte=run.created_at)
    last = recent.filter(event=event, payload__data__run__id=str(run.id)).order_by("created_at").last()
    if not last or last.payload["data"]["run"].get("needsOverride", False) != run.needs_override:
        _tell(event, run)


@receiver(workspace_deleting)
def forget_failing_check(workspace: Workspace, **_: object) -> None:
    FailingCheck.objects.filter(workspace=workspace).delete()


@receiver(drift_found)
def tell_of_drift(run: Run, **_: object) -> None:
    _tell("drifted", run)


def _tell(event: str, run: Run) -> bool:
    channels = Channel.objects.filter(tenant=run.workspace.tenant_id).only("document")
    if listeners := [channel for channel in channels if channel.wants(event, run.workspace)]:
        payload = payloads.of_run(event, run)
        Delivery.objects.bulk_create(Delivery(channel=channel, event=event, payload=payload) for channel in listeners)
        enqueue_on_commit(Task.RESYNC_NOTIFICATIONS)
    return bool(listeners)
