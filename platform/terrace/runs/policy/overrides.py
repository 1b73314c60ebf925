from typing import Annotated

from django.db import transaction
from django.utils import timezone
from pydantic import StringConstraints

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Forbidden
from terrace.core.schema import Schema
from terrace.runs.gates import GATES, approval_gate, first_obstacle, stale_gate, waiting_message
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.gates.policies import JUDGING, PolicyStatus
from terrace.runs.models import Run, Status
from terrace.runs.transitions import save, start_applying
from terrace.tenants.models import Role


class Override(Schema):
    plan_digest: str
    """Of the plan that you have read."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


@transaction.atomic
def override(run: Run, request: Override, *, acting_user: User) -> Run:
    """Lifts each overridable denial at the user's level, for this plan and these versions of the sets."""
    run.workspace.tenant.require(acting_user, Role.ADMIN, "override a policy")
    if acting_user.is_service_account:
        raise Forbidden("A service account cannot override a policy.")
    run = Run.objects.lock(run.pk)
    if run.status != Status.NEEDS_APPROVAL:
        raise Conflict(f"The run waits for no override: its status is {run.status}. {run.status_message}")
    if request.plan_digest != run.plan_digest:
        raise Conflict("That is not this run's plan. Read the plan again.", {"planDigest": "does not match"})
    if stale := stale_gate(run):
        raise Conflict(f"The plan is stale. {stale.message}")
    status = PolicyStatus(run)
    if status.unjudged:
        raise Conflict(f"A policy set has changed. {JUDGING}")
    if not status.awaiting_override:
        raise Conflict("No policy's denial waits for an override.")
    if not (lifted := status.overridable_by(acting_user)):
        raise Forbidden(f"Only a platform administrator can override the set {status.awaiting_override[0].set_name}.")
    run.verdicts.filter(pk__in=[verdict.pk for verdict in lifted]).update(
        overridden_by=acting_user, override_reason=request.reason, overridden_at=timezone.now()
    )
    sets = [{"set": it.set_name, "platform": it.is_platform, "sha256": it.set_sha256} for it in lifted]
    run.audit(acting_user, "run.override", planDigest=run.plan_digest, comment=request.reason, sets=sets)
    _apply_or_wait(run, acting_user)
    return run


def _apply_or_wait(run: Run, acting_user: User) -> None:
    """An override is no approval, so only a plan that needs none is applied."""
    PolicyStatus(run).note()
    obstacle = first_obstacle(run, tuple(gate for gate in GATES if gate is not approval_gate))
    if obstacle or run.workspace.is_suspended or ApprovalStatus(run).need_without_waiting.people:
        save(run, waiting_message(run))
    else:
        start_applying(run, f"{acting_user.username} overrode the denial, and the tenant applies this plan unattended.")
