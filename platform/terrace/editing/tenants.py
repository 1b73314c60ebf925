from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from terrace.accounts.models import User
from terrace.audit.changes import changes_between
from terrace.blobs.models import Blob
from terrace.core.errors import Conflict, Invalid
from terrace.core.queue import Task, enqueue_on_commit
from terrace.editing.spec_changes import tenant_changes
from terrace.outputs.sharing import wake_consumers
from terrace.runs.models import UNACKNOWLEDGED, Run
from terrace.runs.public import recount_tenant, unacknowledged_interruption
from terrace.state.models import StateVersion, resource_count
from terrace.tenants import service_accounts
from terrace.tenants.models import GroupRole, Member, Role, RunNamespace, Tenant, tenant_deleting
from terrace.tenants.specs import TenantSpec
from terrace.uploads.models import Upload
from terrace.workspaces.models import Share, Workspace

TENANT_ADMIN_FIELDS = {"approval", "groups"}
# Tenants that were stored without these must not look changed.
LEFT_OUT_WHEN_EMPTY = {"allowedImages", "serviceAccounts", "quota", "groups"}


@transaction.atomic
def create_tenant(name: str, spec: TenantSpec, *, acting_user: User) -> Tenant:
    acting_user.require_platform_admin("create tenants")
    try:
        tenant = Tenant.objects.create(name=name, document=_completed(spec, home=f"terrace-{name}"))
    except IntegrityError:
        raise Conflict(f"The tenant {name} already exists.", {"name": "is taken"}) from None
    _claim_namespaces(tenant)
    _map_groups(tenant)
    tenant.audit(acting_user, "tenant.create", name, spec=tenant.document)
    enqueue_on_commit(Task.RECONCILE_TENANT, tenant.id)
    return tenant


@transaction.atomic
def update_tenant(tenant: Tenant, edit: Callable[[dict[str, Any]], object], *, acting_user: User) -> Tenant:
    """`edit` turns the current spec into the new one under the lock, so that no concurrent change is lost."""
    tenant.require(acting_user, Role.ADMIN, "change it")
    tenant = Tenant.objects.lock(tenant.pk)
    tenant.require_owner(acting_user)
    old, new = tenant.document, _completed(TenantSpec.parse(edit(tenant.document), "spec"), home=tenant.home)
    changed = {field for field in old | new if old.get(field) != new.get(field)}
    if reserved := changed - TENANT_ADMIN_FIELDS:
        acting_user.require_platform_admin(f"change {', '.join(sorted(reserved))}")
    if new["runNamespaces"][0] != tenant.home:
        raise Invalid({"spec.runNamespaces[0]": f"is the tenant's home and must stay {tenant.home}"})
    _check_vacated(tenant, set(old["runNamespaces"]) - set(new["runNamespaces"]))
    if changed:
        tenant.document = new
        tenant.save(update_fields=["document"])
        _claim_namespaces(tenant)
        _map_groups(tenant)
        if "defaultOutputNamespace" in changed:
            # Their outputs move, though their own rows stay the same.
            tenant.workspaces.filter(deleted_at=None).update(unsettled_at=timezone.now())
        spec = {field: new.get(field) for field in changed}
        tenant.audit(acting_user, "tenant.update", tenant.name, changes=tenant_changes(old, new), spec=spec)
        recount_tenant(tenant)
        enqueue_on_commit(Task.RECONCILE_TENANT, tenant.id)
        enqueue_on_commit(Task.DISPATCH_RUNS, tenant.id)
    return tenant


@transaction.atomic
def delete_tenant(tenant: Tenant, *, acting_user: User) -> None:
    acting_user.require_platform_admin("delete tenants")
    tenant = Tenant.objects.lock(tenant.pk)
    tenant.require_owner(acting_user, to_delete=True)
    list(tenant.workspaces.select_for_update(no_key=True).values_list("pk"))
    for workspace in _may_have_to_stay(tenant).iterator(1):
        _check_may_go(workspace)
    _delete_blobs(tenant)
    tenant_deleting.send(Tenant, tenant=tenant)
    for account in service_accounts.accounts_of(tenant, acting_user=acting_user):
        service_accounts.delete_account(account, acting_user=acting_user)
    tenant.audit(acting_user, "tenant.delete", tenant.name)
    wake_consumers(Share.objects.filter(workspace__tenant=tenant).values_list("consumer", flat=True))
    tenant.delete()
    enqueue_on_commit(Task.RESYNC_CLUSTER)


@transaction.atomic
def set_member(tenant: Tenant, username: str, role: Role, *, acting_user: User) -> Member:
    tenant.require(acting_user, Role.ADMIN, "manage members")
    tenant = Tenant.objects.lock(tenant.pk)
    user = User.objects.filter(username=username).first()
    if user is None:
        raise Invalid({"username": f"there is no user {username}"})
    if user.is_service_account:
        raise Invalid({"username": f"{username} is a service account, whose role is set where it was made"})
    member = tenant.members.filter(user=user).first() or Member(tenant=tenant, user=user)
    earlier, member.role = member.role or None, role
    changes = [*changes_between(earlier, role, "role"), *member.pass_to(acting_user)]
    member.save()
    tenant.audit(acting_user, "member.update" if earlier else "member.add", username, changes=changes, role=role)
    recount_tenant(tenant)
    return member


@transaction.atomic
def remove_member(member: Member, *, acting_user: User) -> None:
    member.tenant.require(acting_user, Role.ADMIN, "manage members")
    if member.user.is_service_account:
        raise Conflict(f"{member.user.username} is a service account. Delete it among the service accounts.")
    for current in Tenant.objects.lock(member.tenant_id).members.filter(pk=member.pk):
        current.require_owner(acting_user)
    member.delete()
    member.tenant.audit(acting_user, "member.remove", member.user.username, role=member.role)
    recount_tenant(member.tenant)


def _may_have_to_stay(tenant: Tenant) -> QuerySet[Workspace]:
    """Spares `_check_may_go` the workspaces that are plainly empty and idle."""
    states = StateVersion.objects.filter(workspace=OuterRef("pk"), set_aside="").order_by("-number")
    runs = Run.objects.filter(Q(finished_at=None) | UNACKNOWLEDGED, workspace=OuterRef("pk"))
    holds = Q(held__gt=0) | Q(external_state__resourceCount__gt=0) | Q(state_lock__isnull=False) | Exists(runs)
    return tenant.workspaces.alias(held=Subquery(states.values("resource_count")[:1])).filter(holds)


def _check_may_go(workspace: Workspace) -> None:
    if count := resource_count(workspace):
        remedy = "Create it again and destroy them" if workspace.deleted_at else "Destroy them"
        raise Conflict(f"The state of {workspace.name} holds {count} resource(s). {remedy} first.")
    if workspace.state_lock:
        raise Conflict(f"Unlock {workspace.name} before you delete the tenant. {workspace.lock_in_words}")
    if run := workspace.runs.unfinished().first():
        raise Conflict(f"{run} has not ended. Cancel it before you delete the tenant.")
    if run := unacknowledged_interruption(workspace):
        raise Conflict(f"{run} was interrupted, and may have left resources outside the state. Acknowledge it first.")


def _delete_blobs(tenant: Tenant) -> None:
    """No cascade reaches them."""
    runs = Run.objects.filter(workspace__tenant=tenant).values_list("changes", "bundle", "plan_json")
    states = StateVersion.objects.filter(workspace__tenant=tenant).values_list("blob")
    uploads = Upload.objects.filter(workspace__tenant=tenant).values_list("blob")
    Blob.objects.filter(pk__in=[blob for row in (*runs, *states, *uploads) for blob in row if blob]).delete()


def _completed(spec: TenantSpec, home: str) -> dict[str, Any]:
    """The spec with every default written out, so that a stored policy never shifts with a release."""
    spec = spec.model_copy(update={"run_namespaces": list(dict.fromkeys(spec.run_namespaces)) or [home]})
    for field, names in (("runNamespaces", spec.run_namespaces), ("outputNamespaces", spec.output_namespaces)):
        for index, name in enumerate(names):
            if name.startswith("kube-") or name == settings.OWN_NAMESPACE:
                raise Invalid({f"spec.{field}[{index}]": f"{name} is reserved for Kubernetes or for Terrace itself"})
    if spec.default_output_namespace not in (None, *spec.granted_namespaces):
        raise Invalid({"spec.defaultOutputNamespace": "must be one of runNamespaces or outputNamespaces"})
    document = spec.model_dump(mode="json", by_alias=True, exclude_none=True)
    return {field: value for field, value in document.items() if value or field not in LEFT_OUT_WHEN_EMPTY}


def _check_vacated(tenant: Tenant, namespaces: set[str]) -> None:
    for namespace in sorted(namespaces):
        inside = {"name__startswith": f"{namespace}:"}
        if left := tenant.workspaces.filter(deleted_at=None, **inside).first() or (
            tenant.variable_sets.filter(**inside).first() or tenant.policy_sets.filter(**inside).first()
        ):
            raise Invalid({"spec.runNamespaces": f"must keep {namespace} until {left.name} is deleted"})


def _map_groups(tenant: Tenant) -> None:
    tenant.group_roles.all().delete()
    GroupRole.objects.bulk_create(
        GroupRole(tenant=tenant, name=each.name, role=each.role) for each in tenant.spec.groups
    )


def _claim_namespaces(tenant: Tenant) -> None:
    names = tenant.spec.run_namespaces
    tenant.run_namespaces.exclude(name__in=names).delete()
    for index, name in enumerate(names):
        claim, _ = RunNamespace.objects.get_or_create(name=name, defaults={"tenant": tenant})
        if claim.tenant_id != tenant.id:
            raise Invalid({f"spec.runNamespaces[{index}]": f"{name} belongs to the tenant {claim.tenant.name}"})
