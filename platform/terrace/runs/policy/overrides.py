from dataclasses import dataclass
from typing import Annotated

from django.db import transaction
from django.utils import timezone
from pydantic import StringConstraints

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Forbidden
from terrace.core.schema import Schema, fingerprint
from terrace.runs.gates import stale_gate, waiting_message, would_apply_unattended
from terrace.runs.gates.policies import JUDGING, PolicyStatus
from terrace.runs.models import Run, Status, Verdict
from terrace.runs.transitions import keep_waiting, start_applying
from terrace.tenants.models import Role


class Override(Schema):
    plan_digest: str
    """Of the plan that you have read."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
    override_digest: str | None = None
    """From `policies/`. With it, the override is refused if a set has changed since you read the denials."""


@dataclass(frozen=True)
class Offer:
    """What one person's override would do now."""

    lifted: list[Verdict]
    starts_apply: bool

    @property
    def digest(self) -> str:
        """Each judgement is a new row, so it changes with any set that has judged since."""
        return fingerprint(sorted(verdict.pk for verdict in self.lifted), self.starts_apply)


def offer_to(user: User, status: PolicyStatus) -> Offer | None:
    if not (lifted := status.overridable_by(user)):
        return None
    is_last = lifted == status.awaiting_override and not status.with_effect("mandatory")
    return Offer(lifted, is_last and would_apply_unattended(status.run))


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
    if not (offer := offer_to(acting_user, status)):
        raise Forbidden(f"Only a platform administrator can override the set {status.awaiting_override[0].set_name}.")
    if request.override_digest not in (None, offer.digest):
        raise Conflict("Nothing was overridden: the denials, or what an override does, have changed. Read them again.")
    run.verdicts.filter(pk__in=[verdict.pk for verdict in offer.lifted]).update(
        overridden_by=acting_user, override_reason=request.reason, overridden_at=timezone.now()
    )
    sets = [{"set": it.set_name, "platform": it.is_platform, "sha256": it.set_sha256} for it in offer.lifted]
    run.audit(acting_user, "run.override", planDigest=run.plan_digest, comment=request.reason, sets=sets)
    PolicyStatus(run).note()
    if offer.starts_apply:
        start_applying(run, f"{acting_user.username} overrode the denial, and the tenant applies this plan unattended.")
    else:
        keep_waiting(run, waiting_message(run))
    return run
