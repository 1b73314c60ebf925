"""Gives each workspace that asks for it a plan of a pull request's merge with its base, and keeps that current."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from terrace.accounts.models import stand_in
from terrace.audit.models import SYSTEM
from terrace.core.queue import Task, enqueue_on_commit
from terrace.runs.models import NOT_STARTED, Run, Status, Trigger
from terrace.runs.public import NewRun, draft_run, end_canceled, submit, submit_path_check
from terrace.vcs.models import MOST_RECHECKS, PullPlan, PullRequest, Verdict
from terrace.vcs.pull_requests import concerned
from terrace.workspaces.models import Workspace

VERDICTS: dict[str, Verdict] = {Status.PLANNED: Verdict.PLANNED, Status.FAILED: Verdict.FAILED}
USUAL_POLL_SECONDS, LONGEST_PAUSE = 60, timedelta(hours=1)


def moved_plans() -> QuerySet[PullPlan]:
    is_held = Q(run__status__in=NOT_STARTED, workspace__document__suspend=True)
    return PullPlan.objects.filter(Q(run=None) | Q(run__finished_at__isnull=False) | is_held, verdict=Verdict.PENDING)


def plans_to_revisit() -> QuerySet[PullPlan]:
    """Those that have a verdict, and something to do about it now."""
    is_due = Q(recheck=None, not_before__lte=timezone.now(), rechecks__lt=MOST_RECHECKS)
    is_held = Q(recheck__status__in=NOT_STARTED, workspace__document__suspend=True)
    can_go_on = Q(is_outdated=True) & (is_due | is_held | Q(recheck__finished_at__isnull=False))
    is_suspended = Q(workspace__in=Workspace.objects.filter(document__suspend=True))
    has_resumed = Q(verdict=Verdict.SUSPENDED) & ~is_suspended
    return _current_plans().filter(can_go_on | has_resumed | (Q(is_outdated=False) & _is_behind()))


def plan_pull_request(pull_id: UUID | str) -> None:
    if (pull := PullRequest.objects.filter(pk=pull_id).first()) is None:
        return
    if pull.unplanned:
        unsettled = pull.plans.filter(Q(verdict=Verdict.PENDING) | Q(is_outdated=True))
        workspaces = concerned(pull).union(unsettled.values_list("workspace", flat=True))
    else:
        due = (plans.filter(pull=pull) for plans in (moved_plans(), plans_to_revisit()))
        workspaces = {pk for plans in due for pk in plans.values_list("workspace", flat=True)}
    for workspace_id in sorted(workspaces):
        _update(pull.pk, workspace_id)
    if pull.unplanned:
        same = PullRequest.objects.filter(pk=pull.pk, unplanned=pull.unplanned, round=pull.round, is_open=pull.is_open)
        with transaction.atomic():
            if same.update(unplanned=None):
                _make_report_due(pull)


def _current_plans() -> QuerySet[PullPlan]:
    return PullPlan.objects.filter(pull__is_open=True, round=F("pull__round"))


def _is_behind() -> Q:
    """A workspace comes to use a pull request's files only by a push that concerns it, which saves most checks."""
    has_changed = Q(verdict=Verdict.UNAFFECTED, workspace__subscription__changed_at__gt=F("base_at"))
    return ~Q(base=F("pull__base")) & (Q(verdict__in=[Verdict.PLANNED, Verdict.FAILED, Verdict.CONFLICT]) | has_changed)


@transaction.atomic
def _update(pull_id: UUID, workspace_id: UUID) -> None:
    workspace = Workspace.objects.lock(workspace_id)
    pull = PullRequest.objects.get(pk=pull_id)
    is_wanted, plans = bool(concerned(pull, pk=workspace_id)), pull.plans.filter(workspace=workspace)
    if is_wanted:
        plans.get_or_create(pull=pull, workspace=workspace, round=pull.round, defaults={"head": pull.head})
    for plan in plans.filter(Q(round=pull.round) | Q(verdict=Verdict.PENDING) | Q(is_outdated=True)):
        if is_wanted and plan.round == pull.round:
            _advance(plan, pull, workspace)
        else:
            _give_up(plan, pull)
    _make_report_due(pull)


def _advance(plan: PullPlan, pull: PullRequest, workspace: Workspace) -> None:
    if plan.verdict == Verdict.SUSPENDED and not workspace.is_suspended:
        plan.verdict, plan.run = Verdict.PENDING, None
    if plan.recheck:
        _follow_recheck(plan, plan.recheck, workspace)
    if plan.verdict == Verdict.PENDING:
        _follow_run(plan, pull, workspace)
    _save(plan)
    # In the same transaction, so that a verdict that is old already is never reported.
    plan.is_outdated = _current_plans().filter(_is_behind(), pk=plan.pk).exists() or bool(plan.recheck)
    if plan.is_outdated and not plan.recheck and plan.not_before <= timezone.now() and plan.rechecks < MOST_RECHECKS:
        _start_recheck(plan, pull, workspace)
    _save(plan)


def _follow_run(plan: PullPlan, pull: PullRequest, workspace: Workspace) -> None:
    run = plan.run
    if run and run.status in NOT_STARTED and workspace.is_suspended:
        _cancel(run, "The workspace was suspended.")
        plan.verdict = Verdict.SUSPENDED
    elif run and not run.is_final:
        return
    elif run and not run.is_path_check:
        plan.verdict = VERDICTS.get(run.status, Verdict.CANCELED)
    elif run and run.status == Status.NO_CHANGES:
        plan.verdict = Verdict.UNAFFECTED
    elif run and run.conflicts:
        plan.verdict, plan.conflicts = Verdict.CONFLICT, run.conflicts
    elif workspace.is_suspended:
        plan.verdict = Verdict.SUSPENDED
    elif workspace.spec.has_setup_script:
        plan.verdict = Verdict.UNFIT
    elif run:
        plan.run = submit(_draft(pull, workspace, plan.base), acting_user=stand_in(SYSTEM))
    else:
        plan.base, plan.base_at = pull.base, pull.updated_at
        plan.run = submit_path_check(_draft(pull, workspace, pull.base), commit=pull.base)


def _start_recheck(plan: PullPlan, pull: PullRequest, workspace: Workspace) -> None:
    """The longer a pull request has had no push, the more seldom, so that forgotten ones cost little."""
    now, shortest = timezone.now(), timedelta(seconds=settings.GIT_POLL_SECONDS or USUAL_POLL_SECONDS)
    plan.not_before, plan.rechecks = (
        now + max(min((now - plan.created_at) / 10, LONGEST_PAUSE), shortest),
        plan.rechecks + 1,
    )
    if plan.run and not (workspace.is_suspended or workspace.spec.has_setup_script):
        plan.recheck = submit_path_check(_draft(pull, workspace, pull.base), base=plan.base)
    else:
        plan.verdict, plan.run, plan.is_outdated = Verdict.PENDING, None, False
        _follow_run(plan, pull, workspace)


def _follow_recheck(plan: PullPlan, check: Run, workspace: Workspace) -> None:
    """Unless the merge is the same to the workspace as before, the check counts as the first of a new plan."""
    if not (check.is_final or (check.status in NOT_STARTED and workspace.is_suspended)):
        return
    plan.recheck, plan.base = None, check.base_commit
    if check.conflicts:
        plan.verdict, plan.run, plan.conflicts = Verdict.CONFLICT, None, check.conflicts
    elif check.status != Status.NO_CHANGES:
        plan.verdict, plan.run = Verdict.PENDING, check


def _give_up(plan: PullPlan, pull: PullRequest) -> None:
    message = "The pull request has changed." if pull.is_open else "The pull request was closed."
    _cancel(plan.recheck, message)
    if plan.verdict == Verdict.PENDING and plan.run and plan.run.is_final and not plan.run.is_path_check:
        plan.verdict = VERDICTS.get(plan.run.status, Verdict.CANCELED) if plan.base == pull.base else Verdict.CANCELED
    elif plan.verdict == Verdict.PENDING or plan.is_outdated or pull.is_open:
        _cancel(plan.run, message)
        plan.verdict = Verdict.CANCELED
    plan.recheck, plan.is_outdated = None, False
    _save(plan)


def _save(plan: PullPlan) -> None:
    if plan.verdict != Verdict.PENDING and plan.run and plan.run.is_path_check:
        plan.run = None
    fields = ("run", "verdict", "base", "base_at", "is_outdated", "recheck", "rechecks", "not_before", "conflicts")
    plan.save(update_fields=fields)


def _cancel(run: Run | None, message: str) -> None:
    if run and not (run := Run.objects.lock(run.pk)).is_final:
        end_canceled(run, message)


def _draft(pull: PullRequest, workspace: Workspace, base: str) -> Run:
    new = NewRun.parse({"planOnly": True, "message": f"Pull request {pull.number}: {pull.title}"})
    run = draft_run(workspace, new, acting_user=stand_in(SYSTEM), trigger=Trigger.PULL_REQUEST)
    run.commit, run.base_commit, run.link = pull.head, base, pull.page
    run.inputs["source"]["git"] |= {"ref": pull.head, "base": base}
    return run


def _make_report_due(pull: PullRequest) -> None:
    """A report that is under way, or backs off, keeps its time."""
    due_at = Coalesce("due_at", Value(timezone.now()))
    PullRequest.objects.filter(pk=pull.pk).update(revision=F("revision") + 1, due_at=due_at)
    enqueue_on_commit(Task.REPORT_PULL_REQUESTS)
