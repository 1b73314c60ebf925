from itertools import islice
from uuid import UUID

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.core.http.messages import json_response
from terrace.runs.models import Run
from terrace.runs.public import ACTIONS, find_evidence, in_reading_order, row_of
from terrace.ui.common.pages import page
from terrace.ui.policies.verdicts import by_set

# The download has every change.
SHOWN_CHANGES = 500


@page()
def show(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    dossier = find_evidence(user, id)
    plan = dossier.plan
    changes = plan.changes(order=ACTIONS.index) if plan else []
    context = {
        "evidence": dossier.facts,
        "plan": plan,
        "policy_sets": by_set(user, dossier.facts.tenant, dossier.facts.policies),
        "changes": [
            (row_of(position, change), in_reading_order(change.attributes))
            for position, change in enumerate(islice(changes, SHOWN_CHANGES))
        ],
        "left_out": max(plan.size - SHOWN_CHANGES, 0) if plan else 0,
        "variables": list(dossier.facts.variables.items()),
        "run_exists": Run.objects.visible_to(user).filter(pk=id).exists(),
    }
    return render(request, "evidence.html", context)


@page()
def download(request: HttpRequest, user: User, id: UUID) -> HttpResponseBase:
    text = find_evidence(user, id).text()
    readable = msgspec.json.format(text, indent=1) if isinstance(text, bytes) else text
    return json_response(readable, {"Content-Disposition": f'attachment; filename="evidence-{id}.json"'})
