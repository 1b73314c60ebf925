"""What init must see and leave alone: the state's providers, the planned ones, and a state that lives elsewhere."""

import pytest

from tests.support.hosts import provider_package
from tests.support.modules import GREETING
from tests.support.tiers import further
from tests.support.waiting import eventually

PET = 'resource "random_pet" "name" {}\n'
TOFU, TERRAFORM = {"tofuVersion": "1.11"}, {"terraformVersion": "1.15"}


def from_source(address):
    return f'terraform {{\n required_providers {{ random = {{ source = "{address}" }} }}\n}}\n{PET}'


def apply_in_a_second_runner(server, run):
    run.reaches("needs_approval")
    eventually(lambda: not server.runners_of(run))
    return run.apply()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TERRAFORM, TOFU),
        further(TOFU, TERRAFORM),
        further({"terraformVersion": "1.5.7"}, {"terraformVersion": "1.5.7"}),
        further({"tofuVersion": "1.9"}, {"tofuVersion": "1.9"}),
    ],
    ids=["to-tofu", "to-terraform", "terraform-1.5", "tofu-1.9"],
)
def test_a_provider_that_only_the_state_needs(connected, before, after):
    workspace = connected.api.tenant().workspace(inline=GREETING + PET, runner={"holdSeconds": 0}, **before)
    workspace.run.apply()

    workspace.patch(inline=GREETING, **dict.fromkeys(before) | after)

    summary = apply_in_a_second_runner(connected, workspace.run)["summary"]
    assert (summary["add"], summary["destroy"]) == (0, 1)
    assert workspace.resources() == ["greeting"]


def test_a_destroy_finds_the_provider_of_a_resource_that_left_the_code(tenant):
    workspace = tenant.workspace(inline=GREETING + PET, autoPlan=False)
    workspace.queue().reaches("applied")
    workspace.patch(inline=GREETING)

    assert workspace.queue(destroy=True).reaches("applied")["summary"]["destroy"] == 2


@pytest.mark.parametrize("engine", [TOFU, further(TERRAFORM)], ids=["tofu", "terraform"])
def test_an_upgrade_option_leaves_later_phases_with_the_planned_provider(connected, host, engine):
    address = f"{next(iter(engine)).lower()}/random"
    host.add_provider(address, "1.0.0", provider_package("random"))
    tenant = connected.api.tenant()
    workspace = tenant.workspace(
        inline=from_source(address),
        variables=[{"key": "TF_CLI_ARGS_init", "value": "-upgrade", "environmentVariable": True}],
        runner={"holdSeconds": 0},
        deletionPolicy="destroy",
        **engine,
    )
    run = workspace.run
    run.reaches("needs_approval")
    host.add_provider(address, "2.0.0", provider_package("random"))
    for listing in connected.data.glob("mirror/lists/*"):
        listing.unlink()

    apply_in_a_second_runner(connected, run)
    assert (f"{address} v1.0.0" in run.log().partition("second runner")[2], "v2.0.0" in run.log()) == (True, False)

    workspace.api.call("POST", f"{workspace.path}drift/check/")
    eventually(lambda: workspace.condition("Drifted"), lambda condition: condition["status"] == "False")

    workspace.delete()
    deletion = eventually(lambda: workspace.run, lambda latest: latest.id != run.id)
    deletion.reaches("needs_approval")
    assert (f"{address} v1.0.0" in deletion.log(), "v2.0.0" in deletion.log()) == (True, False)


def test_a_wrapped_module_whose_source_depends_on_a_const_variable(tenant, host):
    chooser = 'variable "size" {\n type = string\n const = true\n}\nmodule "inner" { source = "./${var.size}" }'
    repository = host.repository("const", {"main.tf": chooser, "small/main.tf": GREETING})

    workspace = tenant.workspace(
        module={"source": f"git::{repository.url}"}, variables=[{"key": "size", "value": "small"}], **TERRAFORM
    )

    assert workspace.run.reaches("applied")["summary"]["add"] == 1


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ('cloud {{\n hostname = "{}"\n organization = "acme"\n workspaces {{ name = "app" }}\n}}', "`cloud` block"),
        further(
            'backend "remote" {{\n hostname = "{}"\n organization = "acme"\n workspaces {{ name = "app" }}\n}}',
            "`remote` backend",
        ),
        ('backend "http" {{ address = "not-{}" }}', ""),
    ],
    ids=["cloud", "remote", "http"],
)
def test_a_plan_from_nothing_waits_once_the_code_has_had_a_backend(tenant, host, settings, named):
    workspace = tenant.workspace(inline=f"terraform {{\n{settings.format(host.host)}\n}}\n{GREETING}")
    message = workspace.run.reaches("failed")["message"]
    assert ("`terrace state push" in message and f"remove the {named}" in message) == bool(named)

    workspace.patch(inline=GREETING)
    assert "which may hold the real one" in workspace.run.reaches("needs_approval")["statusMessage"]
    workspace.run.do("reject")
    workspace.queue().apply()

    workspace.set("name", "again")
    workspace.run.reaches("applied")


def test_an_edit_that_only_the_state_records_is_explained(connected):
    code = 'resource "terraform_data" "a" {{}}\nresource "terraform_data" "b" {{ depends_on = [{}] }}'
    workspace = connected.api.tenant().workspace(inline=code.format(""))
    workspace.run.apply()

    workspace.patch(inline=code.format("terraform_data.a"))

    for run, status in ((workspace.run, "needs_approval"), (workspace.queue(planOnly=True), "planned")):
        run.reaches(status)
        (warning,) = run.read("diagnostics/")["results"]
        assert (warning["summary"], warning["detail"][-16:]) == ("This plan changes only the state", "terraform_data.b")
