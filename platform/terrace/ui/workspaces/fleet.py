"""Every workspace that a person can see, or one tenant's, with the filters in the URL."""

from dataclasses import replace
from typing import Any

from django.db.models import Case, Count, F, FilteredRelation, Q, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.core.errors import Invalid
from terrace.fleet.filters import DRIFT, TRAITS, Filter, VisibleTenant, tenants_of
from terrace.runs.public import STATUS_WORDS, STOPPED
from terrace.tenants.models import Role, Tenant, TenantQuerySet
from terrace.ui.common.pages import page, page_of, query
from terrace.workspaces.models import HAS_DRIFT_FINDING, IS_DRIFTED, RunStatus
from terrace.workspaces.specs import LABEL_KEY

WORKSPACES_PER_PAGE, MOST_GROUPS = 50, 50
URGENT = (RunStatus.WAITING_FOR_APPROVAL, RunStatus.FAILED, RunStatus.RUNNING)
STATUSES = {status: STATUS_WORDS[status] for status in (*URGENT, *STATUS_WORDS)}
URGENCY = Case(*(When(shown_status=status, then=rank) for rank, status in enumerate(URGENT)), default=len(URGENT))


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
    counts = dict(replace(chosen, status="").among(tenants).values_list("shown_status").annotate(Count("pk")))
    total = sum(counts.values())
    matching = counts.get(chosen.status, 0) if chosen.status else total
    rows = chosen.among(tenants).defer("secrets", "document").order_by(URGENCY, "tenant__name", "name")
    rows = rows.annotate(suspend=F("document__suspend"), labels=F("document__labels"))
    shown = page_of(rows, WORKSPACES_PER_PAGE, query(request, "page"), total=matching)
    context = {
        "tenant": found,
        "workspaces": shown,
        "total": total,
        "matching": matching,
        "counts": [
            (key, label, counts.get(key, 0))
            for key, label in STATUSES.items()
            if key not in STOPPED or key in counts or key == chosen.status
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
        "can_create": found.allows(user, Role.EDITOR) if found else editable_tenants(user).exists(),
    }
    return render(request, "tenant/workspaces.html" if found else "workspaces.html", context)


def _groups(workspaces: QuerySet[Any], key: str) -> dict[str, Any]:
    """The largest, each with the selector that finds it."""
    if not LABEL_KEY.holds(key):
        raise Invalid({"group": LABEL_KEY.words})
    labelled = workspaces.annotate(label=FilteredRelation("label_rows", condition=Q(label_rows__key=key)))
    groups = labelled.values(value=F("label__value")).annotate(
        size=Count("pk"),
        waiting=Count("pk", filter=Q(run_status=RunStatus.WAITING_FOR_APPROVAL)),
        failed=Count("pk", filter=Q(shown_status=RunStatus.FAILED)),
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
