"""Gives each workspace that asks for it a plan of a pull request's merge with its base, and keeps that current."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from terrace.accounts.models import stand_in
from terrace.audit.models import SYSTEM
from terrace.runs.models import NOT_STARTED, Kind, Run, Status, Trigger
from terrace.runs.public import NewRun, draft_run, end_canceled, submit, submit_path_check
from terrace.vcs.models import MOST_RECHECKS, PullPlan, PullRequest, Verdict
from terrace.vcs.pull_requests import concerned, make_report_due
from terrace.workspaces.models import Workspace

USUAL_POLL_SECONDS, LONGEST_PAUSE = 60, timedelta(hours=1)


def moved_plans() -> QuerySet[PullPlan]:
    is_held = Q(run__status__in=NOT_STARTED, run__kind=Kind.SPECULATIVE, workspace__document__suspend=True)
    return PullPlan.objects.filter(Q(run=None) | Q(run__finished_at__isnull=False) | is_held, verdict=Verdict.PENDING)


def plans_to_revisit() -> QuerySet[PullPlan]:
    """Those that a comment has asked for, or that have a verdict and something to do about it now."""
    is_due = Q(recheck=None, not_before__lte=timezone.now(), rechecks__lt=MOST_RECHECKS)
    can_go_on = Q(is_outdated=True) & (is_due | Q(recheck__finished_at__isnull=False))
    is_suspended = Q(workspace__in=Workspace.objects.filter(document__suspend=True))
    has_resumed = Q(verdict=Verdict.SUSPENDED) & ~is_suspended
    return _current_plans().filter(~Q(asked="") | can_go_on | has_resumed | (Q(is_outdated=False) & _is_behind()))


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
                make_report_due(pull.pk)


def _current_plans() -> QuerySet[PullPlan]:
    return PullPlan.objects.filter(pull__is_open=True, round=F("pull__round"))


def _is_behind() -> Q:
    """A workspace comes to use a pull request's files only by a push that concerns it, which saves most checks.

    Nothing follows the pushes of a suspended workspace, so each may have concerned it.
    """
    has_changed = Q(workspace__subscription__changed_at__gt=F("base_at")) | Q(workspace__document__suspend=True)
    is_affected = Q(verdict__in=[Verdict.PLANNED, Verdict.FAILED, Verdict.DENIED, Verdict.CONFLICT])
    return ~Q(base=F("pull__base")) & (is_affected | (Q(verdict=Verdict.UNAFFECTED) & has_changed))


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
    make_report_due(pull.pk)


def _advance(plan: PullPlan, pull: PullRequest, workspace: Workspace) -> None:
    if plan.asked and PullPlan.objects.filter(pk=plan.pk, asked=plan.asked).update(asked=""):
        for run in (plan.recheck, plan.run):
            _cancel(run, "A comment asked for a new plan.")
        plan.verdict, plan.run, plan.recheck, plan.is_outdated = Verdict.PENDING, None, None, False
        plan.is_forced, plan.rechecks = plan.asked == PullPlan.Asked.BY_NAME, plan.rechecks + 1
    if plan.verdict == Verdict.SUSPENDED and not workspace.is_suspended:
        plan.verdict, plan.run = Verdict.PENDING, None
    if plan.recheck:
        _follow_recheck(plan, plan.recheck)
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
    if run and run.is_path_check and run.status == Status.PLANNED:
        plan.is_forced = False
    if run is None:
        plan.base, plan.base_at = pull.base, pull.updated_at
        plan.run = submit_path_check(_draft(pull, workspace, pull.base), commit=pull.base)
    elif run.status in NOT_STARTED and workspace.is_suspended and not run.is_path_check:
        _cancel(run, "The workspace was suspended.")
        plan.verdict = Verdict.SUSPENDED
    elif not run.is_final:
        return
    elif not run.is_path_check:
        plan.verdict = _verdict_of(run)
    elif run.status == Status.NO_CHANGES and not plan.is_forced:
        plan.verdict = Verdict.UNAFFECTED
    elif run.conflicts:
        plan.verdict, plan.conflicts = Verdict.CONFLICT, run.conflicts
    elif workspace.is_suspended:
        plan.verdict = Verdict.SUSPENDED
    elif workspace.spec.has_setup_script:
        plan.verdict = Verdict.UNFIT
    else:
        plan.run = submit(_draft(pull, workspace, plan.base), acting_user=stand_in(SYSTEM))


def _verdict_of(run: Run) -> Verdict:
    if run.status == Status.FAILED:
        return Verdict.DENIED if run.verdicts.filter(effect="mandatory").exists() else Verdict.FAILED
    return Verdict.PLANNED if run.status == Status.PLANNED else Verdict.CANCELED


def _start_recheck(plan: PullPlan, pull: PullRequest, workspace: Workspace) -> None:
    """The longer a pull request has had no push, the more seldom, so that forgotten ones cost little."""
    now, shortest = timezone.now(), timedelta(seconds=settings.GIT_POLL_SECONDS or USUAL_POLL_SECONDS)
    plan.not_before, plan.rechecks = (
        now + max(min((now - plan.created_at) / 10, LONGEST_PAUSE), shortest),
        plan.rechecks + 1,
    )
    if plan.run:
        plan.recheck = submit_path_check(_draft(pull, workspace, pull.base), base=plan.base)
    else:
        plan.verdict, plan.run, plan.is_outdated = Verdict.PENDING, None, False
        _follow_run(plan, pull, workspace)


def _follow_recheck(plan: PullPlan, check: Run) -> None:
    """Unless the merge is the same to the workspace as before, the check counts as the first of a new plan."""
    if not check.is_final:
        return
    plan.recheck, plan.base = None, check.base_commit
    if check.conflicts:
        plan.verdict, plan.run, plan.conflicts = Verdict.CONFLICT, None, check.conflicts
    elif check.status != Status.NO_CHANGES:
        plan.verdict, plan.run = Verdict.PENDING, check


def _give_up(plan: PullPlan, pull: PullRequest) -> None:
    message = "The pull request has changed." if pull.is_open else "The pull request was closed."
    _cancel(plan.recheck, message)
    # A merge moves the base before the service shows it, which must not void the plan that was reviewed.
    is_merged = bool(pull.merge_commit)
    if plan.verdict == Verdict.PENDING and plan.run and plan.run.is_final and not plan.run.is_path_check:
        plan.verdict = _verdict_of(plan.run) if plan.base == pull.base or is_merged else Verdict.CANCELED
    elif plan.verdict == Verdict.PENDING or (plan.is_outdated and not (is_merged and plan.run)) or pull.is_open:
        _cancel(plan.run, message)
        plan.verdict = Verdict.CANCELED
    plan.recheck, plan.is_outdated = None, False
    _save(plan)


def _save(plan: PullPlan) -> None:
    if plan.verdict != Verdict.PENDING and plan.run and plan.run.is_path_check:
        plan.run = None
    fields = ("run", "verdict", "base", "base_at", "is_outdated", "recheck", "rechecks", "not_before", "conflicts")
    plan.save(update_fields=[*fields, "is_forced"])


def _cancel(run: Run | None, message: str) -> None:
    if run and not (run := Run.objects.lock(run.pk)).is_final:
        end_canceled(run, message)


def _draft(pull: PullRequest, workspace: Workspace, base: str) -> Run:
    new = NewRun.parse({"planOnly": True, "message": f"Pull request {pull.number}: {pull.title}"})
    run = draft_run(workspace, new, acting_user=stand_in(SYSTEM), trigger=Trigger.PULL_REQUEST)
    run.commit, run.base_commit, run.link = pull.head, base, pull.page
    run.inputs["source"]["git"] |= {"ref": pull.head, "base": base}
    return run
