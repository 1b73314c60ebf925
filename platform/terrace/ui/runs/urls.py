from django.urls import path

from terrace.ui.common.pages import WORKSPACE_PAGE
from terrace.ui.runs import evidence, group_page, inbox, run_page, workspace_runs

urlpatterns = [
    path(f"{WORKSPACE_PAGE}runs/", workspace_runs.listing, name="queue-run"),
    path(f"{WORKSPACE_PAGE}runs/new/", workspace_runs.new, name="new-run"),
    path("runs/<uuid:id>/", run_page.show, name="run"),
    path("runs/<uuid:id>/log/", run_page.log, name="run-log"),
    path("runs/<uuid:id>/changes/", run_page.changes, name="run-changes"),
    path("runs/<uuid:id>/change/", run_page.change, name="run-change"),
    path("runs/<uuid:id>/comments/", run_page.comment, name="comment-on-run"),
    path("runs/<uuid:id>/override/", run_page.override_denial, name="override-run"),
    path("runs/<uuid:id>/again/", run_page.plan_ticked, name="plan-again"),
    *(
        path(f"runs/<uuid:id>/{decision}/", run_page.decide, {"decision": decision}, name=f"{decision}-run")
        for decision in ("approve", *run_page.DECISIONS)
    ),
    path("runs/<uuid:id>/group/", group_page.review, name="run-group"),
    path("inbox/", inbox.show, name="inbox"),
    path("runs/<uuid:id>/evidence/", evidence.show, name="evidence"),
    path("runs/<uuid:id>/evidence/download/", evidence.download, name="download-evidence"),
]
