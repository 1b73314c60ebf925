import uuid
from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Any, Self

from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Now
from django.dispatch import Signal
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.conditions import Condition, condition
from terrace.core.db.fields import SealedJSONField
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import NotFound
from terrace.tenants.approval import ApprovalChange, RuleInForce, selects_workspace
from terrace.tenants.models import Tenant
from terrace.tenants.ownership import Owned
from terrace.variables.specs import Variable
from terrace.variables.values import with_secrets
from terrace.workspaces.specs import WorkspaceSpec
from terrace.workspaces.targets import OutputTarget

IS_DRIFTED = Q(drift_report__result="drifted")
HAS_DRIFT_FINDING = IS_DRIFTED | Q(drift_report__result="failed") | Q(drift_report__result="unhealthy")
IS_UNDELIVERED = Q(delivery_report__delivered=False)

# Both are sent inside the transaction, with the locked `workspace`. A receiver never refuses, or changes a run.
# `spec_saved` follows every change of the spec, whether or not the engine would see it, and also has `is_new`.
spec_saved = Signal()
workspace_deleting = Signal()


class RunStatus(models.TextChoices):
    STARTED = "Started", "Queued"
    WAITING_FOR_DEPENDENCY = "WaitingForDependency", "Waiting for a dependency"
    RUNNING = "Running", "Running"
    WAITING_FOR_APPROVAL = "WaitingForApproval", "Needs approval"
    COMPLETED = "Completed", "Completed"
    FAILED = "Failed", "Failed"


class Readiness(models.TextChoices):
    """Whether the resources are what the spec asks for. runs/readiness.py has the rules."""

    CURRENT = "Current", "Up to date"
    NOT_APPLIED = "NotApplied", "Not applied"
    OVERRIDDEN = "Overridden", "Overridden"
    DESTROYED = "Destroyed", "Destroyed"


class Adoption(StrEnum):
    """What came of the search for a state that another operator left."""

    LOOKING = "Looking"
    WAITING = "Waiting"
    NOTHING = "Nothing"
    NOT_FOUND = "NotFound"
    OWN_BACKEND = "OwnBackend"
    ADOPTED = "Adopted"
    SECRET_CHANGED = "SecretChanged"
    UPLOADED = "Uploaded"


DELETED = "The workspace was deleted."


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def live(self) -> Self:
        return self.filter(deleted_at=None)

    def visible_to(self, user: User) -> Self:
        return self.live().filter(tenant__in=Tenant.objects.visible_to(user)).select_related("tenant")

    def find(self, user: User, tenant: str, name: str) -> "Workspace":
        if workspace := self.visible_to(user).filter(tenant__name=tenant, name=name).first():
            return workspace
        raise NotFound(f"There is no workspace {name} in {tenant}.")

    def lock(self, pk: uuid.UUID | str) -> "Workspace":
        """Every change to a workspace, its runs or its state happens under this lock."""
        if workspace := _locked.first(pk):
            return workspace
        raise NotFound(DELETED)

    def lock_live(self, pk: uuid.UUID) -> "Workspace":
        if (workspace := self.lock(pk)).deleted_at:
            raise NotFound(DELETED)
        return workspace

    def update(self, **values: Any) -> int:
        """Sets `unsettled_at` too, as `Workspace.save` does."""
        return super().update(**{"unsettled_at": timezone.now(), **values})


@precompiled
def _locked(pk: uuid.UUID | str) -> "models.QuerySet[Workspace]":
    return Workspace.objects.select_for_update(no_key=True, of=["self"]).select_related("tenant").filter(pk=pk)


class Workspace(Owned):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="workspaces")
    name = models.CharField(max_length=320)
    namespace = models.CharField(max_length=63)
    # The spec as it was given, without sensitive values.
    document = models.JSONField()
    secrets = SealedJSONField(default=dict)
    # The spec's, so that a search reads no document.
    description = models.TextField(blank=True, default="", db_default="")
    # The variables that the code declared sensitive in the last run. The workspace's values for them are write-only.
    sensitive_keys = models.JSONField(default=list, db_default=[])
    # Secrets that earlier runs have shown, until runs/secrets/history.py has masked them; and since when.
    exposed_secrets = SealedJSONField(null=True)
    exposed_at = models.DateTimeField(null=True)
    generation = models.IntegerField(default=0)
    # Rises only when something changes that the engine would see.
    inputs_revision = models.IntegerField(default=0)
    # Who changed the inputs since the last apply, each with the revision of their last change.
    authors = models.JSONField(default=dict, db_default={})
    # The edits of sets that have made its plans stale, but have yet to queue its run: each `FanOut`'s id and author.
    set_edits = models.JSONField(default=dict, db_default={})
    created_at = models.DateTimeField(auto_now_add=True)
    # A deleted workspace keeps its row, so that a new one of its name picks up its state and Secrets.
    deleted_at = models.DateTimeField(null=True)
    # It took over a deleted workspace's resources, and no complete run has shown that its code means them.
    inherits_state = models.BooleanField(default=False, db_default=False)
    # Since when a deletion waits for its destroy run.
    deleting_at = models.DateTimeField(null=True)
    # Why the state may not match what exists. Until a run settles that, a plan with changes waits for a person.
    review_reason = models.TextField(blank=True, default="", db_default="")
    # Its manifest came with the status of a run that this installation does not know.
    has_run_elsewhere = models.BooleanField(default=False)
    # A person's lock: {id, holder, reason, operation, since}. state_ops/locks.py has the rules.
    state_lock = models.JSONField(null=True)
    # What decides the addresses in the state, as of the last apply. runs/gates/state_identity.py compares it.
    state_identity = models.JSONField(default=dict, db_default={})
    # The version of OpenTofu that it was last applied with, while the spec names none.
    kept_engine = models.CharField(max_length=64, blank=True, default="", db_default="")
    # Each type of backend that a run has found in the code, and whether it has made a plan from an empty state wait.
    backends_seen = models.JSONField(default=dict, db_default={})
    # With a backend of its own: {backend, lineage, serial, resourceCount}, as the last run saw them.
    external_state = models.JSONField(null=True)
    # {reason, message}, and what state_ops/adoption.py remembers of the Secret.
    adoption_report = models.JSONField(default=dict, db_default={})
    # The `<namespace>/<name>` that its first state came from.
    adopted_secret = models.CharField(max_length=320, null=True, unique=True)  # noqa: DJ001
    # The uids of Secrets that an admin has asked to take over.
    takeover_uids = models.JSONField(default=list, db_default=[])
    # Each `<namespace>/<name>` of a Secret that was kuptan's, whose readers expect quoted strings.
    quoted_secrets = models.JSONField(default=list, db_default=[])

    # Runs and delivery write these, so that a list of workspaces reads one table.
    run_status = models.CharField(max_length=32, choices=RunStatus, blank=True)
    readiness = models.CharField(max_length=16, choices=Readiness, default=Readiness.NOT_APPLIED)
    run_report = models.JSONField(default=dict)
    delivery_report = models.JSONField(default=dict)
    drift_report = models.JSONField(default=dict, db_default={})

    # Every write sets it. The resync looks only at these workspaces, and clears it once the cluster is in line.
    unsettled_at = models.DateTimeField(null=True, db_default=Now())

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_workspace_per_name")]
        # The fleet page counts and sorts from these alone.
        indexes = [
            models.Index(fields=["tenant", "run_status", "name", "id"], condition=Q(deleted_at=None), name="fleet"),
            models.Index(fields=["name", "tenant", "id"], condition=Q(deleted_at=None), name="fleet_by_name"),
            models.Index(fields=["tenant"], condition=HAS_DRIFT_FINDING, name="drift_findings"),
            models.Index(fields=["tenant"], condition=IS_UNDELIVERED, name="undelivered_workspaces"),
            models.Index(
                fields=["run_status", "tenant"],
                condition=Q(run_status__in=[RunStatus.WAITING_FOR_APPROVAL.value, RunStatus.FAILED.value]),
                name="waiting_or_failed",
            ),
            models.Index(fields=["id"], condition=Q(exposed_secrets__isnull=False), name="exposed_workspaces"),
            models.Index(fields=["tenant", "unsettled_at"], condition=Q(unsettled_at__isnull=False), name="unsettled"),
        ]

    def __str__(self) -> str:
        return f"{self.tenant.name}/{self.name}"

    def save(self, *args: Any, update_fields: Iterable[str] | None = None, **options: Any) -> None:
        self.unsettled_at = timezone.now()
        fields = None if update_fields is None else [*update_fields, "unsettled_at"]
        super().save(*args, update_fields=fields, **options)

    def save_fields(self, **values: object) -> None:
        """Sets these fields, and writes no others."""
        for field, value in values.items():
            setattr(self, field, value)
        self.save(update_fields=values)

    def matches(self, glob: str) -> bool:
        return selects_workspace(glob, self.namespace, self.bare_name)

    @property
    def bare_name(self) -> str:
        """Without the `<namespace>:` that it has outside its tenant's home."""
        return self.name.rpartition(":")[2]

    @property
    def addresses(self) -> tuple[str, str]:
        """What other tenants call it: as it is named, and with its namespace even if that is the tenant's home."""
        return str(self), f"{self.tenant.name}/{self.namespace}:{self.bare_name}"

    @property
    def spec(self) -> WorkspaceSpec:
        return WorkspaceSpec.stored(self.document)

    @property
    def variables(self) -> list[Variable]:
        """With their sensitive values."""
        return with_secrets(self.spec.variables, self.secrets)

    @property
    def tenants_rule(self) -> RuleInForce:
        return self.tenant.spec.approval.rule_for(self.namespace, self.bare_name)

    @property
    def own_approval(self) -> ApprovalChange:
        return ApprovalChange.stored((self.document or {}).get("approval", {}))

    @property
    def approval_rule(self) -> RuleInForce:
        return self.tenants_rule.tightened(self.own_approval)

    @property
    def shows_readiness(self) -> bool:
        """Whether its readiness says more than the latest run's status does."""
        if self.readiness == Readiness.DESTROYED:
            return self.run_status in (RunStatus.COMPLETED, RunStatus.FAILED)
        return self.run_status == RunStatus.COMPLETED and self.readiness != Readiness.CURRENT

    @property
    def is_suspended(self) -> bool:
        return bool(self.document.get("suspend"))

    @property
    def restarts_consumers(self) -> bool:
        """For any of its targets."""
        return any(part.get("restartConsumers") for part in (self.document, *self.document.get("outputTargets", [])))

    @property
    def lock_in_words(self) -> str:
        """Empty unless a person holds the lock."""
        if not (lock := self.state_lock):
            return ""
        return f"{lock['holder']} has locked the workspace" + (f": {lock['reason']}" if lock["reason"] else ".")

    @property
    def adoption(self) -> str:
        return str(self.adoption_report.get("reason", ""))

    @property
    def awaits_adoption(self) -> bool:
        """No run may start, and the state does not count as empty."""
        return self.adoption in (Adoption.LOOKING, Adoption.WAITING)

    @property
    def adoption_conditions(self) -> list[Condition]:
        if not (message := self.adoption_report.get("message")):
            return []
        is_aside = self.adoption in (Adoption.OWN_BACKEND, Adoption.UPLOADED)
        return [
            condition("StateAdopted", None if is_aside else self.adoption == Adoption.ADOPTED, self.adoption, message)
        ]

    @property
    def current_delivery(self) -> dict[str, Any]:
        """The delivery report. Empty while it is about an earlier spec, or earlier outputs."""
        return self.delivery_report if self.delivery_report.get("generation") == self.generation else {}

    @property
    def output_target(self) -> tuple[str, str]:
        """The namespace and name of the output Secret."""
        spec = self.spec
        namespace = spec.output_namespace or self.tenant.spec.default_output_namespace or self.namespace
        return namespace, spec.output_name or f"{self.bare_name}-outputs"

    @property
    def output_targets(self) -> list[OutputTarget]:
        """The output Secret, then the further ones, each with its namespace."""
        spec, (namespace, name) = self.spec, self.output_target
        further = [item.model_copy(update={"namespace": item.namespace or namespace}) for item in spec.output_targets]
        own = OutputTarget.stored({"namespace": namespace, "name": name, "restartConsumers": spec.restart_consumers})
        return [own, *further]


class Label(models.Model):
    """The spec's `labels` as rows, so that an index finds them."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="label_rows", db_index=False)
    key = models.CharField(max_length=253)
    value = models.CharField(max_length=253, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "key"], name="one_value_per_label")]
        indexes = [models.Index(fields=["key", "value", "workspace"], name="labels")]


class FanOut(models.Model):
    """A change that the worker has yet to carry to each workspace of a tenant. runs/fan_out.py has the rules."""

    class Kind(models.TextChoices):
        SET_EDIT = "set_edit"
        RECOUNT = "recount"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=16, choices=Kind)
    # The set's sensitive values, which the next edit may replace before a workspace has looked for them in its past.
    secrets = SealedJSONField(default=list)
    # The name of the last workspace that the worker has come to.
    reached = models.CharField(max_length=320, blank=True, default="")
    failures = models.IntegerField(default=0)


class Dependency(models.Model):
    """A workspace's link to one whose outputs it uses. Made only under the tenant's lock."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="dependencies")
    # By name, since it may not exist yet. One of another tenant is `<tenant>/<name>`.
    upstream = models.CharField(max_length=400)
    # Its code reads the upstream with `terraform_remote_state`. Otherwise it is a `dependsOn` or a `dependencyRef`.
    is_read = models.BooleanField(default=False, db_default=False)
    # The number of the last run that did.
    last_read_in = models.IntegerField(default=0, db_default=0)
    # The outputs that variables take from it. With none, any output counts.
    keys = models.JSONField(default=list)
    # The upstream's outputs and spec as last looked at, and a digest of the values that count.
    seen_revision = models.IntegerField(default=0)
    seen_generation = models.IntegerField(default=0)
    seen_digest = SealedJSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "upstream", "is_read"], name="one_link_of_a_kind")]


class ShareQuerySet(models.QuerySet["Share"]):
    def offered_to(self, tenant_id: uuid.UUID | str) -> Self:
        return self.filter(consumer=Subquery(Tenant.objects.filter(pk=tenant_id).values("name")))

    def at(self, address: str | OuterRef) -> Self:
        return self.filter(Q(address=address) | Q(full_address=address))

    def at_any(self, addresses: Collection[str]) -> Self:
        return self.filter(Q(address__in=addresses) | Q(full_address__in=addresses))


class Share(models.Model):
    """What a live workspace offers one other tenant, and that tenant's only way to it. outputs/sharing.py writes it.

    A row is replaced and never changed, so its id serves as the revision that a `Dependency` has seen.
    """

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="shares")
    # The tenant's name. It need not exist, and a foreign key would lock its row.
    consumer = models.CharField(max_length=55)
    # The workspace's `addresses`.
    address = models.CharField(max_length=400)
    full_address = models.CharField(max_length=400)
    # The outputs that it offers now, and a digest of them.
    names = models.JSONField()
    digest = SealedJSONField()

    objects = ShareQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["consumer", "address"], name="one_share_per_consumer")]
        indexes = [models.Index(fields=["consumer", "full_address"], name="shares_by_full_address")]
