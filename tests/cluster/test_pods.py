"""What a workspace can ask of its pods, and what happens when a pod cannot run."""

import json
import re

import pytest
import yaml

from tests.support.api import UNATTENDED, Workspace
from tests.support.local import ROOT
from tests.support.modules import GREETING, filling_the_disk, waiting_for
from tests.support.tasks import script, steps_of
from tests.support.vault import Vault
from tests.support.waiting import eventually
from tests.support.workload import CLOUDS, ROLE

BUSYBOX = "docker.io/library/busybox:stable"
TEMPLATE = '{{- with secret "a/b" -}}\n\t"é" $(HOME) ${x}\n{{- end }}\n'
ASK_VAULT_WHO = """#!/usr/bin/env python3
import json, os, urllib.request
token = os.environ["VAULT_TOKEN"]
url = os.environ["VAULT_ADDR"] + "/v1/auth/token/lookup-self"
request = urllib.request.Request(url, headers={"X-Vault-Token": token})
print("Vault knows", token, "as", json.load(urllib.request.urlopen(request))["data"]["meta"]["service_account_name"])
"""


def test_a_run_reads_what_a_vault_agent_wrote(api, kubectl):
    home = kubectl.namespace()
    tenant = api.tenant(runNamespaces=[home], approval=UNATTENDED)
    with Vault(kubectl) as vault, vault.injector(home):
        vault.set_up(client=home, username="shop-owner", password="marker-from-vault")
        example = (ROOT / "examples" / "vault.yaml").read_text()
        manifest = yaml.safe_load(example.replace("http://vault.vault.svc:8200", vault.url))
        manifest["spec"]["tasks"] = [script("postplan", ASK_VAULT_WHO)]

        kubectl("apply", "-n", home, "-f", "-", stdin=json.dumps(manifest))

        eventually(lambda: tenant.read("workspaces/")["results"])
        run = Workspace(tenant, "with-vault").run
        run.reaches("applied")
        kubectl.holds(home, "with-vault-outputs", {"login": "shop-owner:marker-from-vault"})
        assert "Vault knows (sensitive value) as terrace-runner\n" in run.log()
        assert "marker-from-vault" not in run.log() + json.dumps([run.read("variables/"), run.read("plan/")])
        eventually(lambda: not kubectl.find("pods", home))


def test_both_pods_of_a_run_are_as_the_workspace_asks(api, kubectl):
    role = {"example.com/role": "deployer"}
    tenant = api.tenant(
        allowedImages=["docker.io/library/busybox:*"],
        serviceAccounts=[{"name": "deployer", "annotations": role, "workspaces": "terrace-*:a*"}],
        quota={"pods": 10, "requests.cpu": "2.5"},
    )
    home = tenant.namespace
    eventually(lambda: kubectl.get("resourcequota", "terrace", home))
    kubectl.create("Secret", "cloud", home, stringData={"KEY": "marker-of-a-secret", "REGION": "from-a-secret"})
    kubectl.create(
        "ConfigMap",
        "hooks",
        home,
        data={"check": 'echo "$CLOUD_KEY $CLOUD_REGION $WHERE $(cat /etc/hooks/note)"', "note": "mounted"},
    )
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]}
    placed = {
        "serviceAccountName": "deployer",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": in_zone}},
    }
    toleration = {"key": "dedicated", "operator": "Exists"}
    env = [
        {"name": "CLOUD_REGION", "value": "north"},
        {"name": "WHERE", "value": "$(CLOUD_REGION)-1"},
        {"name": "PYTHONPATH", "value": "/nowhere"},
    ]
    env_from = [{"secretRef": {"name": "cloud"}, "prefix": "CLOUD_"}]
    resources = {"requests": {"cpu": "20m"}, "limits": {"memory": "1Gi"}}
    hands_over = """
        printf 'from %s' "$(readlink /bin/sh | xargs basename)" >name.txt
        echo "TICKET=$QUOTED" >>"$TERRACE_ENV"
        test ! -e /var/run/terrace/token
    """
    from_map = {"configMapKeyRef": {"name": "hooks", "key": "check"}}
    workspace = tenant.workspace(
        inline='output "name" { value = file("name.txt") }',
        runnerAnnotations={"example.com/template": TEMPLATE},
        runnerLabels={"team": "shop"},
        env=env,
        envFrom=env_from,
        runner={
            **placed,
            "holdSeconds": 0,
            "tolerations": [toleration],
            "resources": resources,
            "volumes": [{"name": "hooks", "configMap": {"name": "hooks", "defaultMode": 0o400}}],
            "volumeMounts": [{"name": "hooks", "mountPath": "/etc/hooks"}],
        },
        tasks=[
            script("preplan", hands_over, image=BUSYBOX, env=[{"name": "QUOTED", "value": 'it\'s "$7"'}]),
            {"for": ["postplan"], "script": from_map, "image": BUSYBOX},
            {"for": ["preapply"], "script": from_map},
            script("postapply", 'echo "ticket $TICKET"'),
            script(
                "preplan-delete", "true", env=[{"name": "X", "valueFrom": {"secretKeyRef": {"name": "no", "key": "x"}}}]
            ),
        ],
    )
    run = workspace.run
    run.reaches("needs_approval")
    eventually(lambda: kubectl.pods_of(tenant, run)[0]["status"]["phase"] == "Succeeded")

    run.apply()

    assert workspace.outputs() == {"name": "from busybox"}
    assert run.log().count("\n(sensitive value) north north-1 mounted\n") == 2
    assert 'ticket it\'s "$7"\n' in run.log()
    region = run.read("variables/")["env:CLOUD_REGION"]
    assert (region["source"], region["value"]) == ("env", "north")
    assert [(item["source"], item["value"]) for item in region["overridden"]] == [("envFrom:secret:cloud", None)]
    pods = kubectl.pods_of(tenant, run)
    assert sorted(len(pod["spec"].get("initContainers", [])) for pod in pods) == [0, 1]
    for pod in pods:
        metadata, spec, (container,) = pod["metadata"], pod["spec"], pod["spec"]["containers"]
        assert (metadata["annotations"]["example.com/template"], metadata["labels"]["team"]) == (TEMPLATE, "shop")
        assert {field: spec[field] for field in placed} == placed
        assert toleration in spec["tolerations"]
        assert (container["env"][:3], container["envFrom"]) == (env, env_from)
        assert container["resources"]["requests"]["cpu"] == "20m"

    def annotations():
        return kubectl.get("serviceaccount", "deployer", home)["metadata"]["annotations"]

    assert role.items() <= annotations().items()
    assert kubectl.get("resourcequota", "terrace", home)["spec"]["hard"] == {"pods": "10", "requests.cpu": "2500m"}
    kubectl("annotate", "serviceaccount", "deployer", "-n", home, "by=someone-else")
    tenant.patch(serviceAccounts=[{"name": "deployer"}], quota=None, allowedImages=None)
    eventually(lambda: annotations() == {"by": "someone-else"} and not kubectl.get("resourcequota", "terrace", home))
    assert f"spec.tasks[0].image: the image {BUSYBOX} is not allowed" in workspace.queue().reaches("failed")["message"]


def test_scripts_in_another_image_stop_and_jobs_go_only_after_success(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED, allowedImages=[BUSYBOX])
    sleeps = script("preplan", "trap 'echo told-to-end; exit 1' TERM; echo asleep; sleep 600 & wait", image=BUSYBOX)
    applies = script("apply", "/usr/local/bin/tofu apply tfplan\ntrue", image=kubectl.runner_image)
    canceled = tenant.workspace("canceled", inline=GREETING, tasks=[sleeps], deleteCompletedJobs=True)
    evicted = tenant.workspace("evicted", inline=waiting_for("/tmp/never"), tasks=[applies])
    done = tenant.workspace("done", inline=GREETING, deleteCompletedJobs=True)

    canceled.run.logs("asleep")
    canceled.run.do("cancel")
    evicted.run.logs("at-the-gate")
    kubectl("delete", "pod", "-n", tenant.namespace, kubectl.pods_of(tenant, evicted.run)[0]["metadata"]["name"])

    assert "deleted or evicted" in evicted.run.reaches("interrupted")["message"]
    assert "first" in evicted.resources()
    canceled.run.reaches("canceled")
    canceled.run.logs("told-to-end")
    assert steps_of(canceled.run)[-1] == ("preplan", "stopped")
    done.run.reaches("applied")
    eventually(lambda: not kubectl.jobs_of(tenant, done.run) and not kubectl.pods_of(tenant, done.run))
    eventually(lambda: kubectl.jobs_of(tenant, canceled.run)[0]["status"].get("succeeded"))


def test_an_identity_reaches_scripts_in_another_image_and_refuses_a_secrets_key(api, kubectl):
    tenant, identity = api.tenant(approval=UNATTENDED, allowedImages=[BUSYBOX]), {"aws": CLOUDS["aws"]}
    eventually(lambda: kubectl.get("serviceaccount", "terrace-runner", tenant.namespace))
    kubectl.create("Secret", "cloud", tenant.namespace, stringData={"ACCESS_KEY_ID": "a stored key"})
    tells = 'echo "$TFO_TASK $AWS_ROLE_ARN $AWS_WEB_IDENTITY_TOKEN_FILE $(cat $AWS_WEB_IDENTITY_TOKEN_FILE)"'
    tasks = [script(["preplan", "preapply"], tells, image=BUSYBOX)]
    run = tenant.workspace(inline=GREETING, identity=identity, tasks=tasks).run
    keys = [{"secretRef": {"name": "cloud"}, "prefix": "AWS_"}]
    mixed = tenant.workspace("mixed", inline=GREETING, identity=identity, envFrom=keys).run

    run.reaches("applied")
    for task, role in (("preplan", "reader"), ("preapply", "writer")):
        assert f"{task} {ROLE}{role} /terrace/run/identity/aws.jwt (sensitive value)\n" in run.log()
    assert not re.search(r"eyJ[-\w]+\.eyJ", json.dumps(kubectl.jobs_of(tenant, run)))
    assert re.search("AWS_ACCESS_KEY_ID, from envFrom:.*cloud, conflicts", mixed.reaches("failed")["message"])


@pytest.mark.slow
def test_a_pod_that_cannot_run_ends_its_run_with_its_own_reason(api, kubectl):
    def run_of(tenant, name, runner=None, **spec):
        return tenant.workspace(name, inline=GREETING, runner={"startTimeoutSeconds": 45, **(runner or {})}, **spec).run

    tenant = api.tenant(allowedImages=["localhost/*"], maxConcurrentRuns=10)
    # Terrace makes a missing account, unless something forbids it.
    foreign = kubectl.namespace()
    kubectl.create("ResourceQuota", "none", foreign, spec={"hard": {"count/serviceaccounts": "0"}})
    without_account = api.tenant(runNamespaces=[foreign], quota={"pods": 5})
    in_a_missing_image = script("preinit", "true", image="localhost/absent:2")
    reasons = {
        run_of(tenant, "image", {"image": "localhost/absent:1"}): 'image "localhost/absent:1"',
        run_of(tenant, "task-image", tasks=[in_a_missing_image]): "the task image localhost/absent:2: ",
        run_of(tenant, "node", {"nodeSelector": {"disk": "none"}}): "didn't match Pod's node affinity/selector",
        run_of(tenant, "secret", envFrom=[{"secretRef": {"name": "absent"}}]): 'secret "absent" not found',
        run_of(without_account, "account"): 'serviceaccounts "terrace-runner" is forbidden',
        run_of(api.tenant(quota={"pods": 0}), "quota"): "exceeded quota: terrace",
        run_of(tenant, "invalid", {"tolerations": [{"value": "no-key"}]}): "tolerations[0].operator: Invalid value",
        run_of(tenant, "memory", {"resources": {"limits": {"memory": "12Mi"}}}): "OOMKilled",
    }
    unscheduled = tenant.workspace("waits", inline=GREETING, runner={"nodeSelector": {"disk": "none"}}).run
    deleted = tenant.workspace("deleted", inline=GREETING, tasks=[script("preinit", "echo asleep; sleep 600")]).run
    deleted.logs("asleep")
    kubectl("delete", "job", "-n", tenant.namespace, kubectl.jobs_of(tenant, deleted)[0]["metadata"]["name"])

    eventually(lambda: unscheduled.read()["statusMessage"], lambda text: "cannot start yet: Unschedulable" in text)
    unscheduled.do("cancel")
    for run, reason in (reasons | {deleted: "its pod was deleted"}).items():
        assert reason in run.reaches("failed")["message"]
    eventually(lambda: not kubectl.find("pods", tenant.namespace, "", "--field-selector=status.phase=Pending"))
    assert "app.kubernetes.io/managed-by" not in kubectl.get("namespace", foreign)["metadata"]["labels"]
    assert kubectl.get("resourcequota", "terrace", foreign) is None


def test_a_full_work_folder_loses_no_state(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    eventually(lambda: kubectl.get("serviceaccount", "default", tenant.namespace))
    small = "Object.spec.volumes.emptyDir{medium: 'Memory', sizeLimit: '16Mi'}"
    patch = f"""object.spec.containers[0].name == 'probe'
        ? [JSONPatch{{op: 'replace', path: '/spec/containers/0/name', value: 'patched'}}]
        : [JSONPatch{{op: 'replace', path: '/spec/volumes/0/emptyDir', value: {small}}}]"""
    commands = {
        "once": "cat /dev/zero >filler; sleep 1",
        "again": "for n in 1 2 3 4 5; do cat /dev/zero >>filler; sleep 0.3; done",
    }
    with kubectl.injecting(tenant.namespace, patch, "patched"):
        once, again = (
            tenant.workspace(name, inline=filling_the_disk(commands[name], "/tmp/made")) for name in commands
        )

        once.run.reaches("applied")
        assert "Terrace has saved all of it" in again.run.reaches("failed")["message"]

    for workspace in (once, again):
        log = workspace.run.log()
        assert sum(len(resource["instances"]) for resource in workspace.state()["resources"]) == 21
        assert ("No space left on device" in log, "GENERATED-" in log, '"lineage"' in log) == (True, False, False)
