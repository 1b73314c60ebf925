"""One ClusterPolicySet, and every way in."""

import io
import tarfile
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.command import command, write_files
from tests.support.forges import GitHub, push
from tests.support.helm import NAMESPACE
from tests.support.hosts import WebHost
from tests.support.manifests import manifest
from tests.support.policies import NO_CREATIONS
from tests.support.tiers import setting
from tests.support.waiting import eventually

BAD = 'resource "terraform_data" "bad" {}\n'
DENIAL = "terraform_data.bad may not be created"


def archive_of(code):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("main.tf")
        entry.size = len(code)
        archive.addfile(entry, io.BytesIO(code.encode()))
    return packed.getvalue()


def test_a_cluster_policy_set_stops_a_bad_plan_from_everywhere(api, team, kubectl, tmp_path):
    write_files(tmp_path, NO_CREATIONS)
    printed = command("policy", "push", tmp_path, "--name", team.name, "--tenants", team.name, "--manifest").out
    team.apply(team.tenant(), yaml.safe_load(printed))
    team.ready("clusterpolicyset", team.name, "Accepted")
    # A tenant's set of the same name hides nothing, and one that does not compile says where.
    team.apply(manifest("PolicySet", team.name, team.home, files={"a.rego": "package"}))
    assert "a.rego, line 1" in team.ready("policyset", team.name, "Invalid")
    team.apply(
        team.terraform(
            inline=BAD, labels={"policies": "off"}, tasks=[{"for": ["postplan"], "script": {"inline": "true"}}]
        )
    )
    assert (
        DENIAL
        in eventually(
            lambda: (kubectl.get("tf", "app", team.home) or {}).get("status", {}),
            lambda it: it.get("runStatus") == "Failed",
            seconds=150,
        )["message"]
    )

    workspace = team.workspace().tenant.workspace("by-api", upload=True)
    upload = api.http.post(f"{workspace.path}uploads/", content=archive_of(BAD)).raise_for_status().json()["id"]
    runs = [
        workspace.queue(upload=upload, targets=["terraform_data.bad"]),
        workspace.queue(upload=upload, planOnly=True),
    ]
    for run in runs:
        assert DENIAL in run.reaches("failed")["statusMessage"]
    assert workspace.state_versions() == []

    copied = f"{team.name}-copy"
    api.call("POST", "policy-sets/", {"name": copied, "spec": {"files": NO_CREATIONS, "tenants": [team.name]}})
    team.ready("clusterpolicyset", copied, "Accepted")
    api.call("DELETE", f"policy-sets/{copied}/")
    kubectl("delete", "clusterpolicyset", team.name)
    api.call("GET", f"policy-sets/{team.name}/", expect=404)
    eventually(lambda: kubectl.get("clusterpolicyset", copied) is None)


@pytest.mark.alone
@pytest.mark.slow
def test_a_cluster_policy_set_fails_a_pull_request(release, team, tmp_path):
    this_machine = urlsplit(setting("git and mirror", "TERRACE_TEST_RUNNER_URL"))
    with WebHost(tmp_path, this_machine.port, name=this_machine.hostname) as host:
        team.kubectl.create("ConfigMap", team.name, NAMESPACE, data={"ca.crt": host.ca_file.read_text()})
        release.upgrade(
            outboundAllow=[this_machine.hostname], privateCA={"configMap": team.name}, settings={"gitPollSeconds": 5}
        )
        team.apply(team.tenant(), manifest("ClusterPolicySet", team.name, files=NO_CREATIONS, tenants=[team.name]))
        team.ready("clusterpolicyset", team.name, "Accepted")
        team.ready("tenant", team.name, "NamespacesReady")
        forge, tenant = GitHub(host, {"main.tf": 'output "a" { value = 1 }'}), team.workspace().tenant
        tenant.credential("git", **forge.credential)
        workspace = tenant.workspace(git={"url": forge.repository.url, "pullRequests": True})
        workspace.run.reaches("applied")
        forge.propose(head := push(forge.repository, {"bad.tf": BAD}, "change"))
        eventually(lambda: forge.state(head, "app"), lambda state: state == "failure", seconds=150)
        assert DENIAL in workspace.run.reaches("failed")["statusMessage"]
    release.upgrade()
