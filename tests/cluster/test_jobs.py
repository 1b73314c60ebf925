"""Runs as real Jobs."""

import json

from tests.support.api import UNATTENDED
from tests.support.kubernetes import injected_container
from tests.support.modules import GREETING, running, waiting_for
from tests.support.waiting import eventually

# Every authenticated client may ask what it is allowed to do.
ABOUT_ITSELF = {"selfsubjectreviews", "selfsubjectaccessreviews", "selfsubjectrulesreviews"}
ASK_THE_API = """
import os, ssl, sys, urllib.error, urllib.request
folder = "/var/run/secrets/kubernetes.io/serviceaccount"
for token in (f"{folder}/token", "/var/run/terrace/token"):
    request = urllib.request.Request(f"https://{os.environ['KUBERNETES_SERVICE_HOST']}{sys.argv[1]}")
    request.add_header("Authorization", f"Bearer {open(token).read()}")
    try:
        print(urllib.request.urlopen(request, context=ssl.create_default_context(cafile=f"{folder}/ca.crt")).status)
    except urllib.error.HTTPError as error:
        print(error.code)
"""


def test_a_pod_in_another_namespace_reads_the_output(api, kubectl):
    shop = kubectl.namespace()
    tenant = api.tenant(outputNamespaces=[shop])
    workspace = tenant.workspace(
        inline=GREETING,
        variables=[{"key": "name", "value": "from-a-secret", "sensitive": True}],
        outputs=[{"key": "GREETING", "moduleOutputName": "greeting"}],
        outputNamespace=shop,
        outputName="greeting",
    )
    workspace.run.reaches("needs_approval")
    (job,) = kubectl.find("jobs", tenant.namespace)
    eventually(lambda: "WaitingForApproval" in kubectl("get", "tf", "-n", tenant.namespace))

    workspace.run.apply()

    reference = {"name": "GREETING", "valueFrom": {"secretKeyRef": {"name": "greeting", "key": "GREETING"}}}
    assert kubectl.printed_by_a_pod(shop, 'echo "$GREETING"', [reference]) == "hello from-a-secret\n"
    for condition in ("Ready", "OutputsDelivered"):
        kubectl("wait", "tf/app", "-n", tenant.namespace, f"--for=condition={condition}")
    resource = kubectl.get("tf", "app", tenant.namespace)
    assert (resource["status"]["runStatus"], resource["status"]["outputSecretNamespace"]) == ("Completed", shop)
    (pod,) = kubectl.pods_of(tenant, workspace.run)
    assert workspace.run.read("evidence/")["image"] == pod["spec"]["containers"][0]["image"]
    assert "from-a-secret" not in json.dumps([job, pod, resource])
    labels = kubectl.get("namespace", tenant.namespace)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"


def test_the_runner_has_no_right_to_any_object(api, kubectl):
    tenant = api.tenant()
    run = tenant.workspace(inline=GREETING).run
    run.reaches("needs_approval")
    (pod,) = kubectl.pods_of(tenant, run)

    account = f"system:serviceaccount:{tenant.namespace}:{pod['spec']['serviceAccountName']}"
    rules = kubectl("auth", "can-i", "--list", "--no-headers", "-n", tenant.namespace, "--as", account)
    assert {line.split(".")[0].split()[0] for line in rules.splitlines() if not line.startswith(" ")} == ABOUT_ITSELF
    secrets = f"/api/v1/namespaces/{tenant.namespace}/secrets"
    assert kubectl.run_in(pod, "python3", "-c", ASK_THE_API, secrets).split() == ["403", "401"]
    run.do("reject")


def test_a_pod_cannot_claim_another_runners_work(api, kubectl):
    tenant = api.tenant()
    runs = [tenant.workspace(name, inline=GREETING).run for name in ("one", "two")]
    for run in runs:
        run.reaches("needs_approval")
    (one,), (two,) = (kubectl.pods_of(tenant, run) for run in runs)

    others_id = two["metadata"]["labels"]["run.terraform-operator.io/runner-id"]
    claim = f"TERRACE_RUNNER_ID={others_id} python3 -m terrace_runner 2>&1 || true"

    assert kubectl.run_in(one, "sh", "-c", claim) == "The credential does not belong to that runner.\n"
    for run in runs:
        run.do("reject")


def test_a_second_job_applies_when_the_first_is_gone(api, kubectl):
    tenant = api.tenant()
    generating = [{"for": ["preplan"], "script": {"inline": "printf 'from-%s\\n' the-plan > generated"}}]
    workspace = tenant.workspace(inline=running("cat generated"), tasks=generating, allOutputs=True)
    workspace.run.reaches("needs_approval")
    kubectl("delete", "jobs", "--all", "--cascade=foreground", "-n", tenant.namespace)

    workspace.run.apply()

    assert "from-the-plan" in workspace.run.log().partition("second runner")[2]
    kubectl.holds(tenant.namespace, "app-outputs", {"done": "yes"})


def test_an_evicted_apply_saves_its_state_and_frees_the_workspace(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    workspace = tenant.workspace(inline=waiting_for("/tmp/never"))
    workspace.run.logs("at-the-gate")

    kubectl("delete", "pods", "--all", "-n", tenant.namespace)

    ended, log = workspace.run.reaches("interrupted"), workspace.run.log()
    assert ("deleted or evicted" in ended["message"], ended["leftovers"]["notInState"]) == (True, [])
    assert (log.count("Interrupt received"), "Two interrupts" in log) == (1, False)
    assert ("first" in workspace.resources(), workspace.read("lock/")) == (True, {"lock": None})
    workspace.queue().reaches("needs_approval")
    workspace.run.do("reject")


def test_long_names_that_differ_at_the_end_both_run(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    names = ["x" * 199 + end for end in "ab"]
    for name in names:
        tenant.workspace(name, inline=GREETING, allOutputs=True, variables=[{"key": "name", "value": name[-1]}])

    for name in names:
        kubectl.holds(tenant.namespace, f"{name}-outputs", {"greeting": f"hello {name[-1]}"})


def test_an_injected_container_that_never_exits_goes_with_the_run(api, kubectl):
    home = kubectl.namespace()
    # As the first process of its container, it ignores even the signal to end.
    sidecar = injected_container("sidecar", "object.spec.containers[0].image", 'command: ["sleep", "999"]')
    patch = f'[JSONPatch{{op: "add", path: "/spec/containers/-", value: {sidecar}}}]'
    with kubectl.injecting(home, patch, "sidecar"):
        run = api.tenant(runNamespaces=[home]).workspace(inline=GREETING).run
        run.reaches("needs_approval")
    assert len(kubectl.find("pods", home)[0]["spec"]["containers"]) == 2

    run.apply()

    eventually(lambda: not kubectl.find("pods", home))
