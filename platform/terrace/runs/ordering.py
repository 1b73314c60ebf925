"""Orders the runs of workspaces that depend on each other. Callers hold the tenant's lock."""

from collections.abc import Set
from uuid import UUID

from django.conf import settings
from django.db.models import Max, Q, QuerySet

from terrace.accounts.models import stand_in
from terrace.audit.models import SYSTEM
from terrace.outputs.models import OutputSet
from terrace.runs.actions import repeat, why_queued
from terrace.runs.deletion import why_unsure
from terrace.runs.lifecycle import move, save
from terrace.runs.models import IS_COMPLETE, NOT_STARTED, SEALED, Run, Status
from terrace.runs.upstreams import Offer, unseen_links
from terrace.state.models import resource_count
from terrace.workspaces.actions import announce_new_inputs
from terrace.workspaces.graph import Graph
from terrace.workspaces.models import Adoption, Workspace

# This takes one read of the cluster, so the run stays queued meanwhile.
LOOKING = "Looking for an earlier state."
UNDER_WAY = "has a run under way"


def follow_upstreams(tenant_id: UUID) -> None:
    """Plan again each workspace whose upstream now offers other values."""
    for link in unseen_links().filter(workspace__tenant=tenant_id):
        # First: until the link is marked, the lock is what keeps a stale plan from being approved.
        workspace = Workspace.objects.lock(link.workspace_id)
        if offer := Offer.of(tenant_id, link.upstream):
            if offer.differs_for(link) and not (workspace.deleted_at or workspace.deleting_at):
                _take_change(workspace, link.upstream)
            offer.mark_seen(link)


def hold_and_release(tenant_id: UUID, graph: Graph) -> None:
    """Moves each run that has not started between `queued` and `waiting_for_dependency`."""
    runs = Run.objects.unfinished().filter(workspace__tenant=tenant_id, status__in=NOT_STARTED)
    busy = _with_a_run_under_way(tenant_id) if graph.upstreams else set()
    for run in runs.select_related("workspace").defer(*SEALED, "workspace__secrets"):
        reason = why_waiting(run, graph, busy)
        if reason != LOOKING and reason != (run.status_message if run.status == Status.WAITING_FOR_DEPENDENCY else ""):
            hold(Run.objects.lock(run.pk), reason)


def hold(run: Run, reason: str) -> None:
    """An empty reason lets it go."""
    if reason == LOOKING:
        return
    if run.status == Status.QUEUED and reason:
        move(run, Status.WAITING_FOR_DEPENDENCY, reason)
    elif run.status == Status.WAITING_FOR_DEPENDENCY and reason:
        save(run, reason)
    elif run.status == Status.WAITING_FOR_DEPENDENCY:
        move(run, Status.QUEUED, why_queued(run.workspace))


def why_waiting(run: Run, graph: Graph, busy: Set[str] = frozenset()) -> str:
    """Empty if the run may start. Behind a workspace that is known to be `busy`, the answer takes no query."""
    if run.workspace.awaits_adoption:
        return LOOKING if run.workspace.adoption == Adoption.LOOKING else str(run.workspace.adoption_report["message"])
    if run.plan_only:
        return ""
    if run.deleting and (doubt := why_unsure(run.workspace)):
        return doubt
    return _dependant_ahead(run, graph) if run.destroy else _upstream_ahead(run.workspace, graph, busy)


def _take_change(workspace: Workspace, upstream: str) -> None:
    runs, message = workspace.runs.unfinished().filter(plan_only=False), f"The outputs of {upstream} changed."
    if waiting := runs.filter(status__in=NOT_STARTED, targets=[]).defer(*SEALED).first():
        # It takes its values when it starts, so a diamond's last workspace needs no second run.
        workspace.inputs_revision = waiting.inputs_revision = workspace.inputs_revision + 1
        workspace.save(update_fields=["inputs_revision"])
        waiting.save(update_fields=["inputs_revision"])
        for approved in runs.filter(status=Status.APPLYING, applier_id=None):
            move(approved, Status.SUPERSEDED, message)
    elif destroy := runs.filter(destroy=True, targets=[]).first():
        # An ordinary run would undo what someone asked for.
        workspace.inputs_revision += 1
        workspace.save(update_fields=["inputs_revision"])
        if not destroy.is_spent:
            move(destroy, Status.SUPERSEDED, message)
            repeat(destroy, message, trigger="dependency", inputs_revision=workspace.inputs_revision)
    elif runs.exists() or not stays_destroyed(workspace):
        announce_new_inputs(workspace, stand_in(SYSTEM), upstream=upstream)


def _runs_under_way() -> QuerySet[Run]:
    return Run.objects.unfinished().filter(plan_only=False).exclude(status=Status.NEEDS_APPROVAL)


def _with_a_run_under_way(tenant_id: UUID) -> set[str]:
    runs = _runs_under_way().filter(workspace__tenant=tenant_id, workspace__deleting_at=None)
    return set(runs.values_list("workspace__name", flat=True))


def _upstream_ahead(workspace: Workspace, graph: Graph, busy: Set[str]) -> str:
    direct = graph.upstreams.get(workspace.name)
    if not direct:
        return ""
    if direct[0] in busy:
        return f"Waiting for {direct[0]}, which {UNDER_WAY}."
    peers = Workspace.objects.live().filter(tenant=workspace.tenant_id).defer("secrets")
    ancestors = peers.filter(name__in=graph.ancestors(workspace.name))
    # Before the runs are read: a push that stops being news has its run by then.
    pushed = _with_news(ancestors)
    found = {upstream.name: upstream for upstream in peers.filter(name__in=direct)}
    for name in direct:
        if cause := _why_unsettled(found[name]) if name in found else "does not exist":
            return f"Waiting for {name}, which {cause}."
    # A change that is still on its way down a longer arm would make this run stale.
    open_runs = Run.objects.unfinished().filter(workspace__in=ancestors, plan_only=False)
    on_its_way = open_runs.filter(trigger__in=["dependency", "retry", "push"])
    # In this order: a run that ends between the two reads leaves a link for the second to find.
    for rows in (on_its_way, unseen_links().filter(workspace__in=ancestors)):
        if changing := rows.values_list("workspace__name", flat=True).first():
            return f"Waiting for {changing}, whose outputs may change."
    return pushed and f"Waiting for {pushed}, whose code a push may have changed."


def _with_news(workspaces: QuerySet[Workspace]) -> str:
    """One for which triggers/pushes.py may be about to queue a run. Any other could keep its news for good."""
    for workspace in workspaces.filter(follower__news__gt="").order_by("name"):
        if workspace.spec.auto_plan and not (workspace.spec.suspend or workspace.deleting_at or workspace.too_new):
            return workspace.name
    return ""


def _why_unsettled(upstream: Workspace) -> str:
    if upstream.deleting_at:
        return "is being deleted"
    if _runs_under_way().filter(workspace=upstream).exists():
        return UNDER_WAY
    runs = upstream.runs.filter(plan_only=False)
    is_complete = IS_COMPLETE & Q(inputs_revision=upstream.inputs_revision)
    last = runs.aggregate(complete=Max("number", filter=is_complete), push=Max("number", filter=Q(trigger="push")))
    if last["complete"] is None:
        return "has not applied its current inputs"
    # A push changes the code, but not the revision of the inputs.
    if (last["push"] or 0) > last["complete"]:
        return "has not applied its last push. Approve its plan, or queue a run there"
    if _is_destroyed(upstream):
        return "was destroyed"
    # A dependant may read the upstream's Secret in its pod.
    is_pending = Workspace.objects.filter(pk=upstream.pk, delivery_report__reason="Pending")
    return "is delivering its outputs" if settings.IN_CLUSTER_MODE and is_pending.exists() else ""


def _dependant_ahead(run: Run, graph: Graph) -> str:
    names = graph.descendants(run.workspace.name)
    if not names:
        return ""
    dependants = Workspace.objects.live().filter(tenant=run.workspace.tenant_id, name__in=names).order_by("name")
    destroys = Run.objects.unfinished().filter(destroy=True, plan_only=False).values("workspace")
    if going := dependants.filter(Q(deleting_at__isnull=False) | Q(pk__in=destroys)).first():
        return f"Waiting for {going.name}, which depends on this workspace, to be destroyed first."
    for dependant in dependants.defer("secrets") if run.deleting else []:
        if dependant.runs.unfinished().filter(status=Status.APPLYING).exists() or resource_count(dependant):
            return f"{dependant.name} depends on this workspace and has resources. Delete it, or remove that link."
    return ""


def _is_destroyed(workspace: Workspace) -> bool:
    return OutputSet.objects.filter(workspace=workspace, destroyed=True).exists()


def stays_destroyed(workspace: Workspace) -> bool:
    """Until someone asks for a run that would rebuild it, whether or not that one succeeds."""
    if not _is_destroyed(workspace):
        return False
    withdrawn = Q(status=Status.SUPERSEDED) | Q(status=Status.CANCELED, applier_id=None)
    runs = workspace.runs.filter(plan_only=False).exclude(withdrawn).order_by("-number")
    return runs.values_list("destroy", flat=True).first() is not False
