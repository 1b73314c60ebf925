"""Code that names this Terrace in a `cloud` block or a `remote` backend."""

import json

import pytest

from tests.support.modules import state_file
from tests.support.registry import packed
from tests.support.tiers import further
from tests.support.waiting import eventually

NAMED = (
    'resource "terraform_data" "it" { input = terraform.workspace }\noutput "name" { value = terraform.workspace }\n'
)
ENGINES = [{"tofuVersion": "1.11"}, further({"terraformVersion": "1.5.7"}), further({"terraformVersion": "1.15"})]
APPLY_ONLY = {"key": "KEY", "value": "only-to-apply", "environmentVariable": True, "credential": True, "phase": "apply"}
# A mistake must not reach the engines' default host.
OFFLINE = {"key": "HTTPS_PROXY", "value": "http://127.0.0.1:1", "environmentVariable": True}


def block(host, kind="cloud"):
    hostname = f'hostname = "{host}"' if host else ""
    return f'terraform {{\n {kind} {{\n {hostname}\n organization = "o"\n workspaces {{ name = "app" }}\n }}\n}}\n'


@pytest.fixture
def here(connected):
    return f"127.0.0.1:{connected.port}"


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_it_is_set_aside_in_every_kind_of_runner(tenant, here, engine):
    remote = {"backend": {"remote": {"hostname": here, "organization": "o", "workspaces": {"prefix": "a"}}}}
    files = [
        {"path": "zzzz_override.tf.json", "content": json.dumps({"terraform": remote})},
        {"path": "zzz_terrace_workspace_override.tofu", "content": block(here)},
    ]
    workspace = tenant.workspace(
        inline=block(here) + NAMED, files=files, variables=[APPLY_ONLY, OFFLINE], deletionPolicy="destroy", **engine
    )
    first = workspace.run
    first.reaches("applied")
    assert "first checks the saved plan" in first.log()
    assert (workspace.outputs(), workspace.resources()) == ({"name": "app"}, ["it"])

    workspace.api.call("POST", f"{workspace.path}drift/check/")
    eventually(lambda: workspace.condition("Drifted"), lambda condition: condition["status"] == "False")

    workspace.patch(approval={"requiredToDestroy": 1})
    workspace.delete()
    deletion = eventually(lambda: workspace.run, lambda latest: latest.id != first.id)
    assert deletion.reaches("needs_approval")["summary"]["destroy"] == 1
    assert "terraform.workspace is app." in deletion.log()


def test_a_change_of_the_name_that_the_code_sees_is_not_applied_unasked(tenant, here):
    workspace = tenant.workspace(inline=block(here) + NAMED, variables=[OFFLINE])
    workspace.run.reaches("applied")

    workspace.patch(inline=NAMED)
    assert "terraform.workspace changed from app to default" in workspace.run.reaches("failed")["message"]

    workspace.patch(workspace="app")
    workspace.run.reaches("no_changes")


@pytest.mark.parametrize(
    ("name", "spec"),
    [("default", {"workspace": "default"}), ("Old_Name", {"workspace": "Old_Name", "backend": 'backend "local" {}'})],
    ids=["this-terrace", "another-host"],
)
def test_the_spec_has_the_last_word(connected, here, name, spec):
    files = [{"path": "zzzz_override.tf", "content": block("127.0.0.1:1" if "backend" in spec else here)}]
    workspace = connected.api.tenant().workspace(inline=NAMED, files=files, runner={"holdSeconds": 0}, **spec)
    workspace.run.reaches("needs_approval")
    eventually(lambda: not connected.runners_of(workspace.run))
    workspace.run.apply()
    assert workspace.outputs() == {"name": name}


def test_uploaded_code_needs_no_hostname_and_goes_on_from_a_migrated_state(tenant):
    workspace = tenant.workspace(upload=True, variables=[OFFLINE])
    http = workspace.api.http
    http.post(f"{workspace.path}state-versions/", content=state_file(resources=1)).raise_for_status()
    archive = packed({"main.tf": block("") + NAMED})
    upload = http.post(f"{workspace.path}uploads/", content=archive).raise_for_status().json()

    summary = workspace.queue(upload=upload["id"]).apply()["summary"]

    assert (summary["add"], summary["destroy"], workspace.outputs()) == (1, 1, {"name": "app"})


def test_a_hostname_that_only_the_engine_can_work_out_never_plans_from_outputs_alone(tenant, here):
    workspace = tenant.workspace(inline=NAMED, variables=[OFFLINE])
    workspace.run.reaches("applied")
    remote = block("${local.host}", 'backend "remote"').replace('"o"', f'"{tenant.name}"')

    workspace.patch(inline=f'locals {{ host = "{here}" }}\n{remote}{NAMED}')

    assert "Write its hostname as a plain string" in workspace.run.reaches("failed")["message"]
