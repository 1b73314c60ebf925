"""An apply that is killed, hangs or goes silent, and the way back."""

import pytest

from tests.support.api import UNATTENDED
from tests.support.local import frozen
from tests.support.modules import waiting_for
from tests.support.tiers import further
from tests.support.waiting import eventually

THIRD = 'resource "terraform_data" "third" { depends_on = [terraform_data.second] }\n'


def at_the_gate(server, workspace):
    """The run and its runner, once the first resource is done and the second is under way."""
    run = workspace.run
    run.logs("at-the-gate")
    eventually(lambda: run.read("progress/")["results"][1]["status"] == "applying")
    (runner,) = server.runners_of(run)
    return run, runner


def ids_in_state(workspace):
    return {item["name"]: item["instances"][0]["attributes"]["id"] for item in workspace.state().get("resources", [])}


@pytest.mark.parametrize(
    "engine", [{"tofuVersion": "1.11"}, further({"terraformVersion": "1.15"})], ids=["tofu", "terraform"]
)
def test_after_a_hard_kill_what_finished_is_in_the_state_or_can_be_imported(connected, tenant, tmp_path, engine):
    code = waiting_for(tmp_path / "gate") + THIRD
    workspace = tenant.workspace(inline=code, **engine)
    killed, runner = at_the_gate(connected, workspace)
    made = killed.read("progress/")["results"][0]["id"]

    runner.kill()

    ended = killed.reaches("interrupted")
    left, saved = ended["leftovers"], ids_in_state(workspace)
    listed = {item["address"].removeprefix("terraform_data."): item["id"] for item in left["notInState"]}
    assert (saved | listed, saved.keys() & listed.keys()) == ({"first": made}, set())
    assert listed or "terraformVersion" in engine
    assert [item["address"] for item in left["inFlight"]] == ["terraform_data.second"]
    assert (left["unreported"], "The runner died" in ended["message"]) == (["terraform_data.third"], True)

    (tmp_path / "gate").touch()
    workspace.patch(inline=f"{code}# Recovered\n" + "".join(item["importBlock"] for item in left["notInState"]))
    assert "nobody has acknowledged" in workspace.run.reaches("needs_approval")["statusMessage"]
    killed.do("acknowledge")
    assert workspace.queue().reaches("applied")["summary"]["add"] == 2
    assert ids_in_state(workspace)["first"] == made


def test_an_engine_that_ignores_the_cancel_is_stopped_by_force(fragile, tmp_path):
    workspace = fragile.api.tenant(approval=UNATTENDED).workspace(inline=waiting_for(tmp_path / "never"))
    run, runner = at_the_gate(fragile, workspace)

    with frozen(runner.children()[0]):
        run.do("cancel")
        eventually(lambda: fragile.api.http.post(f"{run.path}cancel/", json={"force": True}).is_success)
        ended = run.reaches("interrupted")

    assert "stopped by force" in ended["message"]
    assert [item["address"] for item in ended["leftovers"]["notInState"]] == ["terraform_data.first"]
    assert (ended["leftovers"]["unreported"], workspace.read("lock/")) == ([], {"lock": None})


def test_a_silent_runner_keeps_the_lock_until_it_is_broken_and_its_state_is_kept_aside(fragile, tmp_path):
    workspace = fragile.api.tenant(approval=UNATTENDED).workspace(inline=waiting_for(tmp_path / "gate"))
    silent, runner = at_the_gate(fragile, workspace)

    with frozen(runner):
        (tmp_path / "gate").touch()
        following = workspace.queue()
        eventually(lambda: runner.children()[0].status() == "zombie")
        assert (workspace.read("lock/")["lock"]["runId"], following.read()["status"]) == (silent.id, "queued")
        fragile.api.call("POST", f"{workspace.path}unlock/", {"force": True, "reason": "The node is gone"})
        assert "The node is gone" in silent.reaches("interrupted")["message"]
        following.reaches("needs_approval")

    (late,) = eventually(workspace.state_versions)
    assert ("after run 1 had ended" in late["setAside"], workspace.state()) == (True, {})
    fragile.api.call("POST", f"{workspace.path}state-versions/{late['id']}/restore/")
    assert (following.read()["status"], silent.read()["leftovers"]["notInState"]) == ("superseded", [])
    workspace.queue().reaches("no_changes")
    assert workspace.outputs() == {"done": "yes"}


def test_a_failed_plan_leaves_the_state_alone(terrace):
    workspace = terrace.api.tenant(approval=UNATTENDED).workspace(inline='resource "terraform_data" "x" {}')
    workspace.run.reaches("applied")
    before = workspace.state_versions()

    workspace.patch(inline='resource "terraform_data" "x" { input = tonumber("word") }')

    workspace.run.reaches("failed")
    assert workspace.state_versions() == before
