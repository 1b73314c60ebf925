"""What only the apply gets is nowhere in the pod of any plan."""

import json

from tests.support.api import Run
from tests.support.tasks import script
from tests.support.waiting import eventually

# With brackets, so that the search does not find itself.
SEARCH = """
pattern='mark[e]r-[a-z]*-[a-z]*'
{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rhao "$pattern" /terrace /tmp /run/; } 2>/dev/null |
  grep -ao "$pattern" | sort -u | cut -d- -f2,3 | xargs echo "$TFO_TASK finds:"
"""
CODE = 'resource "terraform_data" "x" {}\noutput "a" { value = 1 }'


def test_an_applys_credentials_are_only_in_its_own_pod(api, kubectl):
    tenant = api.tenant()
    eventually(lambda: kubectl.get("serviceaccount", "terrace-runner", tenant.namespace))
    phases = {"plan": "reader", "apply": "writer"}
    kubectl.create(
        "Secret", "cloud", tenant.namespace, stringData={it: f"marker-secret-{it}" for it in phases.values()}
    )
    origins = [
        {"key": key, "credential": True, "phase": phase, **origin}
        for phase, role in phases.items()
        for key, origin in [
            ("STORED", {"value": f"marker-stored-{role}"}),
            ("FROM_SECRET", {"valueFrom": {"secretKeyRef": {"name": "cloud", "key": role}}}),
        ]
    ]
    tenant.variable_set("cloud", workspaces="app", variables=origins)
    workspace = tenant.workspace(inline=CODE, variableSets=["cloud"], tasks=[script(["postplan", "preapply"], SEARCH)])
    run = workspace.run

    run.reaches("needs_approval")
    eventually(lambda: [pod["status"]["phase"] for pod in kubectl.pods_of(tenant, run)] in ([], ["Succeeded"]))
    jobs = kubectl.jobs_of(tenant, run)
    run.apply()
    assert "preapply finds: secret-writer stored-writer\n" in run.log()
    assert len(kubectl.jobs_of(tenant, run)) == 2

    plan, check = workspace.queue(planOnly=True), api.call("POST", f"{workspace.path}drift/check/")
    for each in (run, plan, Run(api, check["id"])):
        each.settles()
        assert "postplan finds: secret-reader stored-reader\n" in each.log()
        jobs += [] if each is run else kubectl.jobs_of(tenant, each)
    assert len(jobs) > 1
    assert "writer" not in json.dumps(jobs)
