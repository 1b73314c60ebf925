"""Dependencies, deletion and loops with the real engine."""

import json

import pytest

from tests.support.api import UNATTENDED
from tests.support.modules import GREETING
from tests.support.waiting import eventually

UPSTREAM = r"""
output "text" { value = "a \"$${x}\" %%{y} \\ 007\n" }
output "exact" { value = 0.12345678901234567890123456789 }
output "nested" { value = { "a b" = ["$${x}", true, null], n = 1 } }
output "secret" {
  value     = { password = lower("MARKER-PASSWORD") }
  sensitive = true
}
"""
FIFTY_RESYNCS = """
from terrace.runs import tasks
from terrace.tenants.models import Tenant
for _ in range(50):
    tasks.resync_runs()
    tasks.dispatch_runs(Tenant.objects.get(name="{tenant}").id)
"""
KEYS = ["text", "exact", "nested", "secret"]


def recording(name, file):
    """Writes its name to the file when it is destroyed."""
    return f"""
variable "word" {{ default = "{name}" }}
resource "terraform_data" "{name}" {{
  input = var.word
  provisioner "local-exec" {{
    when    = destroy
    command = "echo {name}-${{self.input}} >> {file}"
  }}
}}
output "word" {{ value = "from-{name}" }}
"""


def test_an_output_arrives_with_its_type_and_sensitivity(terrace):
    tenant = terrace.api.tenant(approval=UNATTENDED)
    inline = "".join(f'variable "{key}" {{}}\noutput "{key}" {{ value = var.{key} }}\n' for key in KEYS)
    links = [{"key": key, "value": "", "dependencyRef": {"name": "net", "key": key}} for key in KEYS]
    app = tenant.workspace(inline=inline, variables=links)
    app.run.reaches("waiting_for_dependency")

    net = tenant.workspace("net", inline=UPSTREAM)

    app.run.reaches("applied")
    theirs, ours = (terrace.api.http.get(f"{item.path}outputs/?reveal=true").text for item in (net, app))
    assert ours == theirs
    assert "0.12345678901234567890123456789" in ours
    assert app.run.read("variables/")["text"]["source"] == "dependency:net"
    assert "marker" not in json.dumps([app.run.log(), app.run.read("plan/"), app.run.read("variables/")])
    assert b"marker-password" not in terrace.database_files


def test_two_workspaces_whose_branch_is_gone_are_destroyed_in_order(terrace, repository, tmp_path):
    tenant, destroyed = terrace.api.tenant(approval=UNATTENDED), tmp_path / "destroyed"
    repository.commit({"README": "Only words"})
    repository.git("checkout", "--quiet", "-b", "feature")
    repository.commit({f"{name}/main.tf": recording(name, destroyed) for name in "ab"})
    links = {"a": [], "b": [{"key": "word", "dependencyRef": {"name": "a", "key": "word"}}]}
    source = {"url": repository.url, "ref": "feature"}
    a, b = (
        tenant.workspace(name, git={**source, "path": name}, variables=links[name], deletionPolicy="destroy")
        for name in "ab"
    )
    b.run.reaches("applied")
    repository.git("checkout", "--quiet", "main")
    repository.git("branch", "-D", "feature")
    repository.git("reflog", "expire", "--expire=now", "--all")
    repository.git("gc", "--quiet", "--prune=now")

    a.delete()
    last = a.run
    last.reaches("waiting_for_dependency")
    b.delete()

    last.reaches("applied")
    assert destroyed.read_text().split() == ["b-from-a", "a-a"]
    assert tenant.read("workspaces/")["results"] == []
    tenant.delete()


@pytest.mark.slow
def test_nothing_loops(terrace):
    tenant = terrace.api.tenant(approval=UNATTENDED)
    clock = (
        'resource "terraform_data" "now" { input = timestamp() }\noutput "now" { value = terraform_data.now.output }'
    )
    workspaces = [
        tenant.workspace("clock", inline=clock),
        tenant.workspace(
            inline=GREETING, variables=[{"key": "name", "dependencyRef": {"name": "clock", "key": "now"}}]
        ),
        tenant.workspace("broken", inline='output "x" { value = var.undeclared }', retryLimit=1),
    ]

    def statuses():
        return [[run["status"] for run in workspace.runs()] for workspace in workspaces]

    settled = eventually(statuses, lambda seen: seen == [["applied"], ["applied"], ["failed", "failed"]])

    terrace.manage("shell", "--no-imports", "-c", FIFTY_RESYNCS.format(tenant=tenant.name))
    assert statuses() == settled


SHARING = """
variable "vpc" { default = "vpc-1" }
output "vpc" { value = var.vpc }
output "zone" { value = "zone-a" }
output "password" {
  value     = lower("HIDDEN-PASSWORD")
  sensitive = true
}
"""
CONSUMING = """
variable "vpc" {}
data "terraform_remote_state" "net" {
  backend = "remote"
  config  = { hostname = "localterraform.com", organization = "PRODUCER", workspaces = { name = "net" } }
}
resource "terraform_data" "zonal" { count = can(data.terraform_remote_state.net.outputs.zone) ? 1 : 0 }
output "got" { value = [var.vpc, data.terraform_remote_state.net.outputs] }
"""


def test_shared_outputs_reach_another_tenant_and_their_end_destroys_nothing(terrace):
    producer, consumer = terrace.api.tenant(), terrace.api.tenant(approval=UNATTENDED)
    link = {"key": "vpc", "dependencyRef": {"tenant": producer.name, "name": "net", "key": "vpc"}}
    # A mistake must not reach the real localterraform.com.
    offline = [{"name": "HTTPS_PROXY", "value": "http://127.0.0.1:1"}]
    app = consumer.workspace(inline=CONSUMING.replace("PRODUCER", producer.name), variables=[link], env=offline)
    app.run.reaches("waiting_for_dependency")

    net = producer.workspace("net", inline=SHARING, shareOutputs=[{"tenants": [consumer.name]}])
    net.run.reaches("needs_approval")
    ahead = net.run.read("downstream/")
    assert ahead["shares"] == [{"tenant": consumer.name, "outputs": ["vpc", "zone"], "withdrawn": []}]
    assert [(item["name"], item["outputs"]) for item in ahead["workspaces"]] == [("app", ["vpc"])]
    net.run.apply()
    app.run.reaches("applied")
    assert app.outputs()["got"] == ["vpc-1", {"vpc": "vpc-1", "zone": "zone-a"}]
    assert app.run.read("variables/")["vpc"]["source"] == f"dependency:{producer.name}/net"

    def next_run(**spec):
        count = len(app.runs())
        net.patch(**spec)
        eventually(lambda: len(app.runs()) > count)
        return app.run

    narrowed = next_run(shareOutputs=[{"tenants": [consumer.name], "keys": ["vpc"]}])
    narrowed.reaches("needs_approval")
    assert "no longer shares zone" in narrowed.read()["statusMessage"]
    ended = next_run(shareOutputs=[])
    ended.reaches("failed")
    assert "is not shared with this tenant" in ended.read()["statusMessage"]
    assert narrowed.read()["status"] == "superseded"
    assert "zonal" in app.resources()
