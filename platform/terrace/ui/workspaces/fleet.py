"""Every workspace that a person can see, or one tenant's, with the filters in the URL."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Count, F, FilteredRelation, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.core.db.counting import Counted, count_up_to
from terrace.core.errors import Invalid
from terrace.fleet.bulk.actions import MOST_WORKSPACES, TOO_MANY
from terrace.fleet.filters import DRIFT, TRAITS, Filter, VisibleTenant, tenants_of
from terrace.runs.public import STATUS_WORDS, STOPPED, shows_status
from terrace.tenants.models import Role, Tenant, TenantQuerySet
from terrace.ui.common.pages import page, page_number, query
from terrace.ui.workspaces.by_status import URGENT, count_by_status, urgent_first
from terrace.workspaces.models import HAS_DRIFT_FINDING, IS_DRIFTED, RunStatus
from terrace.workspaces.specs import LABEL_KEY

WORKSPACES_PER_PAGE, MOST_GROUPS = 50, 50
STATUSES = {status: STATUS_WORDS[status] for status in (*URGENT, *STATUS_WORDS)}


def editable_tenants(user: User) -> TenantQuerySet:
    return Tenant.objects.visible_to(user, Role.EDITOR).order_by("name")


@page()
def show(request: HttpRequest, user: User, tenant: str = "") -> HttpResponse:
    found = Tenant.objects.find(user, tenant) if tenant else None
    tenants = [VisibleTenant(found.id, found.name, None)] if found else tenants_of(user)
    asked = request.GET.copy()
    asked["tenant"] = tenant or query(request, "tenant")
    chosen, group = Filter.of(asked), query(request, "group")
    findings = replace(chosen, status="", trait="").among(tenants).filter(HAS_DRIFT_FINDING)
    drift = findings.aggregate(**{key: Count("pk", filter=found_by) for key, (_, found_by) in DRIFT.items()})
    counts = count_by_status(replace(chosen, status="").among(tenants))
    total = sum(counts.values(), Counted())
    matching, shown = _page(
        chosen.among(tenants), page_number(request), counts[chosen.status] if chosen.status else total, counts
    )
    editable = editable_tenants(user)
    context = {
        "tenant": found,
        "workspaces": shown,
        "total": total,
        "matching": matching,
        "counts": [
            (key, label, counts[key])
            for key, label in STATUSES.items()
            if key not in STOPPED or counts[key] or key == chosen.status
        ],
        "drift": [(key, label, drift[key]) for key, (label, _) in DRIFT.items() if drift[key] or key == chosen.trait],
        "tenants": tenants,
        "traits": [(key, label) for key, (label, _) in TRAITS.items()],
        # Suggestions come from the rows on the page, so they cost nothing and tell nothing more.
        "offered": sorted({pair for row in shown for pair in (getattr(row, "labels", None) or {}).items()}),
        "chosen": chosen,
        "filter": asked.urlencode(),
        "group": group,
        **(_groups(chosen.among(tenants), group) if group else {}),
        "is_filtered": chosen != Filter(tenant=tenant),
        "can_create": (editable.filter(name=chosen.tenant) if chosen.tenant else editable).exists(),
        "too_many": TOO_MANY if matching.number > MOST_WORKSPACES else "",
    }
    return render(request, "tenant/workspaces.html" if found else "workspaces.html", context)


def _page(
    workspaces: QuerySet[Any], number: int, size: Counted, counts: Mapping[str, Counted]
) -> tuple[Counted, Page[Any]]:
    """Where a count was cut off, it goes on to the end of the page that is asked for, so every row can be reached."""
    if size.is_cut_off and size.number <= (end := number * WORKSPACES_PER_PAGE):
        size = count_up_to(end + 1, workspaces.values("tenant"))
    shown: Page[Any] = Paginator(range(size.number), WORKSPACES_PER_PAGE).get_page(number)
    ids = urgent_first(workspaces, shown.end_index(), counts)[shown.start_index() - 1 :]
    rows = workspaces.defer("secrets", "document").annotate(
        suspend=F("document__suspend"), labels=F("document__labels")
    )
    found = rows.in_bulk(ids)
    shown.object_list = [found[pk] for pk in ids if pk in found]
    return size, shown


def _groups(workspaces: QuerySet[Any], key: str) -> dict[str, Any]:
    """The largest, each with the selector that finds it."""
    if not LABEL_KEY.holds(key):
        raise Invalid({"group": LABEL_KEY.words})
    labelled = workspaces.annotate(label=FilteredRelation("label_rows", condition=Q(label_rows__key=key)))
    groups = labelled.values(value=F("label__value")).annotate(
        size=Count("pk"),
        waiting=Count("pk", filter=shows_status(RunStatus.WAITING_FOR_APPROVAL)),
        failed=Count("pk", filter=shows_status(RunStatus.FAILED)),
    )
    # Apart, so that both read only indexes.
    drifted = dict(labelled.filter(HAS_DRIFT_FINDING, IS_DRIFTED).values_list("label__value").annotate(Count("pk")))
    rows = list(groups.order_by("-size", F("value").asc(nulls_last=True))[: MOST_GROUPS + 1])
    return {
        "groups": [
            {
                **row,
                "drifted": drifted.get(row["value"], 0),
                "selector": f"!{key}" if row["value"] is None else f"{key}={row['value']}",
            }
            for row in rows[:MOST_GROUPS]
        ],
        "has_more_groups": len(rows) > MOST_GROUPS,
    }
