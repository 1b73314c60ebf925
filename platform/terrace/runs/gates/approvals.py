"""Who must approve a plan, who has, and who still can. Worked out afresh each time, since roles and rules change."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from uuid import UUID

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize

from terrace.accounts.models import User
from terrace.audit.models import KUBERNETES, SYSTEM
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import Forbidden
from terrace.runs.gates.policies import PolicyStatus
from terrace.runs.models import SEALED, UNACKNOWLEDGED, Approval, Kind, Run, Status, Trigger
from terrace.runs.readiness import last_complete_commit
from terrace.tenants.approval import RuleInForce
from terrace.tenants.models import Role
from terrace.workspaces.models import Workspace
from terrace_protocol.tasks import scripts_for

NO_CERTAIN_AUTHOR = 2
BECAUSE = ", because "


class Void(StrEnum):
    """Why an approval no longer counts, as it is said of its giver."""

    GROUPS_LAPSED = "must sign in again to keep the role of their group"
    ROLE_LOST = "no longer has the approver role"
    AUTHOR = "is one of its authors"


@dataclass(frozen=True)
class Vote:
    approval: Approval
    void_because: Void | None


@dataclass(frozen=True)
class Need:
    people: int
    # What makes it more than the rule's `required`, as a clause.
    because: str = ""


class ApprovalStatus:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.rule: RuleInForce = run.workspace.approval_rule

    @cached_property
    def authors(self) -> list[str]:
        return sorted({self.run.actor, *self.run.workspace.authors} - {SYSTEM})

    @cached_property
    def need(self) -> Need:
        # A plan that has begun to wait is never applied by a mere change of policy. One at its prompt needs a yes.
        return self._need(at_least_one=self.run.status == Status.NEEDS_APPROVAL and not self.run.awaits_confirmation)

    @property
    def need_without_waiting(self) -> Need:
        return self._need(at_least_one=False)

    def _need(self, *, at_least_one: bool) -> Need:
        need = Need(self.rule.required)
        if (floor := self.rule.required_for(destructive=self.run.may_remove_resources)) > need.people:
            deed = "deletes or replaces resources" if self.run.is_destructive else "takes resources out of the state"
            need = Need(floor, f"the plan {deed}")
        if (reason := self._review_reason()) or at_least_one:
            need = Need(max(need.people, 1), reason or need.because)
        if not self.rule.allow_self and 0 < need.people < NO_CERTAIN_AUTHOR and (origin := self._uncertain_origin()):
            need = Need(NO_CERTAIN_AUTHOR, f"a change from {origin} has no certain author")
        return need

    @cached_property
    def votes(self) -> list[Vote]:
        return [Vote(approval, self._void_reason(approval.user)) for approval in _approvals_of(self.run.id)]

    @property
    def missing(self) -> int:
        return max(self.need.people - sum(not vote.void_because for vote in self.votes), 0)

    def message(self) -> str:
        if not self.missing:
            return "It has the approvals that it now needs. An approver must confirm."
        more = " more" if self.missing < self.need.people else ""
        because = self.need.because and BECAUSE + self.need.because
        return f"Waiting for {self.missing}{more} approval{pluralize(self.missing)}{because}."

    def bar_on(self, user: User) -> Forbidden | None:
        """None if the user's approval would count."""
        tenant = self.run.workspace.tenant
        if user.is_service_account:
            return Forbidden("A service account cannot approve plans.")
        if not tenant.allows(user, Role.APPROVER):
            return Forbidden(f"You need the approver role in {tenant.name} to approve plans.")
        if self._is_barred_author(user.username):
            deed = "queued this run" if user.username == self.run.actor else "changed its inputs since the last apply"
            return Forbidden(f"You {deed}, and {self.rule.source} does not let authors approve.")
        return None

    def who_can(self) -> list[str]:
        """The tenant's own people. Platform administrators can too."""
        if self.run.status != Status.NEEDS_APPROVAL:
            return []
        people = self.run.workspace.tenant.people(Role.APPROVER).filter(is_service_account=False)
        names = people.exclude(pk__in=[vote.approval.user_id for vote in self.votes]).values_list("username", flat=True)
        return sorted(name for name in names if not self._is_barred_author(name))

    def _is_barred_author(self, username: str) -> bool:
        return not self.rule.allow_self and username in self.authors

    def _void_reason(self, user: User) -> Void | None:
        if user.is_service_account or not self.run.workspace.tenant.allows(user, Role.APPROVER):
            if not user.has_current_groups and user.sign_on_groups.filter(name__in=self._approving_groups()).exists():
                return Void.GROUPS_LAPSED
            return Void.ROLE_LOST
        return Void.AUTHOR if self._is_barred_author(user.username) else None

    def _approving_groups(self) -> list[str]:
        return [
            group.name for group in self.run.workspace.tenant.spec.groups if group.role in Role.APPROVER.and_above()
        ]

    def _review_reason(self) -> str:
        workspace = self.run.workspace
        if interrupted := unacknowledged_interruption(workspace):
            return f"run {interrupted.number} was interrupted, and nobody has acknowledged it"
        if (self.run.summary or {}).get("unknown"):
            return "the plan holds something that Terrace does not know"
        if self.run.policy_basis and (asking := PolicyStatus(self.run).with_effect("review")):
            return f"the policy set {asking[0].set_name} asks for a review"
        if workspace.document.get("upload") and _has_unconfirmed_code(self.run):
            return "nobody has said yes to this uploaded code"
        if self.run.keep_state:
            return "it uses state that was made another way"
        if workspace.inherits_state and self.run.may_remove_resources:
            return "it removes resources from the state that a deleted workspace of this name left"
        if reason := workspace.review_reason:
            # Only the name Terrace keeps its capital inside a sentence.
            return re.sub("^(?!Terrace).", lambda first: first[0].lower(), reason).removesuffix(".")
        is_waived = self.run.commit and self.run.commit == self.run.reviewed_commit
        return "" if is_waived else self.run.review_reason

    def _uncertain_origin(self) -> str:
        if KUBERNETES in self.authors:
            return "a manifest"
        if scripts_for(self.run.pod.get("tasks", []), ["setup"], deleting=self.run.deleting):
            return "a setup script"
        if User.objects.filter(username__in=self.authors, is_service_account=True).exists():
            return "a service account"
        applied = last_complete_commit(self.run.workspace.runs.filter(status=Status.APPLIED))
        return "git" if self.run.commit not in ("", applied) else ""


def stated_reason(run: Run) -> str:
    """The `because` of its need, as the run's page gives it. It takes no query."""
    return run.status_message.partition(BECAUSE)[2].removesuffix(".")


def _has_unconfirmed_code(run: Run) -> bool:
    """Code becomes the workspace's before the CLI asks its question, so a later automatic run would apply a "no".

    A yes to a refresh or to some targets is no yes to the rest of the code.
    """
    # A remainder has a reason of its own.
    if run.trigger in (Trigger.MANUAL, Trigger.REMAINDER) or run.code_from_id:
        return False
    same_code = Run.objects.filter(kind=Kind.APPLY, uploads__runs=run)
    accepted = (
        Q(trigger=Trigger.MANUAL, awaits_confirmation=False) | Q(applier_id__isnull=False) | Q(status=Status.NO_CHANGES)
    )
    whole = Q(refresh_only=False, targets=[])
    in_doubt = same_code.filter(Q(awaits_confirmation=True) | ~whole)
    return in_doubt.exists() and not same_code.filter(accepted, whole).exists()


def unacknowledged_interruption(workspace: Workspace) -> Run | None:
    if run := _unacknowledged.first(workspace.id):
        run.workspace = workspace
    return run


@precompiled
def _unacknowledged(workspace_id: UUID) -> QuerySet[Run]:
    runs = Run.listed.filter(UNACKNOWLEDGED, workspace=workspace_id)
    return runs.defer(*SEALED).order_by("pk")[:1]


@precompiled
def _approvals_of(run_id: UUID) -> QuerySet[Approval]:
    return Approval.objects.filter(run=run_id).select_related("user")


def forget_authors(applied: Run) -> None:
    """Those who changed something while it applied stay authors of the next plan."""
    workspace = applied.workspace
    workspace.authors = {name: since for name, since in workspace.authors.items() if since > applied.inputs_revision}
    workspace.save(update_fields=["authors"])
