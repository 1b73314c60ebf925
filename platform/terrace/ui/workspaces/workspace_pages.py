"""A workspace's overview, and the short form that makes or edits one."""

from functools import partial
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.db.connection import undone_if
from terrace.core.errors import Refusal
from terrace.drift import actions
from terrace.drift.api import standing_of
from terrace.editing.api.workspaces import NewWorkspace
from terrace.editing.workspaces import create_workspace
from terrace.outputs.sharing import readable
from terrace.policies.models import sets_in_force
from terrace.runs.models import SEALED, Kind
from terrace.state.models import current_state, resource_count
from terrace.tenants.models import Role, Tenant
from terrace.ui.common.pages import form_page, go_to, page, posted, refusal_as_message
from terrace.ui.forms.form_views import answer, chosen_tenant
from terrace.ui.runs.superseding import ask_about_approvals
from terrace.ui.tenants.members import approval_in_words
from terrace.ui.workspaces.fleet import editable_tenants
from terrace.ui.workspaces.graph import draw
from terrace.ui.workspaces.outputs import outputs_context
from terrace.ui.workspaces.retained import ask_before_taking_over
from terrace.ui.workspaces.saving import save_typed
from terrace.ui.workspaces.workspace_form import WorkspaceForm
from terrace.ui.workspaces.workspace_tabs import tab_context
from terrace.variables.set_rows import check_expressions
from terrace.vcs.models import GitWebhook, PullPlan, TrackedRef, WatchedRepository
from terrace.workspaces.graph import is_foreign, links_of
from terrace.workspaces.inputs import sets_of
from terrace.workspaces.models import Workspace
from terrace.workspaces.specs import WorkspaceSpec
from terrace.workspaces.status import NOT_READY

LATEST_RUNS = 5
SET_CHANGED = "A variable set has changed. Terrace goes through its workspaces in turn, and has not reached this one."


@page("GET", "HEAD", "POST", of=Workspace)
def overview(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    context = {
        **tab_context(workspace, user),
        **outputs_context(request, workspace, user),
        **_following_context(workspace),
        "code": workspace.uploads.filter(is_current=True).first() if workspace.spec.upload else None,
        "not_ready": SET_CHANGED if workspace.set_edits else NOT_READY.get(workspace.readiness),
        "graph": draw(workspace),
        "approval": approval_in_words(workspace),
        "policy_sets": sets_in_force(workspace),
        "state": current_state(workspace),
        "resource_count": resource_count(workspace),
        "sets": [item for _, item in reversed(sets_of(workspace))],
        "drift": standing_of(workspace),
        "runs": workspace.runs.exclude(kind=Kind.DRIFT_CHECK).defer(*SEALED).order_by("-number")[:LATEST_RUNS],
    }
    return render(request, "workspace/overview.html", context)


@page("GET", "POST")
def new_workspace(request: HttpRequest, user: User) -> HttpResponse:
    tenants, status = editable_tenants(user), 200
    form = WorkspaceForm(request, WorkspaceSpec, {"allOutputs": True}, owner=chosen_tenant(request, tenants))
    context: dict[str, Any] = {"form": form, "tenants": tenants}
    if request.method == "POST":
        only_review = "review" in request.POST
        try:
            tenant = Tenant.objects.find(user, posted(request, "tenant"))
            tenant.require(user, Role.EDITOR, "create workspaces")
            new = NewWorkspace.parse({"name": posted(request, "name"), "spec": form.read({})})
            with undone_if(only_review):
                workspace = create_workspace(tenant, new.name, new.spec, acting_user=user)
                check_expressions(workspace.variables, [])
                if not only_review:
                    ask_before_taking_over(request, workspace)
                    return go_to(request, next_page(workspace))
                context["preview"] = _preview(workspace)
        except Refusal as refusal:
            form.explain(refusal)
            context["errors"], status = form.problems, refusal.status
    return form_page(request, "workspace_form.html", context, "parts/workspace_preview.html", status)


@page("GET", "POST", of=Workspace)
def edit_workspace(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    workspace.tenant.require(user, Role.EDITOR, "change workspaces")
    workspace.require_owner(user)
    form = WorkspaceForm(request, WorkspaceSpec, workspace.document, owner=workspace)

    def save() -> HttpResponse | None:
        with undone_if(not form.is_confirmed()):
            updated = save_typed(request, user, workspace, form.edit, asks=not form.review)
        return None if form.review else go_to(request, next_page(updated))

    return answer(form, save, "workspace_form.html", {"workspace": workspace})


def next_page(workspace: Workspace, otherwise: str = "workspace") -> str:
    if run := workspace.runs.filter(
        inputs_revision=workspace.inputs_revision, kind=Kind.APPLY, finished_at=None
    ).last():
        return reverse("run", args=[run.id])
    return reverse(otherwise, args=[workspace.tenant.name, workspace.name])


def _preview(workspace: Workspace) -> dict[str, Any]:
    """Read in full here, since the workspace is rolled back before the template sees it."""
    upstreams = list(links_of(workspace, workspace.spec))
    foreign = list(filter(is_foreign, upstreams))
    shared = readable(workspace.tenant_id, foreign)
    existing = set(
        workspace.tenant.workspaces.filter(deleted_at=None, name__in=upstreams).values_list("name", flat=True)
    )
    return {
        "workspace": workspace,
        "spec": workspace.spec,
        "sets": [item.name for _, item in reversed(sets_of(workspace))],
        "upstreams": [(name, name in existing) for name in upstreams if name not in foreign],
        "foreign": [(name, name in shared) for name in foreign],
        "retained": resource_count(workspace),
        "approval": approval_in_words(workspace),
    }


@page("POST", of=Workspace)
def queue_drift_run(request: HttpRequest, user: User, workspace: Workspace, fix: bool = False) -> HttpResponse:
    """The overview's two buttons about drift."""
    workspace.tenant.require(user, Role.EDITOR, "queue runs")
    with refusal_as_message(request):
        queue = partial(actions.fix if fix else actions.check, workspace, acting_user=user)
        return redirect("run", ask_about_approvals(request, workspace, queue).id)
    return redirect("workspace", workspace.tenant.name, workspace.name)


def _following_context(workspace: Workspace) -> dict[str, Any]:
    """What the overview says about following the repository."""
    if (tracked_ref := TrackedRef.objects.filter(subscriptions__workspace=workspace).first()) is None:
        return {}
    plans = PullPlan.objects.filter(workspace=workspace, pull__is_open=True).exclude(pull__problem="")
    watched = WatchedRepository.objects.filter(tenant=workspace.tenant_id, address=tracked_ref.repository)
    unreported = plans.select_related("pull").order_by("pk").last()
    return {
        "tracked_ref": tracked_ref,
        "polls": bool(settings.GIT_POLL_SECONDS),
        "has_webhook": GitWebhook.objects.filter(tenant=workspace.tenant_id).exists(),
        "watched": watched.defer("answers").first(),
        "unreported": unreported.pull if unreported else None,
    }
