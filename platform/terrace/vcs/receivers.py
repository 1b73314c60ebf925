"""How triggers answer changes in the layers below, inside those changes' transactions."""

from django.db.models import F, Q
from django.dispatch import receiver
from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.runs.models import Kind, Run, Trigger
from terrace.runs.signals import history_masked, run_ended, run_moved, source_fetched, wait_changed
from terrace.tenants.credentials import credential_saved
from terrace.tenants.models import Tenant
from terrace.vcs import pull_polling, pushes
from terrace.vcs.models import PullPlan, PullRequest, Subscription, TrackedRef, WatchedRepository
from terrace.workspaces.models import Workspace, spec_saved, workspace_deleting
from terrace.workspaces.remotes import Address, Remote

AWAITS_RUN = Q(is_settled=False, pull__merged_at__isnull=False)


@receiver(spec_saved)
def follow_source(workspace: Workspace, **_: object) -> None:
    _subscribe(workspace)
    _follow_pending_commit(workspace)


@receiver(workspace_deleting)
def unsubscribe(workspace: Workspace, **_: object) -> None:
    Subscription.objects.filter(workspace=workspace).delete()


@receiver(source_fetched)
def note_commit(run: Run, **_: object) -> None:
    pushes.note_fetch(run)
    _follow_pending_commit(run.workspace)


@receiver([run_moved, wait_changed, source_fetched])
def tell_merged_pull_requests(run: Run, **_: object) -> None:
    if run.kind == Kind.APPLY:
        _note_news(run.workspace, AWAITS_RUN)


@receiver(history_masked)
def mask_comments(workspace: Workspace, **_: object) -> None:
    _note_news(workspace, Q(shows_details=True) | Q(pull__is_open=True) | AWAITS_RUN)


@receiver(run_ended)
def continue_after_run(run: Run, **_: object) -> None:
    if run.trigger == Trigger.PULL_REQUEST:
        for pull_id in PullPlan.objects.filter(Q(run=run) | Q(recheck=run)).values_list("pull", flat=True):
            enqueue_on_commit(Task.PLAN_PULL_REQUEST, pull_id)
    else:
        _follow_pending_commit(run.workspace)


@receiver(credential_saved)
def try_again(tenant: Tenant, **_: object) -> None:
    for rows in (TrackedRef.objects, PullRequest.objects):
        rows.filter(tenant=tenant, failures__gt=0).update(due_at=timezone.now(), failures=0)
    # The credential may be for another service now, or have another token.
    tenant.watched_repositories.update(service="", answers={}, token_tried_at=None, limited_until=None)
    pull_polling.poll_soon(tenant.watched_repositories.all())


def _note_news(workspace: Workspace, which: Q) -> None:
    plans = workspace.pull_plans.filter(which, round=F("pull__round"))
    if workspace.document.get("git", {}).get("pullRequests") and plans.update(has_news=True):
        enqueue_on_commit(Task.REPORT_PULL_REQUESTS)


def _subscribe(workspace: Workspace) -> None:
    """Ties the workspace to the tracked ref of its source. Call under the tenant's lock and the workspace's."""
    if not workspace.document.keys() & {"git", "module"}:
        unsubscribe(workspace)
        return
    remote, tracked_ref = Remote.of(workspace.document), None
    if remote:
        repository = Address.parse(remote.url).repository
        tracked_ref, _ = TrackedRef.objects.get_or_create(
            tenant=workspace.tenant, url=remote.url, ref=remote.ref, defaults={"repository": repository}
        )
    subscription, is_new = Subscription.objects.get_or_create(
        workspace=workspace, defaults={"tracked_ref": tracked_ref}
    )
    if subscription.tracked_ref != tracked_ref:
        Subscription.objects.filter(pk=subscription.pk).update(
            tracked_ref=tracked_ref, seen=None, seen_at=timezone.now(), pending_commit="", path_check=None
        )
    if is_new or subscription.tracked_ref != tracked_ref:
        TrackedRef.objects.filter(tenant=workspace.tenant, subscriptions=None).delete()
        followed = workspace.tenant.tracked_refs.values("repository")
        workspace.tenant.watched_repositories.exclude(address__in=followed).delete()
    if tracked_ref and workspace.document.get("git", {}).get("pullRequests"):
        watched, _ = WatchedRepository.objects.get_or_create(tenant=workspace.tenant, address=tracked_ref.repository)
        pull_polling.poll_soon(WatchedRepository.objects.filter(pk=watched.pk))


def _follow_pending_commit(workspace: Workspace) -> None:
    if Subscription.objects.filter(workspace=workspace).exclude(pending_commit="").exists():
        enqueue_on_commit(Task.FOLLOW_PUSH, workspace.pk)
