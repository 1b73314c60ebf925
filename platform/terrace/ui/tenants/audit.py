"""The audit log of a tenant, or of the whole platform."""

import json
import re
from typing import NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.audit.models import Change, Event
from terrace.audit.search import chosen_filters, export, filtered
from terrace.audit.sentences import sentence_of
from terrace.core.errors import Invalid
from terrace.core.http.api import count
from terrace.editing.api.audit import log_of
from terrace.runs.public import with_evidence
from terrace.ui.common.pages import page, query
from terrace.ui.policies.links import SetName, pages_of_sets

EVENTS_PER_PAGE = 50


class Difference(NamedTuple):
    change: Change
    # As JSON, which tells "false" from false.
    before: str | None
    after: str | None


class Entry(NamedTuple):
    event: Event
    sentence: str
    differences: list[Difference]
    details: list[tuple[str, str]]
    # The name and the page of each policy set that it is about.
    policy_sets: list[tuple[str, str]]


@page()
def show(request: HttpRequest, user: User, tenant: str | None = None) -> HttpResponse:
    """Paged by id, since counting a long log is slow."""
    found, events = log_of(user, tenant)
    chosen, errors, shown = chosen_filters(request.GET), [], []
    try:
        if before := query(request, "before"):
            events = events.filter(id__lt=count(before, "before"))
        shown = list(filtered(events, chosen).order_by("-id")[: EVENTS_PER_PAGE + 1])
    except Invalid as refusal:
        errors = [refusal.detail]
    set_pages = pages_of_sets(user, {named for event in shown for named in _policy_sets(event)})
    context = {
        "tenant": found,
        "chosen": chosen,
        "filters": urlencode(chosen),
        "errors": errors,
        "events": [_entry(event, set_pages) for event in shown[:EVENTS_PER_PAGE]],
        "with_evidence": with_evidence(user, {run for event in shown if (run := event.details.get("run"))}),
        "older": shown[-2].id if len(shown) > EVENTS_PER_PAGE else None,
    }
    return render(request, "tenant/audit.html" if found else "audit.html", context)


@page()
def download(request: HttpRequest, user: User, tenant: str | None = None) -> StreamingHttpResponse:
    return export(filtered(log_of(user, tenant)[1], request.GET), query(request, "format"), tenant or "terrace")


def _policy_sets(event: Event) -> list[SetName]:
    if event.action in ("policy_set.create", "policy_set.update"):
        return [(event.tenant, event.target)]
    named = {"run.judge": [event.details], "run.override": event.details.get("sets", [])}.get(event.action, [])
    return [("" if each["platform"] else event.tenant, each["set"]) for each in named]


def _entry(event: Event, set_pages: dict[SetName, str]) -> Entry:
    changes = [_difference(change) for change in event.changes.all()]
    # The changes say the same as these details, with the values.
    repeated = ("fields", "keys", "spec") if changes else ()
    details = [
        (re.sub("(?<=[a-z])(?=[A-Z])", " ", name).capitalize(), _text(value))
        for name, value in event.details.items()
        if name not in repeated and value not in ("", [])
    ]
    links = [(named[1], set_pages[named]) for named in _policy_sets(event) if named in set_pages]
    return Entry(event, sentence_of(event), changes, details, links)


def _difference(change: Change) -> Difference:
    before, after = (None if side is None else _json(side) for side in (change.before, change.after))
    return Difference(change, before, after)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else value if isinstance(value, str) else _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
