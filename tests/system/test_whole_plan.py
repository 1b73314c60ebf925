"""Everything that the real engines would do has a row, a reason and a count."""

import hashlib

import pytest

from tests.support.api import Run, signed_in_client
from tests.support.hosts import provider_package
from tests.support.tiers import further
from tests.support.waiting import eventually

TERRAFORM = {"terraformVersion": "1.15"}
both_engines = pytest.mark.parametrize("engine", [{}, further(TERRAFORM)], ids=["tofu", "terraform"])
BEFORE = """
variable "where" {
  type    = object({ region = string })
  default = { region = "eu" }
}
resource "terraform_data" "flag" { input = { flag = 1 } }
resource "terraform_data" "optional" { triggers_replace = var.where }
resource "terraform_data" "retyped" { triggers_replace = tolist(["a", "b"]) }
resource "terraform_data" "ranges" { input = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"] }
resource "terraform_data" "still" {}
resource "terraform_data" "follower" {
  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.still, terraform_data.flag.input]
  }
}
"""
AFTER = (
    BEFORE.replace("flag = 1", "flag = true")
    .replace("region = string", "region = string, zone = optional(string)")
    .replace("tolist", "toset")
    .replace('["10.', '["0.0.0.0/0", "10.')
)


def rows_of(run):
    return {row["address"].removeprefix("terraform_data."): row for row in run.read("plan/")["resources"]}


def known(row):
    return [
        (item["path"], item["before"], item["after"], item["note"], item["forcesReplacement"])
        for item in row["attributes"]
        if not item["unknown"]
    ]


def page(server, path):
    with signed_in_client(server.url, server.password) as browser:
        return " ".join(browser.get(f"/{path}").raise_for_status().text.split())


@both_engines
def test_each_difference_has_a_row_and_each_replacement_a_reason(connected, tenant, engine):
    workspace = tenant.workspace(inline=BEFORE, **engine)
    workspace.run.reaches("applied")
    workspace.patch(inline=AFTER)
    workspace.run.reaches("applied")

    rows = rows_of(workspace.run)
    assert known(rows["flag"]) == [("input.flag", "1", "true", None, False)]
    assert known(rows["optional"]) == [("triggers_replace.zone", None, None, "added", True)]
    assert known(rows["retyped"]) == [("triggers_replace", '["a", "b"]', '["a", "b"]', "type", True)]
    assert known(rows["ranges"]) == [("input[0]", None, '"0.0.0.0/0"', "added", False)]
    assert (rows["follower"]["triggers"], rows["follower"]["createBeforeDestroy"]) == (
        ["terraform_data.flag.input"],
        True,
    )
    for path in ("", "evidence/"):
        shown = page(connected, workspace.run.path + path)
        assert "replace_triggered_by <code>terraform_data.flag.input</code>" in shown
        assert "the new one is created first" in shown
        assert shown.index("terraform_data.retyped") < shown.index("terraform_data.ranges")


def test_each_invocation_of_an_action_has_a_row(tenant, host):
    host.add_provider("actions/local", "2.8.0", provider_package("local", "2.8.0"))
    inline = """
    terraform {
      required_providers { local = { source = "actions/local" } }
    }
    action "local_command" "say" {
      config {
        command   = "echo"
        arguments = ["hello"]
        stdin     = sensitive("a secret input")
      }
    }
    resource "terraform_data" "a" {
      lifecycle {
        action_trigger {
          events  = [after_create]
          actions = [action.local_command.say]
        }
      }
    }
    """
    workspace = tenant.workspace(inline=inline, **TERRAFORM)
    assert workspace.run.reaches("applied")["statusMessage"] == "Applied: 1 added, 0 changed, 0 destroyed, 1 invoked."
    row = rows_of(workspace.run)["action.local_command.say"]
    assert (row["action"], row["triggers"]) == ("invoke", ["after_create of terraform_data.a"])
    assert {item["path"]: item["after"] for item in row["attributes"]} == {
        "arguments[0]": '"hello"',
        "command": '"echo"',
        "stdin": None,
    }

    option = {"key": "TF_CLI_ARGS_plan", "value": "-invoke=action.local_command.say", "environmentVariable": True}
    run = workspace.queue(variables=[option])
    assert run.reaches("applied")["summary"]["invoke"] == 1
    assert [(row["action"], row["reason"]) for row in rows_of(run).values()] == [("invoke", "invoke_by_request")]


@both_engines
def test_imports_moves_and_forgetting_are_counted_and_forgetting_waits(connected, engine):
    tenant = connected.api.tenant(approval={"required": 0, "requiredToDestroy": 1})
    workspace = tenant.workspace(
        inline='resource "terraform_data" "old" {}\nresource "terraform_data" "left" { input = "stays" }', **engine
    )
    workspace.run.reaches("applied")
    workspace.patch(
        inline="""
        resource "terraform_data" "new" {}
        moved {
          from = terraform_data.old
          to   = terraform_data.new
        }
        resource "terraform_data" "found" {}
        import {
          to = terraform_data.found
          id = "found-id"
        }
        removed {
          from = terraform_data.left
          lifecycle { destroy = false }
        }
        """
    )

    waiting = workspace.run.reaches("needs_approval")
    counts = {name: count for name, count in waiting["summary"].items() if count}
    assert (counts, rows_of(workspace.run)["left"]["attributes"]) == ({"import": 1, "move": 1, "forget": 1}, [])
    assert waiting["statusMessage"].endswith("because the plan takes resources out of the state.")
    assert workspace.read()["status"]["summary"] == waiting["summary"]
    for path in ("inbox/", tenant.path, f"{workspace.path}runs/"):
        assert all(f"1 to {word}" in page(connected, path) for word in counts), path
    assert workspace.run.apply()["statusMessage"].endswith("0 destroyed, 1 imported, 1 moved, 1 forgotten.")
    shown = page(connected, f"{workspace.run.path}evidence/")
    assert "moved from <code>terraform_data.old</code>" in shown
    assert "imports <code>found-id</code>" in shown


@pytest.mark.parametrize("hold_seconds", [600, 0], ids=["first runner", "second runner"])
def test_a_script_runs_as_it_was_when_the_plan_was_made(connected, host, hold_seconds):
    path, approved = f"/scripts/before-{hold_seconds}.sh", b"echo the approved text\n"
    host.files[path] = approved
    workspace = connected.api.tenant().workspace(
        inline='resource "terraform_data" "a" {}',
        tasks=[{"for": ["preapply"], "script": {"url": host.url + path}}],
        runner={"holdSeconds": hold_seconds},
    )
    run, digest = workspace.run, hashlib.sha256(approved).hexdigest()
    run.reaches("needs_approval")
    assert digest in page(connected, run.path)
    eventually(lambda: hold_seconds or not connected.runners_of(run))
    host.files[path] = b"echo another text\n"

    run.apply()

    assert ("the approved text" in run.log(), "another text" in run.log()) == (True, False)
    assert [script["sha256"] for script in run.read("evidence/")["scripts"]] == [digest]


def test_the_evidence_has_the_versions_of_providers_and_modules(tenant, host):
    host.add_module("versions/words/any", {"1.2.3": {"main.tf": 'resource "random_id" "a" { byte_length = 2 }'}})
    repository = host.repository("versions", {"main.tf": 'output "a" { value = 1 }'})
    tenant.credential("git", host=host.host, token=host.token)
    tenant.credential("registry", host=host.host, registryToken=host.token)
    inline = f"""
    module "words" {{
      source  = "{host.host}/versions/words/any"
      version = "~> 1.0"
    }}
    module "cloned" {{ source = "git::{repository.url}" }}
    """
    workspace = tenant.workspace(inline=inline)
    workspace.run.reaches("applied")

    evidence = workspace.run.read("evidence/")
    assert evidence["providers"] == [{"source": "registry.opentofu.org/hashicorp/random", "version": "3.7.2"}]
    assert {item["name"]: item["version"] for item in evidence["modules"]} == {
        "cloned": repository.head,
        "words": "1.2.3",
    }


@pytest.mark.parametrize("engine", [{}, further(TERRAFORM)], ids=["tofu", "terraform"])
def test_a_failing_check_block_shows_on_the_workspace_and_in_the_fleet(connected, tenant, tmp_path, engine):
    (alive := tmp_path / "alive").touch()
    inline = f"""
    resource "terraform_data" "a" {{}}
    check "health" {{
      assert {{
        condition     = fileexists("{alive}") && terraform_data.a.id != ""
        error_message = "The service does not answer."
      }}
    }}
    """
    workspace = tenant.workspace(inline=inline, **engine)
    workspace.run.reaches("applied")

    def check():
        Run(tenant.api, tenant.api.call("POST", f"{workspace.path}drift/check/", {})["id"]).reaches("planned")
        return workspace.read()["status"]["drift"]

    alive.unlink()
    found = check()
    assert (found["result"], found["failedChecks"]) == (
        "unhealthy",
        [{"address": "check.health", "message": "The service does not answer."}],
    )
    assert "<code>check.health</code> The service does not answer." in page(connected, workspace.path)
    assert "a check block fails" in page(connected, f"{tenant.path}?only=unhealthy")
    alive.touch()
    assert check()["result"] == "clean"
