"""Changes to variable sets, and what they mean for workspaces."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Invalid, NotFound
from terrace.core.queue import Task, enqueue_on_commit
from terrace.editing.spec_changes import set_change
from terrace.runs.public import set_edited
from terrace.tenants.models import Role, Tenant
from terrace.variables.edits import Edit
from terrace.variables.models import VariableSet
from terrace.variables.set_rows import check_rows
from terrace.variables.specs import VariableSetSpec
from terrace.variables.values import stored_form
from terrace.workspaces.inputs import Level, attached_sets, entries, level_of
from terrace.workspaces.models import Workspace
from terrace.workspaces.references import References

LONGEST_NAME = 253


@dataclass(frozen=True)
class SetChange:
    variable_set: VariableSet
    # The workspaces whose inputs change.
    affected: list[str]


class Attachment(NamedTuple):
    """A workspace, and whether it lists a set."""

    namespace: str
    name: str
    attached: bool

    def level_of(self, variable_set: VariableSet) -> Level | None:
        return level_of(variable_set.document, self.namespace, self.name, attached=self.attached)


def users_of(variable_set: VariableSet) -> list[str]:
    return [user.name for user in _attachments(variable_set) if user.level_of(variable_set)]


@transaction.atomic
def create_set(
    tenant: Tenant, name: str, spec: VariableSetSpec, *, acting_user: User, dry_run: bool = False
) -> SetChange:
    tenant.require(acting_user, Role.EDITOR, "create variable sets")
    tenant = Tenant.objects.lock(tenant.pk)
    tenant.namespace_for(name)
    if len(name) > LONGEST_NAME:
        raise Invalid({"name": f"must be at most {LONGEST_NAME} characters, with its namespace"})
    if tenant.variable_sets.filter(name=name).exists():
        raise Conflict(f"The variable set {name} already exists in {tenant.name}.", {"name": "is taken"})
    return _save(VariableSet(tenant=tenant, name=name, document={}), spec, acting_user, dry_run=dry_run)


@transaction.atomic
def update_set(variable_set: VariableSet, edit: Edit, *, acting_user: User, dry_run: bool = False) -> SetChange:
    variable_set = _lock(variable_set, acting_user)
    variable_set.require_owner(acting_user)
    return _save(variable_set, VariableSetSpec.parse(edit(variable_set.document), "spec"), acting_user, dry_run=dry_run)


@transaction.atomic
def delete_set(variable_set: VariableSet, *, acting_user: User) -> None:
    variable_set = _lock(variable_set, acting_user)
    variable_set.require_owner(acting_user, to_delete=True)
    users = _attachments(variable_set)
    if attached := [user.name for user in users if user.attached]:
        raise Conflict(f"Detach {variable_set.name} first. It is in the variableSets of {', '.join(attached[:20])}.")
    deleting = variable_set.tenant.workspaces.exclude(deleting_at=None).values_list("name", flat=True)
    if going := sorted(set(deleting) & {user.name for user in users if user.level_of(variable_set)}):
        raise Conflict(f"{going[0]} is being destroyed with {variable_set.name}. Delete the set once that has ended.")
    blank = VariableSet(tenant=variable_set.tenant, name=variable_set.name, document={})
    affected = _affected(variable_set, blank, users)
    variable_set.delete()
    variable_set.tenant.audit(acting_user, "set.delete", variable_set.name)
    set_edited(variable_set.tenant, affected, [], acting_user, reaches_all=len(affected) == len(users))
    enqueue_on_commit(Task.RECONCILE_TENANT, variable_set.tenant_id)


def _lock(variable_set: VariableSet, acting_user: User) -> VariableSet:
    variable_set.tenant.require(acting_user, Role.EDITOR, "change variable sets")
    current = Tenant.objects.lock(variable_set.tenant_id).variable_sets.filter(pk=variable_set.pk).first()
    if current is None:
        raise NotFound("The variable set was deleted.")
    if current.spec.needs_admin:
        what = "an enforced set" if current.spec.enforced else "a set that is limited to some workspaces"
        current.tenant.require(acting_user, Role.ADMIN, f"change {what}")
    return current


def _save(old: VariableSet, spec: VariableSetSpec, acting_user: User, *, dry_run: bool) -> SetChange:
    if spec.needs_admin:
        old.tenant.require(acting_user, Role.ADMIN, "enforce a set" if spec.enforced else "limit a set to workspaces")
    document, secrets = stored_form(spec, spec.variables, old.variables)
    if old.generation and (document, secrets) == (old.document, old.secrets):
        return SetChange(old, [])
    new = copy(old)
    new.document, new.secrets, new.generation = document, secrets, old.generation + 1
    check_rows(new.variables, old.variables)
    users = _attachments(new)
    affected = _affected(old, new, users) if old.generation else _affected_by_new(old, new, users, acting_user)
    if not dry_run:
        new.authors = old.authors | {acting_user.username: timezone.now().isoformat()}
        new.save(force_update=bool(old.generation))
        before = {item.slot: item for item in old.variables}
        after = {item.slot: item for item in new.variables}
        keys = sorted({item.key for slot, item in (before | after).items() if before.get(slot) != after.get(slot)})
        action = "set.update" if old.generation else "set.create"
        reached = set(affected)
        reached.update([user.name for user in users if user.name not in reached and user.level_of(new)])
        change = set_change(old, new, reached)
        details = {"keys": keys, "enforced": spec.enforced, "affected": len(affected)}
        new.tenant.audit(acting_user, action, new.name, changes=change.changes(), **details)
        hidden = [item.value for item in after.values() if item.sensitive and item.value]
        set_edited(new.tenant, affected, hidden, acting_user, reaches_all=len(affected) == len(users))
        change.conceal_earlier()
        enqueue_on_commit(Task.RECONCILE_TENANT, new.tenant_id)
    return SetChange(new, affected)


def _affected(old: VariableSet, new: VariableSet, users: list[Attachment]) -> list[str]:
    before, after = (
        [*entries(each.variables, References()), *(item.slot for item in each.variables if item.awaits_value)]
        for each in (old, new)
    )
    has_other_values = before != after

    def differs(user: Attachment) -> bool:
        had, has = user.level_of(old) if before else None, user.level_of(new) if after else None
        return had != has or bool(has and has_other_values)

    return [user.name for user in users if differs(user)]


def _affected_by_new(blank: VariableSet, new: VariableSet, users: list[Attachment], acting_user: User) -> list[str]:
    """A workspace can list a new set already only if that hides one of the same name in the tenant's home."""
    hiding = [user.name for user in users if user.attached]
    if hiding and new.tenant.variable_sets.filter(name=new.address[1], document__enforced=True).exists():
        new.tenant.require(acting_user, Role.ADMIN, f"hide the enforced set {new.address[1]}")
    return sorted({*hiding, *_affected(blank, new, users)})


def _attachments(variable_set: VariableSet) -> list[Attachment]:
    workspaces = Workspace.objects.live().filter(tenant=variable_set.tenant).order_by("name")
    existing = {variable_set.name, *variable_set.tenant.variable_sets.values_list("name", flat=True)}
    return [
        Attachment(namespace, name, bool(listed) and variable_set.name in attached_sets(namespace, listed, existing))
        for name, namespace, listed in workspaces.values_list("name", "namespace", "document__variableSets")
    ]
