"""Filters the audit log and exports it as a file, for the API and the pages."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from datetime import UTC, date, datetime, time

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import StreamingHttpResponse

from terrace.audit.models import Change, Event
from terrace.audit.schemas import AuditEvent
from terrace.audit.sentences import FIELD_WORDS, SENTENCES
from terrace.core.db.connection import in_thread
from terrace.core.errors import Invalid
from terrace.core.http.downloads import CSV, csv_heading, csv_lines, download
from terrace.core.schema import storable

FILTERS = {
    "q": "Words, each in a person, target, action, key, field or note. `run 7` or an id finds a run.",
    "actor": "A username, exactly.",
    "action": "The beginning of an action, such as `run.` or `run.approve`.",
    "target": "Part of the target's name.",
    "since": "A date or an ISO 8601 time. Without an offset it is UTC.",
    "until": "The same. A date includes its whole day.",
}
LOOKUPS = {"actor": "actor", "action": "action__startswith", "target": "target__icontains"}
MEDIA_TYPES = {"csv": CSV, "jsonl": "application/jsonl"}
COLUMNS = ("id", "at", "actor", "action", "tenant", "target", "details", "runNumber", "sentence", "changes")
BATCH = 1000
MOST_WORDS = 10
RUN_NUMBER = re.compile(r"(?<!\S)(?:run\s+#?|#)([0-9]{1,9})(?!\S)", re.IGNORECASE)
RUN_ID = re.compile(r"[0-9a-f]{8}[-0-9a-f]*", re.IGNORECASE)
SEARCHED = ["actor", "target", "action", "tenant"]
SEARCHED += [f"details__{name}" for name in ("keys", "fields", "variables", "names", "name", "comment", "reason")]


def chosen_filters(query: Mapping[str, object]) -> dict[str, str]:
    return {name: value for name in FILTERS if (value := storable(str(query.get(name, ""))).strip())}


def filtered(events: QuerySet[Event], query: Mapping[str, object]) -> QuerySet[Event]:
    chosen = chosen_filters(query)
    events = events.filter(**{lookup: chosen[name] for name, lookup in LOOKUPS.items() if name in chosen})
    if "q" in chosen:
        events = matching(events, chosen["q"])
    if "since" in chosen:
        events = events.filter(at__gte=_moment(chosen["since"], "since", time.min))
    if "until" in chosen:
        events = events.filter(at__lte=_moment(chosen["until"], "until", time.max))
    return events.prefetch_related("changes")


def split_run_number(text: str) -> tuple[str, int | None]:
    """A search such as `app run 7`, as its other words and that number."""
    found = RUN_NUMBER.search(text)
    return (RUN_NUMBER.sub("", text, count=1), int(found[1])) if found else (text, None)


def matching(events: QuerySet[Event], text: str) -> QuerySet[Event]:
    text, number = split_run_number(text)
    events = events.filter(*map(_has_word, text.split()[:MOST_WORDS]))
    return events if number is None else events.filter(run_number=number)


def _has_word(word: str) -> Q:
    # So that a word copied from a sentence finds it, as `approved` does `run.approve`.
    actions = [action for action, sentence in SENTENCES.items() if word.lower() in sentence.split()]
    field = next((field for field, words in FIELD_WORDS.items() if word.lower() == words), word)
    changes = Change.objects.filter(Q(key__icontains=word) | Q(field__icontains=field), event=OuterRef("pk"))
    found = Q(action__in=actions) | Q(Exists(changes))
    for name in SEARCHED:
        found |= Q(**{f"{name}__icontains": word})
    if re.fullmatch("[0-9]{1,9}", word):
        found |= Q(run_number=int(word))
    return found | Q(details__run__istartswith=word) if RUN_ID.fullmatch(word) else found


def _moment(text: str, name: str, on_a_date: time) -> datetime:
    try:
        is_date = len(text) <= len("2000-01-01")
        moment = datetime.combine(date.fromisoformat(text), on_a_date) if is_date else datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Invalid({name: "must be a date such as 2026-01-31, or an ISO 8601 time"}) from None


def export(events: QuerySet[Event], file_format: str, name: str) -> StreamingHttpResponse:
    if file_format not in MEDIA_TYPES:
        raise Invalid({"format": f"must be one of {', '.join(MEDIA_TYPES)}"})
    return download(_stream(events, file_format), f"{name}-audit.{file_format}", MEDIA_TYPES[file_format])


async def _stream(events: QuerySet[Event], file_format: str) -> AsyncIterator[bytes]:
    if file_format == "csv":
        yield csv_heading(COLUMNS)
    last = 0
    while batch := await in_thread(_after, events, last):
        rows = [AuditEvent.of(event).as_json() | {"at": event.at.isoformat()} for event in batch]
        if file_format == "csv":
            yield csv_lines([row[name] for name in COLUMNS] for row in rows)
        else:
            yield "".join(f"{json.dumps(row)}\n" for row in rows).encode()
        last = batch[-1].id


def _after(events: QuerySet[Event], last: int) -> list[Event]:
    return list(events.filter(id__gt=last).order_by("id")[:BATCH])
