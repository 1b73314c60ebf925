"""The rules of a run, step by step."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from terrace.core.errors import Conflict, Forbidden, Refusal, Unauthenticated
from terrace.runs import actions
from terrace.runs.api.schemas import Approve, NewRun
from terrace.runs.artifacts import logs
from terrace.runs.jobs import claims
from terrace.runs.queueing import queue_run
from terrace.runs.scheduling import dispatcher
from terrace.state.models import current_state
from tests.support.modules import state_file

APP = "tenants/acme/workspaces/app/"


@pytest.mark.parametrize(
    ("required", "to_destroy", "action", "status"),
    [
        (1, 1, "create", "needs_approval"),
        (0, 1, "create", "applying"),
        (0, 1, "update", "applying"),
        (0, 1, "delete", "needs_approval"),
        (0, 1, "replace", "needs_approval"),
        (0, 0, "delete", "applying"),
        (1, 0, "delete", "needs_approval"),
    ],
)
def test_the_tenants_policy_decides_who_waits(cast, runner_for, required, to_destroy, action, status):
    policy = {"required": required, "requiredToDestroy": to_destroy}
    cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": policy}})

    assert runner_for(cast.workspace()).plan(action).run.status == status


def test_two_approvals_need_two_people(cast, waiting):
    cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 2}}})
    approve = ("POST", f"{waiting.path}approve/", waiting.approval)

    assert cast.approver(*approve)["status"] == "needs_approval"
    cast.approver(*approve, expect=409)
    assert cast.admin(*approve)["status"] == "applying"


def test_an_approval_names_its_plan(cast, waiting):
    cast.approver("POST", f"{waiting.path}approve/", {"planDigest": "sha256:other"}, expect=409)
    cast.approver("POST", f"{waiting.path}approve/", {}, expect=400)

    assert waiting.run.status == "needs_approval"


def test_nothing_is_applied_or_written_before_approval(waiting):
    with pytest.raises(Conflict):
        waiting.begin()
    with pytest.raises(Forbidden):
        waiting.upload(state_file())

    assert waiting.finish("applied").run.status == "needs_approval"


def test_a_change_between_approval_and_apply_voids_the_approval(cast, waiting):
    cast.approver("POST", f"{waiting.path}approve/", waiting.approval)

    cast.editor("PUT", f"{APP}variables/name/", {"value": "late", "sensitive": True})

    with pytest.raises(Conflict):
        waiting.begin()
    assert waiting.run.status == "superseded"


def test_a_new_run_waits_behind_an_apply(cast, applying, runner_for):
    cast.editor("PUT", f"{APP}variables/name/", {"value": "next"})
    assert dispatcher.dispatch(cast.tenant.id) == []
    cast.editor("DELETE", APP, expect=409)

    assert applying.upload(state_file()).finish().run.status == "applied"
    assert runner_for(applying.run.workspace).work["hasState"]


def test_a_spent_plan_gets_no_second_runner(cast, applying):
    applying.finish("interrupted")

    assert applying.run.status == "interrupted"
    assert dispatcher.dispatch(cast.tenant.id) == []


def test_a_tenant_has_no_more_runners_than_its_limit(cast):
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 2}})
    for name in "abc":
        cast.workspace(name)

    assert [len(dispatcher.dispatch(cast.tenant.id)) for _ in range(2)] == [2, 0]


def test_a_runners_token_works_for_that_runner_alone(cast, waiting, runner_for):
    other = runner_for(cast.workspace("second"))

    assert claims.authenticate(waiting.row.id, waiting.work["token"]) == waiting.row
    with pytest.raises(Unauthenticated):
        claims.authenticate(other.row.id, waiting.work["token"])
    with pytest.raises(Unauthenticated):
        claims.identify(other.row.id, waiting.work["token"])


def test_the_same_state_twice_is_one_version(applying):
    assert applying.upload(state_file()).upload(state_file()).run.workspace.state_versions.count() == 1


@pytest.mark.parametrize(
    ("upload", "cause"),
    [
        (state_file(serial=4), "serial 4 is lower"),
        (state_file(serial=6, lineage="second"), "lineage"),
        (state_file(serial=6)[:-5], "not valid JSON"),
        (b"{}", "not a state file"),
        (b"", "empty"),
    ],
    ids=["lower serial", "another lineage", "cut short", "no state", "empty"],
)
def test_a_bad_state_never_becomes_current(applying, upload, cause):
    workspace = applying.upload(state_file(serial=5)).run.workspace

    with pytest.raises(Refusal, match=cause):
        applying.upload(upload)

    assert current_state(workspace).blob.read() == state_file(serial=5)
    kept = [version.blob.read() for version in workspace.state_versions.exclude(set_aside="")]
    assert kept == ([upload] if upload else [])


def test_a_late_state_is_kept_aside(applying):
    workspace = applying.finish("interrupted").run.workspace

    with pytest.raises(Conflict, match="arrived after"):
        applying.upload(state_file())

    assert (current_state(workspace), workspace.state_versions.count()) == (None, 1)


@pytest.mark.parametrize("left", [hashlib.sha256(state_file()).hexdigest(), ""])
def test_an_apply_whose_state_did_not_arrive_is_no_success(cast, applying, left):
    assert applying.finish(stateSha256=left).run.status == "interrupted"

    assert "was interrupted" in cast.root("DELETE", "tenants/acme/", expect=409)["detail"]
    cast.approver("POST", f"{applying.path}acknowledge/")
    cast.root("DELETE", "tenants/acme/")


def test_an_approver_sees_that_a_run_has_variables_of_its_own(cast):
    cast.workspace()
    run = cast.editor("POST", f"{APP}runs/", {"variables": [{"key": "ENDPOINT", "value": "x", "sensitive": True}]})

    assert run["variableKeys"] == ["ENDPOINT"]
    assert b"ENDPOINT" in cast.approver.browser().get(f"/runs/{run['id']}/").content


def test_a_repeated_log_upload_adds_nothing(waiting):
    for offset, data in [(0, b"one "), (0, b"one "), (0, b"one two "), (8, b"three")]:
        logs.append_log(waiting.row, offset, data)

    assert logs.read_log(waiting.run_id, 0, 99) == b"one two three"
    assert logs.read_log(waiting.run_id, 5, 10) == b"wo th"
    with pytest.raises(Conflict):
        logs.append_log(waiting.row, 99, b"gap")


@pytest.mark.exhaustive
@pytest.mark.django_db(transaction=True)
def test_of_approve_reject_and_supersede_exactly_one_wins(cast, runner_for):
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 200}})
    user, start = cast.admin.user, threading.Barrier(3)

    def attempt(action, *arguments):
        start.wait()
        try:
            return bool(action(*arguments, acting_user=user))
        except Conflict:
            return False
        finally:
            connection.close()

    for round_ in range(20):
        runner = runner_for(cast.workspace(f"w{round_}")).plan()
        run = runner.run
        with ThreadPoolExecutor(3) as pool:
            approved = pool.submit(attempt, actions.approve, run, Approve.parse(runner.approval))
            rejected = pool.submit(attempt, actions.reject, run, "")
            queued = pool.submit(attempt, queue_run, run.workspace, NewRun())

        outcome = (approved.result(), rejected.result(), runner.run.status, run.approvals.count())
        assert outcome in [(True, False, "applying", 1), (False, True, "rejected", 0), (False, False, "superseded", 0)]
        assert queued.result()


def test_a_backends_state_never_passes_for_empty_without_a_report(cast, runner_for):
    workspace = cast.workspace()
    silent = runner_for(workspace).plan(backend="pg")
    cast.approver("POST", f"{silent.path}approve/", silent.approval)
    silent.begin().finish("failed")

    cast.editor("POST", f"{APP}runs/")

    assert "backend changed from pg to Terrace" in runner_for(workspace).plan().run.status_message
    cast.root("DELETE", "tenants/acme/", expect=409)


def test_a_state_that_moved_to_a_backend_does_not_come_back(cast, applying, runner_for):
    workspace = applying.upload(state_file(resources=1)).finish().run.workspace
    cast.editor("POST", f"{APP}runs/", {"keepState": True, "destroy": True})
    away = runner_for(workspace).plan("delete", backend="pg", externalState=state_file(resources=1).decode())
    cast.approver("POST", f"{away.path}approve/", away.approval)
    assert away.begin().finish(externalState=state_file(serial=2).decode()).run.status == "applied"

    cast.editor("POST", f"{APP}runs/")

    assert not runner_for(workspace).work["hasState"]
    assert workspace.state_versions.get().blob.read() == state_file(resources=1)
