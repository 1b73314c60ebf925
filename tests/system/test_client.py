"""The client commands, against `terrace up` and the real engine."""

import http.client
import json
import os
import signal
import subprocess
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest

from tests.support.command import alone_in, choose, command, logged_in, write_files
from tests.support.local import TERRACE, LocalTerrace
from tests.support.modules import GREETING, running, state_file
from tests.support.relay import Relay
from tests.support.waiting import eventually

PROJECT = {
    "envs/prod/main.tf": r"""
variable "name" {}
variable "zones" { type = list(string) }
module "greeter" {
  source = "../../modules/greeter"
  name   = var.name
}
output "greeting" { value = "${module.greeter.text}\u001b[2J" }
output "zones" { value = var.zones }
output "exact" { value = 0.12345678901234567890123456789 }
output "files" { value = sort(fileset("../..", "**/*.txt")) }
output "password" {
  value     = "correct horse"
  sensitive = true
}
""",
    "envs/prod/terraform.tfvars": 'name = "file"\nzones = []',
    "modules/greeter/main.tf": """
variable "name" {}
resource "terraform_data" "text" { input = "hello ${var.name}" }
output "text" { value = terraform_data.text.output }
""",
    ".terraformignore": "private.txt",
    "private.txt": "",
    "public.txt": "",
}


@pytest.fixture
def folder(terrace, tmp_path, monkeypatch):
    return logged_in(terrace, tmp_path, monkeypatch)


@contextmanager
def started(folder, *arguments):
    """Gives the process, and a function that reads what it has printed."""
    printed = folder.parent / "printed"
    with printed.open("w") as file:
        process = subprocess.Popen([*TERRACE, *arguments], stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        yield process, printed.read_text
    finally:
        process.kill()
        process.wait()


def test_a_folder_is_planned_applied_changed_and_destroyed(terrace, folder, monkeypatch):
    workspace = choose(monkeypatch, terrace.api.tenant().workspace(upload=True, deletionPolicy="destroy"))
    write_files(folder, PROJECT)
    monkeypatch.chdir(folder / "envs/prod")

    applied = command(
        "apply", "--root=../..", "-var=name=cli", '--hcl-var=zones=["a"]', "-m", "Why", "--json", typed="y\nyes\n"
    )
    assert [applied.json[field] for field in ("status", "note", "number")] == ["applied", "Why", 1]
    assert applied.err.count("type yes:") == 2
    for shown in ("+ module.greeter.terraform_data.text (create)", applied.json["planDigest"], "Apply complete!"):
        assert shown in applied.err
    assert f"uploaded, sha256 {applied.json['upload']['sha256']}" in workspace.run.log()

    assert command("output", "greeting", "--raw").data == b"hello cli\x1b[2J"
    assert command("output", "files", "--json").json == ["public.txt"]
    assert json.loads(command("output", "exact").out, parse_float=Decimal) == Decimal("0.12345678901234567890123456789")
    assert {"password = (sensitive)", 'zones = ["a"]'} < set(command("output").out.splitlines())
    assert "--reveal" in command("output", "password", expect=1).err
    assert command("output", "password", "--reveal").out == '"correct horse"\n'

    # A change on the server plans the code that was sent, whatever the folder holds by now.
    (folder / "envs/prod/main.tf").unlink()
    workspace.set("name", "server")
    workspace.run.reaches("needs_approval")
    assert '"hello cli" -> "hello server"' in command("runs", "show").out
    assert "--digest sha256:" in command("approve", expect=1).err
    assert "another plan" in command("approve", "--digest", applied.json["planDigest"], expect=1).err
    assert command("reject", "2", "--comment", "Not now", "--json").json["statusMessage"].endswith("Not now")
    assert "hello server" in command("runs", "log", "--follow", expect=4).out

    workspace.delete()
    workspace.run.reaches("needs_approval")
    assert "--confirm app" in command("approve", "--yes", expect=1).err
    assert "Nothing was approved" in command("approve", "--yes", typed="yes\n", expect=1).err
    assert [run["status"] for run in command("runs", "list", "--json").json] == [
        "needs_approval",
        "rejected",
        "applied",
    ]
    listing = ("workspaces", "list", "app", "--tenant", workspace.path.split("/")[1], "--label", "!a", "--label")
    assert command(*listing, "!b").out.splitlines()[1].split()[1] == "WaitingForApproval"
    assert command(*listing, "b", "--json").json == []
    assert "1 destroyed" in command("approve", "--follow", typed="app\n").out
    terrace.api.call("GET", workspace.path, expect=404)


def test_ci_plans_a_checkout_but_applies_only_the_workspaces_source(terrace, folder, repository, monkeypatch):
    repository.commit(PROJECT)
    tenant = terrace.api.tenant()
    workspace = tenant.workspace(git={"url": repository.url, "path": "envs/prod"}, autoPlan=False)
    terrace.api.call("POST", f"{tenant.path}service-accounts/", {"name": "ci", "role": "editor"})
    token = terrace.api.call("POST", f"{tenant.path}service-accounts/ci/tokens/", {"name": "ci"})["token"]
    write_files(repository.path, {"envs/prod/new.tf": 'resource "terraform_data" "new" {}'})
    monkeypatch.chdir(repository.path / "envs/prod")

    with monkeypatch.context() as as_ci:
        as_ci.setenv("TERRACE_TOKEN", token)
        options = ["-w", "app", "--var", "name=hush-hush-hush", "--sensitive", "name", "-detailed-exitcode", "--json"]
        planned = command("plan", *options, expect=2)
        assert "terraform_data.new" in [change["address"] for change in planned.json["plan"]["resources"]]
        assert "hush-hush" not in planned.out + planned.err
        assert "--no-upload" in command("apply", "-w", "app", expect=1).err
        waiting = command("apply", "-w", "app", "--no-upload", "--auto-approve", "--no-wait", "--json", expect=5)
        assert (waiting.json["summary"]["add"], "A service account cannot approve" in waiting.err) == (1, True)
        command("approve", waiting.json["url"], "--yes", expect=6)
        assert command("runs", "cancel", waiting.json["id"], "--json").json["status"] == "canceled"

    assert workspace.state_versions() == []


def test_the_log_outlasts_an_outage_and_ctrl_c_cancels(terrace, folder, tmp_path, monkeypatch):
    workspace = choose(monkeypatch, terrace.api.tenant().workspace(upload=True))
    first, second = tmp_path / "first", tmp_path / "second"
    wait = "until [ -e {} ]; do sleep 0.1; done; printf '{}-%s\\n' gate".format
    write_files(folder, {"main.tf": running(f"printf 'clear\\033[2J\\n'; {wait(first, 'past')}; {wait(second, 'no')}")})
    monkeypatch.setenv("TERRACE_TOKEN", (terrace.data / "admin-token").read_text())

    with Relay(terrace.port) as relay:
        monkeypatch.setenv("TERRACE_URL", f"http://127.0.0.1:{relay.port}")
        with started(folder, "apply", "--auto-approve") as (process, printed):
            eventually(printed, lambda text: "clear\\x1b[2J" in text)
            with relay.cut():
                first.touch()
                workspace.run.logs("past-gate")
                eventually(printed, lambda text: "Trying again" in text)
            eventually(printed, lambda text: "past-gate" in text)
            process.send_signal(signal.SIGINT)
            assert process.wait(90) == 130

    assert workspace.run.read()["status"] == "canceled"
    assert "first" in workspace.resources()
    assert printed().count("(local-exec): past-gate") == 1
    assert ("\x1b" in printed(), "Traceback" in printed()) == (False, False)


def test_a_second_ctrl_c_leaves_and_says_what_is_left(terrace, folder, monkeypatch):
    workspace = choose(monkeypatch, terrace.api.tenant().workspace(inline="# none", autoPlan=False))
    command("state", "lock")
    monkeypatch.setenv("TERRACE_TOKEN", (terrace.data / "admin-token").read_text())

    with Relay(terrace.port) as relay:
        monkeypatch.setenv("TERRACE_URL", f"http://127.0.0.1:{relay.port}")
        with started(folder, "apply", "--no-upload") as (process, printed):
            eventually(printed, lambda text: "has locked the workspace" in text)
            with relay.cut():
                process.send_signal(signal.SIGINT)
                eventually(printed, lambda text: "Ctrl-C again" in text)
                process.send_signal(signal.SIGINT)
                assert process.wait(90) == 130

    assert f"terrace runs cancel {workspace.run.id}" in printed()
    workspace.run.do("cancel")


def test_state_is_pushed_listed_pulled_and_locked(terrace, folder, monkeypatch):
    choose(monkeypatch, terrace.api.tenant().workspace(upload=True))
    older, newer = state_file(1), state_file(2, resources=1)
    write_files(folder, {"newer.json": newer})
    assert "holds no state" in command("state", "pull", expect=1).err

    command("state", "push", "-", stdin=older)
    assert "version 2: serial 2, 1 resource" in command("state", "push", "newer.json").out
    assert "force" in command("state", "push", "-", stdin=older, expect=1).err
    assert (command("state", "pull").data, command("state", "pull", "--version", "1").data) == (newer, older)
    assert command("state", "push", "-", "--force", "--json", stdin=older).json["serial"] == 3
    listed = command("state", "list", "--limit=2")
    assert [line.split()[0] for line in listed.out.splitlines()] == ["VERSION", "3", "2"]
    assert "These are the versions of the state" in listed.err

    command("state", "lock", "--reason", "Moving\x1b[1A")
    assert "holds the lock: Moving\\x1b[1A" in command("state", "lock", expect=1).err
    assert command("state", "unlock", "--json").json == {"lock": None}


def test_an_upload_is_read_only_from_an_editor_and_only_up_to_the_limit(terrace):
    workspace, admin = terrace.api.tenant().workspace(upload=True), terrace.api.http.headers["Authorization"]
    terrace.api.call("POST", f"{workspace.tenant.path}service-accounts/", {"name": "ci", "role": "viewer"})
    viewer = terrace.api.call("POST", f"{workspace.tenant.path}service-accounts/ci/tokens/", {"name": "ci"})["token"]

    for authorization, size, status in [("", 9, 401), (f"Bearer {viewer}", 9, 403), (admin, 2**30 + 1, 413)]:
        with closing(http.client.HTTPConnection("127.0.0.1", terrace.port, timeout=30)) as connection:
            headers = {"Content-Length": str(size), "Authorization": authorization}
            connection.request("POST", f"/api/v1/{workspace.path}uploads/", headers=headers)
            assert connection.getresponse().status == status
    large = b"\x1f\x8b" + os.urandom(5_000_000)
    # It has no declared length.
    assert terrace.api.http.post(f"{workspace.path}uploads/", content=iter([large])).json()["size"] == len(large)
    assert large[1000:1032] not in terrace.database_files


@pytest.mark.slow
def test_an_apply_is_followed_through_a_restart_of_the_server(tmp_path, monkeypatch):
    folder = alone_in(tmp_path, monkeypatch)
    write_files(folder, {"main.tf": GREETING})
    with LocalTerrace(tmp_path) as server:
        workspace = choose(monkeypatch, server.api.tenant().workspace(upload=True))
        token = server.api.call("POST", "users/admin/tokens/", {"name": "laptop"})["token"]
        command("login", server.url, stdin=token.encode())
        with started(folder, "apply") as (process, printed):
            eventually(printed, lambda text: "It can be approved" in text)
            server.stop()
            eventually(printed, lambda text: "Trying again" in text)
            workspace.api = server.start().api
            workspace.run.approve()
            assert process.wait(150) == 0
        assert (printed().count("Unpacked the code"), printed().count("Apply complete!")) == (1, 1)
        assert "Nothing would change" in command("plan", "--detailed-exitcode").out
        write_files(folder, {"main.tf": "resource {"})
        command("plan", "--detailed-exitcode", expect=3)
