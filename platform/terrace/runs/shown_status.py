"""A workspace's status as the pages word it.

`runStatus` is for scripts: it says Failed of every run that did not succeed, and passes over superseded runs.
"""

from django.db.models import Case, CharField, Exists, OuterRef, Q, Subquery, UUIDField, Value, When
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce, Replace

from terrace.runs.models import Kind, Run, Status
from terrace.workspaces.models import RunStatus, Workspace

NO_RUNS = "none"
STOPPED = (Status.REJECTED, Status.CANCELED, Status.SUPERSEDED)
STATUS_WORDS = {status.value: str(status.label) for status in (*RunStatus, *STOPPED)} | {NO_RUNS: "No runs"}

_own = Run.objects.filter(workspace=OuterRef("pk"), kind=Kind.APPLY)
_current_id = KeyTextTransform("currentRunId", "workspace__run_report")
# SQLite stores a UUID without its hyphens, and PostgreSQL reads it either way.
_current = Cast(Replace(_current_id, Value("-"), output_field=CharField()), UUIDField())
_stopped = Subquery(_own.filter(pk=_current, status__in=STOPPED).values("status"))
# Annotate workspaces with it as `shown_status`. Of their own columns it reads only those in the fleet's index.
SHOWN_STATUS = Case(
    When(run_status=RunStatus.FAILED, then=Coalesce(_stopped, "run_status")),
    When(run_status="", then=Case(When(Exists(_own), then=Value(Status.SUPERSEDED.value)), default=Value(NO_RUNS))),
    default="run_status",
    output_field=CharField(),
)


def stored_as(status: str) -> list[str]:
    """The values of `run_status` that a workspace can have while it shows that status."""
    return [RunStatus.FAILED, ""] if status in STOPPED else [""] if status == NO_RUNS else [status]


def shows_status(status: str) -> Q:
    """For annotated workspaces. It names the column's values, so that an index can find them."""
    stored = Q(run_status__in=stored_as(status))
    return stored & Q(shown_status=status) if status in (RunStatus.FAILED, NO_RUNS, *STOPPED) else stored


def shown_status(workspace: Workspace) -> str:
    """One of STATUS_WORDS. It costs a query unless the workspace is annotated."""
    if annotated := getattr(workspace, "shown_status", ""):
        return str(annotated)
    return str(Workspace.objects.values_list(SHOWN_STATUS, flat=True).get(pk=workspace.pk))
