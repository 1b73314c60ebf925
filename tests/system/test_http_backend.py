"""The real command-line engines, on a machine of their own, against a workspace's state."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from terrace_cli import programs
from tests.support.api import UNATTENDED
from tests.support.modules import waiting_for
from tests.support.tiers import further
from tests.support.waiting import eventually

TERRAFORM = programs.Program("Terraform", "terraform", "1.15", "terraform", "TERRACE_TEST_TERRAFORM")
EXISTING = 'resource "terraform_data" "existing" {}\n'


class Laptop:
    def __init__(self, folder, program, server):
        self.folder, self.program = folder, programs.obtain(program)
        token = (server.data / "admin-token").read_text().strip()
        self.env = {
            "HOME": str(folder),
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_ARGS": "-no-color",
            "TF_HTTP_PASSWORD": token,
        }

    def __call__(self, *arguments, succeeds=True):
        argv = [self.program, *arguments]
        ended = subprocess.run(
            argv, cwd=self.folder, env=self.env, input="", capture_output=True, text=True, timeout=120
        )
        assert (ended.returncode == 0) == succeeds, ended.stdout + ended.stderr
        return ended.stdout + ended.stderr

    def move_state(self, address):
        settings = "".join(f'{name} = "{address}"\n' for name in ("address", "lock_address", "unlock_address"))
        block = f'terraform {{\n backend "http" {{\n username = "me"\n{settings} }}\n}}\n'
        (self.folder / "backend.tf").write_text(block if address else "")
        self("init", "-migrate-state", "-force-copy")


@pytest.mark.parametrize("program", [programs.ENGINE, further(TERRAFORM)], ids=["tofu", "terraform"])
def test_a_state_migrates_in_locks_against_a_run_and_migrates_out(connected, tmp_path, program):
    laptop, code = Laptop(tmp_path, program, connected), EXISTING + waiting_for(tmp_path / "gate")
    (tmp_path / "main.tf").write_text(EXISTING)
    laptop("init")
    laptop("apply", "-auto-approve")
    existing = json.loads((tmp_path / "terraform.tfstate").read_text())["resources"][0]["instances"]
    version = {f"{program.command}Version": program.version}
    workspace = connected.api.tenant(approval=UNATTENDED).workspace(inline=code, autoPlan=False, **version)

    laptop.move_state(f"{connected.url}/api/v1/{workspace.path}state/")
    assert workspace.resources() == ["existing"]

    waiting = workspace.queue()
    assert waiting.reaches("needs_approval")["summary"]["add"] == 2
    (tmp_path / "main.tf").write_text(code + 'resource "terraform_data" "wrong" {}')
    laptop("import", "terraform_data.wrong", "imported-id")
    laptop("state", "mv", "terraform_data.wrong", "terraform_data.first")
    assert (waiting.read()["status"], workspace.resources()) == ("superseded", ["existing", "first"])

    run = workspace.queue().approve()
    run.logs("at-the-gate")
    refusal = laptop("state", "rm", "terraform_data.existing", succeeds=False)
    assert re.search(rf"already locked:\s+ID={run.id}", refusal)
    laptop("force-unlock", "-force", run.id, succeeds=False)
    (tmp_path / "gate").touch()
    run.reaches("applied")

    connected.api.call("LOCK", f"{workspace.path}state/", {"ID": "left-behind", "Operation": "OperationTypeApply"})
    laptop("plan", succeeds=False)
    laptop("force-unlock", "-force", "left-behind")

    laptop.move_state(None)
    local = json.loads((tmp_path / "terraform.tfstate").read_text())["resources"]
    assert (local, local[0]["instances"][0]["attributes"]) == (
        workspace.state()["resources"],
        existing[0]["attributes"],
    )
    assert (workspace.resources(), workspace.read("lock/")) == (["existing", "first", "second"], {"lock": None})


def test_an_engine_at_work_holds_a_run_back(terrace, tmp_path):
    laptop, code = Laptop(tmp_path, programs.ENGINE, terrace), waiting_for(tmp_path / "gate")
    workspace = terrace.api.tenant(approval=UNATTENDED).workspace(inline=code, autoPlan=False)
    (tmp_path / "main.tf").write_text(code)
    laptop.move_state(f"{terrace.url}/api/v1/{workspace.path}state/")
    laptop.env["PATH"] = os.defpath

    with ThreadPoolExecutor() as pool:
        applying = pool.submit(laptop, "apply", "-auto-approve")
        try:
            eventually(lambda: workspace.read("lock/")["lock"])
            run = workspace.queue()
            workspace.queue(planOnly=True).reaches("planned")
            assert "admin has locked the workspace: apply, from" in run.reaches("queued")["statusMessage"]
        finally:
            (tmp_path / "gate").touch()
        applying.result()

    run.reaches("no_changes")
