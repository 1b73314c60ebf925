"""What people decide about a run."""

import math

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Forbidden
from terrace.runs.api.schemas import Approve
from terrace.runs.follow_up import follow_up
from terrace.runs.gates import (
    CONSENT_GATES,
    Refuse,
    first_obstacle,
    obstacle_to_approval,
    policy_gate,
    stale_gate,
    waiting_message,
    would_apply_unattended,
)
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.gates.policies import PolicyStatus
from terrace.runs.models import Approval, Run, Status
from terrace.runs.scheduling.waiting import SUSPENDED
from terrace.runs.transitions import end_canceled, end_rejected, keep_waiting, save, start_applying
from terrace.tenants.models import Role


@transaction.atomic
def approve(run: Run, approval: Approve, *, acting_user: User) -> Run:
    run.workspace.tenant.require(acting_user, Role.APPROVER, "approve plans")
    run = _lock_waiting(run, "approved")
    if barred := ApprovalStatus(run).bar_on(acting_user):
        raise barred
    if approval.plan_digest != run.plan_digest:
        raise Conflict("That is not this run's plan. Read the plan again.", {"planDigest": "does not match"})
    if obstacle := obstacle_to_approval(run, acting_user):
        is_stale = isinstance(obstacle, Refuse) and obstacle.is_stale
        raise Conflict(f"The plan is stale. {obstacle.message}" if is_stale else obstacle.message)
    Approval.objects.get_or_create(run=run, user=acting_user, defaults={"comment": approval.comment})
    run.audit(acting_user, "run.approve", planDigest=run.plan_digest, comment=approval.comment)
    if obstacle := first_obstacle(run, CONSENT_GATES):
        save(run, obstacle.message)
    else:
        _apply_as_approved(run)
    return run


@transaction.atomic
def confirm(run: Run, *, acting_user: User) -> Run:
    """The yes that the stock CLI asks for. It is no approval, but nothing is applied without it."""
    run.workspace.tenant.require(acting_user, Role.EDITOR, "confirm runs")
    run = _lock_waiting(run, "applied")
    if stale := stale_gate(run):
        raise Conflict(f"The plan is stale. {stale.message}")
    if not run.awaits_confirmation:
        raise Conflict(f"The run has been confirmed already. {run.status_message}")
    # Nothing would start the apply once these end, so the run would wait for an approval that no rule asks for.
    if hindrance := run.workspace.lock_in_words or (SUSPENDED if run.workspace.is_suspended else ""):
        raise Conflict(hindrance)
    run.awaits_confirmation = False
    run.audit(acting_user, "run.confirm", planDigest=run.plan_digest)
    if not policy_gate(run) and would_apply_unattended(run):
        start_applying(run, f"{acting_user.username} said yes, and the tenant applies this plan unattended.")
    elif first_obstacle(run):
        keep_waiting(run, waiting_message(run))
    else:
        _apply_as_approved(run)
    return run


def _apply_as_approved(run: Run) -> None:
    names = ", ".join(vote.approval.user.username for vote in ApprovalStatus(run).votes if not vote.void_because)
    start_applying(run, f"Approved by {names}.")


@transaction.atomic
def reject(run: Run, comment: str, *, acting_user: User) -> Run:
    run.workspace.tenant.require(acting_user, Role.APPROVER, "reject plans")
    run = _lock_waiting(run, "rejected")
    end_rejected(run, _by("Rejected", acting_user, comment), acting_user, comment)
    follow_up(run)
    return run


@transaction.atomic
def cancel(run: Run, comment: str, *, acting_user: User) -> Run:
    """Ends the run at once, unless the engine is applying: then it gets one signal, and its runner ends the run."""
    run.workspace.tenant.require(acting_user, Role.EDITOR, "cancel runs")
    run = Run.objects.lock(run.pk)
    if run.is_final:
        raise _too_late(run, "canceled")
    if run.canceled_by:
        return run
    run.canceled_by, run.canceled_at = acting_user.username, timezone.now()
    if run.apply_started:
        run.audit(acting_user, "run.cancel", comment=comment)
        save(run, f"{acting_user.username} canceled the apply. The engine is stopping and saving its state.")
    else:
        end_canceled(run, _by("Canceled", acting_user, comment), acting_user, comment=comment)
        follow_up(run)
    return run


@transaction.atomic
def force_stop(run: Run, comment: str, *, acting_user: User) -> Run:
    """The run goes on holding the workspace until its runner reports the kill, or is gone."""
    run.workspace.tenant.require(acting_user, Role.EDITOR, "cancel runs")
    run = Run.objects.lock(run.pk)
    if run.is_final:
        raise _too_late(run, "stopped")
    if run.forced_at:
        return run
    if run.forcible_at is None:
        raise Conflict("Cancel the run without force first, so that the engine can save its state.")
    if not run.can_be_forced:
        seconds = math.ceil((run.forcible_at - timezone.now()).total_seconds())
        raise Conflict(f"The engine is saving its state. It can be stopped by force in {seconds} s.")
    run.forced_at = timezone.now()
    run.audit(acting_user, "run.force_stop", comment=comment)
    save(run, f"{acting_user.username} is stopping the engine by force.")
    return run


@transaction.atomic
def acknowledge(run: Run, comment: str, *, acting_user: User) -> Run:
    run.workspace.tenant.require(acting_user, Role.APPROVER, "acknowledge an interrupted run")
    if acting_user.is_service_account:
        raise Forbidden(
            "A service account cannot acknowledge an interrupted run: a person must compare it with the state."
        )
    run = Run.objects.lock(run.pk)
    if not run.needs_acknowledgement:
        raise Conflict("Only an interrupted run can be acknowledged, and only once.")
    run.acknowledged_by = acting_user.username
    run.audit(acting_user, "run.acknowledge", comment=comment)
    save(run)
    return run


def recount_approvals(runs: QuerySet[Run]) -> None:
    """Roles and rules change while a plan waits. With several workspaces, hold their tenant's lock."""
    for pk in list(runs.filter(status=Status.NEEDS_APPROVAL, finished_at=None).values_list("pk", flat=True)):
        with transaction.atomic():
            run = Run.objects.lock(pk)
            if run.status == Status.NEEDS_APPROVAL and (message := waiting_message(run)) != run.status_message:
                PolicyStatus(run).note()
                keep_waiting(run, message)


def _lock_waiting(run: Run, verb: str) -> Run:
    run = Run.objects.lock(run.pk)
    if run.status != Status.NEEDS_APPROVAL:
        raise _too_late(run, verb)
    return run


def _too_late(run: Run, verb: str) -> Conflict:
    return Conflict(f"The run cannot be {verb}: its status is {run.status}. {run.status_message}")


def _by(verb: str, user: User, comment: str) -> str:
    return f"{verb} by {user.username}: {comment}" if comment else f"{verb} by {user.username}."
