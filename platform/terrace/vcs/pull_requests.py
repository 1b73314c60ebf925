"""Keeps the row of each pull request as the service's API describes it."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.vcs.models import Command, PullPlan, PullRequest, Verdict, WatchedRepository
from terrace.vcs.providers.payloads import Merge, Proposal
from terrace.workspaces.models import Workspace
from terrace.workspaces.remotes import stands_for

KEEP_CLOSED = timedelta(days=30)


def asking() -> QuerySet[Workspace]:
    return Workspace.objects.live().filter(deleting_at=None, document__git__pullRequests=True)


def followers(tenant_id: UUID, repositories: list[str], target: str, *, is_default: bool, **among: UUID) -> set[UUID]:
    """The workspaces that want a plan of each pull request into that branch."""
    found = asking().filter(tenant=tenant_id, subscription__tracked_ref__repository__in=repositories, **among)
    refs = found.values_list("pk", "subscription__tracked_ref__ref")
    return {pk for pk, ref in refs if stands_for(ref, f"refs/heads/{target}", is_default=is_default)}


def concerned(pull: PullRequest, **among: UUID) -> set[UUID]:
    if not (pull.is_open and pull.base):
        return set()
    return followers(pull.tenant_id, pull.repositories, pull.target, is_default=pull.targets_default, **among)


def pulls_of(watched: WatchedRepository) -> QuerySet[PullRequest]:
    return PullRequest.objects.filter(tenant=watched.tenant_id, site=watched.site, project=watched.project)


@transaction.atomic
def note_open(
    watched: WatchedRepository, proposal: Proposal, base: str, *, is_default: bool, at: datetime
) -> PullRequest:
    key = {"tenant": watched.tenant, "site": watched.site, "project": watched.project, "number": proposal.number}
    pull, _ = PullRequest.objects.select_for_update(no_key=True).get_or_create(
        **key, queue_branch=proposal.branch if proposal.is_queued else "", defaults={"updated_at": at}
    )
    if pull.base and pull.updated_at > at:
        return pull
    is_new_round = not (pull.is_open and pull.base) or (proposal.head, proposal.target) != (pull.head, pull.target)
    has_new_base = base != pull.base
    if is_new_round:
        pull.round, pull.head, pull.target, pull.failures = pull.round + 1, proposal.head, proposal.target, 0
    if not pull.is_open:
        pull.last_comment_id = None
    pull.service, pull.repositories, pull.targets_default = watched.service, watched.spellings, is_default
    pull.branch, pull.page, pull.title = proposal.branch, proposal.page, proposal.title
    pull.is_open, pull.updated_at, pull.base = True, at, base
    planned = pull.plans.filter(round=pull.round).values_list("workspace", flat=True)
    if is_new_round or concerned(pull).difference(planned):
        pull.unplanned = (pull.unplanned or 0) + 1
    if pull.unplanned or has_new_base:
        enqueue_on_commit(Task.PLAN_PULL_REQUEST, pull.pk)
    pull.save()
    return pull


def note_closed(pull: PullRequest, merge: Merge | None, *, at: datetime) -> None:
    """Also for one that now goes into a branch that no workspace follows."""
    row = PullRequest.objects.filter(pk=pull.pk, is_open=True, round=pull.round)
    merged = {}
    if merge and merge.target == pull.target:
        merged = {"merge_commit": merge.commit, "merged_head": merge.head or pull.head, "merged_at": merge.at}
    if row.update(is_open=False, updated_at=at, unplanned=Coalesce(F("unplanned"), 0) + 1, **merged):
        enqueue_on_commit(Task.PLAN_PULL_REQUEST, pull.pk)


def make_report_due(pull_id: UUID) -> None:
    """A report that is under way, or backs off, keeps its time."""
    due_at = Coalesce("due_at", Value(timezone.now()))
    PullRequest.objects.filter(pk=pull_id).update(revision=F("revision") + 1, due_at=due_at)
    enqueue_on_commit(Task.REPORT_PULL_REQUESTS)


def forget_old_plans(watched: WatchedRepository) -> None:
    """A monorepo has one for each workspace and commit. The runs stay, and so does what marks the comment."""
    closed = pulls_of(watched).filter(is_open=False, due_at=None, updated_at__lt=timezone.now() - KEEP_CLOSED)
    plans = PullPlan.objects.filter(pull__in=closed).exclude(verdict=Verdict.PENDING)
    # A comment with details may have to be written again without them.
    detailed = PullPlan.objects.filter(shows_details=True).values("pull")
    plans.filter(Q(verdict=Verdict.UNAFFECTED, shows_details=False) | ~Q(pull__in=detailed)).delete()
    Command.objects.filter(pull__in=closed).delete()
    closed.exclude(queue_branch="").delete()
