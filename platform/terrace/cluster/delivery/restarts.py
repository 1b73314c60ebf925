"""Restarts each workload that uses a changed object, once, and records which workloads those are.

A restart is owed because the database says so, never because a workload lacks an annotation: a tool that removes the
annotation starts no fight. The annotation names the change, so a worker that crashed repeats nothing.
"""

from collections import defaultdict
from dataclasses import asdict
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from terrace.cluster.client import ClusterError, Object, ignoring
from terrace.cluster.delivery import workloads
from terrace.cluster.namespaces.access import Right, bind
from terrace.outputs.consumers import Consumers, Workload
from terrace.outputs.content import MOST_NAMED
from terrace.outputs.models import ConsumedObject, Restarts
from terrace.workspaces.models import Workspace

REVERTED = "Something removed the annotation of its last restart. If that was at once, old pods may remain."


def restart_consumers(workspace: Workspace, addresses: set[tuple[str, str, str]]) -> dict[str, object] | None:
    """Call once all targets are written, so that a workload that uses several restarts once. Forgets other objects.

    Returns the findings for the `ConsumersRestarted` condition, if there are any.
    """
    rows = []
    for row in workspace.consumed_objects.defer("digests").order_by("pk"):
        if row.address in addresses:
            rows.append(row)
        else:
            row.delete()
    if not rows:
        return None
    if not settings.RESTART_CONSUMERS:
        # Nothing stays owed, or turning restarts on would restart a whole fleet at once.
        still_on = workspace.consumed_objects.exclude(restarts=Restarts.OFF)
        still_on.update(restarts=Restarts.OFF, owes_all=False, workloads=[], listed_at=None, problem="")
        return None
    by_namespace = defaultdict(list)
    for row in rows:
        by_namespace[row.namespace].append(row)
    for namespace, there in by_namespace.items():
        if any(row.restarts != Restarts.SETTLED or Consumers.of(row).is_stale for row in there):
            _restart_in(workspace, namespace, there)
    return _findings(rows)


def restarts_out_of_line(tenant_id: UUID) -> set[UUID]:
    """The workspaces with a restart that is due, or from before the operator turned restarts on or off."""
    states = [Restarts.DUE, Restarts.OFF if settings.RESTART_CONSUMERS else Restarts.SETTLED]
    rows = ConsumedObject.objects.filter(tenant_id=tenant_id, restarts__in=states)
    return set(rows.values_list("workspace", flat=True))


def _restart_in(workspace: Workspace, namespace: str, rows: list[ConsumedObject]) -> None:
    try:
        bind(Right.RESTARTS, namespace, workspace.tenant_id)
        listed = workloads.workloads_in(namespace)
    except ClusterError as error:
        for row in rows:
            row.problem = f"The workloads in {namespace} could not be listed: {error}"
            ConsumedObject.objects.filter(pk=row.pk).update(problem=row.problem, restarts=Restarts.DUE)
        return
    known = {row.pk: {item.uid: item for item in Consumers.of(row).workloads} for row in rows}
    found: dict[int, list[Workload]] = {row.pk: [] for row in rows}
    for live in listed:
        used, uid = workloads.objects_used_by(live), live["metadata"]["uid"]
        using = [row for row in rows if (row.kind, row.name) in used]
        owed = [row for row in using if row.owes_all or (uid in known[row.pk] and known[row.pk][uid].problem)]
        problem = _restart(live, owed)
        for row in using:
            last = known[row.pk][uid].restarted_for if uid in known[row.pk] else ""
            is_reverted = last and row not in owed and _annotation(row) not in workloads.pod_annotations(live)
            found[row.pk].append(
                Workload(
                    kind=live["kind"],
                    name=live["metadata"]["name"],
                    uid=uid,
                    uses=sorted(used[row.kind, row.name]),
                    caveat=workloads.caveat_of(live) or (REVERTED if is_reverted else ""),
                    restarted_for=_change(row) if row in owed and not problem else last,
                    problem=problem if row in owed else "",
                )
            )
    for row in rows:
        _record(workspace, row, found[row.pk])


def _restart(live: Object, owed: list[ConsumedObject]) -> str:
    """Returns why it failed."""
    wanted = {_annotation(row): _change(row) for row in owed}
    if not wanted.items() <= workloads.pod_annotations(live).items():
        try:
            with ignoring(404):
                workloads.restart(live, wanted)
        except ClusterError as error:
            return f"It could not be restarted: {error}"
    return ""


@transaction.atomic
def _record(workspace: Workspace, row: ConsumedObject, found: list[Workload]) -> None:
    done = {(item.uid, item.restarted_for) for item in Consumers.of(row).workloads}
    restarted = [str(item) for item in found if item.restarted_for and (item.uid, item.restarted_for) not in done]
    row.workloads, row.problem = [asdict(item) for item in found], ""
    # A change that another worker has noted meanwhile stays owed.
    is_stored = ConsumedObject.objects.filter(pk=row.pk, changed_at=row.changed_at).update(
        workloads=row.workloads,
        listed_at=timezone.now(),
        problem="",
        owes_all=False,
        restarts=Restarts.DUE if any(item.problem for item in found) else Restarts.SETTLED,
    )
    if is_stored and restarted:
        changed = f"{row.kind} {row.namespace}/{row.name}"
        workspace.tenant.audit(None, "outputs.restart", workspace.name, object=changed, workloads=restarted)


def _findings(rows: list[ConsumedObject]) -> dict[str, object]:
    named = [(f"{item.kind} {row.namespace}/{item.name}", item) for row in rows for item in Consumers.of(row).workloads]
    problems = [row.problem for row in rows if row.problem]
    problems += [f"{name}: {item.problem}" for name, item in named if item.problem]
    if problems:
        return {"holds": False, "reason": "ClusterError", "message": " ".join(list(dict.fromkeys(problems))[:3])}
    if not (names := list(dict(named))):
        return {"holds": True, "reason": "NoWorkloads", "message": "No workload uses the outputs."}
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    caveats = list(dict.fromkeys(f"{name}: {item.caveat}" for name, item in named if item.caveat))
    summary = f"No restart is due. A change restarts {', '.join(names[:MOST_NAMED])}{more}."
    return {"holds": True, "reason": "Restarted", "message": " ".join([summary, *caveats[:3]])}


def _annotation(row: ConsumedObject) -> str:
    return workloads.annotation_for(row.kind, row.name)


def _change(row: ConsumedObject) -> str:
    """A time, since a digest would let whoever may read the workload guess at a Secret."""
    return row.changed_at.isoformat() if row.changed_at else ""
