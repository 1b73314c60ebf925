"""Changes to a user: by an administrator, or by what the sign-on provider vouches for."""

from itertools import count

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from terrace.accounts.actions import replace_password
from terrace.accounts.claims import Claims, groups_in, identity_in, username_in
from terrace.accounts.models import SignOnGroup, User
from terrace.accounts.schemas import UserChange
from terrace.audit.changes import changes_between
from terrace.audit.models import Change, record
from terrace.core.errors import Conflict, Forbidden, Invalid
from terrace.editing.listed_members import note_verified_names
from terrace.runs.models import Run
from terrace.runs.public import recount_tenant
from terrace.tenants.models import Role, Tenant


@transaction.atomic
def update_user(user: User, change: UserChange, *, acting_user: User) -> User:
    """Their approvals may then no longer count."""
    acting_user.require_platform_admin("change users")
    if user == acting_user and False in (change.active, change.platform_admin):
        raise Conflict("You cannot deactivate or demote yourself. Ask another platform administrator.")
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    if user.is_service_account and change.platform_admin:
        raise Invalid({"platformAdmin": "is not for a service account, which acts only in its tenant"})
    before = {"active": user.is_active, "platformAdmin": user.is_superuser}
    if change.password is not None:
        replace_password(user, change.password)
    if change.platform_admin is not None:
        user.is_superuser = change.platform_admin
    if change.active is not None:
        user.is_active = change.active
    if change.active is False:
        user.sign_in_epoch += 1
        user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    user.save()
    fields = sorted(change.as_given())
    changes = [*changes_between(before, {"active": user.is_active, "platformAdmin": user.is_superuser})]
    changes += [Change.without_values("password")] if change.password is not None else []
    record(
        acting_user,
        "user.update",
        user.username,
        changes=changes,
        fields=fields,
        active=user.is_active,
        admin=user.is_superuser,
    )
    approved = Run.objects.unfinished().filter(approvals__user=user)
    for tenant_id in sorted(set(approved.values_list("workspace__tenant", flat=True))):
        recount_tenant(Tenant.objects.lock(tenant_id))
    return user


@transaction.atomic
def sign_on(claims: Claims) -> User:
    identity = identity_in(claims)
    user = User.objects.select_for_update(no_key=True).filter(identity=identity).first() or _create_signed_on(
        identity, claims
    )
    if not user.is_active:
        raise Forbidden(f"The user {user.username} is deactivated. Ask a platform administrator.")
    _set_groups(user, groups_in(claims))
    note_verified_names(user, claims)
    return user


def _create_signed_on(identity: str, claims: Claims) -> User:
    wanted = username_in(claims)
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    name = next(name for name in names if not User.objects.filter(username__iexact=name).exists())
    user = User(username=name, identity=identity)
    user.set_unusable_password()
    try:
        user.save()
    except IntegrityError:
        raise Conflict("Another sign-in took that name at the same moment. Try again.") from None
    record(None, "user.create", user.username, platformAdmin=False, issuer=settings.OIDC_ISSUER)
    return user


def _set_groups(user: User, groups: set[str]) -> None:
    stored = set(user.sign_on_groups.values_list("name", flat=True))
    before, was_admin = stored if user.has_current_groups else set(), user.is_admin_by_group
    user.sign_on_groups.filter(name__in=stored - groups).delete()
    SignOnGroup.objects.bulk_create(SignOnGroup(user=user, name=name) for name in groups - stored)
    user.admin_group = settings.OIDC_ADMIN_GROUP if settings.OIDC_ADMIN_GROUP in groups else ""
    user.signed_on_at = timezone.now()
    user.save(update_fields=["admin_group", "signed_on_at"])
    if user.is_admin_by_group != was_admin:
        record(None, "user.admin_by_group", user.username, admin=not was_admin, group=settings.OIDC_ADMIN_GROUP)
    if groups != before:
        _audit_roles_by_group(user, before, groups)


def _audit_roles_by_group(user: User, before: set[str], after: set[str]) -> None:
    for tenant in Tenant.objects.filter(group_roles__name__in=before ^ after).distinct():
        old, new = (_best_role(tenant, groups) for groups in (before, after))
        if old != new:
            tenant.audit(None, "member.role_by_group", user.username, role=new, before=old)


def _best_role(tenant: Tenant, groups: set[str]) -> str | None:
    roles: list[str] = [grant.role for grant in tenant.spec.groups if grant.name in groups]
    return max(roles, key=Role.values.index, default=None)
