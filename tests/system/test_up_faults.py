"""Under `terrace up`, no state is lost to a full disk, or to a process that dies."""

import json
import secrets
import shutil
from pathlib import Path

import pytest

from tests.support.api import UNATTENDED
from tests.support.disks import fill, small_disk
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING, state_file, waiting_for
from tests.support.relay import Relay
from tests.support.waiting import eventually

BOTH = ["first", "second"]
OWN_PATH = 'terraform {\n  backend "local" { path = "states/mine.json" }\n}\n'


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = LocalTerrace(tmp_path_factory.mktemp("up"))
    with Relay(server.port) as server.relay:
        server.env |= {"TERRACE_RUNNER_URL": f"http://127.0.0.1:{server.relay.port}", "TERRACE_SWEEP_SECONDS": "3"}
        with server:
            yield server


@pytest.fixture
def up(shared):
    return shared if shared.process.poll() is None else shared.start()


class Apply:
    """An apply that has made one resource, and waits at a gate before it finishes the other."""

    def __init__(self, up, gate, code="", **spec):
        self.workspace = up.api.tenant(approval=UNATTENDED).workspace(inline=code + waiting_for(gate), **spec)
        self.up, self.gate, self.run = up, gate, self.workspace.run
        self.folder = up.data / "work" / self.run.id

    def at_the_gate(self):
        self.run.logs("at-the-gate")
        self.runner = self.up.runners_of(self.run)[0]
        return self

    def finish_unheard(self):
        """Call while the server cannot store anything. Returns once the engine has written its state and exited."""
        complaints = Path(self.runner.cwd(), "output")
        self.gate.touch()
        eventually(lambda: not self.runner.children() and "PUT state" in complaints.read_text())


def test_an_apply_outlasts_a_full_data_disk_that_its_work_folder_is_on(tmp_path):
    with small_disk(tmp_path / "data", 24) as data, LocalTerrace(tmp_path) as up:
        apply = Apply(up, tmp_path / "gate").at_the_gate()
        filler = fill(data)
        eventually(lambda: not (apply.folder / "reserve").exists())

        apply.gate.touch()
        eventually(lambda: len(up.runners_of(apply.run)) <= 1)
        filler.unlink()

        apply.run.reaches("applied")
        assert apply.workspace.resources() == BOTH


def test_an_apply_outlasts_a_full_data_disk(tmp_path):
    with small_disk(tmp_path / "data", 24) as data:
        # The engine has room, so only the server and the runner's own output do not.
        (tmp_path / "work").mkdir()
        (data / "work").symlink_to(tmp_path / "work")
        with LocalTerrace(tmp_path) as up:
            apply = Apply(up, tmp_path / "gate").at_the_gate()
            filler = fill(data)
            ready = up.api.http.get(f"{up.url}/readyz")
            # SQLite may have room left in its write-ahead log. This uses it up.
            eventually(lambda: up.api.http.post("tenants/", json=_new_tenant()).is_server_error)

            apply.gate.touch()
            eventually(lambda: not apply.runner.children())
            assert (ready.status_code, "data folder" in ready.text) == (503, True)
            assert (apply.run.read()["status"], apply.runner.is_running()) == ("applying", True)
            filler.unlink()

            apply.run.reaches("applied")
            assert apply.workspace.resources() == BOTH
            assert up.api.http.get(f"{up.url}/readyz").status_code == 200


def _new_tenant():
    return {"name": f"t{secrets.token_hex(4)}", "spec": {}}


@pytest.mark.slow
def test_every_process_that_dies_is_started_again(up, tmp_path):
    apply = Apply(up, tmp_path / "gate").at_the_gate()

    for child in [up.child(word) for word in ("config.web", "config.worker", "controller", "redis-server")]:
        child.kill()
    apply.gate.touch()

    eventually(lambda: up.printed.count("ended with signal 9, and starts again in") == 4, seconds=30)
    apply.run.reaches("applied")
    assert apply.workspace.resources() == BOTH
    # A new run needs Redis and the worker.
    up.api.tenant(approval=UNATTENDED).workspace(inline=GREETING).run.reaches("applied")


def test_ctrl_c_saves_the_state_though_web_dies_while_it_waits(up, tmp_path):
    apply = Apply(up, tmp_path / "gate").at_the_gate()
    with up.relay.cut():
        up.press_ctrl_c()
        eventually(lambda: "to save their state" in up.printed)
        up.child("config.web").kill()

    assert up.process.wait(90) == 0
    assert not apply.folder.exists()
    up.start()
    apply.run.reaches("interrupted")
    assert "first" in apply.workspace.resources()


def test_the_state_of_a_dead_runner_is_taken_in(up, tmp_path):
    apply = Apply(up, tmp_path / "gate").at_the_gate()
    with up.relay.cut():
        apply.finish_unheard()
        apply.runner.kill()

    ended = apply.run.reaches("interrupted")

    assert (apply.workspace.resources(), ended["leftovers"]["notInState"]) == (BOTH, [])
    assert not apply.folder.exists()


def test_the_next_start_takes_in_what_was_left(up, tmp_path):
    forms = {"usual": {}, "named": {"workspace": "prod"}, "path": {"code": OWN_PATH}, "replaced": {}, "large": {}}
    applies = {name: Apply(up, tmp_path / f"gate-{name}", **form) for name, form in forms.items()}
    for apply in applies.values():
        apply.at_the_gate()
    # As the last release left them: the run has ended without its state, and the folder has no marker.
    with up.relay.cut():
        for name, apply in applies.items():
            apply.finish_unheard()
            shutil.move(apply.folder, tmp_path / name)
            (tmp_path / name / "unsaved-state").unlink(missing_ok=True)
            apply.runner.kill()
    for apply in applies.values():
        apply.run.reaches("interrupted")
    replaced = applies["replaced"].workspace
    up.api.http.post(f"{replaced.path}state-versions/?force=true", content=state_file(resources=1)).raise_for_status()
    with (tmp_path / "large/generation/main/terraform.tfstate").open("a") as file:
        file.write(" " * 2_000_000)
    # And one that a second Ctrl-C kills.
    killed = Apply(up, tmp_path / "gate").at_the_gate()
    with up.relay.cut():
        killed.finish_unheard()
        up.press_ctrl_c()
        eventually(lambda: "to save their state" in up.printed)
        up.stop()
    for name, apply in applies.items():
        shutil.move(tmp_path / name, apply.folder)

    up.env["TERRACE_MAX_STATE_BYTES"] = "2000000"
    up.start()

    for apply in (applies["usual"], applies["named"], applies["path"], killed):
        assert (apply.workspace.resources(), apply.folder.exists()) == (BOTH, False)
        assert apply.run.reaches("interrupted")["leftovers"]["notInState"] == []
    aside = replaced.state_versions()[0]
    assert (replaced.resources(), aside["resourceCount"], "had moved on" in aside["setAside"]) == (["r0"], 2, True)
    large = applies["large"]
    assert len(json.loads((large.folder / "generation/main/terraform.tfstate").read_text())["resources"]) == 2
    large.run.do("acknowledge")
    assert "could not be taken in" in large.workspace.queue().reaches("needs_approval")["statusMessage"]
