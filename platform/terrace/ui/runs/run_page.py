from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import trigger_client_event

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Refusal
from terrace.core.http.api import count
from terrace.runs.models import Run, Status
from terrace.runs.public import (
    Approve,
    NewComment,
    NewRun,
    Override,
    PlanIndex,
    PolicyStatus,
    Reason,
    acknowledge,
    add_comment,
    approve,
    cancel,
    find_run,
    force_stop,
    in_reading_order,
    log_response,
    obstacle_to_approval,
    offer_to,
    override,
    policy_results,
    reject,
    upload_of,
)
from terrace.tenants.models import Role
from terrace.ui.common.pages import is_htmx, page, posted, query, refusal_as_message
from terrace.ui.forms.controls import lines
from terrace.ui.runs.run_context import changes_context, page_context
from terrace.ui.runs.superseding import queue_after_asking
from terrace.ui.submissions.questions import Question, ask
from terrace.workspaces.models import Workspace

DECISIONS = {
    "reject": reject,
    "cancel": cancel,
    "force-stop": force_stop,
    "acknowledge": acknowledge,
}


@page()
def show(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    context = page_context(request, user, find_run(user, id))
    return render(request, "parts/run_state.html" if is_htmx(request) else "run.html", context)


@page()
def changes(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    run = find_run(user, id)
    return render(request, "parts/changes.html", changes_context(request, user, run, policy_results(run)))


@page()
def change(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    found = PlanIndex(find_run(user, id)).change(count(query(request, "at") or "0", "at"))
    return render(request, "parts/attributes.html", {"attributes": in_reading_order(found.attributes)})


@page()
def log(request: HttpRequest, user: User, id: UUID) -> StreamingHttpResponse:
    return log_response(find_run(user, id), request.GET.get("offset", "0"))


@page("POST")
def decide(request: HttpRequest, user: User, id: UUID, decision: str) -> HttpResponse:
    run, comment = find_run(user, id), request.POST.get("comment", "").strip()
    run.workspace.tenant.require(
        user, Role.EDITOR if decision in ("cancel", "force-stop") else Role.APPROVER, f"{decision} runs"
    )
    with refusal_as_message(request):
        if decision == "approve":
            if run.is_destructive and run.status == Status.NEEDS_APPROVAL and not _typed_the_name(request, run):
                obstacle = obstacle_to_approval(run, user)
                raise Conflict(obstacle.message if obstacle else _ask_for_the_name("approve a plan that destroys", run))
            approval = Approve.parse({"planDigest": request.POST.get("plan_digest", ""), "comment": comment})
            approve(run, approval, acting_user=user)
        else:
            if decision == "reject" and not comment:
                raise Conflict("To reject a plan, give a reason.")
            DECISIONS[decision](run, Reason.parse({"comment": comment}).comment, acting_user=user)
    return redirect("run", id)


@page("POST")
def override_denial(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    run, reason, seen = find_run(user, id), lines(posted(request, "reason")), posted(request, "offer")
    run.workspace.tenant.require(user, Role.ADMIN, "override a policy")
    with refusal_as_message(request):
        if not reason:
            raise Conflict("To override a denial, give a reason.")
        offer = offer_to(user, PolicyStatus(run))
        if not offer or offer.digest != seen:
            # The action then says why it refuses. It must not find an offer that was not checked here.
            seen = ""
        elif offer.starts_apply and run.is_destructive and not _typed_the_name(request, run):
            raise Conflict(_ask_for_the_name("apply a plan that destroys", run))
        given = Override.parse({"planDigest": posted(request, "plan_digest"), "reason": reason, "overrideDigest": seen})
        override(run, given, acting_user=user)
    return redirect("run", id)


@page("POST")
def comment(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    run, text = find_run(user, id), request.POST.get("text", "").replace("\r\n", "\n")
    if not is_htmx(request):
        run.workspace.tenant.require(user, Role.EDITOR, "comment on runs")
        with refusal_as_message(request):
            add_comment(run, NewComment.parse({"text": text}), acting_user=user)
        return redirect("run", id)
    try:
        add_comment(run, NewComment.parse({"text": text}), acting_user=user)
    except Refusal as refusal:
        return render(request, "parts/errors.html", {"errors": [refusal.detail]})
    return trigger_client_event(HttpResponse(), "commented")


@page("POST")
def plan_ticked(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    """A run of the same kind, for the ticked changes only."""
    run = find_run(user, id)
    run.workspace.tenant.require(user, Role.EDITOR, "queue runs")
    with refusal_as_message(request):
        positions = sorted({count(value, "change") for value in request.POST.getlist("change")})
        targets = list(dict.fromkeys(target for row in PlanIndex(run).rows(positions) for target in row.targets))
        if not targets:
            raise Conflict("Tick the resources to plan again.")
        if run.destroy and not run.plan_only and not _typed_the_name(request, run):
            raise Conflict(_ask_for_the_name("plan a destroy", run))
        # Of the upload that a drift check planned, only the bundle may be left.
        upload = upload_of(run) if run.plan_only and not run.code_from_id else None
        new = {
            "message": f"Run {run.number} again, for {len(positions)} of its changes.",
            "targets": targets,
            "replace": [address for address in run.replace if address in targets],
            "destroy": run.destroy,
            "planOnly": run.plan_only,
            "upload": str(upload.id) if upload else None,
        }
        return redirect("run", queue_after_asking(request, user, run.workspace, NewRun.parse(new)).id)
    return redirect("run", id)


@page("POST")
def queue(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponse:
    workspace = Workspace.objects.find(user, tenant, name)
    workspace.tenant.require(user, Role.EDITOR, "queue runs")
    destroy = "destroy" in request.POST
    if destroy and request.POST["destroy"].strip() != workspace.name:
        messages.error(request, f"To plan a destroy, type the workspace's name: {workspace.name}")
        return redirect("workspace", tenant, name)
    if (workspace.deleting_at or workspace.spec.destroy) and not (destroy or "shown_as_destroy" in request.POST):
        cause = "is being deleted" if workspace.deleting_at else "has the setting Destroy"
        consequence = f"{workspace.name} {cause}, so a new run plans to destroy all its resources."
        ask(request, Question("Queue a destroy run?", consequence, "Queue a destroy run", field="agreed_to_destroy"))
    new = NewRun.parse({"destroy": destroy, "keepState": "keep_state" in request.POST})
    return redirect("run", queue_after_asking(request, user, workspace, new).id)


def _typed_the_name(request: HttpRequest, run: Run) -> bool:
    return request.POST.get("confirm", "").strip() == run.workspace.name


def _ask_for_the_name(to: str, run: Run) -> str:
    return f"To {to}, type the workspace's name: {run.workspace.name}"
