"""Finds the runs that carry a merged pull request, and compares their plans with the one that was reviewed."""

from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from terrace.core.schema import Reply
from terrace.runs.models import NOT_STARTED, SEALED, Kind, Run, Status, Trigger
from terrace.runs.public import Comparison, ComparisonResult, Difference, compare_plans, differences_in
from terrace.vcs.models import MergedRun, PullPlan, PullRequest, Verdict
from terrace.vcs.providers.services import GitHub
from terrace.vcs.pull_requests import make_report_due

# The time of a merge is by the service's clock.
SKEW = timedelta(minutes=5)


class MergedPullRequest(Reply):
    number: int
    url: str
    title: str
    reviewed_run: UUID | None
    """The last run that planned it. Null if none made a plan."""
    reviewed_earlier_commit: bool
    """That plan is not of the pull request's last commit."""


class MergedPullRequests(Reply):
    results: list[MergedPullRequest]
    comparison: ComparisonResult | None
    """Of this run's plan with the reviewed ones together. `same_where_visible`: they have sensitive values, which
    were not compared. Null while there is nothing to compare."""
    difference_count: int
    differences: list[Difference]
    """The first 50, destructive ones first."""


def merged_into(run: Run) -> MergedPullRequests:
    links = list(run.merges.select_related("pull").order_by("pull__number")) if run.kind == Kind.APPLY else []
    comparison = comparison_of(links[0]) if links else None
    return MergedPullRequests(
        results=[
            MergedPullRequest(
                number=link.pull.number,
                url=link.pull.page,
                title=link.pull.title,
                reviewed_run=link.reviewed_id,
                reviewed_earlier_commit=link.is_stale,
            )
            for link in links
        ],
        comparison=comparison.result if comparison else None,
        difference_count=comparison.count if comparison else 0,
        differences=differences_in(comparison) if comparison else [],
    )


def comparison_of(link: MergedRun) -> Comparison | None:
    return Comparison.model_validate(link.comparison) if link.comparison else None


def is_affected(plan: PullPlan) -> bool:
    """Whether a path check found so. The pull request may have been merged before that."""
    has_plan = plan.run is not None and not plan.run.is_path_check and not plan.is_forced
    return has_plan or plan.verdict in (Verdict.CONFLICT, Verdict.SUSPENDED, Verdict.UNFIT)


def follow_merge(pull: PullRequest, plans: list[PullPlan], service: GitHub) -> None:
    """`plans` are those of the last round."""

    def carries(run: Run) -> bool:
        if not run.commit:
            # It has yet to fetch the branch, could not, or leaves that to a script.
            return run.status in NOT_STARTED or bool(
                pull.merged_at and pull.merged_at <= (run.started_at or run.created_at)
            )
        if run.commit != pull.merge_commit and run.commit not in pull.ancestry:
            pull.ancestry[run.commit] = service.contains(run.commit, pull.merge_commit)
            PullRequest.objects.filter(pk=pull.pk).update(ancestry=pull.ancestry)
        return bool(pull.ancestry.get(run.commit, True))

    for plan in plans:
        if not plan.is_settled and _follow(pull, plan, carries):
            PullPlan.objects.filter(pk=plan.pk).update(is_settled=True)
    uncompared = pull.merged_runs.filter(comparison__isnull=True).exclude(run__changes=None)
    for run in Run.objects.filter(pk__in=uncompared.values("run")).defer(*SEALED):
        _compare(run)


def _follow(pull: PullRequest, plan: PullPlan, carries: Callable[[Run], bool]) -> bool:
    """Returns whether that is the end: every run carries the change, until one has brought the workspace in line."""
    assert pull.merged_at
    if plan.verdict == Verdict.UNAFFECTED and plan.head == pull.merged_head:
        return True
    linked = set(pull.merged_runs.filter(run__workspace=plan.workspace_id).values_list("run", flat=True))
    runs = plan.workspace.runs.filter(kind=Kind.APPLY, deleting=False, refresh_only=False).defer(*SEALED)
    runs = runs if plan.workspace.spec.destroy else runs.filter(destroy=False)
    for run in runs.filter(Q(finished_at=None) | Q(finished_at__gt=pull.merged_at - SKEW)).order_by("number"):
        if run.pk not in linked:
            if not carries(run):
                continue
            is_its_push = run.trigger == Trigger.PUSH and (
                run.commit == pull.merge_commit or run.link.endswith(pull.merge_commit)
            )
            if linked or is_affected(plan) or is_its_push:
                _link(pull, run)
                linked.add(run.pk)
        if run.is_complete:
            return True
    return False


def _link(pull: PullRequest, run: Run) -> None:
    """A merge queue's runs have the same link, and commits of their own."""
    planned = run.workspace.runs.filter(
        trigger=Trigger.PULL_REQUEST,
        link=pull.page,
        commit__in=pull.plans.filter(workspace=run.workspace_id).values("head"),
        status__in=[Status.PLANNED, Status.FAILED],
    )
    reviewed = planned.exclude(changes=None).defer(*SEALED).order_by("number").last()
    with transaction.atomic():
        run = Run.objects.lock(run.pk)
        facts = {"reviewed": reviewed, "is_stale": bool(reviewed and reviewed.commit != pull.merged_head)}
        MergedRun.objects.get_or_create(pull=pull, run=run, defaults=facts)
        _store(run, None)


def _compare(run: Run) -> None:
    """Outside the lock. Whoever links a further pull request meanwhile compares again."""
    links = dict(run.merges.values_list("pk", "reviewed"))
    if not (reviewed := list(Run.objects.filter(pk__in=links.values()).defer(*SEALED).order_by("number"))):
        return
    comparison = compare_plans(run, reviewed)
    with transaction.atomic():
        run = Run.objects.lock(run.pk)
        if run.merges.count() == len(links):
            _store(run, comparison)


def _store(run: Run, comparison: Comparison | None) -> None:
    run.merges.update(comparison=comparison.as_json() if comparison else None)
    run.note_change()
    for pull_id in run.merges.order_by("pull").values_list("pull", flat=True):
        make_report_due(pull_id)
