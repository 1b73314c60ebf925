"""The runs that wait for one person, across tenants. Every page shows their number."""

from uuid import UUID

from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, When

from terrace.accounts.models import User
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.models import SEALED, UNACKNOWLEDGED, Approval, PolicyWait, Run, Status, Verdict
from terrace.tenants.models import Role, Tenant

WAITING = Q(status=Status.NEEDS_APPROVAL, finished_at=None)
# After an edit of a set, a plan from the old value waits until the worker supersedes it.
CURRENT = WAITING & Q(inputs_revision=F("workspace__inputs_revision"))
# Nobody can approve these, until the workspace is unlocked or resumed, or the policies let the plan pass.
HELD_UP = Q(workspace__state_lock__isnull=False) | Q(workspace__document__suspend=True) | ~Q(policy_wait="")
# Every `terraform apply` stands at its question for a moment, which is no work for an approver yet.
HELD_UP |= Q(awaits_confirmation=True)
# `~HELD_UP` would be NULL for a spec without `suspend`.
APPROVABLE = CURRENT & Q(Case(When(HELD_UP, then=False), default=True))


def inbox_of(user: User) -> QuerySet[Run]:
    approving = Tenant.objects.visible_to(user, Role.APPROVER).values_list("pk", "document__approval")
    if user.is_service_account or not (tenants := dict(approving)):
        return Run.objects.none()
    runs = Run.objects.not_hidden().filter(workspace__tenant__in=list(tenants))
    runs = runs.select_related("workspace__tenant").defer(*SEALED, "workspace__secrets")
    may_bar = [pk for pk, approval in tenants.items() if "allowSelf" in str(approval)]
    settled = [*_barred(runs, user, may_bar), *_answered(runs, user)]
    return runs.filter((APPROVABLE & ~Q(pk__in=settled)) | _to_override(user) | UNACKNOWLEDGED)


def _to_override(user: User) -> Q:
    waiting = CURRENT & Q(policy_wait=PolicyWait.OVERRIDE)
    if user.is_superuser:
        return waiting
    denials = Verdict.objects.filter(run=OuterRef("pk"), effect="overridable")
    of_tenant = denials.filter(is_platform=False, overridden_by=None)
    of_platform = denials.filter(is_platform=True).exclude(
        overridden_by__is_superuser=True, overridden_by__is_active=True
    )
    # A plan that waits, but not for the platform, may have an override that lapsed with its giver's role.
    return waiting & Q(
        Exists(of_tenant) | ~Exists(of_platform), workspace__tenant__in=Tenant.objects.visible_to(user, Role.ADMIN)
    )


def _barred(runs: QuerySet[Run], user: User, tenants: list[UUID]) -> list[UUID]:
    own = Q(actor=user.username) | Q(workspace__authors__has_key=user.username)
    has_rule = Q(workspace__tenant__in=tenants) | Q(workspace__document__approval__allowSelf=False)
    suspects = runs.filter(WAITING, own, has_rule)
    # Whole rows cost far more to ask for, even where there are none.
    return [run.id for run in suspects if not run.workspace.approval_rule.allow_self] if suspects.exists() else []


def _answered(runs: QuerySet[Run], user: User) -> list[UUID]:
    """Without those that a relaxed rule has left for someone to confirm."""
    approved = list(
        Approval.objects.filter(user=user, run__in=Run.objects.filter(WAITING)).values_list("run", flat=True)
    )
    if not approved:
        return []
    return [
        run.id
        for run in runs.filter(pk__in=approved).annotate(given=Count("approvals"))
        # The first test needs no query.
        if run.given < run.workspace.approval_rule.required_for(destructive=run.may_remove_resources)
        or ApprovalStatus(run).missing
    ]
