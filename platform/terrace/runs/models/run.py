import uuid
from datetime import datetime, timedelta
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from terrace.accounts.models import User
from terrace.blobs.models import Blob
from terrace.core.db.fields import SealedJSONField
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import NotFound
from terrace.core.queue import notify_waiters
from terrace.state.models import StateVersion
from terrace.tenants.models import Tenant
from terrace.workspaces.inputs import secrets_in
from terrace.workspaces.models import Workspace


class Status(models.TextChoices):
    QUEUED = "queued", "Queued"
    WAITING_FOR_DEPENDENCY = "waiting_for_dependency", "Waiting for a dependency"
    PLANNING = "planning", "Planning"
    NEEDS_APPROVAL = "needs_approval", "Needs approval"
    APPLYING = "applying", "Applying"
    APPLIED = "applied", "Applied"
    NO_CHANGES = "no_changes", "No changes"
    PLANNED = "planned", "Planned"
    REJECTED = "rejected", "Rejected"
    SUPERSEDED = "superseded", "Superseded"
    CANCELED = "canceled", "Canceled"
    FAILED = "failed", "Failed"
    INTERRUPTED = "interrupted", "Interrupted"


class Kind(models.TextChoices):
    APPLY = "apply", "Run"
    PLAN = "plan", "Plan-only run"
    # Of code or values that the workspace may never have, so what it finds says nothing about the workspace.
    SPECULATIVE = "speculative", "Plan-only run"
    DRIFT_CHECK = "drift_check", "Drift check"
    # Only finds out whether new commits concern the workspace. Nobody sees it, and it has no number.
    PATH_CHECK = "path_check", "Path check"


class Trigger(models.TextChoices):
    MANUAL = "manual"
    CHANGE = "change"
    DEPENDENCY = "dependency"
    RETRY = "retry"
    PUSH = "push"
    PULL_REQUEST = "pull_request"
    DELETION = "deletion"
    DRIFT = "drift"
    STATE = "state"
    REMAINDER = "remainder"


class WaitingFor(models.TextChoices):
    TURN = "turn"
    LOCK = "lock"
    SUSPENDED = "suspended"
    RETRY = "retry"
    DEPENDENCY = "dependency"
    ADOPTION = "adoption"
    POLICY = "policy"
    APPROVAL = "approval"
    RUNNER = "runner"


class PolicyWait(models.TextChoices):
    """Empty while the policies do not hold the plan up."""

    VERDICT = "verdict"
    OVERRIDE = "override"


class RunnerStatus(models.TextChoices):
    """Empty while the run's runner is at work, or it needs none."""

    STARTING = "starting"
    SILENT = "silent"


_STOPPED = {Status.SUPERSEDED, Status.CANCELED, Status.FAILED}
FINAL = {Status.APPLIED, Status.NO_CHANGES, Status.PLANNED, Status.REJECTED, Status.INTERRUPTED, *_STOPPED}
NEXT: dict[str, set[Status]] = {
    # A deletion with nothing to destroy needs no plan.
    Status.QUEUED: {Status.WAITING_FOR_DEPENDENCY, Status.PLANNING, Status.NO_CHANGES, *_STOPPED},
    Status.WAITING_FOR_DEPENDENCY: {Status.QUEUED, *_STOPPED},
    Status.PLANNING: {Status.NEEDS_APPROVAL, Status.APPLYING, Status.NO_CHANGES, Status.PLANNED, *_STOPPED},
    Status.NEEDS_APPROVAL: {Status.APPLYING, Status.REJECTED, *_STOPPED},
    Status.APPLYING: {Status.APPLIED, Status.INTERRUPTED, *_STOPPED},
    **{status: set() for status in FINAL},
}
NOT_STARTED = [Status.QUEUED, Status.WAITING_FOR_DEPENDENCY]
SUCCEEDED = [Status.APPLIED, Status.NO_CHANGES]
HOLDS_WORKSPACE = [Status.PLANNING, Status.NEEDS_APPROVAL, Status.APPLYING]
# Such a run has brought all of the workspace in line with its code.
IS_COMPLETE = Q(status__in=SUCCEEDED, is_partial=False)

UNACKNOWLEDGED = Q(status=Status.INTERRUPTED, acknowledged_by="")
SEALED = ("inputs", "reported_secrets", "provenance", "diagnostics", "leftovers", "plan_facts")
SEALED_IN_RUN = [f"run__{field}" for field in SEALED]


class RunQuerySet(models.QuerySet["Run"]):
    def not_hidden(self) -> Self:
        """The runs of a deletion outlive their workspace, so that people can see how it went."""
        return self.filter(Q(workspace__deleted_at=None) | Q(deleting=True)).exclude(kind=Kind.PATH_CHECK)

    def visible_to(self, user: User) -> Self:
        runs = self.not_hidden().filter(workspace__tenant__in=Tenant.objects.visible_to(user))
        return runs.select_related("workspace__tenant").defer(*SEALED, "workspace__secrets")

    def find(self, user: User, pk: uuid.UUID) -> "Run":
        if run := self.visible_to(user).filter(pk=pk).first():
            return run
        raise NotFound(f"There is no run {pk}.")

    def unfinished(self) -> Self:
        return self.filter(finished_at=None)

    def pending(self) -> Self:
        """Those that may yet change the resources."""
        return self.unfinished().filter(kind=Kind.APPLY)

    def lock(self, pk: uuid.UUID) -> "Run":
        """Take the workspace's lock, then read the run afresh."""
        # A path check may have been removed while this waited for the lock.
        if (workspace := locked_workspace_of.first(pk)) and (run := _without_sealed.first(pk)):
            run.workspace = workspace
            return run
        raise NotFound(f"There is no run {pk}.")

    def take_lock(self, pk: uuid.UUID) -> None:
        """The same lock, for a frequent write that needs little of either row."""
        if not _locked_id(pk):
            raise NotFound(f"There is no run {pk}.")


def _locking(run_id: uuid.UUID) -> models.QuerySet[Workspace]:
    return Workspace.objects.select_for_update(no_key=True, of=["self"]).filter(runs=run_id)


@precompiled
def locked_workspace_of(run_id: uuid.UUID) -> models.QuerySet[Workspace]:
    return _locking(run_id).select_related("tenant")


@precompiled
def _locked_id(run_id: uuid.UUID) -> models.QuerySet[Workspace, tuple[uuid.UUID]]:
    return _locking(run_id).values_list("pk")


@precompiled
def _without_sealed(pk: uuid.UUID) -> "models.QuerySet[Run]":
    return Run.objects.defer(*SEALED).filter(pk=pk)


def unfinished_runs(workspace: Workspace, kind: Kind) -> list["Run"]:
    """Oldest first."""
    runs = _unfinished(workspace.id, kind)
    for run in runs:
        run.workspace = workspace
    return runs


@precompiled
def _unfinished(workspace_id: uuid.UUID, kind: str) -> "models.QuerySet[Run]":
    return Run.objects.unfinished().filter(workspace=workspace_id, kind=kind).order_by("number")


class WithoutPathChecks(models.Manager["Run"]):
    def get_queryset(self) -> RunQuerySet:
        return RunQuerySet(self.model, using=self._db).exclude(kind=Kind.PATH_CHECK)


class Run(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="runs")
    kind = models.CharField(max_length=16, choices=Kind)
    # Orders a workspace's runs, which the clock cannot be trusted to do. 0 for a path check.
    number = models.IntegerField(default=0)
    status = models.CharField(max_length=32, choices=Status, default=Status.QUEUED)
    status_message = models.TextField(blank=True)
    runner_status = models.CharField(max_length=16, choices=RunnerStatus, blank=True, default="")
    # Rises with each change, so that a page can wait for the next.
    revision = models.IntegerField(default=0)

    message = models.TextField(blank=True)
    trigger = models.CharField(max_length=32, choices=Trigger)
    # The page of the commit or pull request that caused it.
    link = models.TextField(blank=True, default="", db_default="")
    actor = models.CharField(max_length=150)
    destroy = models.BooleanField(default=False)
    refresh_only = models.BooleanField(default=False)
    targets = models.JSONField(default=list)
    replace = models.JSONField(default=list)
    # Its plan leaves changes out: by those options, or by the engine's own in TF_CLI_ARGS or a script.
    is_partial = models.BooleanField(default=False)
    # Why a person must approve it even in an unattended tenant, as a clause, and a commit for which that is waived.
    review_reason = models.TextField(blank=True, default="")
    reviewed_commit = models.CharField(max_length=64, blank=True, default="")
    # Whoever queued it from the stock CLI has yet to answer its question.
    awaits_confirmation = models.BooleanField(default=False, db_default=False)
    # The source and variables, frozen when the run was queued.
    inputs = SealedJSONField()
    inputs_revision = models.IntegerField()
    variable_keys = models.JSONField(default=list, db_default=[])
    keep_state = models.BooleanField(default=False, db_default=False)
    reported_secrets = SealedJSONField(null=True)
    # It has ended, and still holds secrets. True for a row from before this column, which nobody has looked into.
    keeps_secrets = models.BooleanField(default=False, db_default=True)
    # Copied out of the inputs, so that starting a Job or listing runs decrypts nothing.
    references = models.JSONField(default=dict, db_default={})
    engine = models.CharField(max_length=16, default="tofu", db_default="tofu")
    pod = models.JSONField(default=dict, db_default={})

    # The workspace's deletion caused it.
    deleting = models.BooleanField(default=False, db_default=False)
    # The run whose bundle it plans, instead of fetching the source.
    code_from = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    # How many failures in a row came before it, and when its back-off ends.
    attempt = models.IntegerField(default=0, db_default=0)
    not_before = models.DateTimeField(null=True)

    steps = models.JSONField(default=list, db_default=[])
    diagnostics = SealedJSONField(null=True)
    provenance = SealedJSONField(null=True)
    backend = models.CharField(max_length=64, blank=True, default="", db_default="")
    backend_lineage = models.CharField(max_length=200, blank=True, default="", db_default="")

    commit = models.CharField(max_length=64, blank=True)
    # Of a pull request: the commit that `commit` is merged with, and the conflicts that a path check found.
    base_commit = models.CharField(max_length=64, blank=True, default="", db_default="")
    conflicts = models.JSONField(default=list, db_default=[])
    engine_version = models.CharField(max_length=64, blank=True)
    planned_state = models.ForeignKey(StateVersion, models.SET_NULL, null=True, related_name="+")
    plan_sha256 = models.CharField(max_length=64, blank=True)
    plan_digest = models.CharField(max_length=71, blank=True)
    # Equal for a tenant's plans that make the same changes; and keyed hashes of some of the changes' addresses, which
    # tell similar plans. Both are empty for a plan that stands alone.
    changes_key = models.CharField(max_length=64, blank=True, default="", db_default="")
    changes_sketch = models.TextField(blank=True, default="", db_default="")
    summary = models.JSONField(null=True)
    # A PlanFacts.
    plan_facts = SealedJSONField(null=True)
    changes = models.OneToOneField(Blob, models.SET_NULL, null=True, related_name="+")
    bundle = models.OneToOneField(Blob, models.SET_NULL, null=True, related_name="+")
    # The engine's JSON plan without secrets, which policies judge. Its hash stays when it is no longer kept.
    plan_json = models.OneToOneField(Blob, models.SET_NULL, null=True, related_name="+")
    plan_json_sha256 = models.CharField(max_length=64, blank=True, default="", db_default="")
    policy_wait = models.CharField(max_length=16, choices=PolicyWait, blank=True, default="", db_default="")
    # A fingerprint of the sets that were in force when that was noted. Empty if there were none.
    policy_basis = models.CharField(max_length=64, blank=True, default="", db_default="")
    log_size = models.BigIntegerField(default=0)
    # How much of the log was written before the plan was recorded.
    plan_log_size = models.BigIntegerField(null=True)

    # The one runner that may apply this plan. Setting it spends the plan.
    applier_id = models.UUIDField(null=True)
    canceled_by = models.CharField(max_length=150, blank=True)
    canceled_at = models.DateTimeField(null=True)
    # When someone gave up on the engine's stopping by itself.
    forced_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=150, blank=True)
    # Of an interrupted run: what it did, or may have done, that the state lacks.
    leftovers = SealedJSONField(null=True)
    log_pruned = models.BooleanField(default=False, db_default=False)

    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    status_changed_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    objects = RunQuerySet.as_manager()
    listed = WithoutPathChecks.from_queryset(RunQuerySet)()

    class Meta:
        # So that `workspace.runs` holds no path check.
        default_manager_name = "listed"
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "number"], condition=Q(number__gt=0), name="one_run_per_number"
            ),
            models.UniqueConstraint(
                fields=["workspace"],
                condition=Q(status__in=HOLDS_WORKSPACE, kind=Kind.APPLY),
                name="one_run_changes_a_workspace",
            ),
        ]
        indexes = [
            models.Index(fields=["workspace", "number"], name="runs_in_order"),
            models.Index(fields=["status"], condition=Q(finished_at=None), name="unfinished_runs"),
            models.Index(fields=["workspace"], condition=UNACKNOWLEDGED, name="unacknowledged_runs"),
            models.Index(fields=["-created_at"], name="newest_runs"),
            # A list of runs with a rare status or kind would otherwise read them all.
            models.Index(fields=["status", "-created_at"], condition=~Q(status=Status.APPLIED), name="runs_by_status"),
            models.Index(fields=["-created_at"], condition=Q(kind=Kind.DRIFT_CHECK), name="newest_drift_checks"),
            models.Index(fields=["finished_at"], condition=Q(kind=Kind.PATH_CHECK), name="path_checks"),
            models.Index(fields=["workspace"], condition=Q(keeps_secrets=True), name="runs_with_secrets"),
            models.Index(fields=["workspace"], condition=Q(plan_json__isnull=False), name="runs_with_json_plans"),
            models.Index(fields=["workspace"], condition=Q(policy_wait=PolicyWait.VERDICT), name="unjudged_runs"),
        ]

    def __str__(self) -> str:
        return f"{self.workspace.name} run {self.number}"

    def audit(self, acting_user: User | None, action: str, **details: object) -> None:
        workspace = self.workspace
        workspace.tenant.audit(acting_user, action, workspace.name, run=str(self.id), run_number=self.number, **details)

    def note_change(self, *fields: str) -> None:
        """Stores what leaves the status alone, and wakes the open pages. Call it with the workspace's lock held."""
        self.revision += 1
        self.save(update_fields=[*fields, "revision"])
        notify_waiters(self.id, only_to_pages=True)

    @property
    def is_final(self) -> bool:
        return self.status in FINAL

    @property
    def awaits_plan(self) -> bool:
        """A run also stays `planning` while policies judge its plan."""
        return self.status == Status.PLANNING and not self.plan_digest

    @property
    def needs_override(self) -> bool:
        return self.policy_wait == PolicyWait.OVERRIDE

    @property
    def is_path_check(self) -> bool:
        return self.kind == Kind.PATH_CHECK

    @property
    def plan_only(self) -> bool:
        return self.kind != Kind.APPLY

    @property
    def is_complete(self) -> bool:
        """The same rule as IS_COMPLETE."""
        return self.status in SUCCEEDED and not self.is_partial

    @property
    def apply_started(self) -> bool:
        return self.applier_id is not None

    @property
    def is_destructive(self) -> bool:
        return bool(self.summary and self.summary["destroy"])

    @property
    def may_remove_resources(self) -> bool:
        """Whether `requiredToDestroy` applies."""
        return any(map((self.summary or {}).get, ("destroy", "forget", "unknown")))

    @property
    def can_be_canceled(self) -> bool:
        return not self.is_final and not self.canceled_by

    @property
    def forcible_at(self) -> datetime | None:
        """When a forced stop is offered, if the engine is still stopping then."""
        if self.is_final or self.forced_at or not self.canceled_by:
            return None
        return (self.canceled_at or self.status_changed_at) + timedelta(seconds=settings.CANCEL_GRACE_SECONDS)

    @property
    def can_be_forced(self) -> bool:
        return self.forcible_at is not None and self.forcible_at <= timezone.now()

    @property
    def needs_acknowledgement(self) -> bool:
        return self.status == Status.INTERRUPTED and not self.acknowledged_by

    @property
    def secret_values(self) -> list[str]:
        return secrets_in(self.inputs) + (self.reported_secrets or [])

    @property
    def keeps_state_elsewhere(self) -> bool:
        return self.backend not in ("", "local")
