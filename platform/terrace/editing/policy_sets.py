"""Changes to policy sets. Without a tenant, a set is the platform's."""

import json
from copy import copy

from django.conf import settings
from django.db import IntegrityError, transaction

from terrace.accounts.models import User
from terrace.audit.changes import changes_between
from terrace.audit.models import Change, Withheld, record
from terrace.core.errors import Conflict, Invalid, NotFound, TooLarge
from terrace.core.queue import Task, enqueue_on_commit
from terrace.core.schema import fingerprint
from terrace.policies.models import PLATFORM_ID, PolicySet, Preview, require_policy_admin, spec_class
from terrace.policies.queries import compile_set
from terrace.policies.specs import ClusterPolicySetSpec, PolicySetSpec
from terrace.runs.public import start_preview
from terrace.tenants.models import Tenant
from terrace.variables.edits import Edit

LONGEST_NAME = 253


def create_policy_set(
    tenant: Tenant | None, name: str, spec: PolicySetSpec, *, acting_user: User, dry_run: bool = False
) -> PolicySet:
    """It runs `opa`, so call it outside any lock. With `dry_run` it returns a set for `preview_policy_set`."""
    require_policy_admin(tenant, acting_user)
    if tenant:
        tenant.namespace_for(name)
    elif ":" in name:
        raise Invalid({"name": "cannot have a namespace, because the set is the platform's"})
    if len(name) > LONGEST_NAME:
        raise Invalid({"name": f"must be at most {LONGEST_NAME} characters, with its namespace"})
    taken = Conflict(f"The policy set {name} already exists.", {"name": "is taken"})
    if PolicySet.objects.filter(tenant=tenant, name=name).exists():
        raise taken
    blank = PolicySet(tenant=tenant, name=name, document={})
    new = _drafted(blank, spec.as_given())
    if not dry_run:
        try:
            with transaction.atomic():
                if tenant:
                    Tenant.objects.lock(tenant.pk)
                new.save(force_insert=True)
                _announce(new, acting_user, "create", changes=_changes(blank, new))
        except IntegrityError:
            raise taken from None
    return new


def update_policy_set(policy_set: PolicySet, edit: Edit, *, acting_user: User, dry_run: bool = False) -> PolicySet:
    """Like `create_policy_set`. The set is compiled before it is locked, and again if it has changed meanwhile."""
    require_policy_admin(policy_set.tenant, acting_user)
    while True:
        old = _current(policy_set)
        old.require_owner(acting_user)
        new = _drafted(old, edit(old.document))
        if dry_run or new is old:
            return new
        with transaction.atomic():
            locked = _current(policy_set, lock=True)
            locked.require_owner(acting_user)
            if locked.generation == old.generation:
                fields = ["document", "generation", "tenant_globs", "workspace_globs", "enforcement", "sha256"]
                new.save(update_fields=[*fields, "queries"])
                _announce(new, acting_user, "update", changes=_changes(old, new))
                return new


@transaction.atomic
def delete_policy_set(policy_set: PolicySet, *, acting_user: User) -> None:
    require_policy_admin(policy_set.tenant, acting_user)
    current = _current(policy_set, lock=True)
    current.require_owner(acting_user, to_delete=True)
    current.delete()
    _announce(current, acting_user, "delete", changes=[])


def preview_policy_set(draft: PolicySet, *, acting_user: User, wait: bool = True) -> Preview:
    """May wait a moment for the worker. Until the preview `is_done`, read it again with `Preview.objects.find`."""
    require_policy_admin(draft.tenant, acting_user)
    return start_preview(draft, wait=wait)


def _current(policy_set: PolicySet, *, lock: bool = False) -> PolicySet:
    rows = PolicySet.objects.select_for_update() if lock else PolicySet.objects.all()
    if found := rows.filter(pk=policy_set.pk).first():
        return found
    raise NotFound("The policy set was deleted.")


def _drafted(old: PolicySet, given: object) -> PolicySet:
    """The old set itself if nothing changes."""
    spec = spec_class(old.tenant).parse(given, "spec")
    document = spec.as_given()
    if document == old.document:
        return old
    if len(json.dumps(document, ensure_ascii=False).encode()) > settings.MAX_SPEC_BYTES:
        raise TooLarge("The spec's size in bytes", settings.MAX_SPEC_BYTES, "MAX_SPEC_BYTES")
    new = copy(old)
    new.document, new.generation, new.enforcement = document, old.generation + 1, spec.enforcement
    new.tenant_globs = spec.tenants if isinstance(spec, ClusterPolicySetSpec) else ["*"]
    new.workspace_globs = spec.workspaces
    new.sha256 = fingerprint(spec.model_dump(exclude={"description", "tenants", "workspaces"}))
    if new.sha256 != old.sha256:
        new.queries = [query.as_json() for query in compile_set(spec)]
    return new


def _changes(old: PolicySet, new: PolicySet) -> list[Change]:
    """The log names the files that changed. Their text could fill it."""
    before, after = (dict(side.document) for side in (old, new))
    files = list(changes_between(before.pop("files", {}), after.pop("files"), "files"))
    for change in files:
        change.withhold(Withheld.UNRECORDED)
    return [*changes_between(before, after), *files]


def _announce(policy_set: PolicySet, acting_user: User, verb: str, *, changes: list[Change]) -> None:
    tenant = policy_set.tenant
    record(
        acting_user,
        f"policy_set.{verb}",
        policy_set.name,
        tenant=(tenant.id, tenant.name) if tenant else None,
        changes=changes,
        sha256=policy_set.sha256,
        enforcement=policy_set.enforcement,
    )
    enqueue_on_commit(Task.RESYNC_POLICIES)
    enqueue_on_commit(Task.RECONCILE_TENANT, tenant.id if tenant else PLATFORM_ID)
