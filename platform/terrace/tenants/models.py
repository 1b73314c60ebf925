import uuid
from typing import Any, Self

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models
from django.dispatch import Signal

from terrace.accounts.models import SignOnGroup, User
from terrace.audit.models import record
from terrace.core.db.fields import SealedJSONField
from terrace.core.errors import Forbidden, Invalid, NotFound
from terrace.tenants.ownership import Listed, ListedWithSecrets, Owned
from terrace.tenants.specs import TenantSpec

# Sent inside the transaction, with `tenant`, once nothing stands in the way.
tenant_deleting = Signal()


class Role(models.TextChoices):
    """In order: each includes the ones before it."""

    VIEWER = "viewer"
    EDITOR = "editor"
    APPROVER = "approver"
    ADMIN = "admin"

    def and_above(self) -> list[str]:
        return Role.values[Role.values.index(self) :]


class TenantQuerySet(models.QuerySet["Tenant"]):
    def visible_to(self, user: User, role: Role = Role.VIEWER) -> Self:
        if user.is_superuser:
            return self.all()
        groups = SignOnGroup.objects.current().filter(user=user).values("name")
        as_member = Member.objects.filter(user=user, role__in=role.and_above()).values("tenant")
        by_group = GroupRole.objects.filter(name__in=groups, role__in=role.and_above()).values("tenant")
        return self.filter(models.Q(pk__in=as_member) | models.Q(pk__in=by_group))

    def find(self, user: User, name: str) -> "Tenant":
        if tenant := self.visible_to(user).filter(name=name).first():
            return tenant
        raise NotFound(f"There is no tenant {name}.")

    def lock(self, pk: uuid.UUID | str) -> "Tenant":
        """Lock a tenant before any of its workspaces, never after."""
        if tenant := self.select_for_update(no_key=True).filter(pk=pk).first():
            return tenant
        raise NotFound("The tenant was deleted.")


class Tenant(Owned):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=55, unique=True)
    document = models.JSONField()
    # What the worker could not set up in the cluster: empty if nothing, null until it has tried.
    problem = models.TextField(null=True)  # noqa: DJ001
    # The lists `members`, `credentials` and `notificationChannels` of its manifest, without the empty ones.
    entries = models.JSONField(default=dict, db_default={})
    # For each of those lists, a sentence about each entry that is not in force. Empty until the worker has tried.
    entry_problems = models.JSONField(default=dict, db_default={})
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TenantQuerySet.as_manager()

    def __str__(self) -> str:
        return self.spec.display_name or self.name

    @property
    def spec(self) -> TenantSpec:
        return TenantSpec.stored(self.document)

    @property
    def home(self) -> str:
        return self.spec.run_namespaces[0]

    @property
    def human_members(self) -> models.QuerySet["Member"]:
        return self.members.filter(user__is_service_account=False).select_related("user")

    def find_credential(self, name: str) -> "Credential":
        if credential := self.credentials.defer("secret").filter(name=name).first():
            return credential
        raise NotFound(f"There is no credential {name} in {self.name}.")

    def name_for(self, namespace: str, name: str) -> str:
        """What the API calls a resource in one of the run namespaces."""
        return name if namespace == self.home else f"{namespace}:{name}"

    def namespace_for(self, name: str) -> str:
        """Where a new resource of that name lives."""
        namespace = name.rpartition(":")[0]
        if namespace and namespace not in self.spec.run_namespaces[1:]:
            raise Invalid({"name": f"{namespace} is not one of the tenant's run namespaces beside its home"})
        return namespace or self.home

    def allows(self, user: User, role: Role) -> bool:
        return user.is_active and Tenant.objects.visible_to(user, role).filter(pk=self.pk).exists()

    def people(self, role: Role) -> models.QuerySet[User]:
        """The active users with at least this role, by membership or sign-on group. Service accounts are members."""
        groups = self.group_roles.filter(role__in=role.and_above()).values("name")
        as_member = self.members.filter(role__in=role.and_above()).values("user")
        by_group = SignOnGroup.objects.current().filter(name__in=groups).values("user")
        return User.objects.filter(models.Q(pk__in=as_member) | models.Q(pk__in=by_group), is_active=True)

    def require(self, user: User, role: Role, to: str) -> None:
        if not self.allows(user, role):
            raise Forbidden(f"You need the {role} role in {self.name} to {to}.")

    def audit(self, acting_user: AbstractBaseUser | None, action: str, target: str, **details: Any) -> None:
        """Also takes the `changes` and `run_number` of `record`."""
        record(acting_user, action, target, tenant=(self.id, self.name), **details)


class RunNamespace(models.Model):
    """The spec's `runNamespaces` as rows, so that the database keeps each to one tenant."""

    name = models.CharField(max_length=63, primary_key=True)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="run_namespaces")

    def __str__(self) -> str:
        return self.name


class Member(Listed):
    noun = "member"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="members")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_role_per_member")]

    def __str__(self) -> str:
        return f"{self.user.username} in {self.tenant.name}"


class VerifiedName(models.Model):
    """What a manifest can call a sign-on user. It belongs to the last person for whom the provider vouched with it."""

    # `email:<address in lowercase>` or `subject:<sub claim>`.
    name = models.CharField(max_length=300, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="verified_names")


class GroupRole(models.Model):
    """The spec's `groups` as rows, so that one query finds a user's tenants."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="group_roles")
    name = models.CharField(max_length=255, db_index=True)
    role = models.CharField(max_length=16, choices=Role)


class Credential(ListedWithSecrets):
    noun = "credential"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="credentials")
    name = models.CharField(max_length=253)
    # The spec without its secrets, and the name of the field that held `secret`. A lone `reportToken` leaves it empty.
    document = models.JSONField()
    kind = models.CharField(max_length=32)
    secret = SealedJSONField()
    report_token = SealedJSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_credential_per_name")]

    @property
    def reports(self) -> bool:
        return self.kind == "githubApp" or bool(self.report_token)
