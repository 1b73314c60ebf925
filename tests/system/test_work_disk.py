"""The disk of the runner's work folder is full. No state may be lost, and none may reach the log."""

import shutil

import pytest

from tests.support.api import UNATTENDED
from tests.support.disks import fill, small_disk
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING, filling_the_disk, state_file
from tests.support.tasks import script
from tests.support.tiers import further

TERRAFORM = {"terraformVersion": "1.15"}


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    server = LocalTerrace(tmp_path_factory.mktemp("cramped"), env={"TERRACE_TERRAFORM_SOURCES": "conda-forge"})
    with small_disk(server.data / "work", 200) as server.work, server:
        yield server


@pytest.fixture
def tenant(cramped):
    yield cramped.api.tenant(approval=UNATTENDED)
    (cramped.work / "filler").unlink(missing_ok=True)


def assert_all_is_in_the_state(workspace, made):
    log, servers = workspace.run.log(), next(it for it in workspace.state()["resources"] if it["name"] == "server")
    assert len(servers["instances"]) == len(made.read_text().split()) == 20, log
    assert ("GENERATED-" in log, '"lineage"' in log) == (False, False)


@pytest.mark.parametrize("engine", [{}, further(TERRAFORM)], ids=["tofu", "terraform"])
def test_room_is_kept_for_the_state(cramped, tenant, tmp_path, engine):
    code = filling_the_disk(f"cat /dev/zero >{cramped.work}/filler; sleep 1", tmp_path / "made")

    workspace = tenant.workspace(inline=code, **engine)

    workspace.run.reaches("applied")
    assert_all_is_in_the_state(workspace, tmp_path / "made")


@pytest.mark.parametrize(
    "spec",
    [
        {},
        TERRAFORM,
        {"tasks": [script("apply", "tofu apply -json tfplan >&2")]},
        further({"terraformVersion": "1.5.7"}),
    ],
    ids=["tofu", "terraform", "script", "terraform-1.5"],
)
def test_the_printed_state_is_saved_when_the_room_is_taken_too(cramped, tenant, tmp_path, spec):
    filler = cramped.work / "filler"
    (tmp_path / "made").touch()
    code = filling_the_disk(f"for n in 1 2 3 4 5; do cat /dev/zero >>{filler}; sleep 0.3; done", tmp_path / "made")

    workspace = tenant.workspace(inline=code, **spec)

    assert "Terrace has saved all of it" in workspace.run.reaches("failed")["message"]
    # Terraform stops at the first write that fails, so it makes fewer.
    made = len((tmp_path / "made").read_text().split())
    assert ("GENERATED-" in workspace.run.log(), '"lineage"' in workspace.run.log()) == (False, False)
    filler.unlink()
    assert workspace.queue(planOnly=True).reaches("planned")["summary"]["add"] == 20 - made


def test_a_state_that_does_not_fit_fails_at_once(cramped, tenant):
    workspace = tenant.workspace(inline=GREETING, autoPlan=False)
    large = state_file(outputs={"large": {"type": "string", "value": "x" * 3_000_000}})
    workspace.api.http.post(f"{workspace.path}state-versions/", content=large).raise_for_status()
    with fill(cramped.work).open("r+b") as filler:
        filler.truncate(shutil.disk_usage(cramped.work).used - 1_000_000)

    failed = workspace.queue().reaches("failed")

    assert failed["message"] == "The runner cannot write to the disk of its work folder: No space left on device."
