"""Turns a report that a ref has moved into a run, if it concerns the workspace.

It is only a hint. Path checks and runs fetch the ref itself, so a late or repeated report never plans older code.
"""

import re
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from terrace.accounts.models import stand_in
from terrace.audit.models import SYSTEM
from terrace.core.queue import BATCH, FEW, Task, enqueue_on_commit
from terrace.runs.models import NOT_STARTED, Run, Status, Trigger
from terrace.runs.public import NewRun, draft_run, note_new_inputs, queue_automatically, submit_path_check
from terrace.vcs.models import Subscription, TrackedRef
from terrace.workspaces.models import Workspace
from terrace.workspaces.remotes import Remote


def spread_commit(tracked_ref: TrackedRef, commit: str, *, before: str, at: datetime) -> None:
    """A workspace that has seen no commit yet starts from `before`."""
    _update_each(tracked_ref.subscriptions.filter(seen=None), seen=before)
    behind = tracked_ref.subscriptions.filter(seen_at__lt=at).exclude(seen=commit).exclude(pending_commit=commit)
    if not (told := list(behind.values_list("pk", flat=True)[: FEW + 1]) if commit else []):
        return
    _update_each(behind, pending_commit=commit, pending_since=at)
    # Only now, so that no dependant acts before its upstream has the pending commit.
    if len(told) > FEW:
        enqueue_on_commit(Task.FOLLOW_PUSHES, tracked_ref.tenant_id)
    else:
        for pk in told:
            enqueue_on_commit(Task.FOLLOW_PUSH, pk)


def _update_each(rows: QuerySet[Subscription], **values: object) -> None:
    """The update must take a row out of `rows`. A poll never holds one row while it waits for another."""
    if not rows.exists():
        return
    with transaction.atomic():
        free = rows.select_for_update(skip_locked=True, of=["self"]).values("pk")
        Subscription.objects.filter(pk__in=free).update(**values)
    for pk in list(rows.values_list("pk", flat=True)):
        rows.filter(pk=pk).update(**values)


def follow_pushes(tenant_id: UUID | str) -> bool:
    """For a batch of the tenant's workspaces. Returns whether more may be left."""
    ready = ready_subscriptions().filter(workspace__tenant__pk=tenant_id)
    batch = list(ready.values_list("pk", flat=True)[:BATCH])
    for pk in batch:
        follow_push(pk)
    return len(batch) == BATCH


def ready_subscriptions() -> QuerySet[Subscription]:
    """With a pending commit to act on now. A run that has yet to fetch may make it old."""
    runs = Run.objects.pending().filter(workspace=OuterRef("workspace"))
    will_fetch = runs.filter(status__in=[*NOT_STARTED, Status.PLANNING], commit="")
    suspended = Workspace.objects.filter(pk=OuterRef("workspace"), document__suspend=True)
    live = Subscription.objects.exclude(pending_commit="").filter(
        workspace__deleted_at=None, workspace__deleting_at=None
    )
    return live.filter(
        Q(path_check=None) | Q(path_check__finished_at__isnull=False), ~Exists(will_fetch), ~Exists(suspended)
    )


def note_fetch(run: Run) -> None:
    """A partial run leaves the rest of its commit unplanned."""
    if run.plan_only or run.is_partial or not (subscription := _lock(Subscription.objects.all(), run.workspace_id)):
        return
    if not subscription.tracked_ref or Remote.of(run.inputs["source"]) != Remote(
        subscription.tracked_ref.url, subscription.tracked_ref.ref
    ):
        return
    if run.commit:
        subscription.path_check = None
        if subscription.seen != run.commit:
            subscription.changed_at = timezone.now()
        _advance(subscription, run.commit, run.started_at or run.created_at)
    elif subscription.seen is None:
        subscription.seen = ""
        subscription.save()


@transaction.atomic
def follow_push(workspace_id: UUID | str) -> None:
    if not ready_subscriptions().filter(workspace__pk=workspace_id).exists():
        return
    workspace = Workspace.objects.lock(workspace_id)
    subscription = _lock(ready_subscriptions(), workspace.pk)
    if subscription is None:
        return
    if path_check := subscription.path_check:
        subscription.path_check = None
        subscription.save()
        if path_check.inputs_revision == workspace.inputs_revision and path_check.status != Status.CANCELED:
            commit = path_check.commit or subscription.pending_commit
            _advance(subscription, commit, path_check.started_at or path_check.created_at)
            # A path check that failed leaves the question open, which only a plan settles.
            if path_check.status != Status.NO_CHANGES:
                _plan(workspace, subscription, commit)
        if subscription.pending_commit:
            enqueue_on_commit(Task.FOLLOW_PUSH, workspace.pk)
    elif subscription.seen and not workspace.spec.has_setup_script:
        subscription.path_check = submit_path_check(_draft(workspace), commit=subscription.seen)
        subscription.save()
    else:
        commit = subscription.pending_commit
        _advance(subscription, commit, timezone.now())
        _plan(workspace, subscription, commit)


def _lock(subscriptions: QuerySet[Subscription], workspace_id: UUID) -> Subscription | None:
    """Polls and webhooks write the pending commit without the workspace's lock."""
    return subscriptions.select_for_update(of=["self"]).filter(pk=workspace_id).first()


def _advance(subscription: Subscription, commit: str, at: datetime) -> None:
    subscription.seen, subscription.seen_at = commit, at
    if subscription.pending_commit == commit or subscription.pending_since <= at:
        subscription.pending_commit = ""
        # Dependants wait while there is a pending commit.
        enqueue_on_commit(Task.DISPATCH_RUNS, subscription.workspace.tenant_id)
    subscription.save()


def _draft(workspace: Workspace) -> Run:
    return draft_run(workspace, NewRun(), acting_user=stand_in(SYSTEM), trigger=Trigger.PUSH)


def _plan(workspace: Workspace, subscription: Subscription, commit: str) -> None:
    note_new_inputs(workspace)
    subscription.changed_at = timezone.now()
    subscription.save(update_fields=["changed_at"])
    # A run that has fetched this commit is not stale.
    workspace.runs.pending().filter(commit=commit, inputs_revision=workspace.inputs_revision - 1).update(
        inputs_revision=workspace.inputs_revision
    )
    message = f"A push changed the code to {commit[:10]}."
    queue_automatically(workspace, Trigger.PUSH, message, link=_page_of(subscription.tracked_ref, commit))


def _page_of(tracked_ref: TrackedRef | None, commit: str) -> str:
    """GitHub, GitLab and Gitea all have it there."""
    url = re.sub("(?<=://)[^/]*@", "", tracked_ref.url) if tracked_ref else ""
    page = tracked_ref and (tracked_ref.page or (url.startswith("https://") and url.rstrip("/").removesuffix(".git")))
    return f"{page}/commit/{commit}" if page else ""
