"""Keeps a tenant's members, credentials and channels as its manifest lists them, through the API's actions."""

from collections.abc import Callable

from django.db import transaction

from terrace.accounts.models import stand_in
from terrace.audit.changes import changes_between
from terrace.audit.models import KUBERNETES
from terrace.cluster.client import Object
from terrace.cluster.resources.secret_values import Resolved, SecretReader, references_in
from terrace.core.errors import Conflict, Refusal
from terrace.editing.listed_members import MemberEntry, sync_members
from terrace.notifications.actions import create_channel, delete_channel, update_channel
from terrace.notifications.specs import SECRETS, ChannelSpec
from terrace.tenants.credentials import CredentialSpec, delete_credential, kind_of, save_credential, with_secrets
from terrace.tenants.models import Tenant

# Nobody can read a stored secret back, so one that a person entered is never overwritten.
MADE_BY_HAND = "One of that name was set in the web UI or the API, with other values. Delete it there, or rename this."


def store_entries(tenant: Tenant, entries: Object) -> None:
    """Call in the transaction that accepts the manifest, so that no failure to read a Secret delays a revocation."""
    tenant, author = Tenant.objects.lock(tenant.pk), stand_in(KUBERNETES)
    if entries != tenant.entries:
        if changes := list(changes_between(_audited(tenant.entries), _audited(entries))):
            tenant.audit(author, "tenant.update", tenant.name, changes=changes)
        tenant.entries, tenant.entry_problems = entries, {}
        tenant.save(update_fields=["entries", "entry_problems"])
    sync_members(tenant)
    # An entry for another host, or of another kind, is no longer the one that gave the stored secret.
    listed = {entry["name"]: entry for entry in entries.get("credentials", [])}
    for credential in tenant.credentials.filter(from_manifest=True).defer("secret"):
        entry = listed.get(credential.name, {})
        has_lost_one = credential.kind != kind_of(entry) or (credential.report_token and "reportToken" not in entry)
        if has_lost_one or entry["host"] != credential.document["host"]:
            delete_credential(credential, acting_user=author)
    kinds = {entry["name"]: entry["kind"] for entry in entries.get("notificationChannels", [])}
    for channel in tenant.channels.filter(from_manifest=True).defer("secrets"):
        if kinds.get(channel.name) != channel.document["kind"]:
            delete_channel(channel, acting_user=author)


def sync_entries(tenant: Tenant) -> None:
    """Picks up new users and changed Secrets. An entry that fails keeps its last good value, and stops no other."""
    if not (tenant.entries and tenant.follows_manifest):
        return
    reader = SecretReader(tenant)
    problems = {
        "credentials": _sync_each(reader, "credentials", _keep_credential),
        "notificationChannels": _sync_each(reader, "notificationChannels", _keep_channel),
    }
    with transaction.atomic():
        current = Tenant.objects.lock(tenant.pk)
        problems["members"] = sync_members(current)
        if current.entries == tenant.entries and current.entry_problems != problems:
            Tenant.objects.filter(pk=tenant.pk).update(entry_problems=problems)
            tenant.entry_problems = problems


def _sync_each(reader: SecretReader, field: str, keep: Callable[[Tenant, str, Resolved], None]) -> list[str]:
    problems = []
    for entry in reader.tenant.entries.get(field, []):
        try:
            # The cluster is asked before the lock is taken.
            resolved = reader.resolve(entry)
            with transaction.atomic():
                tenant = Tenant.objects.lock(reader.tenant.pk)
                if entry in tenant.entries.get(field, []):
                    keep(tenant, entry["name"], resolved)
        except Refusal as refusal:
            problems.append(f"{entry['name']}: {refusal.detail.removesuffix('.')}.")
    return problems


def _keep_credential(tenant: Tenant, name: str, resolved: Resolved) -> None:
    row = tenant.credentials.filter(name=name)
    if row.filter(from_manifest=True, manifest_version=resolved.version).exists():
        return
    spec, stored = CredentialSpec.parse(resolved.spec), row.first()
    is_same = stored and with_secrets(stored).model_dump() == spec.model_dump()
    if stored and not (stored.from_manifest or is_same):
        raise Conflict(MADE_BY_HAND)
    if not (stored and stored.from_manifest and is_same):
        save_credential(tenant, name, spec, new=stored is None, acting_user=stand_in(KUBERNETES))
    row.update(manifest_version=resolved.version)


def _keep_channel(tenant: Tenant, name: str, resolved: Resolved) -> None:
    """While neither the entry nor its Secrets change, a channel that its receiver has paused stays paused."""
    row, author = tenant.channels.filter(name=name), stand_in(KUBERNETES)
    if row.filter(from_manifest=True, manifest_version=resolved.version).exists():
        return
    spec = ChannelSpec.parse(resolved.spec)
    if stored := row.first():
        old, new = stored.document | stored.secrets, spec.as_given()
        if not stored.from_manifest and any(old.get(field) != new.get(field) for field in (*SECRETS, "recipients")):
            raise Conflict(MADE_BY_HAND)
        update_channel(stored, lambda _: resolved.spec, acting_user=author)
    else:
        create_channel(tenant, name, spec, acting_user=author)
    row.update(manifest_version=resolved.version)


def _audited(entries: Object) -> Object:
    """The roles and references. The other fields are audited once they take effect, with what must be withheld."""
    members = {MemberEntry.stored(item).key: item["role"] for item in entries.get("members", [])}
    audited: Object = {f"members[{key}]": role for key, role in members.items()}
    for field in ("credentials", "notificationChannels"):
        for entry in entries.get(field, []):
            for path, source in references_in(entry):
                audited[f"{field}[{entry['name']}].{path}.secretKeyRef"] = f"{source['name']}/{source['key']}"
    return audited
