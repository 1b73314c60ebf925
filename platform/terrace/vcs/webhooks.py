"""A tenant's one webhook for all its repositories, and what a delivery to it does."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.errors import NotFound, Unauthenticated
from terrace.core.http.messages import parse_json
from terrace.tenants.models import Role, Tenant
from terrace.vcs.models import GitWebhook, TrackedRef
from terrace.vcs.providers.events import Hint, Push, fingerprint, is_signed, payload_in, read_event, sender_of
from terrace.vcs.pull_polling import take_hint
from terrace.vcs.pushes import spread_commit
from terrace.workspaces.remotes import Address, stands_for
from terrace_hcl.git_sources import chosen_name, names_of

KEEP_RECEIPTS = timedelta(days=30)
NOT_WATCHED = "no workspace of that repository has git.pullRequests."


def address_of(tenant: Tenant) -> str:
    return f"{settings.PUBLIC_URL}/hooks/git/{tenant.name}/"


@transaction.atomic
def renew_secret(tenant: Tenant, *, acting_user: User) -> GitWebhook:
    """The earlier secret, if there is one, stops working at once."""
    tenant.require(acting_user, Role.ADMIN, "manage the git webhook")
    fresh = {"secret": secrets.token_urlsafe(32), "created_at": timezone.now()}
    webhook, is_new = GitWebhook.objects.update_or_create(tenant=Tenant.objects.lock(tenant.pk), defaults=fresh)
    tenant.audit(acting_user, "git_webhook.create" if is_new else "git_webhook.rotate", tenant.name)
    return webhook


@transaction.atomic
def delete_webhook(tenant: Tenant, *, acting_user: User) -> None:
    tenant.require(acting_user, Role.ADMIN, "manage the git webhook")
    if not GitWebhook.objects.filter(tenant=tenant).delete()[0]:
        raise NotFound(f"The tenant {tenant.name} has no git webhook.")
    tenant.audit(acting_user, "git_webhook.delete", tenant.name)


def receive(tenant: str, headers: Mapping[str, str], body: bytes) -> str:
    """Returns what came of it, for the sender's log. To a stranger every tenant looks the same."""
    service, kind = sender_of(headers)
    webhook = GitWebhook.objects.filter(tenant__name=tenant).first()
    if not is_signed(service, headers, body, webhook.secret if webhook else secrets.token_urlsafe(32)) or not service:
        raise Unauthenticated("The signature is wrong, or this address has no webhook.")
    payload = payload_in(body)
    event, sha256 = read_event(service, kind, parse_json(payload)), fingerprint(service, headers, payload)
    with transaction.atomic():
        webhook = GitWebhook.objects.select_for_update(no_key=True, of=["self"]).filter(tenant__name=tenant).first()
        if webhook is None:
            raise NotFound("The webhook was deleted.")
        webhook.receipts.filter(at__lt=timezone.now() - KEEP_RECEIPTS).delete()
        if webhook.receipts.filter(sha256=sha256).exists():
            return "This was delivered before, so it starts nothing."
        if isinstance(event, Push):
            outcome = f"A push to {event.ref[:200]} in {event.repository.name}: {_take_push(webhook.tenant, event)}"
        elif isinstance(event, Hint):
            is_watched = take_hint(webhook.tenant, event.repository)
            taken = "Terrace asks the service about it." if is_watched else NOT_WATCHED
            outcome = f"{event.subject} in {event.repository.name}: {taken}"
        else:
            outcome = "The secret is right." + (" Terrace does not use this kind of event." if kind != "ping" else "")
        webhook.receipts.create(sha256=sha256, service=service, outcome=outcome)
    return outcome


def _take_push(tenant: Tenant, push: Push) -> str:
    is_default, count = push.ref == f"refs/heads/{push.repository.default_branch}", 0
    for tracked_ref in TrackedRef.objects.filter(tenant=tenant, repository__in=push.repository.spellings):
        if stands_for(tracked_ref.ref, push.ref, is_default=is_default):
            count += _tell_subscribers(tracked_ref, push)
    if count or push.ref.startswith("refs/heads/gh-readonly-queue/"):
        # The base of its pull requests has moved.
        take_hint(tenant, push.repository)
    if not push.after:
        return "it was deleted, which starts nothing."
    return f"{count or 'no'} workspace{'s follow' if count > 1 else ' follows'} it."


def _tell_subscribers(tracked_ref: TrackedRef, push: Push) -> int:
    """Returns how many follow that ref. While no branch is known to hide a tag, a path check judges its push."""
    name = push.ref if push.ref in names_of(tracked_ref.ref) else "HEAD"
    refs = {known: commit for known, commit in (tracked_ref.refs | {name: push.after}).items() if commit}
    TrackedRef.objects.filter(pk=tracked_ref.pk).update(page=_page_of(tracked_ref, push), refs=refs)
    if not push.after or chosen_name(tracked_ref.ref, refs) != name:
        return 0
    spread_commit(tracked_ref, push.after, before=push.before, at=timezone.now())
    return tracked_ref.subscriptions.count()


def _page_of(tracked_ref: TrackedRef, push: Push) -> str:
    """Runs link to it, so a delivery cannot name a page of just any host."""
    with suppress(ValueError):
        if Address.parse(push.repository.page).repository == tracked_ref.repository:
            return push.repository.page
    confirmed = tracked_ref.tenant.watched_repositories.filter(address=tracked_ref.repository)
    return confirmed.values_list("page", flat=True).first() or tracked_ref.page
