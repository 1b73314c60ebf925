"""A tenant's notification channels and their deliveries. Addresses and signing secrets go in and never come out."""

import re
from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Invalid, Refusal
from terrace.notifications import actions
from terrace.notifications.api import NewChannel
from terrace.notifications.mail import NO_SERVER
from terrace.notifications.models import Channel, managed_tenant
from terrace.notifications.specs import EVENTS, MOST_RECIPIENTS, SECRETS, ChannelSpec
from terrace.tenants.status import entry_condition
from terrace.ui.common.pages import (
    Problem,
    choice,
    done,
    form_page,
    is_htmx,
    page,
    paged,
    posted,
    query,
    refusal_as_message,
)
from terrace.ui.forms.schema_form import SchemaForm

KINDS = {"webhook": "Webhook", "slack": "Slack", "email": "Email"}
LABELS = {"url": "Address", "signingSecret": "Signing secret"}
DELIVERIES_PER_PAGE = 50


@page()
def listing(request: HttpRequest, user: User, tenant: str) -> HttpResponse:
    found = managed_tenant(user, tenant)
    channels = found.channels.defer("secrets").with_latest().order_by("name")
    context = {"tenant": found, "channels": [(item, KINDS.get(item.document["kind"])) for item in channels]}
    listed = entry_condition(found, "notificationChannels")
    return render(request, "notifications/channels.html", context | {"listed": listed})


@page(of=Channel)
def show(request: HttpRequest, user: User, channel: Channel) -> HttpResponse:
    """`sent` names a delivery whose result the person waits for."""
    try:
        sent = channel.find_delivery(UUID(query(request, "sent"))) if query(request, "sent") else None
    except ValueError:
        raise Invalid({"sent": "must be the id of a delivery"}) from None
    context = {
        "tenant": channel.tenant,
        "channel": channel,
        "kind": KINDS.get(channel.document["kind"]),
        "page": paged(request, channel.deliveries.order_by("-created_at"), DELIVERIES_PER_PAGE),
        "sent": sent,
    }
    if is_htmx(request) and sent and not sent.reason:
        return HttpResponse(status=204)
    return render(request, "notifications/channel.html", context)


@page("GET", "POST")
def edit(request: HttpRequest, user: User, tenant: str, name: str = "") -> HttpResponse:
    """Without a name, it adds one."""
    found = managed_tenant(user, tenant)
    channel = Channel.objects.find(user, tenant, name) if name else None
    if channel:
        channel.require_owner(user)
    kind = channel.document["kind"] if channel else choice(request, "kind", KINDS) or "webhook"
    shown, errors, status = channel.document if channel else {"events": EVENTS, "workspaces": "*"}, [], 200
    # A secret's box is empty unless it is typed in, so only these fields could undo somebody else's change.
    form = SchemaForm(request, ChannelSpec, shown, ["events", "workspaces", "recipients"])
    if request.method == "POST":
        spec = _typed(request, kind)

        def change(current: dict[str, Any]) -> object:
            form.require_unchanged(current)
            return current | spec

        try:
            if channel:
                actions.update_channel(channel, change, acting_user=user)
            else:
                new = NewChannel.parse({"name": posted(request, "name"), "spec": spec})
                name = actions.create_channel(found, new.name, new.spec, acting_user=user).name
            return done(request, f"The channel {name} is saved.", reverse("channel", args=[tenant, name]))
        except Refusal as refusal:
            shown = {field: value for field, value in spec.items() if field not in SECRETS}
            errors = [_problem(*pair) for pair in refusal.fields.items()] or [Problem(refusal.detail)]
            status = refusal.status
    context = {
        "tenant": found,
        "channel": channel,
        "kind": kind,
        "kinds": KINDS,
        "events": EVENTS,
        "shown": shown,
        "seen": form.seen,
        "errors": errors,
        "most_recipients": MOST_RECIPIENTS,
        "no_server": NO_SERVER if kind == "email" and not settings.SMTP_HOST else "",
    }
    return form_page(request, "notifications/form.html", context, status=status)


@page("POST", of=Channel)
def set_paused(request: HttpRequest, user: User, channel: Channel, paused: bool) -> HttpResponse:
    with refusal_as_message(request):
        actions.update_channel(channel, lambda spec: spec | {"paused": paused}, acting_user=user)
    return redirect("channel", channel.tenant.name, channel.name)


@page("POST", of=Channel)
def delete(request: HttpRequest, user: User, channel: Channel) -> HttpResponse:
    actions.delete_channel(channel, acting_user=user)
    return done(request, f"The channel {channel.name} is deleted.", reverse("channels", args=[channel.tenant.name]))


@page("POST", of=Channel)
def send(request: HttpRequest, user: User, channel: Channel, id: UUID | None = None) -> HttpResponse:
    """That delivery again, or else a test."""
    address = reverse("channel", args=[channel.tenant.name, channel.name])
    with refusal_as_message(request):
        if id:
            delivery = actions.send_again(channel.find_delivery(id), acting_user=user)
        else:
            delivery = actions.send_test(channel, acting_user=user)
        address += f"?sent={delivery.id}"
    return redirect(address)


def _typed(request: HttpRequest, kind: str) -> dict[str, Any]:
    spec: dict[str, Any] = {field: text for field in SECRETS if (text := posted(request, field))}
    if kind == "email":
        spec["recipients"] = [
            part.strip() for part in re.split("[,;\n]", posted(request, "recipients")) if part.strip()
        ]
    return spec | {"kind": kind, "events": request.POST.getlist("events"), "workspaces": posted(request, "workspaces")}


def _problem(path: str, cause: str) -> Problem:
    field, _, index = path.removeprefix("spec.").removesuffix("]").partition("[")
    cause = f"number {int(index) + 1} {cause}" if index else cause
    return Problem(cause, LABELS.get(field, field.capitalize()), field)
