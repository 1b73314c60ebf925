from uuid import UUID

from django.db.models import Count, OuterRef, Q, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from terrace.accounts.models import User
from terrace.core.errors import Invalid
from terrace.fleet.bulk import actions
from terrace.fleet.bulk.specs import ACTIONS, ENGINES, BulkChange
from terrace.fleet.models import BulkAction, Result, Stage
from terrace.runs.models import Run, Status
from terrace.runs.public import inbox_of
from terrace.tenants.models import Tenant
from terrace.ui.bulk.selection import selected
from terrace.ui.common.pages import Problem, choice, page, paged, posted, query, refusal_as_message

PER_PAGE, NAMED = 100, 12
CHOICES = {
    "plan": ("Plan", "Shows what would change, and never applies."),
    "run": ("Queue a run", "Plans, and applies as each workspace's approval rule allows."),
    "checkDrift": ("Check for drift", "Compares the real resources with the last apply."),
    "suspend": ("Suspend", "No new run starts."),
    "resume": ("Resume", "Releases queued runs, and plans what changed in the meantime."),
    "setLabel": ("Set a label", "Starts no run."),
    "removeLabel": ("Remove a label", "Starts no run."),
    "setModule": ("Set a module's version", "In the workspace's source, or in its inline code."),
    "setEngine": ("Set the engine's version", "Of the workspaces that run this engine."),
}
FIELDS = {field for fields, _ in ACTIONS.values() for field in fields}


@page()
def listing(request: HttpRequest, user: User) -> HttpResponse:
    size = Count("items", filter=Q(items__workspace__tenant__in=Tenant.objects.visible_to(user)))
    own = paged(request, BulkAction.objects.of(user).annotate(size=size).order_by("-created_at"), PER_PAGE)
    rows = [(action, action.change.in_words(action.size)) for action in own]
    return render(request, "bulk/listing.html", {"page": own, "rows": rows})


@page("GET", "HEAD", "POST")
def new(request: HttpRequest, user: User) -> HttpResponse:
    """A link can fill the form in, as the inventory does with a module's address."""
    workspaces, errors = selected(request, user), []
    read = posted if request.method == "POST" else query
    typed = {field: read(request, field) for field in ("action", *FIELDS)}
    if request.method == "POST":
        try:
            fields = ACTIONS[typed["action"]][0] if typed["action"] in ACTIONS else ()
            change = BulkChange.parse({field: typed[field] for field in ("action", *fields)})
            return redirect("bulk-action", actions.preview(change, workspaces, acting_user=user).id)
        except Invalid as refusal:
            errors = [Problem(cause, field.capitalize(), field) for field, cause in refusal.fields.items()]
    count = workspaces.count()
    context = {
        "count": count,
        "too_many": actions.TOO_MANY if count > actions.MOST_WORKSPACES else "",
        "named": workspaces.order_by("name", "tenant__name").values_list("tenant__name", "name")[:NAMED],
        "unnamed": max(count - NAMED, 0),
        "choices": CHOICES,
        "engines": ENGINES,
        "typed": typed,
        "errors": errors,
    }
    return render(request, "bulk/new.html", context)


@page()
def show(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    action, result = BulkAction.objects.find(user, id), choice(request, "status", Result.values)
    counts = action.counts()
    run_status = Subquery(Run.objects.filter(pk=OuterRef("run_id")).values("status"))
    items = action.named_items.annotate(run_status=run_status).order_by("id")
    shown = paged(request, items.filter(result=result) if result else items, PER_PAGE)
    total = sum(counts.values())
    context = {
        "action": action,
        "title": action.change.in_words(total),
        "deed": action.change.in_words(counts[Result.PENDING]),
        "counts": counts,
        "chips": [(key, Result(key).label, count) for key, count in counts.items() if count or key == result],
        "total": total,
        "settled": total - counts[Result.UNCHECKED if action.stage == Stage.PREVIEWING else Result.PENDING],
        "effects": action.effects() if action.stage == Stage.PREVIEWED else [],
        "waits": counts[Result.DONE] and inbox_of(user).filter(pk__in=action.items.values("run_id")).exists(),
        "result": result,
        "page": shown,
        "rows": [(item, Status(item.run_status).label if item.run_status else "") for item in shown],
    }
    return render(request, "bulk/action.html", context)


@page("POST")
def start(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    with refusal_as_message(request):
        actions.start(BulkAction.objects.find(user, id), acting_user=user)
    return redirect("bulk-action", id)


@page("POST")
def stop(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    with refusal_as_message(request):
        actions.stop(BulkAction.objects.find(user, id), acting_user=user)
    return redirect("bulk-action", id)
