"""Starting and stopping `terrace up`."""

import socket
import stat

import psutil
import pytest

from tests.support.api import UNATTENDED, Api
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING, waiting_for
from tests.support.waiting import eventually, free_port


def survivors(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def test_ctrl_c_ends_every_child_and_the_next_start_finds_the_data(tmp_path):
    with LocalTerrace(tmp_path, migrated=False) as terrace:
        waiting = terrace.api.tenant().workspace(inline=GREETING)
        applying = terrace.api.tenant(approval=UNATTENDED).workspace(inline=waiting_for(tmp_path / "gate"))
        waiting.run.reaches("needs_approval")
        applying.run.logs("at-the-gate")
        children, password = terrace.descendants(), terrace.password

        terrace.press_ctrl_c()

        assert terrace.process.wait(60) == 0
        eventually(lambda: survivors(children), lambda left: not left, seconds=10)
        assert "Traceback" not in terrace.printed + terrace.logs
        assert stat.S_IMODE((terrace.data / "keys.json").stat().st_mode) == 0o600

        assert terrace.start().password == password
        waiting.run.apply()
        applying.run.reaches("interrupted")
        assert "first" in applying.resources()


def test_an_apply_outlives_a_killed_terrace_up(tmp_path):
    with LocalTerrace(tmp_path) as terrace:
        run = terrace.api.tenant(approval=UNATTENDED).workspace(inline=waiting_for(tmp_path / "gate")).run
        run.logs("at-the-gate")
        services = psutil.Process(terrace.process.pid).children()

        terrace.process.kill()

        eventually(lambda: survivors(services), lambda left: not left)
        (tmp_path / "gate").touch()
        assert f"still waiting for {terrace.url}" in LocalTerrace(tmp_path).refusal()
        terrace.start()
        run.reaches("applied")


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} cannot be used: Address already in use" in LocalTerrace(tmp_path, port=port).refusal()


def test_a_data_folder_in_use(terrace):
    assert "Another `terrace up` is using" in LocalTerrace(terrace.folder).refusal()
    assert Api(terrace.url, (terrace.data / "admin-token").read_text().strip()).get("users/admin/")["active"]


def test_no_engine_to_be_had(tmp_path):
    env = {"TERRACE_CACHE_DIR": str(tmp_path / "cache"), "TERRACE_CONDA_CHANNEL": f"http://127.0.0.1:{free_port()}/c"}

    said = LocalTerrace(tmp_path, env=env).refusal()

    assert "OpenTofu could not be installed" in said
    assert "set TERRACE_ENGINE" in said


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        ([], {"TERRACE_ENGINE": "/no/such/tofu"}, "/no/such/tofu, which is not an executable file"),
        ([], {"TERRACE_MAX_VARIABLES": "many"}, "TERRACE_MAX_VARIABLES"),
        ([], {"TERRACE_DATABASE_URL": f"postgres://u@127.0.0.1:{free_port()}/x"}, "Connection refused"),
        ([], {"TERRACE_DATABASE_URL": "mysql://127.0.0.1/x"}, "TERRACE_DATABASE_URL"),
        (["--runner-image", "x"], {}, "go together"),
        (["--kubeconfig", "gone", "--runner-url", "http://x", "--runner-image", "x"], {}, "gone does not exist"),
    ],
    ids=["engine", "limit", "database down", "database kind", "half the options", "kubeconfig"],
)
def test_bad_settings(tmp_path, options, env, cause):
    assert cause in LocalTerrace(tmp_path, *options, env=env).refusal()


def test_a_database_without_its_keys_is_left_alone(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "terrace.sqlite3").write_text("precious")

    assert "keys.json is missing" in LocalTerrace(tmp_path).refusal()
    assert (tmp_path / "data" / "terrace.sqlite3").read_text() == "precious"
