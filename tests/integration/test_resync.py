"""The resync makes up for whatever is lost, and an idle one costs the same for any number of workspaces.

Every message is lost here, except those that a resync sends. tests/cluster has the real API server.
"""

import threading
import uuid
from base64 import b64decode
from collections import Counter

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from terrace.cluster import reconcile, tasks
from terrace.cluster.client import SECRETS
from terrace.cluster.resources.finalizers import FINALIZER
from terrace.cluster.resync import groups, unsettled, watching
from terrace.core import queue
from terrace.core.queue import Task
from terrace.outputs.actions import record_outputs
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace
from tests.support.api_server import ApiServer
from tests.support.waiting import eventually

HOME = "terrace-acme"


class Scene(ApiServer):
    def __init__(self, cast):
        super().__init__()
        self.cast, self.sent, self.watches = cast, [], []

    def add(self, *names, **spec):
        for name in names:
            self.give(self.cast.workspace(name, allOutputs=True, **spec), "first")

    def give(self, workspace, word):
        record_outputs(workspace, {"word": {"value": word, "type": "string"}}, destroyed=False, secrets=[])

    def resync(self, *, lose=False):
        """With a round of each watch. Gives the tasks that it sent."""
        self.sent.clear()
        for watch in self.watches:
            watch._round()
        reconcile.reconcile_tenant(self.cast.tenant.id)
        unsettled.compare_next()
        sent = [(task, subject) for task, subject in self.sent if task.startswith("cluster.")]
        for task, subject in [] if lose else sent:
            queue.app.tasks[task].run(subject)
        return sent

    def rest(self):
        for _ in range(10):
            if not (self.resync() or self.cast.tenant.workspaces.exclude(unsettled_at=None).exists()):
                return self.resync()
        raise AssertionError(f"The resync keeps finding {self.sent}")

    def word(self, name, namespace=HOME):
        found = self.objects.get((namespace, "secrets", f"{name}-outputs"))
        return found and b64decode(found["data"].get("word", "")).decode()

    def edit(self, plural, name, **body):
        self.put(plural, name, **self.objects[HOME, plural, name] | body)

    def cost(self):
        self.requests.clear()
        self.listed = 0
        with CaptureQueriesContext(connection) as queries:
            assert self.resync() == []
        return len(queries), Counter(self.requests), self.listed


@pytest.fixture
def scene(cast, settings, tmp_path, monkeypatch):
    scene = Scene(cast)

    def send(task, subject, **_):
        scene.sent.append((task, str(subject)))

    monkeypatch.setattr(watching, "send", send)
    for module in (reconcile, unsettled):
        monkeypatch.setattr(module, "enqueue_on_commit", send)
    # The mock has no namespaces.
    monkeypatch.setattr(reconcile, "prepare_run_namespace", lambda *_: None)
    monkeypatch.setattr(watching, "SHORTEST_ROUND", 0)
    queue.redis_client().set(unsettled.CURSOR, str(uuid.UUID(int=0)))
    with scene.running(tmp_path) as settings.KUBECONFIG:
        settings.IN_CLUSTER_MODE = True
        yield scene


@pytest.fixture
def watched(scene, monkeypatch):
    """Every group gets a watch, whose rounds the test's own thread plays."""

    def start(watch, version, suspects):
        watch.version, watch.suspects, watch.lease.timeout = version, dict(suspects), 600
        watch.lease.acquire()
        scene.watches.append(watch)

    monkeypatch.setattr(watching, "WORTH_WATCHING", 1)
    monkeypatch.setattr(watching.Watch, "start", start)
    monkeypatch.setattr(connection, "close", lambda: None)
    return scene


@pytest.fixture(params=["scene", "watched"], ids=["listed", "watched"])
def either(request):
    return request.getfixturevalue(request.param)


def test_an_idle_resync_costs_the_same_for_any_number_of_workspaces(watched, monkeypatch):
    scene, compared, compare = watched, [], unsettled.row_half
    monkeypatch.setattr(unsettled, "IN_FULL", 2)
    monkeypatch.setattr(unsettled, "row_half", lambda row: compared.append(row) or compare(row))
    costs = []
    for names in ("ab", "cdefgh"):
        scene.add(*names)
        scene.rest()
        queue.redis_client().set(unsettled.CURSOR, str(uuid.UUID(int=0)))
        compared.clear()
        costs.append((*scene.cost(), len(compared)))

    assert costs[0] == costs[1]
    _, calls, listed, parsed = costs[1]
    assert ({method for method, _, _ in calls}, listed, parsed) == ({"GET"}, 0, 2)


def test_what_someone_changes_in_the_cluster_is_repaired_even_if_that_task_is_lost(either):
    scene = either
    scene.add("edited", "deleted", "untouched")
    scene.rest()
    status = scene.objects[HOME, "terraforms", "edited"]["status"]

    scene.edit("secrets", "edited-outputs", data={})
    scene.edit("terraforms", "edited", status={})
    scene.delete("secrets", "deleted-outputs")
    scene.delete("terraforms", "deleted")

    assert [len(scene.resync(lose=lose)) for lose in (True, True, True, False)] == [4, 4, 4, 4]
    assert [scene.word(name) for name in ("edited", "deleted")] == ["first", "first"]
    assert scene.objects[HOME, "terraforms", "edited"]["status"]["runStatus"] == status["runStatus"]
    assert (HOME, "terraforms", "deleted") in scene.objects
    assert scene.rest() == []


def test_what_changes_in_the_database_arrives_after_an_outage(either, cast):
    scene = either
    scene.add("app")
    scene.rest()
    workspace = Workspace.objects.get()

    scene.give(workspace, "second")
    scene.resync(lose=True)
    scene.failing["secrets"] = 503
    tasks.reconcile_workspace(str(workspace.id))
    scene.failing.clear()
    scene.resync()
    assert scene.word("app") == "second"

    scene.rest()
    Workspace.objects.update(kept_engine="1.11.5")
    assert scene.cast.tenant.workspaces.get().unsettled_at
    scene.resync()
    assert scene.objects[HOME, "terraforms", "app"]["status"]["keptTofuVersion"] == "1.11.5"

    scene.rest()
    cast.editor("DELETE", "tenants/acme/workspaces/app/")
    scene.rest()
    scene.delete("secrets", "app-outputs")
    assert (scene.resync(), (HOME, "terraforms", "app") in scene.objects) == ([], False)


def test_outputs_follow_the_tenants_default_namespace_and_its_grants(scene, cast, monkeypatch):
    monkeypatch.setattr(unsettled, "compare_next", lambda: None)
    scene.add("app")
    scene.add("far", outputNamespace="shop")

    def after(**spec):
        cast.root("PATCH", "tenants/acme/", {"spec": spec})
        scene.resync()
        words = [scene.word("app"), scene.word("app", "shop"), scene.word("far", "shop")]
        scene.resync()
        return words

    scene.rest()
    assert after(defaultOutputNamespace="shop") == [None, "first", "first"]
    assert after(defaultOutputNamespace=None) == ["first", None, "first"]
    assert after(outputNamespaces=[]) == ["first", None, None]
    assert after(outputNamespaces=["shop"]) == ["first", None, "first"]


def test_a_manifest_needs_no_controller_to_be_read_tried_again_and_let_go(either, cast):
    scene = either
    scene.add("other")
    scene.rest()
    scene.put("terraforms", "app", apiVersion="v1alpha1", spec={"inline": "# code", "outputNamespace": "later"})
    for _ in range(3):
        assert scene.resync() == [(Task.RECONCILE_RESOURCE, f"Terraform/{HOME}/app")]

    cast.root("PATCH", "tenants/acme/", {"spec": {"outputNamespaces": ["later"]}})
    scene.rest()
    assert scene.objects[HOME, "terraforms", "app"]["metadata"]["finalizers"] == [FINALIZER]

    # As when its destroy run ends: the row is deleted, and nothing changes in the cluster.
    scene.objects[HOME, "terraforms", "app"]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    workspace = Workspace.objects.get(name="app")
    workspace.save_fields(deleted_at=workspace.created_at)
    scene.resync()
    assert scene.objects[HOME, "terraforms", "app"]["metadata"]["finalizers"] == []


def test_the_full_comparison_comes_round_to_what_no_write_announces(scene, settings, monkeypatch):
    scene.add(*"abcde")
    scene.rest()
    monkeypatch.setattr(unsettled, "IN_FULL", 2)
    settings.PUBLIC_URL = "https://moved.example.com"

    assert [len(scene.resync()) for _ in range(5)] == [0, 2, 2, 1, 0]
    urls = [scene.objects[HOME, "terraforms", name]["status"]["runUrl"] for name in "abcde"]
    assert all(url.startswith(settings.PUBLIC_URL) for url in urls)


def test_repairs_are_bounded_shared_between_tenants_and_taken_in_turns(scene, cast, monkeypatch):
    monkeypatch.setattr(unsettled, "REPAIRS", 4)
    monkeypatch.setattr(unsettled, "FEWEST_REPAIRS", 1)
    monkeypatch.setattr(unsettled, "BATCH", 3)
    scene.add(*"abcdef")
    assert len(scene.resync(lose=True)) == 4

    Workspace.objects.create(tenant=Tenant.objects.get(name="other"), name="theirs", document={})
    turns = [scene.resync(lose=True) for _ in range(3)]
    assert ([len(turn) for turn in turns], len({task for turn in turns for task in turn})) == ([2, 2, 2], 6)


def test_a_change_during_a_comparison_is_not_lost(scene, cast, monkeypatch):
    scene.add("app")
    scene.rest()
    workspace, compare = Workspace.objects.get(), unsettled.repairs_for
    workspace.save()

    def overtaken(workspaces):
        found = compare(workspaces)
        scene.give(workspace, "second")
        return found

    monkeypatch.setattr(unsettled, "repairs_for", overtaken)
    unsettled.settle(cast.tenant)
    assert Workspace.objects.get().unsettled_at


@pytest.mark.django_db(transaction=True)
def test_the_resync_waits_for_no_locked_workspace(cast):
    workspace = cast.workspace()

    def note():
        unsettled._note([Workspace.objects.get()], in_line={workspace.id}, to_the_back=set())
        connection.close()

    with transaction.atomic():
        Workspace.objects.lock(workspace.pk)
        (thread := threading.Thread(target=note)).start()
        eventually(lambda: not thread.is_alive())
    assert Workspace.objects.get().unsettled_at


@pytest.mark.parametrize("fault", ["an outage", "an expired version", "a restart of Redis", "no more resyncs"])
def test_a_list_takes_over_from_a_watch_that_ends(scene, cast, settings, monkeypatch, fault):
    scene.add("app")
    scene.rest()
    settings.SWEEP_SECONDS = 600
    watch = watching.Watch(groups.Outputs(cast.tenant, SECRETS, HOME))
    watch.start(str(scene.version), {})
    eventually(watch.lease.locked)
    # Without an event, so only a list can find it.
    scene.objects.pop((HOME, "secrets", "app-outputs"))
    assert scene.resync() == []

    if status := {"an outage": 503, "an expired version": 410}.get(fault):
        scene.failing["secrets"] = status
    else:
        queue.redis_client().delete(watch.wanted if fault == "no more resyncs" else watch.lease.name)
    eventually(lambda: not any(thread.name == "watch" for thread in threading.enumerate()))
    scene.failing.clear()

    scene.resync()
    assert scene.word("app") == "first"
