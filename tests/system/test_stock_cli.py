"""Unchanged engines against Terrace, through the `cloud` block and the `remote` backend."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.api import UNATTENDED, Workspace
from tests.support.policies import NO_CREATIONS, NO_DELETIONS
from tests.support.stock_cli import ENGINES, Laptop, member
from tests.support.waiting import eventually

CODE = """
variable "word" { default = "plain" }
variable "size" { default = 1 }
variable "tags" { default = [] }
resource "terraform_data" "a" { input = var.word }
resource "terraform_data" "b" { input = [var.size, var.tags] }
output "word" { value = terraform_data.a.output }
output "where" { value = terraform.workspace }
output "secret" {
  value     = "marker-${var.size}"
  sensitive = true
}
output "login" {
  value     = { user = "u", ports = [1] }
  sensitive = true
}
"""
IN_CI = [("tofu", "cloud")]
EVERY_WAY = [
    pytest.param(engine, block, marks=() if (engine, block) in IN_CI else pytest.mark.slow)
    for engine in ENGINES
    for block in ("cloud", "remote")
]
every_way = pytest.mark.parametrize(("engine", "block"), EVERY_WAY)


@pytest.fixture
def laptop(secure, tmp_path, engine):
    laptop = Laptop(engine, tmp_path, secure.host, secure.ca_file)
    laptop.write("main.tf", CODE)
    return laptop


def initialized(secure, laptop, block, role, **spec):
    tenant = secure.api.tenant(**spec)
    name, token = member(tenant, role)
    laptop.use(token)
    laptop.connect(block, tenant.name)
    laptop("init")
    return Workspace(tenant, "app"), name


@every_way
def test_an_editor_plans_applies_and_destroys(secure, laptop, engine, block):
    workspace, _ = initialized(secure, laptop, block, "editor", approval=UNATTENDED)
    assert "2 to add" in laptop("plan", "-detailed-exitcode", expect=2)
    assert workspace.run.read()["engine"] == engine.partition("-")[0]
    laptop("apply", typed="no\n", expect=1)
    assert (workspace.run.read()["status"], workspace.state_versions()) == ("canceled", [])
    laptop.write("more.tfvars", "size = 3")
    # The `remote` backend itself refuses variables on the command line.
    given = ["-var", 'word=${a} "b"', "-var-file", "more.tfvars"] if block == "cloud" else []
    assert "Apply complete! Resources: 2 added" in laptop("apply", *given, typed="yes\n", TF_VAR_tags="t")
    assert workspace.outputs()["where"] == "app"
    outputs = json.loads(laptop("output", "-json"))
    assert (outputs["word"]["value"], outputs["secret"]["value"]) == ('${a} "b"' if given else "plain", None)
    assert outputs["login"]["value"] is None
    if given:
        assert workspace.state()["resources"][1]["instances"][0]["attributes"]["input"]["value"] == [3, "t"]
    laptop("init")
    assert laptop("state", "list") == "data.terraform_remote_state.only_an_admin_can_read_the_resources\n"
    assert "admin role" in laptop("taint", "terraform_data.a", expect=1)
    assert "Resources: 0 added, 0 changed, 2 destroyed" in laptop("destroy", "-auto-approve")


@pytest.mark.slow
@every_way
def test_options_and_saved_plans(secure, laptop, engine, block):
    workspace, _ = initialized(secure, laptop, block, "admin")
    assert "1 added" in laptop("apply", "-auto-approve", "-target", "terraform_data.a")
    assert "1 added" in laptop("apply", "-auto-approve")
    assert "1 added, 0 changed, 1 destroyed" in laptop("apply", "-auto-approve", "-replace", "terraform_data.b")
    assert "No changes" in laptop("plan", "-detailed-exitcode")
    laptop("apply", "-refresh-only", "-auto-approve")
    assert workspace.run.read()["refreshOnly"]
    laptop.write("broken.tf", 'output "x" { value = tonumber("x${length(terraform_data.a.id)}") }')
    assert "tonumber" in laptop("apply", "-auto-approve", expect=1)
    (laptop.folder / "broken.tf").unlink()
    if block == "remote" or engine == "terraform-1.5":
        return
    for word, options in (("first", []), ("second", ["-auto-approve"])):
        laptop("plan", "-var", f"word={word}", "-out", "../saved")
        assert workspace.outputs()["word"] != word
        assert "1 changed" in laptop("apply", *options, "../saved")
        assert workspace.outputs()["word"] == word
    assert "already applied" in laptop("apply", "../saved", expect=1)
    laptop("plan", "-var", "word=third", "-out", "../saved")
    workspace.set("size", "2")
    assert "superseded" in laptop("apply", "../saved", expect=1)


@every_way
@pytest.mark.slow
def test_a_yes_is_one_approval_and_the_command_waits_for_the_rest(secure, laptop, block):
    workspace, name = initialized(secure, laptop, block, "admin", approval={"required": 2})
    tenant = workspace.tenant
    secure.api.call(
        "POST",
        f"{tenant.path}policy-sets/",
        {"name": "a", "spec": {"files": NO_CREATIONS, "enforcement": "overridable"}},
    )
    # A lock puts a queue in front of the run.
    secure.api.call("POST", f"{workspace.path}lock/", {})
    with laptop.started("apply", "-auto-approve") as command:
        command.prints("Waiting for the manually locked workspace")
        secure.api.call("POST", f"{workspace.path}unlock/", {})
        command.prints("Waiting for an admin to override")
        run = workspace.run
        assert "deny (overridable) a/main: terraform_data.a may not be created" in command.printed
        assert f"https://{secure.host}/runs/{run.id}/" in command.printed
        run.do("override", planDigest=run.read()["planDigest"], reason="Agreed")
        eventually(run.read, lambda run: [approval["user"] for approval in run["approvals"]] == [name])
        run.approve()
        assert "Apply complete!" in command.ends()
    with laptop.started("destroy") as command:
        command.type("yes\n")
        command.prints("Waiting for 1 more approval")
        workspace.run.do("reject", comment="Not today")
        assert "Not today" in command.ends(1)
    assert workspace.resources() == ["a", "b"]


@pytest.mark.slow
@every_way
def test_ctrl_c_a_denial_and_a_git_workspace(secure, laptop, block, repository):
    workspace, _ = initialized(secure, laptop, block, "editor")
    tenant = workspace.tenant
    with laptop.started("apply", "-auto-approve") as command:
        command.prints("Waiting for 1 approval")
        command.process.send_signal(signal.SIGINT)
        assert "nothing was applied" in command.ends(1)
    assert workspace.run.read()["status"] == "canceled"
    secure.api.call("POST", f"{tenant.path}policy-sets/", {"name": "a", "spec": {"files": NO_CREATIONS}})
    for arguments in (["plan"], ["apply", "-auto-approve"]):
        assert "terraform_data.b may not be created" in laptop(*arguments, expect=1)
    secure.api.call("PUT", f"{tenant.path}policy-sets/a/", {"spec": {"files": NO_DELETIONS}})
    repository.commit({"main.tf": CODE})
    workspace.patch(upload=None, git={"url": repository.url}, autoPlan=False)
    assert "Policies: 1 passed" in laptop("plan")
    assert "VCS connection" in laptop("apply", "-auto-approve", expect=1)


@every_way
def test_an_admin_brings_a_state_in_and_edits_it(secure, laptop, block):
    laptop("init")
    laptop("apply", "-auto-approve")
    made, tenant = json.loads(laptop("state", "pull"))["resources"], secure.api.tenant(approval=UNATTENDED)
    laptop.use(member(tenant, "editor")[1])
    laptop.connect(block, tenant.name)
    assert "admin role" in laptop("init", typed="yes\n", expect=1)
    laptop.use(member(tenant, "admin")[1])
    laptop("init", typed="yes\n")
    workspace = Workspace(tenant, "app")
    assert workspace.state()["resources"] == made
    assert laptop("output", "-raw", "secret") == "marker-1"
    assert json.loads(laptop("output", "-json", "login")) == {"user": "u", "ports": [1]}
    laptop.write("old.json", laptop("state", "pull"))
    laptop("taint", "terraform_data.a")
    assert "(tainted)" in laptop("state", "show", "terraform_data.a")
    laptop("untaint", "terraform_data.a")
    laptop("state", "mv", "terraform_data.b", "terraform_data.c")
    laptop("state", "rm", "terraform_data.c")
    workspace.set("word", "stored")
    workspace.set("size", "marker-2", sensitive=True)
    laptop.write("needs.tf", 'variable "needed" {}')
    workspace.set("needed", "x")
    laptop("import", "-input=false", "terraform_data.b", "b")
    assert laptop("state", "list") == "terraform_data.a\nterraform_data.b\n"
    laptop("state", "push", "old.json", expect=1)
    laptop.write("new.json", json.dumps(json.loads(laptop("state", "pull")) | {"serial": 100}))
    laptop("state", "push", "new.json")
    assert workspace.state()["serial"] >= 100
    if block == "remote":
        laptop("state", "push", "-force", "old.json")
        assert workspace.state()["serial"] > 100
        secure.api.call("POST", f"{workspace.path}lock/", {})
    else:
        # The `cloud` block does not pass -force on, and keeps its lock after a write that fails.
        assert "terrace state push --force" in laptop("state", "push", "-force", "old.json", expect=1)
    assert "locked" in laptop("taint", "terraform_data.a", expect=1)
    laptop("force-unlock", "-force", f"{tenant.name}/app")
    assert workspace.read("lock/")["lock"] is None


@every_way
@pytest.mark.slow
def test_workspaces_by_tags_or_prefix(secure, laptop, engine, block):
    tenant = secure.api.tenant()
    laptop.use(member(tenant, "editor")[1])
    tenant.workspace("other", upload=True)
    tenant.workspace("app-one", upload=True, labels={"shop": "", "team": "db"})
    by_pairs = engine == "terraform-1.15"
    tags = 'tags = { team = "db" }\nproject = "any"' if by_pairs else 'tags = ["shop", "team:db"]'
    laptop.connect(block, tenant.name, tags if block == "cloud" else 'prefix = "app-"')
    one, two = ("app-one", "app-Two_2") if block == "cloud" else ("one", "Two_2")
    laptop("init", TF_WORKSPACE=one)
    laptop("workspace", "new", two)
    assert laptop("workspace", "list").split() == ["*", two, one]
    assert Workspace(tenant, "app-two-2").read()["spec"]["workspace"] == "app-Two_2"
    laptop("workspace", "select", one)
    laptop("workspace", "delete", two)
    assert [item["name"] for item in tenant.read("workspaces/")["results"]] == ["app-one", "other"]


WITH_PYTFE = """
import json, sys
from pytfe import TFEClient, TFEConfig
from pytfe.errors import NotFound

address, token, ca, tenant = sys.argv[1:]
client = TFEClient(TFEConfig(address=address, token=token, ca_bundle=ca))
app, *others = client.workspaces.list(tenant)
(run,) = client.runs.list(client.workspaces.read("app", organization=tenant).id)
outputs = {output.name: output for output in client.state_version_outputs.read_current(app.id)}
seen = {
    "workspaces": [client.workspaces.read_by_id(app.id).name, app.tag_names, app.resource_count, len(others)],
    "run": [run.status, client.runs.read(run.id).has_changes, client.plans.read(run.plan.id).resource_additions],
    "outputs": [outputs["secret"].value, client.state_version_outputs.read(outputs["word"].id).value],
}
try:
    list(client.teams.list(tenant))
except NotFound as error:
    print(json.dumps(seen | {"other": "only the part" in str(error)}))
"""


def test_pytfe_reads_workspaces_runs_and_outputs(secure):
    tenant = secure.api.tenant(approval=UNATTENDED)
    tenant.workspace(inline=CODE, labels={"team": "db"}).run.reaches("applied")
    for number in range(20):
        tenant.workspace(f"w{number}", upload=True)
    # Apart from the tests' own packages, since it needs an older httpx.
    python = [sys.executable, "-m", "uv", "tool", "run", "--from", "pytfe==1.5.0", "python", "-c", WITH_PYTFE]
    arguments = [f"https://{secure.host}", member(tenant, "viewer")[1], secure.ca_file, tenant.name]
    assert json.loads(subprocess.check_output([*python, *arguments])) == {
        "workspaces": ["app", ["team:db"], 2, 20],
        "run": ["applied", True, 2],
        "outputs": [None, "plain"],
        "other": True,
    }
