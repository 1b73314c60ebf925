"""A JSON plan is kept while a policy may judge it: until its run ends, and as its workspace's latest for previews."""

from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from terrace.blobs.models import Blob
from terrace.core.db.precompiled import precompiled
from terrace.runs.models import Kind, Run
from terrace.workspaces.models import Workspace

# A speculative plan is of code that the workspace may never have, and a drift check's is of none that is new.
OWN = Q(kind__in=[Kind.APPLY, Kind.PLAN], plan_json__isnull=False) & ~Q(plan_digest="")
HAS_NEWER = Exists(Run.objects.filter(OWN, workspace=OuterRef("workspace"), number__gt=OuterRef("number")))
IS_LATEST = OWN & ~HAS_NEWER & Q(workspace__deleted_at=None)


def latest_plans() -> QuerySet[Run]:
    return Run.objects.filter(IS_LATEST)


def runs_with_needless_json_plans() -> QuerySet[Run]:
    return Run.objects.filter(~IS_LATEST, plan_json__isnull=False, finished_at__isnull=False, policy_wait="")


@precompiled
def _needless_in(workspace_id: UUID) -> QuerySet[Run, UUID | None]:
    return runs_with_needless_json_plans().filter(workspace=workspace_id).values_list("plan_json", flat=True)


def drop_needless_json_plans(workspace: Workspace) -> None:
    """Call under the workspace's lock, once its runs are saved."""
    if blobs := _needless_in(workspace.id):
        Blob.objects.filter(pk__in=blobs).delete()


def drop_json_plan(pk: UUID) -> None:
    Blob.objects.filter(pk=Run.objects.values_list("plan_json", flat=True).get(pk=pk)).delete()
