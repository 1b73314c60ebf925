"""What is skipped for speed must still happen whenever it would make a difference."""

import threading
import uuid

import pytest

from terrace.cluster import tasks as cluster_tasks
from terrace.cluster.namespaces import checked
from terrace.core import queue
from terrace.core.queue import Task
from terrace.runs.jobs import supervision
from terrace.runs.scheduling import dispatcher
from terrace.runs.tasks import dispatch_runs
from tests.support.waiting import eventually


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setattr(queue.app, "send_task", lambda name, args, **options: messages.append(args))
    return messages


def test_nudges_merge_only_until_their_task_begins(db, sent):
    one, other = str(uuid.uuid4()), str(uuid.uuid4())
    for tenant in (one, one, other, one):
        queue.send(Task.DISPATCH_RUNS, tenant)
    assert sent == [[one], [other]]
    dispatch_runs(one)
    for tenant in (one, other):
        queue.send(Task.DISPATCH_RUNS, tenant)
    assert sent == [[one], [other], [one]]


def test_a_delayed_nudge_holds_back_no_prompt_one_and_nothing_holds_back_a_resync(sent):
    row = str(uuid.uuid4())
    for options in ({"delay": 1}, {"delay": 1}, {}, {}, {"expires": 5}, {"expires": 5}):
        queue.send(Task.RECONCILE_WORKSPACE, row, **options)
    assert len(sent) == 4


def test_a_lost_nudge_holds_back_others_only_for_a_moment(sent):
    row = str(uuid.uuid4())
    queue.send(Task.DISPATCH_RUNS, row)
    (mark,) = queue.redis_client().keys(f"*{row}*")
    assert 0 < queue.redis_client().ttl(mark) <= queue.MERGE_SECONDS


def test_a_check_of_a_namespace_counts_for_one_tenant_until_its_next_resync(settings):
    one, other = uuid.uuid4(), uuid.uuid4()
    checked.note_checked(one, "shop")
    assert [checked.is_checked(str(one), "shop"), checked.is_checked(other, "shop")] == [True, False]
    checked.check_again(str(one))
    assert not checked.is_checked(one, "shop")
    settings.SWEEP_SECONDS = 0
    checked.note_checked(one, "shop")
    assert not checked.is_checked(one, "shop")


def test_a_dispatch_that_waits_for_its_turn_stands_for_later_nudges(sent, monkeypatch):
    tenant, begun, may_end = str(uuid.uuid4()), [], threading.Event()

    def dispatch(tenant_id):
        begun.append(tenant_id)
        may_end.wait()
        return []

    monkeypatch.setattr(dispatcher, "dispatch", dispatch)
    first, second = (threading.Thread(target=dispatch_runs, args=[tenant], daemon=True) for _ in range(2))
    first.start()
    eventually(lambda: begun)
    queue.send(Task.DISPATCH_RUNS, tenant)
    second.start()
    second.join(0.2)
    queue.send(Task.DISPATCH_RUNS, tenant)
    assert (len(sent), len(begun)) == (1, 1)

    may_end.set()
    second.join()
    queue.send(Task.DISPATCH_RUNS, tenant)
    assert (len(sent), len(begun)) == (2, 2)


def test_the_resync_passes_over_a_tenant_only_while_all_its_places_are_at_work(cast, runner_for):
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 1}})
    runner = runner_for(cast.workspace("first"))
    cast.workspace("second")
    assert dispatcher.tenants_with_work() == set()
    runner.plan()
    assert dispatcher.tenants_with_work() == {cast.tenant.id}
    cast.approver("POST", f"{runner.path}approve/", runner.approval)
    assert dispatcher.tenants_with_work() == set()
    runner.begin().finish("failed")
    assert dispatcher.tenants_with_work() == {cast.tenant.id}


def test_a_resource_hears_of_a_new_status_and_of_a_stuck_runner_but_not_of_progress(fleet, runner_for, monkeypatch):
    workspace, delays = fleet.add("app"), []

    def note(task, row, delay=None):
        if task == Task.RECONCILE_WORKSPACE:
            delays.append(delay)

    for module in ("transitions", "workspace_status", "jobs.supervision"):
        monkeypatch.setattr(f"terrace.runs.{module}.enqueue_on_commit", note)
    supervision._still_starting(fleet.runs("app")[0].runners.get(), "ImagePullBackOff")
    assert delays == [2, None]
    runner = runner_for(workspace).plan().begin()
    assert delays == [2, None]
    runner.finish("failed")
    assert delays == [2, None, None]


def test_each_tenant_is_swept_at_a_moment_of_its_own(db, settings, monkeypatch):
    asked, tenants = [], [uuid.UUID(int=number) for number in (0, 250, 1500)]
    monkeypatch.setattr(cluster_tasks.reconcile, "tenants_to_resync", lambda: tenants)
    monkeypatch.setattr(cluster_tasks, "unread_tenants", list)
    monkeypatch.setattr(cluster_tasks, "enqueue_on_commit", lambda *_, delay, expires: asked.append((delay, expires)))
    settings.SWEEP_SECONDS = 20
    cluster_tasks.resync_cluster()
    assert asked == [(0, 20), (5, 25), (10, 30)]


@pytest.mark.parametrize(("expires", "is_swept"), [(None, True), (600, True), (-1, False)])
def test_a_resync_that_has_waited_past_its_time_is_dropped(monkeypatch, expires, is_swept):
    swept, tenant = [], str(uuid.uuid4())
    monkeypatch.setattr(cluster_tasks.reconcile, "reconcile_tenant", swept.append)
    message = queue.app.amqp.create_task_message("id", Task.RECONCILE_TENANT.value, [tenant], expires=expires)
    cluster_tasks.reconcile_tenant.push_request(**message.headers)
    cluster_tasks.reconcile_tenant.run(tenant)
    cluster_tasks.reconcile_tenant.pop_request()
    assert swept == [tenant] * is_swept
