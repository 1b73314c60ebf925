"""`Ready` after runs that the real engine makes partial, or that override the spec."""

import pytest

from tests.support.command import alone_in, command
from tests.support.modules import GREETING
from tests.support.tasks import script
from tests.support.tiers import further
from tests.support.waiting import eventually


def ready(workspace):
    found = workspace.condition("Ready")
    return found["status"], found["reason"]


def plan_options(text):
    return [{"key": "TF_CLI_ARGS_plan", "value": text, "environmentVariable": True}]


@pytest.mark.parametrize("engine", [{}, further({"terraformVersion": "1.15"})], ids=["tofu", "terraform"])
def test_a_partial_run_releases_no_dependant_however_it_was_asked_for(tenant, engine):
    workspace = tenant.workspace(inline=GREETING, **engine)
    workspace.run.reaches("applied")
    workspace.patch(autoPlan=False, variables=[{"key": "name", "value": "changed"}])
    dependant = tenant.workspace("dependant", inline=GREETING, dependsOn=[{"name": "app"}])

    for options in (
        {"refreshOnly": True},
        {"variables": plan_options("-refresh-only")},
        {"variables": plan_options("-target=terraform_data.mistyped")},
    ):
        workspace.queue(**options).reaches("no_changes")
        assert ready(workspace) == ("False", "NotApplied"), options
    eventually(dependant.run.read, lambda run: "has not applied its current inputs" in run["statusMessage"])

    workspace.queue().reaches("applied")
    dependant.run.reaches("applied")
    assert (ready(workspace), workspace.outputs()) == (("True", "Completed"), {"greeting": "hello changed"})


def test_a_plan_script_that_excludes_is_partial_and_is_not_planned_again(tenant):
    tasks = [script("plan", "tofu plan -out=tfplan -exclude=terraform_data.other")]
    workspace = tenant.workspace(inline=f'{GREETING}resource "terraform_data" "other" {{}}', tasks=tasks)

    workspace.run.reaches("applied")

    assert (ready(workspace), len(workspace.runs())) == (("False", "NotApplied"), 1)


def test_only_a_different_value_overrides(tenant):
    workspace = tenant.workspace(inline=GREETING, variables=[{"key": "name", "value": "small", "sensitive": True}])
    workspace.run.reaches("applied")

    workspace.queue(variables=[{"key": "name", "value": "HUGE"}]).reaches("applied")
    assert (ready(workspace), len(workspace.runs())) == (("False", "Overridden"), 2)
    tenant.workspace("dependant", inline=GREETING, dependsOn=[{"name": "app"}]).run.reaches("applied")

    workspace.queue(variables=[{"key": "name", "value": "small"}, {"key": "undeclared", "value": "x"}]).reaches(
        "applied"
    )
    assert ready(workspace) == ("True", "Completed")


def test_refresh_only_records_drift_and_changes_nothing(connected, tenant, tmp_path, monkeypatch):
    file = tmp_path / "note"
    workspace = tenant.workspace(inline=f'resource "local_file" "note" {{\n filename = "{file}"\n content = "a"\n}}')
    workspace.run.reaches("applied")
    file.unlink()
    alone_in(tmp_path, monkeypatch)
    monkeypatch.setenv("TERRACE_URL", connected.url)
    monkeypatch.setenv("TERRACE_TOKEN", (connected.data / "admin-token").read_text().strip())

    run = command("apply", "-refresh-only", "--no-upload", "--json", "-w", f"{tenant.name}/app").json

    assert (run["status"], run["refreshOnly"], file.exists(), workspace.resources()) == ("applied", True, False, [])


@pytest.mark.slow
def test_an_encrypted_plan_is_partial_too(tenant):
    encryption = """terraform {
      encryption {
        key_provider pbkdf2 k { passphrase = "sixteen-characters" }
        method aes_gcm m { keys = key_provider.pbkdf2.k }
        plan { method = method.aes_gcm.m }
      }
    }
    """
    workspace = tenant.workspace(inline=encryption + GREETING)
    workspace.run.reaches("applied")
    assert ready(workspace) == ("True", "Completed")
    workspace.patch(autoPlan=False, variables=[{"key": "name", "value": "changed"}])

    for option in ("-refresh-only", "-target=terraform_data.mistyped"):
        workspace.queue(variables=plan_options(option)).reaches("no_changes")
        assert ready(workspace) == ("False", "NotApplied"), option

    workspace.patch(tasks=[script("plan", "tofu plan -out=tfplan -target=terraform_data.mistyped")])
    workspace.queue().reaches("no_changes")
    assert ready(workspace) == ("False", "NotApplied")
