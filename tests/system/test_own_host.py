"""What the real engines get from Terrace's own host in a run: other workspaces' outputs, and private modules."""

import json

import pytest

from tests.support.api import UNATTENDED
from tests.support.registry import NETWORK
from tests.support.tiers import further
from tests.support.waiting import eventually

ENGINES = [{"tofuVersion": "1.11"}, further({"terraformVersion": "1.5.7"}), further({"terraformVersion": "1.15"})]
# A mistake must not reach the real localterraform.com.
OFFLINE = [{"name": "HTTPS_PROXY", "value": "http://127.0.0.1:1"}]
PRODUCER = """
variable "name" { default = "first" }
resource "terraform_data" "it" { input = "hidden-of-a-resource" }
output "net" { value = { name = var.name, size = 12345678901234567890123 } }
output "login" {
  value     = { password = "hidden-of-a-password", pin = "hunter" }
  sensitive = true
}
"""
READER = """
resource "terraform_data" "first" {{}}
{now}
{later}
module "own" {{
  source  = "{here}/{tenant}/network/aws"
  version = "~> 1.0"
  cidr    = data.terraform_remote_state.now.outputs.net.name
}}
module "shared" {{
  source = "localterraform.com/{platform}/network/aws"
  cidr   = data.terraform_remote_state.later.outputs.net.size
}}
resource "terraform_data" "copy" {{ input = data.terraform_remote_state.now.outputs.login }}
output "ids" {{ value = [module.own.id, module.shared.id] }}
output "copy" {{ value = data.terraform_remote_state.now.outputs.login.password }}
"""


def reading(label, host, tenant, more=""):
    config = json.dumps({"hostname": host, "organization": tenant.name, "workspaces": {"name": "net"}})
    return f'data "terraform_remote_state" "{label}" {{\n backend = "remote"\n config = {config}\n {more}\n}}\n'


def publish(tenant, shared_with=()):
    path = f"{tenant.path}modules/network/aws/"
    tenant.api.http.put(f"{path}1.2.0/", content=NETWORK).raise_for_status()
    tenant.api.call("PATCH", path, {"sharedWith": list(shared_with)})


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_outputs_and_modules_reach_a_plan_and_a_second_runners_apply(connected, tenant, engine):
    platform, here = connected.api.tenant(), f"127.0.0.1:{connected.port}"
    publish(tenant)
    publish(platform, [tenant.name])
    producer = tenant.workspace("net", inline=PRODUCER)
    producer.run.reaches("applied")
    code = READER.format(
        now=reading("now", here, tenant),
        later=reading("later", "localterraform.com", tenant, "depends_on = [terraform_data.first]"),
        here=here,
        tenant=tenant.name,
        platform=platform.name,
    )
    reader = tenant.workspace(inline=code, env=OFFLINE, approval={"required": 1}, runner={"holdSeconds": 0}, **engine)
    stale = reader.run
    stale.reaches("needs_approval")

    producer.set("name", "second")
    run = eventually(lambda: reader.run, lambda latest: latest.id != stale.id)
    run.reaches("needs_approval")
    eventually(lambda: not connected.runners_of(run))
    run.apply()

    assert stale.read()["status"] == "superseded"
    assert reader.outputs() == {"ids": ["net-second", "net-12345678901234567890123"], "copy": "hidden-of-a-password"}
    shown = run.log() + json.dumps([run.read("plan/"), reader.read("outputs/")])
    assert ("terraform_data.copy" in shown, "hidden-of" in shown, "hunter" in shown) == (True, False, False)


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_a_module_source_installs_beside_a_cli_configuration_of_ones_own(connected, tenant, engine, tmp_path):
    publish(tenant)

    (tmp_path / "own.tfrc").write_text('credentials "localhost:1" { token = "t" }')
    workspace = tenant.workspace(
        module={"source": f"localterraform.com/{tenant.name}/network/aws", "version": "1.2.0"},
        variables=[{"key": "cidr", "value": "wrapped"}],
        env=[*OFFLINE, {"name": "TF_CLI_CONFIG_FILE", "value": str(tmp_path / "own.tfrc")}],
        **engine,
    )
    workspace.run.reaches("applied")
    assert workspace.outputs() == {"id": "net-wrapped"}
    (used,) = eventually(lambda: tenant.api.get(f"inventory/modules/?tenant={tenant.name}")["results"])
    assert (used["source"], used["version"]) == (f"127.0.0.1:{connected.port}/{tenant.name}/network/aws", "1.2.0")


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_nothing_comes_from_another_tenant(connected, tenant, engine):
    other = connected.api.tenant(approval=UNATTENDED)
    publish(other, ["someone-else"])
    other.workspace("net", inline=PRODUCER, autoPlan=False)
    tenant.workspace("net", inline=PRODUCER, autoPlan=False)
    call = f'module "m" {{\n source = "localterraform.com/{other.name}/network/aws"\n cidr = "c"\n}}'
    cases = {
        "it is not shared with you": call,
        "does not exist or is not shared with this tenant": reading("it", "localterraform.com", other),
        "net has no state yet": reading("it", "localterraform.com", tenant),
    }
    runs = [tenant.workspace(f"w{n}", inline=code, env=OFFLINE, **engine).run for n, code in enumerate(cases.values())]
    for reason, run in zip(cases, runs, strict=True):
        run.reaches("failed")
        assert reason in " ".join(run.log().split())
