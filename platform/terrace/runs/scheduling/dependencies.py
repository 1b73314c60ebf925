"""Orders the runs of workspaces that depend on each other. Callers hold the tenant's lock."""

from collections.abc import Hashable, Iterable, Set
from enum import StrEnum
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet

from terrace.core.queue import BATCH
from terrace.runs.deletion import wait_for_certainty
from terrace.runs.gates import Wait
from terrace.runs.models import NOT_STARTED, SEALED, Run, Status, Trigger, WaitingFor
from terrace.runs.queueing import follow_set_edits, note_new_inputs, queue_automatically
from terrace.runs.readiness import is_destroyed
from terrace.runs.scheduling.upstream_outputs import UpstreamOutputs, awaited_share, unseen_links
from terrace.runs.scheduling.waiting import queued_message
from terrace.runs.transitions import end_superseded, hold, release, save
from terrace.state.models import resource_count
from terrace.workspaces.graph import Graph, is_foreign
from terrace.workspaces.models import Adoption, Dependency, Readiness, Workspace

# Of a run. The look for an earlier state takes one read of the cluster, and asks for a dispatch when it ends.
IS_BEING_LOOKED_FOR = Exists(
    Workspace.objects.filter(pk=OuterRef("workspace"), adoption_report__reason=Adoption.LOOKING.value)
)


class Unsettled(StrEnum):
    """Why an upstream's outputs cannot be used yet, as it is said of the upstream."""

    MISSING = "does not exist"
    DELETING = "is being deleted"
    UNDER_WAY = "has a run under way"
    NOT_APPLIED = "has not applied its current inputs"
    DESTROYED = "was destroyed"
    DELIVERING = "is delivering its outputs"


def follow_upstreams(tenant_id: UUID) -> bool:
    """Plans again a batch of the workspaces whose upstream now offers other values. Returns whether more are left."""
    links = list(unseen_links().filter(workspace__tenant=tenant_id)[: BATCH + 1])
    _follow(tenant_id, links[:BATCH])
    return len(links) > BATCH


def follow_upstreams_of(tenant_id: UUID, run_ids: list[UUID]) -> None:
    """A run that starts marks its links as seen, so its workspace cannot wait for its batch."""
    _follow(tenant_id, unseen_links().filter(workspace__in=Run.objects.filter(pk__in=run_ids).values("workspace")))


def _follow(tenant_id: UUID, links: Iterable[Dependency]) -> None:
    for link in links:
        # First: until the link is marked, the lock is what keeps a stale plan from being approved.
        workspace = Workspace.objects.lock(link.workspace_id)
        if outputs_now := UpstreamOutputs.of(tenant_id, link.upstream):
            if outputs_now.differs_for(link) and not (workspace.deleted_at or workspace.deleting_at):
                _take_change(workspace, link.upstream)
            outputs_now.mark_seen(link)


def hold_and_release(tenant_id: UUID, graph: Graph) -> bool:
    """Moves a batch of runs between `queued` and `waiting_for_dependency`. Returns whether more may be left.

    Of the queued runs it looks only at the newest, since each is asked again when its turn comes.
    """
    runs = Run.objects.unfinished().filter(~IS_BEING_LOOKED_FOR, workspace__tenant=tenant_id)
    busy = _with_a_run_under_way(tenant_id, graph)
    held = runs.filter(status=Status.WAITING_FOR_DEPENDENCY)
    doubtful = held.exclude(status_message__in=_still_true(held, tenant_id, busy)) if graph.dependants else held
    newest = runs.filter(status=Status.QUEUED).order_by("-created_at")
    fields = ("pk", "status", "status_message", "kind", "destroy", "workspace__name", "workspace__adoption_report")
    rows = [*doubtful.order_by("created_at").values_list(*fields), *newest.values_list(*fields)[:BATCH]]
    unchanged, moved = set[Hashable](), 0
    for pk, status, message, kind, destroy, name, adoption in rows:
        links = tuple(graph.declared.get(name, ())), tuple(graph.upstreams.get(name, ()))
        # Runs that agree in all this wait for the same, so one answers for all.
        case = pk if destroy else (status, message, kind, links, adoption.get("reason"), adoption.get("message"))
        can_wait = links[0] or destroy or adoption.get("reason") == Adoption.WAITING
        if case in unchanged or (status == Status.QUEUED and not can_wait):
            continue
        run = Run.objects.select_related("workspace").defer(*SEALED, "workspace__secrets").filter(pk=pk).first()
        wait = wait_before_start(run, graph, busy) if run else None
        if (wait and wait.message) == (None if status == Status.QUEUED else message):
            unchanged.add(case)
        elif run:
            hold_or_release(Run.objects.lock(pk), wait)
            if (moved := moved + 1) == BATCH:
                return True
    return False


def _still_true(held: QuerySet[Run], tenant_id: UUID, busy: Set[str]) -> list[str]:
    """The messages about an upstream that is still as they say. The runs that wait with one need not be read."""
    messages = set(held.values_list("status_message", flat=True).distinct())
    named = {message.removeprefix("Waiting for ").partition(", which ")[0] for message in messages}
    true = {_behind(name, Unsettled.UNDER_WAY) for name in named & busy}
    for upstream in Workspace.objects.live().filter(tenant=tenant_id, name__in=named - busy).defer("secrets"):
        if cause := _unsettled(upstream):
            true.add(_behind(upstream.name, cause))
    return list(messages & true)


def _behind(upstream: str, cause: Unsettled) -> str:
    return f"Waiting for {upstream}, which {cause}."


def hold_or_release(run: Run, wait: Wait | None) -> None:
    # The look for an earlier state takes one read of the cluster, so the run stays as it is meanwhile.
    if run.workspace.adoption == Adoption.LOOKING:
        return
    if run.status == Status.QUEUED and wait:
        hold(run, wait.message)
    elif run.status == Status.WAITING_FOR_DEPENDENCY and wait:
        save(run, wait.message)
    elif run.status == Status.WAITING_FOR_DEPENDENCY:
        release(run, queued_message(run))


def wait_before_start(run: Run, graph: Graph, busy: Set[str] = frozenset()) -> Wait | None:
    """Behind a workspace that is known to be `busy`, the answer takes no query."""
    if run.workspace.awaits_adoption:
        return Wait(WaitingFor.ADOPTION, run.workspace.adoption_report.get("message", "Looking for an earlier state."))
    if run.plan_only:
        return None
    if run.deleting and (wait := wait_for_certainty(run.workspace)):
        return wait
    message = _dependant_ahead(run, graph) if run.destroy else _upstream_ahead(run.workspace, graph, busy)
    return Wait(WaitingFor.DEPENDENCY, message) if message else None


def _take_change(workspace: Workspace, upstream: str) -> None:
    message = f"The outputs of {upstream} changed."
    # First, or a run with a set's old values would pass for a current one.
    follow_set_edits(workspace)
    note_new_inputs(workspace)
    # A run takes its values when it starts, so a diamond's last workspace needs no second run.
    unstarted = workspace.runs.pending().filter(status__in=NOT_STARTED, is_partial=False)
    if unstarted.update(inputs_revision=workspace.inputs_revision):
        for approved in workspace.runs.pending().filter(status=Status.APPLYING, applier_id=None):
            end_superseded(approved, message)
    else:
        queue_automatically(workspace, Trigger.DEPENDENCY, message)


def _runs_under_way() -> QuerySet[Run]:
    return Run.objects.pending().exclude(status=Status.NEEDS_APPROVAL)


def _with_a_run_under_way(tenant_id: UUID, graph: Graph) -> set[str]:
    """Of the workspaces that others depend on."""
    upstreams = Workspace.objects.filter(tenant=tenant_id, deleting_at=None, name__in=list(graph.dependants))
    return set(
        upstreams.filter(Exists(_runs_under_way().filter(workspace=OuterRef("pk")))).values_list("name", flat=True)
    )


def _upstream_ahead(workspace: Workspace, graph: Graph, busy: Set[str]) -> str:
    declared = graph.declared.get(workspace.name, [])
    direct = [name for name in declared if not is_foreign(name)]
    if direct != declared and (message := awaited_share(workspace)):
        return message
    if not direct:
        return ""
    if direct[0] in busy:
        return _behind(direct[0], Unsettled.UNDER_WAY)
    peers = Workspace.objects.live().filter(tenant=workspace.tenant_id).defer("secrets")
    ancestors = peers.filter(name__in=graph.ancestors(workspace.name))
    # Before the runs are read: a push that stops being pending has its run by then.
    pushed = _with_pending_commit(ancestors)
    found = {upstream.name: upstream for upstream in peers.filter(name__in=direct)}
    for name in direct:
        if cause := _unsettled(found[name]) if name in found else Unsettled.MISSING:
            return _behind(name, cause)
    # A change that is still on its way down a longer arm would make this run stale.
    open_runs = Run.objects.pending().filter(workspace__in=ancestors)
    on_its_way = open_runs.filter(trigger__in=[Trigger.DEPENDENCY, Trigger.RETRY, Trigger.PUSH])
    # In this order: a run that ends between the two reads leaves a link for the second to find.
    for rows in (on_its_way, unseen_links().filter(workspace__in=ancestors)):
        if changing := rows.values_list("workspace__name", flat=True).first():
            return f"Waiting for {changing}, whose outputs may change."
    return pushed and f"Waiting for {pushed}, whose code a push may have changed."


def _with_pending_commit(workspaces: QuerySet[Workspace]) -> str:
    """One whose push is being looked at. A suspended or deleted one could keep its pending commit for good."""
    for workspace in workspaces.filter(subscription__pending_commit__gt="").order_by("name"):
        if not (workspace.is_suspended or workspace.deleting_at):
            return workspace.name
    return ""


def _unsettled(upstream: Workspace) -> Unsettled | None:
    if upstream.deleting_at:
        return Unsettled.DELETING
    if _runs_under_way().filter(workspace=upstream).exists():
        return Unsettled.UNDER_WAY
    if upstream.readiness == Readiness.NOT_APPLIED:
        return Unsettled.NOT_APPLIED
    if is_destroyed(upstream):
        return Unsettled.DESTROYED
    # A dependant may read the upstream's Secret in its pod.
    is_pending = Workspace.objects.filter(pk=upstream.pk, delivery_report__reason="Pending")
    return Unsettled.DELIVERING if settings.IN_CLUSTER_MODE and is_pending.exists() else None


def _dependant_ahead(run: Run, graph: Graph) -> str:
    names = graph.descendants(run.workspace.name)
    if not names:
        return ""
    dependants = Workspace.objects.live().filter(tenant=run.workspace.tenant_id, name__in=names).order_by("name")
    destroys = Run.objects.pending().filter(destroy=True).values("workspace")
    if going := dependants.filter(Q(deleting_at__isnull=False) | Q(pk__in=destroys)).first():
        return f"Waiting for {going.name}, which depends on this workspace, to be destroyed first."
    for dependant in dependants.defer("secrets") if run.deleting else []:
        if dependant.runs.unfinished().filter(status=Status.APPLYING).exists() or resource_count(dependant):
            return f"{dependant.name} depends on this workspace and has resources. Delete it, or remove that link."
    return ""
