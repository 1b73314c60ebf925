"""One review for the waiting plans that make the same changes as a run's."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Refusal
from terrace.core.schema import fingerprint
from terrace.runs.models import Run, Status
from terrace.runs.public import (
    MOST_APPROVALS,
    PART_SIZE,
    ApproveMany,
    AttributeChange,
    Group,
    GroupedInbox,
    ResourceChange,
    Row,
    approve_one,
    changes_in_common,
    contrast_plans,
    find_run,
    in_reading_order,
    is_output,
    row_of,
)
from terrace.tenants.models import Role
from terrace.ui.common.pages import page, paged, posted
from terrace.ui.forms.controls import lines
from terrace.ui.runs.cautions import Caution, cautions_of, downstream_cautions, runs_to_review
from terrace.ui.runs.inbox import Entry, entries_for, size_of

TONES = ("bad", "wait", "")
SHOWN_APART = 20
UNSEEN = "Its warnings or comments have changed since your page showed them. Review it again."


@dataclass(frozen=True)
class Member:
    run: Run
    # A fingerprint of its cautions, and how many of them some other member lacks.
    seen: str
    own_cautions: int


@dataclass(frozen=True)
class Outcome:
    # None for a run that is gone.
    run: Run | None
    is_approved: bool
    detail: str


@page("GET", "HEAD", "POST")
def review(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    run = find_run(user, id)
    run.workspace.tenant.require(user, Role.APPROVER, "approve plans")
    if request.method == "POST":
        try:
            return _results(request, user, run, _approve(request, user))
        except Refusal as refusal:
            messages.error(request, refusal.detail)
    inbox = GroupedInbox(user)
    group = inbox.group_of(run)
    if group and not group.key:
        return redirect("run", id)
    context = {"run": run, "inbox_size": size_of(inbox), "apart": _apart(user, inbox, run)}
    if group and (runs := runs_to_review(user, group.waiting[:MOST_APPROVALS])):
        changes = changes_in_common(runs[0])
        listed = paged(request, changes, PART_SIZE)
        context |= {
            "listed": listed,
            "changes": list(map(_shown, listed)),
            "left_out": len(group.waiting[MOST_APPROVALS:]),
            **_members(request, runs, _cautions(runs, changes)),
            **_contrast(user, inbox, group, runs[0]),
        }
    return render(request, "group/review.html", context)


def _approve(request: HttpRequest, user: User) -> list[Outcome]:
    """Each ticked box has a run's id, its plan's digest, and a fingerprint of the cautions that the page showed."""
    ticked = [[*value.split(" "), "", ""][:3] for value in request.POST.getlist("run")]
    if not ticked:
        raise Conflict("Tick the plans to approve.")
    plans = [{"id": pk, "planDigest": digest} for pk, digest, _ in ticked]
    asked = ApproveMany.parse({"runs": plans, "comment": lines(posted(request, "comment"))})
    runs = {str(run.pk): run for run in runs_to_review(user, [UUID(plan.id) for plan in asked.runs])}
    if any(run.is_destructive for run in runs.values()) and posted(request, "confirm") != _phrase(len(ticked)):
        raise Conflict(f"Nothing was approved. To approve plans that destroy, type: {_phrase(len(ticked))}")
    waiting = [run for run in runs.values() if run.status == Status.NEEDS_APPROVAL]
    grouped = next((run for run in waiting if run.changes_key), None)
    cautions = _cautions(waiting, changes_in_common(grouped) if grouped else [])
    outcomes = []
    for plan, (*_, seen) in zip(asked.runs, ticked, strict=True):
        run = runs.get(plan.id)
        if run and run.pk in cautions and fingerprint(cautions[run.pk]) != seen:
            outcomes.append(Outcome(run, False, UNSEEN))
        else:
            result = approve_one(plan, asked.comment, acting_user=user)
            outcomes.append(Outcome(run, result.approved, result.detail))
    return outcomes


def _results(request: HttpRequest, user: User, run: Run, outcomes: list[Outcome]) -> HttpResponse:
    inbox = GroupedInbox(user)
    context = {
        "run": run,
        "outcomes": sorted(outcomes, key=lambda outcome: outcome.is_approved),
        "approved": sum(outcome.is_approved for outcome in outcomes),
        "rest": inbox.group_of(run),
        "apart": _apart(user, inbox, run),
        "inbox_size": size_of(inbox),
    }
    return render(request, "group/results.html", context)


def _phrase(count: int) -> str:
    """group.js words it alike."""
    return f"destroy in {count} workspace{pluralize(count)}"


def _cautions(runs: list[Run], changes: list[ResourceChange]) -> dict[UUID, list[Caution]]:
    downstream = downstream_cautions(runs) if any(map(is_output, changes)) else {}
    return {run.pk: [*cautions_of(run), *downstream.get(run.pk, [])] for run in runs}


def _members(request: HttpRequest, runs: list[Run], cautions: dict[UUID, list[Caution]]) -> dict[str, Any]:
    concerned = defaultdict[Caution, list[Run]](list)
    for run in runs:
        for caution in cautions[run.pk]:
            concerned[caution].append(run)
    own = Counter(run.pk for some in concerned.values() if len(some) < len(runs) for run in some)
    # After a refusal, a box that the person had cleared stays clear.
    sent = {value.partition(" ")[0] for value in request.POST.getlist("run")}
    ticked = {run.pk for run in runs if request.method != "POST" or str(run.pk) in sent}
    return {
        "members": [Member(run, fingerprint(cautions[run.pk]), own[run.pk]) for run in runs],
        # What only a few have is what one review of all would miss.
        "cautions": sorted(concerned.items(), key=lambda item: (TONES.index(item[0].tone), len(item[1]))),
        "first": runs[0],
        "ticked": ticked,
        "phrase": _phrase(len(ticked)),
        "comment": posted(request, "comment"),
    }


def _contrast(user: User, inbox: GroupedInbox, group: Group, run: Run) -> dict[str, Any]:
    nearest = inbox.nearest_to(group)
    other = nearest and Run.objects.visible_to(user).filter(pk=[*nearest.waiting, *nearest.approved][0]).first()
    if not other:
        return {}
    found = contrast_plans(run, other)
    pairs = [(own and _shown(own), others and _shown(others), unlike) for own, others, unlike in found.pairs]
    return {"nearest": nearest, "other": other, "contrast": found, "pairs": pairs}


def _apart(user: User, inbox: GroupedInbox, run: Run) -> list[Entry]:
    return entries_for(user, inbox, inbox.apart_from(run.changes_key)[:SHOWN_APART])


def _shown(change: ResourceChange) -> tuple[Row, list[AttributeChange]]:
    return row_of(0, change), in_reading_order(change.attributes)
