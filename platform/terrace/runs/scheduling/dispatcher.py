"""Gives a tenant's waiting runs their runners."""

from collections import Counter
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When
from django.utils import timezone

from terrace.core.db.connection import check_not_newer
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import Conflict
from terrace.core.queue import BATCH, Task, enqueue_on_commit, notify_waiters
from terrace.runs.artifacts.last_applied import last_applied, take_code_of
from terrace.runs.deletion import is_known_empty
from terrace.runs.follow_up import follow_up
from terrace.runs.gates.state_identity import unconfirmed_change
from terrace.runs.models import HOLDS_WORKSPACE, Kind, Phase, Run, Runner, Status, Trigger
from terrace.runs.queueing import follow_set_edits
from terrace.runs.recovery.restores import notice_restore
from terrace.runs.scheduling.admission import check_runner_possible
from terrace.runs.scheduling.dependencies import (
    IS_BEING_LOOKED_FOR,
    follow_upstreams,
    follow_upstreams_of,
    hold_and_release,
    hold_or_release,
    wait_before_start,
)
from terrace.runs.scheduling.upstream_outputs import take_values, unseen_links
from terrace.runs.transitions import end_failed, end_unchanged, start_planning
from terrace.tenants.models import Tenant
from terrace.tenants.specs import DEFAULT_CONCURRENT_RUNS
from terrace.workspaces.graph import Graph
from terrace.workspaces.models import Dependency, Workspace


def runs_in_need_of_a_runner(now: datetime) -> QuerySet[Run]:
    live_runner = Runner.objects.filter(run=OuterRef("pk"), ended_at=None)
    holder = Run.objects.filter(workspace=OuterRef("workspace"), kind=Kind.APPLY, status__in=HOLDS_WORKSPACE)
    suspended = Workspace.objects.filter(pk=OuterRef("workspace"), document__suspend=True)
    is_time = Q(not_before=None) | Q(not_before__lte=now)
    is_free = ~Exists(holder) & Q(workspace__state_lock__isnull=True)
    # Such a check runs no code, and keeps a suspended workspace from blocking pull requests that do not affect it.
    may_start = ~Exists(suspended) | Q(kind=Kind.PATH_CHECK, trigger=Trigger.PULL_REQUEST)
    to_plan = Q(status=Status.QUEUED) & is_time & may_start & (~Q(kind=Kind.APPLY) | is_free)
    to_apply = Q(status=Status.APPLYING, applier_id=None) & ~Exists(live_runner)
    return Run.objects.unfinished().filter(to_plan | to_apply)


def held_runs() -> QuerySet[Run]:
    return Run.objects.unfinished().filter(status=Status.WAITING_FOR_DEPENDENCY)


def _work(now: datetime) -> tuple[QuerySet[Run], QuerySet[Run], QuerySet[Dependency]]:
    return runs_in_need_of_a_runner(now), held_runs(), unseen_links()


@precompiled
def _if_it_has_work(tenant_id: UUID | str, now: datetime) -> QuerySet[Tenant, tuple[UUID]]:
    queued, held, behind = (Exists(rows.filter(workspace__tenant__pk=tenant_id)) for rows in _work(now))
    return Tenant.objects.filter(queued | held | behind, pk=tenant_id).values_list("pk")


@precompiled
def _next_in_line(tenant_id: UUID, now: datetime, are_checks: bool, most: int) -> QuerySet[Run, UUID]:
    """Either drift checks or all other runs."""
    is_check = Q(kind=Kind.DRIFT_CHECK)
    due = runs_in_need_of_a_runner(now).filter(
        ~IS_BEING_LOOKED_FOR | Q(status=Status.APPLYING),
        is_check if are_checks else ~is_check,
        workspace__tenant=tenant_id,
    )
    # "applying" sorts before "queued": an approved plan goes first. A push can queue hundreds of path checks.
    order = ("status", Case(When(kind=Kind.PATH_CHECK, then=1), default=0), "created_at")
    return due.order_by(*order).values_list("pk", flat=True)[:most]


@precompiled
def _if_in_need(run_id: UUID, now: datetime) -> QuerySet[Run, tuple[UUID]]:
    return runs_in_need_of_a_runner(now).filter(pk=run_id).values_list("pk")


def tenants_with_work() -> set[UUID]:
    """Those for which a dispatch may change something."""
    work = _work(timezone.now())
    queued, held, behind = (set(rows.values_list("workspace__tenant", flat=True).distinct()) for rows in work)
    return (queued - _without_room(queued)) | held | behind


def _without_room(tenant_ids: set[UUID]) -> set[UUID]:
    at_work = Runner.objects.filter(ended_at=None).exclude(run__status=Status.NEEDS_APPROVAL)
    busy = Counter(at_work.values_list("run__workspace__tenant", flat=True) if tenant_ids else [])
    limits = Tenant.objects.filter(pk__in=tenant_ids & busy.keys()).values_list("pk", "document__maxConcurrentRuns")
    return {pk for pk, places in limits if busy[pk] >= (places or DEFAULT_CONCURRENT_RUNS)}


def dispatch(tenant_id: UUID | str) -> list[UUID]:
    """Does a batch of each kind of work. Returns the ids of the new runners, for the caller to start."""
    if not _if_it_has_work(tenant_id, timezone.now()):
        return []
    check_not_newer()
    notice_restore()
    with transaction.atomic():
        tenant = Tenant.objects.lock(tenant_id)
        graph = Graph(tenant.id)
        has_unseen_links = bool(graph.upstreams) and follow_upstreams(tenant.id)
        has_more = hold_and_release(tenant.id, graph)
        live = Runner.objects.filter(run__workspace__tenant=tenant, ended_at=None)
        places, taken = tenant.spec.max_concurrent_runs, live.count()
        free = max(places - taken, 0)
        # No more than could get a place, even if every runner left.
        waiting = _next_in_line(tenant.id, timezone.now(), False, free + taken)
        admitted = waiting[:free]
        if free > len(admitted) and (checks := _next_in_line(tenant.id, timezone.now(), True, places)):
            # Drift checks go last, and leave half of the places for the runs that people queue next.
            share = max(places // 2, 1) - live.filter(run__kind=Kind.DRIFT_CHECK).count()
            admitted += checks[: min(free - len(admitted), max(share, 0))]
        if has_unseen_links:
            follow_upstreams_of(tenant.id, admitted[:BATCH])
        runners = [runner.id for pk in admitted[:BATCH] if (runner := _admit(pk, graph))]
        _make_room(live, len(waiting[free:]))
        if has_unseen_links or has_more or len(admitted) > BATCH:
            enqueue_on_commit(Task.DISPATCH_RUNS, tenant.id)
    return runners


def _admit(run_id: UUID, graph: Graph) -> Runner | None:
    run = Run.objects.lock(run_id)
    follow_set_edits(run.workspace)
    if not _if_in_need(run_id, timezone.now()):
        return None
    approved = run.status == Status.APPLYING
    if not approved and (wait := wait_before_start(run, graph)):
        hold_or_release(run, wait)
    elif not approved and run.deleting and is_known_empty(run.workspace):
        end_unchanged(run, "The state is empty, so there is nothing to destroy.")
    else:
        try:
            return _give_runner(run)
        except Conflict as obstacle:
            end_failed(run, obstacle.detail)
    follow_up(run)
    return None


def _give_runner(run: Run) -> Runner:
    approved = run.status == Status.APPLYING
    if not approved and run.kind != Kind.DRIFT_CHECK:
        _complete_inputs(run)
    check_runner_possible(run)
    if not approved:
        start_planning(run)
    return run.runners.create(phase=Phase.APPLY if approved else Phase.PLAN)


def _complete_inputs(run: Run) -> None:
    """Adds what is known only once the runs ahead have ended."""
    applied = last_applied(run.workspace) if run.destroy else None
    if run.deleting and applied:
        take_code_of(applied, run)
    else:
        take_values(run, fallback=applied)
    if change := unconfirmed_change(run):
        raise change


def _make_room(live: QuerySet[Runner], places: int) -> None:
    """Ask the runners that have waited longest for a decision to leave. Their plans stay approvable."""
    holders = live.filter(run__status=Status.NEEDS_APPROVAL).order_by("-asked_to_leave", "created_at")
    for holder in holders[:places]:
        if not holder.asked_to_leave:
            runner = Runner.lock(holder.run_id, holder.pk)
            runner.asked_to_leave = True
            runner.save(update_fields=["asked_to_leave"])
            notify_waiters(runner.run_id)
