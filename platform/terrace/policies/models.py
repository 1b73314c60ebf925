import uuid
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Self

from django.db import models
from django.db.models import Q

from terrace.accounts.models import User
from terrace.core.db.fields import SealedJSONField
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import NotFound
from terrace.policies.specs import ClusterPolicySetSpec, PolicySetSpec
from terrace.tenants.models import Role, Tenant
from terrace.tenants.ownership import Owned
from terrace.workspaces.models import Workspace

# Stands for the platform where a tenant's id is needed, as for the copies of its sets in the cluster.
PLATFORM_ID = uuid.UUID(int=0)


def spec_class(tenant: Tenant | None) -> type[PolicySetSpec]:
    """Throughout, a set without a tenant is the platform's."""
    return PolicySetSpec if tenant else ClusterPolicySetSpec


def is_policy_admin(user: User, tenant: Tenant | None) -> bool:
    """Whether the user may change, and override, the sets of this level."""
    return tenant.allows(user, Role.ADMIN) if tenant else user.is_active and user.is_superuser


def require_policy_admin(tenant: Tenant | None, acting_user: User) -> None:
    if tenant:
        tenant.require(acting_user, Role.ADMIN, "change policy sets")
    else:
        acting_user.require_platform_admin("change the platform's policy sets")


class PolicySetQuerySet(models.QuerySet["PolicySet"]):
    def visible_to(self, user: User) -> Self:
        """Members can read their tenants' sets, and the platform's sets that select one of their tenants."""
        if user.is_superuser:
            return self.select_related("tenant")
        tenants = dict(Tenant.objects.visible_to(user).values_list("pk", "name"))
        shared = PolicySet.objects.filter(tenant=None).only("tenant_globs")
        applying = [found.pk for found in shared if any(map(found.selects_tenant, tenants.values()))]
        return self.filter(Q(tenant__in=list(tenants)) | Q(pk__in=applying)).select_related("tenant")

    def find(self, user: User, tenant: str | None, name: str) -> "PolicySet":
        level = Q(tenant__name=tenant) if tenant else Q(tenant=None)
        if found := self.visible_to(user).filter(level, name=name).first():
            return found
        raise NotFound(f"There is no policy set {name}{f' in {tenant}' if tenant else ''}.")

    def of_tenant(self, tenant: Tenant) -> list["PolicySet"]:
        """The platform's sets that select it, then its own. Their files are read only on demand."""
        return _selecting_tenant(self.offered_to(tenant.id), tenant)

    def offered_to(self, tenant_id: uuid.UUID) -> Self:
        sets = self.filter(Q(tenant=None) | Q(tenant=tenant_id)).defer("document")
        return sets.order_by(models.F("tenant").asc(nulls_first=True), "name")


def sets_in_force(workspace: Workspace) -> list["PolicySet"]:
    return selecting(_selecting_tenant(_offered(workspace.tenant_id), workspace.tenant), workspace)


@precompiled
def _offered(tenant_id: uuid.UUID) -> "models.QuerySet[PolicySet]":
    return PolicySet.objects.offered_to(tenant_id).select_related("tenant")


def _selecting_tenant(sets: Iterable["PolicySet"], tenant: Tenant) -> list["PolicySet"]:
    return [found for found in sets if found.selects_tenant(tenant.name)]


class PolicySet(Owned):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="policy_sets")
    name = models.CharField(max_length=253)
    document = models.JSONField()
    generation = models.IntegerField(default=0)
    # Copied out of the document, so that the gate reads no files.
    tenant_globs = models.JSONField(default=list)
    workspace_globs = models.JSONField(default=list)
    enforcement = models.CharField(max_length=16)
    # Of all that a verdict depends on: the spec without its description and globs.
    sha256 = models.CharField(max_length=64)
    # What is asked of `opa`, as found when the set was compiled. Each is a Query of queries.py.
    queries = models.JSONField(default=list)

    objects = PolicySetQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "name"], name="one_policy_set_per_name"),
            models.UniqueConstraint(fields=["name"], condition=Q(tenant=None), name="one_platform_set_per_name"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def address(self) -> tuple[str, str]:
        """The namespace and name of its custom resource. A platform's set has no namespace."""
        namespace, _, name = self.name.rpartition(":")
        return (namespace or self.tenant.home if self.tenant else ""), name

    @property
    def spec(self) -> PolicySetSpec:
        return spec_class(self.tenant).stored(self.document)

    def spec_for(self, user: User) -> PolicySetSpec:
        """To a member, a platform's set names no other tenant, and none of their namespaces."""
        if self.tenant_id or user.is_superuser or self.tenant_globs == self.workspace_globs == ["*"]:
            return self.spec
        own = [
            tenant for tenant in Tenant.objects.visible_to(user).order_by("name") if self.selects_tenant(tenant.name)
        ]
        namespaces = [namespace for tenant in own for namespace in tenant.spec.run_namespaces]
        globs = [
            glob
            for glob in self.workspace_globs
            if ":" not in glob or any(fnmatchcase(namespace, glob.partition(":")[0]) for namespace in namespaces)
        ]
        tenants = self.tenant_globs if self.tenant_globs == ["*"] else [tenant.name for tenant in own]
        return self.spec.model_copy(update={"tenants": tenants, "workspaces": globs})

    def selects_tenant(self, name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in self.tenant_globs)

    def selects(self, workspace: Workspace) -> bool:
        if self.tenant_id not in (None, workspace.tenant_id) or not self.selects_tenant(workspace.tenant.name):
            return False
        return any(map(workspace.matches, self.workspace_globs))

    def workspaces(self) -> list[Workspace]:
        """Those that it judges, with only their names loaded."""
        live = Workspace.objects.live().select_related("tenant").only("name", "namespace", "tenant__name")
        candidates = live.filter(tenant=self.tenant) if self.tenant else live
        return list(filter(self.selects, candidates.order_by("tenant__name", "name")))


def selecting(sets: Iterable[PolicySet], workspace: Workspace) -> list[PolicySet]:
    return [found for found in sets if found.selects(workspace)]


class PreviewQuerySet(models.QuerySet["Preview"]):
    def find(self, user: User, pk: uuid.UUID) -> "Preview":
        found = self.filter(pk=pk).select_related("tenant").first()
        if found and (user.is_superuser or (found.tenant and found.tenant.allows(user, Role.VIEWER))):
            require_policy_admin(found.tenant, user)
            return found
        raise NotFound(f"There is no preview {pk}. A preview is kept for an hour.")


class Preview(models.Model):
    """What a set that is not saved makes of each workspace's latest plan. The worker fills it in."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="+")
    document = models.JSONField()
    queries = models.JSONField()
    # The ids of the runs whose plans it judges, and how many of those are done.
    runs = models.JSONField()
    judged = models.IntegerField(default=0)
    # How many of the selected workspaces have no plan to judge.
    without_plan = models.IntegerField(default=0)
    # Each is {tenant, workspace, run, result, messages}, where `result` is `deny` or `error`.
    would_deny = SealedJSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = PreviewQuerySet.as_manager()

    @property
    def total(self) -> int:
        return len(self.runs)

    @property
    def is_done(self) -> bool:
        return self.judged >= self.total

    @property
    def spec(self) -> PolicySetSpec:
        return spec_class(self.tenant).stored(self.document)
