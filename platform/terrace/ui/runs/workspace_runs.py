"""A workspace's runs, and the form for a new one."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Invalid
from terrace.runs.models import SEALED, Kind, Status
from terrace.runs.public import NewRun
from terrace.tenants.models import Role
from terrace.ui.common.pages import choice, go_to, page, paged, posted
from terrace.ui.forms.form_views import answer
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import shape_of
from terrace.ui.runs import run_page
from terrace.ui.runs.superseding import queue_after_asking
from terrace.ui.variables.variable_form import with_a_value
from terrace.ui.workspaces.workspace_tabs import tab_context
from terrace.workspaces.models import Workspace

RUNS_PER_PAGE = 25


@page("GET", "HEAD", "POST")
def listing(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponseBase:
    """A POST queues a run without options."""
    if request.method == "POST":
        return run_page.queue(request, tenant=tenant, name=name)
    workspace, status = Workspace.objects.find(user, tenant, name), choice(request, "status", Status.values)
    checks, only_checks = workspace.runs.filter(kind=Kind.DRIFT_CHECK), bool(choice(request, "only", ["checks"]))
    runs = checks if only_checks else workspace.runs.exclude(kind=Kind.DRIFT_CHECK)
    counts = dict(runs.values_list("status").annotate(Count("pk")))
    runs = runs.defer(*SEALED).order_by("-number")
    context = tab_context(workspace, user) | {
        "runs": paged(request, runs.filter(status=status) if status else runs, RUNS_PER_PAGE),
        "status": status,
        "only_checks": only_checks,
        "has_checks": checks.exists(),
        "total": sum(counts.values()),
        "counts": [(key, label, counts.get(key, 0)) for key, label in Status.choices if key in {*counts, status}],
    }
    return render(request, "workspace/runs.html", context)


@page("GET", "POST")
def new(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponse:
    workspace = Workspace.objects.find(user, tenant, name)
    workspace.tenant.require(user, Role.EDITOR, "queue runs")
    given = {field: request.GET.getlist(field) for field in ("targets", "replace")}
    form = SchemaForm(request, NewRun, given, only=[field for field in shape_of(NewRun).fields if field != "upload"])

    def save() -> HttpResponse:
        options = form.read({})
        options["variables"] = [with_a_value(variable) for variable in options.get("variables", [])]
        run = NewRun.parse(options)
        if run.destroy and not run.plan_only and posted(request, "name") != name:
            raise Invalid({"name": f"to plan a destroy, type the workspace's name: {name}"})
        return go_to(request, reverse("run", args=[queue_after_asking(request, user, workspace, run).id]))

    return answer(form, save, "workspace/new_run.html", tab_context(workspace, user))
