"""Upgrade, key rotation, restore and uninstall. These change the release, so this file sorts last."""

import json
import secrets
import shutil
import subprocess

import trustme
import yaml

from tests.support.api import UNATTENDED
from tests.support.helm import CHART, NAME, NAMESPACE, helm, render
from tests.support.local import ROOT
from tests.support.modules import GREETING, running, waiting_for
from tests.support.tiers import setting
from tests.support.waiting import eventually

SECRET = [{"key": "name", "value": "kept-secret", "sensitive": True}]
HELLO = {"greeting": "hello kept-secret"}
COUNTING = "n=0; until [ -e /tmp/gate ]; do n=$((n+1)); echo tick-$n; sleep 0.1; done; echo last-$n"
CRD = "terraforms.run.terraform-operator.io"


def applied_workspace(api, kubectl):
    workspace = api.tenant(approval=UNATTENDED).workspace(inline=GREETING, variables=SECRET, allOutputs=True)
    workspace.run.reaches("applied")
    kubectl.holds(workspace.tenant.namespace, "app-outputs", HELLO)
    return workspace


def test_a_mistyped_value_fails_the_upgrade(release):
    values = release.images | {"web": {"replica": 2}}

    assert "replica" in helm("upgrade", NAME, CHART, values=values, kubeconfig=release.kubectl.kubeconfig).stderr


def test_an_upgrade_during_an_apply_loses_nothing(release, api, kubectl, tmp_path):
    pair, older = {"replicas": 2}, shutil.copytree(CHART, tmp_path / "chart")
    crds = older / "templates/crds.yaml"
    crds.write_text(crds.read_text().replace("holdSeconds:", "olderField:"))
    release.upgrade(chart=older, web=pair, worker=pair)
    assert "holdSeconds" not in json.dumps(kubectl.get("crd", CRD)["spec"])
    earlier, keys = applied_workspace(api, kubectl), release.keys
    tenant = api.tenant(approval=UNATTENDED)
    slow = tenant.workspace(inline=running(COUNTING), allOutputs=True)
    run = slow.run
    run.logs("tick-3")
    old_pods = {pod["metadata"]["name"] for pod in release.pods()}

    release.upgrade(web=pair, worker=pair, settings={"sweepSeconds": 6})

    assert len({pod["metadata"]["name"] for pod in release.pods()} - old_pods) == 5
    assert run.read()["status"] == "applying"
    kubectl.run_in(kubectl.pods_of(tenant, run)[0], "touch", "/tmp/gate")
    run.reaches("applied")
    *ticks, last = [line.rpartition(": ")[2] for line in run.log().splitlines() if "exec): " in line][1:]
    assert ticks == [f"tick-{n + 1}" for n in range(int(last.removeprefix("last-")))]
    assert slow.resources() == ["first", "second"]
    kubectl.holds(tenant.namespace, "app-outputs", {"done": "yes"})
    assert (release.keys, earlier.outputs()) == (keys, HELLO)
    earlier.queue().reaches("no_changes")
    assert "holdSeconds" in json.dumps(kubectl.get("crd", CRD)["spec"])


def test_the_ca_the_proxy_and_pull_secrets_reach_the_runner(release, api, kubectl):
    ca, name = trustme.CA().cert_pem.bytes().decode(), f"private-{secrets.token_hex(3)}"
    kubectl.create("ConfigMap", name, NAMESPACE, data={"root.pem": ca})
    login = {".dockerconfigjson": '{"auths": {}}'}
    kubectl.create("Secret", name, NAMESPACE, type="kubernetes.io/dockerconfigjson", stringData=login)
    proxy = "http://me:proxy-password@127.0.0.1:9"
    release.upgrade(
        privateCA={"configMap": name, "key": "root.pem"},
        proxy={"http": proxy, "https": proxy, "noProxy": ["corp.example"]},
        imagePullSecrets=[{"name": name}],
        runner={**release.images["runner"], "resources": {"limits": {"memory": "700Mi"}}},
    )
    tenant = api.tenant(approval=UNATTENDED)

    run = tenant.workspace(inline=running('echo "$HTTPS_PROXY $no_proxy"; cat "$SSL_CERT_FILE"')).run

    run.reaches("applied")
    assert "http://me:(sensitive value)@127.0.0.1:9 localhost," in run.log()
    assert ca.splitlines()[-2] in run.log()
    assert run.log().count("BEGIN CERTIFICATE") > 50
    (pod,) = kubectl.pods_of(tenant, run)
    assert "proxy-password" not in json.dumps(pod)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": "700Mi"}
    assert kubectl.secret(tenant.namespace, pod["spec"]["imagePullSecrets"][0]["name"]) == login


def test_a_wrong_key_is_refused_and_a_rotation_replaces_the_right_one(release, api, kubectl):
    workspace = applied_workspace(api, kubectl)
    old, new = release.keys["encryption-keys"], secrets.token_hex(32)
    release.set_encryption_keys(new)
    kubectl("rollout", "restart", "-n", NAMESPACE, "deploy/terrace-web", "deploy/terrace-worker")
    for process in ("web", "worker"):
        eventually(lambda process=process: "is encrypted with the key of id" in json.dumps(release.pods(process)))
    assert workspace.outputs() == HELLO

    release.set_encryption_keys(new, old)
    release.restart()
    assert "the others can be removed" in release.manage("rotate_key")
    release.set_encryption_keys(new)
    release.restart()

    assert workspace.outputs() == HELLO
    assert "Apply complete!" in workspace.run.log()
    workspace.queue().reaches("no_changes")


def test_a_dump_and_the_key_come_back_in_a_new_cluster_and_start_nothing(release, api, kubectl):
    replace_cluster = setting("restore", "TERRACE_TEST_NEW_CLUSTER")
    shop = kubectl.namespace()
    settled, doomed = applied_workspace(api, kubectl), applied_workspace(api, kubectl)
    settled.tenant.patch(outputNamespaces=[shop])
    settled.patch(outputNamespace=shop)
    late = api.tenant().workspace(inline=GREETING, runner={"holdSeconds": 0})
    busy = api.tenant(approval=UNATTENDED).workspace(inline=waiting_for("/tmp/never"))
    late.run.reaches("needs_approval")
    busy.run.logs("at-the-gate")
    kubectl("scale", "-n", NAMESPACE, "deploy/terrace-worker", "--replicas=0")
    eventually(lambda: not release.pods("worker"))
    pending = [late.run.approve(), doomed.queue(destroy=True)]
    tenants, versions = [item["name"] for item in api.get("tenants/")["results"]], settled.state_versions()
    dump, key = release.postgres("pg_dump", "--no-owner"), release.keys["encryption-keys"]
    assert "kept-secret" not in dump
    old_cluster = kubectl.get("namespace", "kube-system")["metadata"]["uid"]

    release.disconnect()
    subprocess.run(replace_cluster, shell=True, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    assert kubectl.get("namespace", "kube-system")["metadata"]["uid"] != old_cluster
    kubectl.namespace(shop)
    kubectl.create("Secret", "terrace-keys", kubectl.namespace(NAMESPACE), stringData={"encryption-keys": key})
    release.install(web={"replicas": 0}, worker={"replicas": 0})
    release.postgres("psql", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", stdin=dump)
    release.upgrade()

    kubectl.holds(shop, "app-outputs", HELLO)
    kubectl.holds(doomed.tenant.namespace, "app-outputs", HELLO)
    eventually(lambda: sorted(item["metadata"]["name"] for item in kubectl.find("tenants", "default")) == tenants)
    for run in pending:
        assert "after a restore" in run.reaches("canceled")["statusMessage"]
    busy.run.reaches("interrupted")
    assert kubectl("get", "jobs", "--all-namespaces", "-o", "name") == ""
    assert (settled.state_versions(), doomed.resources()) == (versions, ["greeting"])
    settled.queue().reaches("no_changes")
    doomed.set("name", "changed")
    assert "restored from a backup" in doomed.run.reaches("needs_approval")["statusMessage"]


def test_data_outlives_an_uninstall_and_works_with_external_stores(release, api, kubectl):
    """The stores are rendered apart, on the volume that was kept, and the release is made by Helm 3."""
    workspace, keys = applied_workspace(api, kubectl), release.keys

    release.helm("uninstall", NAME, "--wait")

    assert (release.keys, kubectl.get("tf", "app", workspace.tenant.namespace)["kind"]) == (keys, "Terraform")
    stores = render({}, "--show-only=templates/postgresql.yaml", "--show-only=templates/redis.yaml")
    kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(stores))
    own = {key: keys[key] for key in ("secret-key", "encryption-keys")} | {
        "database": f"postgres://terrace:{keys['postgres-password']}@terrace-postgresql/terrace",
        "url": f"redis://:{keys['redis-password']}@terrace-redis:6379/1",
    }
    kubectl.create("Secret", "own", NAMESPACE, stringData=own)
    values = {
        "existingSecret": "own",
        "postgresql": {"enabled": False, "external": {"existingSecret": "own", "key": "database"}},
        "redis": {"enabled": False, "external": {"existingSecret": "own"}},
        "ingress": {"enabled": True, "host": "terrace.example.com"},
        "podDisruptionBudget": {"enabled": True},
    }
    release.upgrade(major=3, **values)

    assert workspace.queue().reaches("no_changes")["url"].startswith("https://terrace.example.com/runs/")
    assert "no issues" in release.manage("check", "--deploy", "--fail-level=WARNING")
    release.helm("uninstall", NAME, "--wait")
    kubectl("delete", "namespace", NAMESPACE, "--wait=false")
