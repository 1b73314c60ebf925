"""A change that reaches many workspaces costs its request no more than one that reaches few, and is safe at once."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from terrace.core import queue
from terrace.core.errors import Conflict
from terrace.core.queue import Task
from terrace.runs import fan_out, tasks
from terrace.runs.artifacts.logs import append_log, read_log
from terrace.runs.models import Run
from terrace.runs.readiness import AFTER_NEW_INPUTS, after_new_inputs
from terrace.runs.scheduling import dependencies, dispatcher
from terrace.runs.scheduling.upstream_outputs import UpstreamOutputs
from terrace.state.models import current_state
from terrace.tenants.models import Tenant
from terrace.vcs import pushes
from terrace.vcs.models import Subscription, TrackedRef
from terrace.workspaces.models import FanOut, Readiness, Workspace
from tests.support.modules import state_file

SETS, APP = "tenants/acme/variable-sets/", "tenants/acme/workspaces/app/"


@pytest.fixture(autouse=True)
def every_tenant_is_large(monkeypatch):
    for module in (fan_out, pushes):
        monkeypatch.setattr(module, "FEW", 0)
        monkeypatch.setattr(module, "BATCH", 2)


@pytest.fixture
def dispatch(cast, monkeypatch):
    """One dispatch, with small batches. Returns whether it asked for another to do the rest."""
    asked = []
    monkeypatch.setattr(dispatcher, "enqueue_on_commit", lambda *task: asked.append(task))
    for module in (dependencies, dispatcher):
        monkeypatch.setattr(module, "BATCH", 2)

    def dispatch():
        asked.clear()
        dispatcher.dispatch(cast.tenant.id)
        return bool(asked)

    return dispatch


@pytest.fixture
def edit(cast):
    """Changes a tenant-wide set. No worker follows until the test calls `work`."""
    spec = {"allWorkspaces": True, "variables": [{"key": "a", "value": "first-value"}]}
    cast.editor("POST", SETS, {"name": "all", "spec": spec})
    return lambda value, by=cast.editor, **more: by("PUT", f"{SETS}all/variables/a/", {"value": value, **more})


def work(cast):
    while fan_out.take_batch(cast.tenant.id):
        pass


def queries_of(action):
    with CaptureQueriesContext(connection) as queries:
        action()
    return len(queries)


def value_in(run):
    return next(entry["value"] for entry in run.inputs["variables"] if entry["key"] == "a")


def pending_values():
    return sorted((run.workspace.name, value_in(run)) for run in Run.objects.pending())


def test_a_request_makes_the_same_queries_for_any_number_of_workspaces(cast, edit, runner_for):
    def costs(size):
        for number in range(Workspace.objects.count(), size):
            cast.workspace(f"w{number}")
        for workspace in Workspace.objects.all():
            runner_for(workspace).plan()
        member = {"username": "outsider", "role": "approver"}
        other = {"name": "other", "spec": {"allWorkspaces": True, "variables": [{"key": "b", "value": "1"}]}}
        found = [
            queries_of(request)
            for request in (
                lambda: cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"required": size}}}),
                lambda: cast.admin("POST", "tenants/acme/members/", member),
                lambda: cast.admin("DELETE", "tenants/acme/members/outsider/"),
                lambda: edit(str(size)),
                lambda: cast.editor("POST", SETS, other),
                lambda: cast.editor("DELETE", f"{SETS}other/"),
            )
        ]
        work(cast)
        return found

    assert costs(2) == costs(5)
    assert pending_values() == [(f"w{number}", "5") for number in range(5)]
    assert Run.objects.count() == 2 + 5 + 5, "three edits in a row queue one run"


def test_a_plan_from_the_old_value_cannot_be_approved_before_the_worker_comes(cast, edit, waiting):
    edit("new")
    assert waiting.run.status == "needs_approval"
    assert "stale" in cast.approver("POST", f"{waiting.path}approve/", waiting.approval, expect=409)["detail"]
    work(cast)
    assert (waiting.run.status, pending_values()) == ("superseded", [("app", "new")])
    assert Run.objects.pending().get().actor == "editor"


def test_a_plan_from_the_old_value_leaves_the_inbox_at_once_and_is_superseded_first(cast, edit, runner_for):
    for name in "abc":
        cast.workspace(name)
    last = runner_for(cast.workspace("z")).plan()
    assert len(cast.approver("GET", "inbox/")["results"]) == 1

    edit("new")

    assert (last.run.status, cast.approver("GET", "inbox/")["results"]) == ("needs_approval", [])
    assert fan_out.take_batch(cast.tenant.id)
    assert [name for name, value in pending_values() if value == "new"] == ["z"]
    work(cast)
    assert pending_values() == [(name, "new") for name in "abcz"]


def test_a_page_says_that_the_worker_has_yet_to_come(cast, edit, fleet):
    fleet.add("app")
    fleet.apply("app", id="1")
    edit("new")
    assert "has not reached this one" in cast.viewer.browser().get(f"/{APP}").text
    work(cast)
    assert "has not reached this one" not in cast.viewer.browser().get(f"/{APP}").text


def test_a_sets_page_says_how_many_workspaces_it_leaves_out(cast, edit):
    for number in range(10, 42):
        cast.workspace(f"w{number}", autoPlan=False)
    assert "w39</a> and 2 more." in cast.editor.browser().get(reverse("set", args=["acme", "all"])).text


def test_no_run_starts_or_applies_from_the_old_value(cast, edit, fleet):
    for name in ("planning", "planned"):
        fleet.add(name)
    planning, planned = fleet.start("planning"), fleet.start("planned").plan()
    fleet.add("queued")
    edit("new")

    with pytest.raises(Conflict, match="may not be applied"):
        planned.begin()
    assert planning.plan().run.status == planned.run.status == "superseded"
    assert fleet.runs("queued")[0].started_at is None
    work(cast)
    assert pending_values() == [("planned", "new"), ("planning", "new"), ("queued", "new")]
    assert Run.objects.count() == 6


def test_ready_is_false_at_once_and_dependants_wait(cast, edit, fleet):
    fleet.add("app")
    fleet.add("slow")
    fleet.apply("app", id="1")
    applying = fleet.start("slow").plan().begin()
    edit("new")
    applying.upload(state_file(1)).finish()

    for name in ("app", "slow"):
        ready = cast.viewer("GET", f"tenants/acme/workspaces/{name}/")["status"]["conditions"][0]
        assert (ready["status"], ready["reason"]) == ("False", "NotApplied")
    fleet.add("below", "app")
    assert fleet.statuses("below") == ["waiting_for_dependency"]


def test_the_statement_and_the_function_agree_on_readiness(cast):
    row = Workspace.objects.filter(pk=cast.workspace().pk)
    for before in Readiness:
        for document in ({}, {"destroy": False}, {"destroy": True}):
            row.update(readiness=before, document=document)
            expected = after_new_inputs(before, spec_destroys=document.get("destroy", False))
            assert row.values_list(AFTER_NEW_INPUTS, flat=True).get() == expected


def test_a_run_that_a_person_queues_meanwhile_stays_and_has_the_editor_as_an_author(cast, edit, runner_for):
    cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"allowSelf": False}}})
    workspace = cast.workspace()
    edit("new", by=cast.approver)
    own = cast.editor("POST", f"{APP}runs/", {"destroy": True})
    work(cast)
    runner = runner_for(workspace).plan()
    assert str(runner.run_id) == own["id"]
    assert "changed its inputs" in cast.approver("POST", f"{runner.path}approve/", runner.approval, 403)["detail"]


def test_a_destroy_that_the_gate_finds_stale_is_repeated_as_a_destroy(cast, edit, fleet):
    fleet.add("app")
    fleet.apply("app")
    fleet.queue("app", destroy=True)
    runner = fleet.start("app")
    edit("new")
    runner.plan("delete")
    work(cast)
    assert [(run.destroy, value_in(run)) for run in Run.objects.pending()] == [(True, "new")]


def test_a_changed_output_does_not_revive_a_run_with_the_old_value(cast, edit, fleet):
    fleet.add("up")
    fleet.apply("up", id="1")
    fleet.add("down", "up")
    fleet.apply("down")
    fleet.queue("up")
    applying = fleet.start("up").plan().begin()
    fleet.queue("down")
    edit("new")
    applying.upload(state_file(9, resources=1, outputs={"id": {"value": "2"}})).finish()
    assert [value_in(run) for run in fleet.runs("down") if not run.is_final] == ["new"]


def test_a_value_that_becomes_secret_is_hidden_at_once_even_if_it_is_replaced_next(cast, edit, fleet):
    workspace = fleet.add("app", shareOutputs=[{"tenants": ["other"]}])
    other = Tenant.objects.get(name="other")
    runner = fleet.start("app")
    append_log(runner.row, 0, b"one first-value two\n")
    runner.plan().begin().upload(state_file(1, resources=1, outputs={"word": {"value": "first-value"}})).finish()
    assert cast.viewer("GET", f"{APP}outputs/")["word"]["value"] == "first-value"
    assert "word" in UpstreamOutputs.of(other.id, "acme/app").outputs

    edit("first-value", sensitive=True)
    edit("second-value", sensitive=True)

    assert cast.viewer("GET", f"{APP}outputs/")["word"]["value"] is None
    assert UpstreamOutputs.of(cast.tenant.id, "app").output("word")["sensitive"]
    assert UpstreamOutputs.of(other.id, "acme/app").outputs == {}
    cast.viewer("GET", runner.path)
    assert b"first-value" not in read_log(runner.run_id, 0, 99)
    work(cast)
    assert current_state(workspace).secrets == ["first-value"]
    assert not FanOut.objects.exists()


def test_the_worker_goes_in_batches_and_makes_up_for_a_lost_task_and_a_failure(
    cast, edit, monkeypatch, django_capture_on_commit_callbacks
):
    for name in "abcde":
        cast.workspace(name)
    edit("new")
    sent, follow, broken = [], fan_out.follow_set_edits, {"a"}
    monkeypatch.setattr(queue.app, "send_task", lambda name, args, **_: sent.append((name, *args)))

    def follow_unless_broken(workspace):
        follow(workspace)
        assert workspace.name not in broken

    def resync_and_work():
        """Returns the workspaces with a new run after each task."""
        with django_capture_on_commit_callbacks(execute=True):
            tasks.resync_runs.run()
        while (message := (Task.FAN_OUT, str(cast.tenant.id))) in sent:
            sent.remove(message)
            tasks.fan_out.run(message[1])
            yield "".join(name for name, value in pending_values() if value == "new")

    monkeypatch.setattr(fan_out, "follow_set_edits", follow_unless_broken)
    assert list(resync_and_work()) == ["b", "bcd", "bcde"]
    broken.clear()
    assert list(resync_and_work()) == ["abcde"]
    assert list(resync_and_work()) == []


def test_a_stricter_rule_holds_at_once_and_the_worker_rewords_the_waiting_plans(cast, runner_for):
    runners = [runner_for(cast.workspace(name)).plan() for name in "abc"]
    for required in (3, 2):
        cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"required": required}}})
    assert cast.approver("POST", f"{runners[0].path}approve/", runners[0].approval)["status"] == "needs_approval"
    work(cast)
    assert [runner.run.status_message for runner in runners[1:]] == ["Waiting for 2 approvals."] * 2
    assert not FanOut.objects.exists()


def test_a_push_and_a_tenants_deletion_make_no_query_for_each_workspace(cast):
    def costs(size):
        for number in range(Workspace.objects.count(), size):
            cast.workspace(f"w{number}", inline=None, git={"url": "https://git.test/a.git"}, autoPlan=False)
        ref, at = TrackedRef.objects.get(), Subscription.objects.latest("seen_at").seen_at.replace(year=3000)
        push = queries_of(lambda: pushes.spread_commit(ref, str(size) * 40, before="0" * 40, at=at))
        assert set(Subscription.objects.values_list("pending_commit", flat=True)) == {str(size) * 40}
        cast.admin("POST", f"tenants/acme/workspaces/w{size - 1}/lock/", {"reason": "It stays"})
        deletion = queries_of(lambda: cast.root("DELETE", "tenants/acme/", expect=409))
        Workspace.objects.update(state_lock=None)
        return push, deletion

    assert costs(2) == costs(5)
    assert [pushes.follow_pushes(cast.tenant.id) for _ in range(3)] == [True, True, False]
    assert Run.objects.filter(kind="path_check").count() == 5


def statuses(prefix):
    return sorted(Run.objects.pending().filter(workspace__name__startswith=prefix).values_list("status", flat=True))


def test_a_dispatch_reads_no_more_for_more_waiting_runs(cast, fleet, dispatch, monkeypatch):
    """Behind a busy upstream, behind one that is not applied, behind a missing one, and for a place."""
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 1}})
    fleet.add("settled")
    fleet.apply("settled", id="1")
    fleet.add("busy")
    fleet.start("busy")
    fleet.add("idle", autoPlan=False)
    read, from_db = [], Run.from_db
    monkeypatch.setattr(Run, "from_db", lambda *row: read.append(1) or from_db(*row))

    def cost(numbers):
        for number in numbers:
            for upstream in ("busy", "idle", "missing", "settled"):
                fleet.add(f"after-{upstream}-{number}", upstream)
                dispatch()
        read.clear()
        return queries_of(dispatch), len(read)

    assert cost(range(2)) == cost(range(2, 4))
    assert statuses("after") == ["queued"] * 4 + ["waiting_for_dependency"] * 12


def test_a_changed_output_reaches_its_dependants_in_batches_and_each_gets_one_run(cast, fleet, dispatch):
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 10}})
    fleet.add("up")
    fleet.apply("up", id="1")
    for number in range(5):
        fleet.add(f"down{number}", "up")
        fleet.apply(f"down{number}")
    fleet.queue("up")
    applying = fleet.start("up").plan().begin()
    fleet.queue("down4")
    applying.upload(state_file(9, resources=1, outputs={"id": {"value": "2"}})).finish()

    assert dispatch()
    assert statuses("down").count("planning") == 2
    started = Workspace.objects.filter(runs__status="planning")
    assert {workspace.readiness for workspace in started} == {"NotApplied"}
    assert [dispatch() for _ in range(3)][-1] is False
    assert statuses("down") == ["planning"] * 5
    assert {run.inputs["variables"][0]["value"] for run in Run.objects.pending()} == {"2"}
    assert Run.objects.filter(workspace__name__startswith="down").count() == 10


def test_held_runs_are_released_in_batches(cast, fleet, dispatch):
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 10}})
    fleet.add("up")
    for number in range(3):
        fleet.add(f"down{number}", "up")
        dispatch()
    fleet.apply("up", id="1")
    assert (dispatch(), statuses("down")) == (True, ["planning"] * 2 + ["waiting_for_dependency"])
    assert (dispatch(), statuses("down")) == (False, ["planning"] * 3)
