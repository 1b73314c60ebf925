"""Upgrade, key rotation, restore and uninstall. These change the release, so this file sorts last."""

import json
import re
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import trustme
import yaml

from tests.support.api import UNATTENDED
from tests.support.capture import capturing_web
from tests.support.helm import CHART, NAME, NAMESPACE, helm, image_values, render
from tests.support.hosts import SshHost
from tests.support.local import ROOT
from tests.support.modules import GREETING, Repository, running, waiting_for
from tests.support.tasks import script
from tests.support.tiers import setting
from tests.support.waiting import eventually

pytestmark = pytest.mark.alone

SECRET = [{"key": "name", "value": "kept-secret", "sensitive": True}]
HELLO = {"greeting": "hello kept-secret"}
COUNTING = "n=0; until [ -e /tmp/gate ]; do n=$((n+1)); echo tick-$n; sleep 0.1; done; echo last-$n"
CRD = "terraforms.run.terraform-operator.io"
BUSYBOX = "docker.io/library/busybox:stable"
FOR_RUNNERS = "terrace-runners.terrace.svc"
IN_CLEAR = "import urllib.request; urllib.request.urlopen('http://terrace.terrace.svc:8000/healthz?sent-in-clear')"
SERVED = f"import ssl; print(ssl.get_server_certificate(('{FOR_RUNNERS}', 8443)), end='')"
# The short lock_timeout makes this give way and try again, where it would deadlock with the worker.
EMPTY_TABLES = b"""SET lock_timeout = '200ms'; SET session_replication_role = replica;
DO $$ BEGIN LOOP BEGIN
  EXECUTE (SELECT 'TRUNCATE ' || string_agg(quote_ident(tablename), ',') FROM pg_tables WHERE schemaname = 'public');
  EXIT;
EXCEPTION WHEN lock_not_available THEN NULL; END; END LOOP; END $$;
"""


def applied_workspace(api, kubectl):
    workspace = api.tenant(approval=UNATTENDED).workspace(inline=GREETING, variables=SECRET, allOutputs=True)
    workspace.run.reaches("applied")
    kubectl.holds(workspace.tenant.namespace, "app-outputs", HELLO)
    return workspace


@pytest.fixture
def packets():
    with capturing_web() as so_far:
        yield so_far


def is_stopping(kubectl, pod):
    name = pod["metadata"]["name"]
    logs = kubectl.attempt("logs", "-n", NAMESPACE, name)
    return logs.returncode != 0 or "Shutting down" in logs.stdout


def test_a_mistyped_value_fails_the_upgrade(release):
    values = release.images | {"web": {"replica": 2}}

    assert "replica" in helm("upgrade", NAME, CHART, values=values, kubeconfig=release.kubectl.kubeconfig).stderr


def test_a_database_that_goes_back_in_time_in_place_applies_nothing_unattended(release, api, kubectl):
    """Its rows are put back under the running pods. As after a snapshot, the server and the tables are the same."""
    workspace = applied_workspace(api, kubectl)
    rows = release.postgres("pg_dump", "--data-only", "--dbname=terrace")
    workspace.set("name", "lost")
    workspace.run.reaches("applied")

    release.postgres("psql", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", stdin=EMPTY_TABLES + rows)

    workspace.set("name", "again")
    assert workspace.run.settles()["status"] in ("canceled", "needs_approval")
    run = workspace.queue()
    assert "restored from a backup" in run.reaches("needs_approval")["statusMessage"]
    run.approve().reaches("applied")
    workspace.set("name", "unattended")
    workspace.run.reaches("applied")


@pytest.mark.slow
def test_the_upgrade_from_version_1_loses_no_apply(release, api, kubectl):
    """It starts from an empty cluster, since that release cannot run on this one's database."""
    chart = setting("cluster", "TERRACE_TEST_RELEASED_CHART")
    subprocess.run(setting("cluster", "TERRACE_TEST_NEW_CLUSTER").split(), check=True, cwd=ROOT)
    images = {"image": image_values("localhost/terrace-server:released")}
    release.api = None
    release.upgrade(chart=chart, **images, runner={"image": image_values("localhost/terrace-runner:released")})
    with capturing_web() as packets:
        earlier = applied_workspace(release.api, kubectl)
        # That release has no TLS, which shows that a capture finds a secret.
        eventually(lambda: b"kept-secret" in packets())
    tenant = release.api.tenant(approval=UNATTENDED)
    during, after = (
        tenant.workspace(name, inline=waiting_for("/tmp/gate"), allOutputs=True) for name in ("during", "after")
    )
    held = tenant.workspace("held", inline=GREETING, approval={"required": 1}, runner={"holdSeconds": 0})
    held.run.reaches("needs_approval")
    for workspace in (during, after):
        workspace.run.logs("at-the-gate")
    gates, (old_web,) = [kubectl.pods_of(tenant, item.run)[0] for item in (during, after)], release.pods("web")

    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(release.upgrade)
        # From here on, the old web pod serves a database that it cannot use.
        # The upgrade restarts the database too.
        table = ["exec", "-n", NAMESPACE, "terrace-postgresql-0", "--", "psql", "-U", "terrace", "-c", r"\d runs_run"]
        eventually(lambda: is_stopping(kubectl, old_web) or "kind" in kubectl.attempt(*table).stdout)
        kubectl.run_in(gates[0], "touch", "/tmp/gate")
        upgrade.result()
    kubectl.run_in(gates[1], "touch", "/tmp/gate")

    for workspace in (during, after):
        workspace.run.reaches("applied")
        assert (workspace.resources(), workspace.run.log().count("Apply complete!")) == (["first", "second"], 1)
        kubectl.holds(tenant.namespace, f"{workspace.name}-outputs", {"done": "yes"})
        assert workspace.condition("Ready")["status"] == "True"
    held.run.apply()
    earlier.queue().reaches("no_changes")
    assert earlier.outputs() == HELLO


def test_an_upgrade_during_an_apply_loses_nothing_and_no_packet_shows_a_secret(
    release, api, kubectl, tmp_path, packets
):
    pair, older = {"replicas": 2}, shutil.copytree(CHART, tmp_path / "chart")
    crds = older / "templates/crds.yaml"
    crds.write_text(crds.read_text().replace("holdSeconds:", "olderField:"))
    release.upgrade(chart=older, web=pair, worker=pair)
    assert "holdSeconds" not in json.dumps(kubectl.get("crd", CRD)["spec"])
    earlier, keys = applied_workspace(api, kubectl), release.keys
    authority = kubectl.secret(NAMESPACE, "terrace-runner-ca")
    tenant = api.tenant(approval=UNATTENDED)
    slow = tenant.workspace(inline=running(COUNTING), allOutputs=True)
    run = slow.run
    run.logs("tick-3")
    # Each of these ends, and hands in its state, at the moment that a web pod is told to stop.
    ending = [tenant.workspace(name, inline=waiting_for("/tmp/gate"), allOutputs=True) for name in ("one", "two")]
    for workspace in ending:
        workspace.run.logs("at-the-gate")
    gates, old_web = [kubectl.pods_of(tenant, item.run)[0] for item in ending], release.pods("web")
    old_pods = {pod["metadata"]["name"] for pod in release.pods()}

    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(release.upgrade, web=pair, worker=pair, settings={"sweepSeconds": 6})
        for stopped, gate in enumerate(gates, 1):
            eventually(lambda: sum(is_stopping(kubectl, pod) for pod in old_web), lambda count, n=stopped: count >= n)
            kubectl.run_in(gate, "touch", "/tmp/gate")
        upgrade.result()

    assert len({pod["metadata"]["name"] for pod in release.pods()} - old_pods) == 5
    assert run.read()["status"] == "applying"
    (pod,) = kubectl.pods_of(tenant, run)
    kubectl.run_in(pod, "python3", "-c", IN_CLEAR)
    kubectl.run_in(pod, "touch", "/tmp/gate")
    run.reaches("applied")
    # On a busy machine the engine can split a line.
    printed = "".join([line.rpartition(": ")[2] for line in run.log().splitlines() if "exec): " in line][1:])
    *ticks, last = re.findall(r"[a-z]+-\d+", printed)
    assert ticks == [f"tick-{n + 1}" for n in range(int(last.removeprefix("last-")))]
    for workspace in (slow, *ending):
        workspace.run.reaches("applied")
        assert (workspace.resources(), workspace.run.log().count("Apply complete!")) == (["first", "second"], 1)
        kubectl.holds(tenant.namespace, f"{workspace.name}-outputs", {"done": "yes"})
    assert (release.keys, earlier.outputs()) == (keys, HELLO)
    earlier.queue().reaches("no_changes")
    assert "holdSeconds" in json.dumps(kubectl.get("crd", CRD)["spec"])
    assert kubectl.secret(NAMESPACE, "terrace-runner-ca") == authority
    in_the_tenant = kubectl("get", "jobs,pods,configmaps", "-n", tenant.namespace, "-o", "json")
    assert [authority[name].splitlines()[1] in in_the_tenant for name in ("ca.crt", "ca.key")] == [True, False]
    # A handshake names its host in clear.
    eventually(lambda: all(text.encode() in packets() for text in (FOR_RUNNERS, "sent-in-clear")))
    assert [text for text in ("kept-secret", "tick-", "lineage", "/runner/") if text.encode() in packets()] == []


@pytest.mark.slow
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
    assert kubectl.secret(NAMESPACE, "terrace-runner-ca")["ca.crt"].splitlines()[-2] not in run.log()
    (pod,) = kubectl.pods_of(tenant, run)
    assert "proxy-password" not in json.dumps(pod)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": "700Mi"}
    assert kubectl.secret(tenant.namespace, pod["spec"]["imagePullSecrets"][0]["name"]) == login


def test_a_wrong_key_is_refused_and_a_rotation_replaces_the_right_one(release, api, kubectl, tmp_path):
    workspace = applied_workspace(api, kubectl)
    old = release.keys["encryption-keys"]
    release.set_encryption_keys(secrets.token_hex(32))
    kubectl("rollout", "restart", "-n", NAMESPACE, "deploy/terrace-web", "deploy/terrace-worker")
    for process in ("web", "worker"):
        eventually(lambda process=process: "is encrypted with the key of id" in json.dumps(release.pods(process)))
    assert workspace.outputs() == HELLO

    release.set_encryption_keys(old)
    with release.rotate_key(tmp_path / "key") as stopped:
        assert any("successfully rolled out" in line for line in stopped.stdout)
        stopped.kill()
    assert old in release.keys["encryption-keys"]
    with release.rotate_key(tmp_path / "key") as resumed:
        assert "is now the only one" in resumed.stdout.read()
    release.connect()

    assert release.keys["encryption-keys"] == (tmp_path / "key").read_text() != old
    assert workspace.outputs() == HELLO
    assert "Apply complete!" in workspace.run.log()
    workspace.queue().reaches("no_changes")


def test_a_dump_and_the_key_come_back_in_a_new_cluster_and_start_nothing(release, api, kubectl, team):
    replace_cluster = setting("restore", "TERRACE_TEST_NEW_CLUSTER")
    shop = kubectl.namespace()
    declared = [team.tenant(), team.terraform(inline=GREETING, deletionPolicy="destroy")]
    team.apply(*declared)
    settled, doomed = applied_workspace(api, kubectl), applied_workspace(api, kubectl)
    settled.tenant.patch(outputNamespaces=[shop])
    settled.patch(outputNamespace=shop)
    late = api.tenant().workspace(inline=GREETING, runner={"holdSeconds": 0})
    busy = api.tenant(approval=UNATTENDED).workspace(inline=waiting_for("/tmp/never"))
    late.run.reaches("needs_approval")
    team.wait("tf/app")
    busy.run.logs("at-the-gate")
    kubectl("scale", "-n", NAMESPACE, "deploy/terrace-worker", "--replicas=0")
    eventually(lambda: not release.pods("worker"))
    pending = [late.run.approve(), doomed.queue(destroy=True)]
    tenants = [item["name"] for item in api.get("tenants/")["results"] if item["status"]["managedBy"] == "api"]
    versions = settled.state_versions()
    dump, key = release.postgres("pg_dump", "--format=custom", "--dbname=terrace"), release.keys["encryption-keys"]
    assert b"kept-secret" not in release.postgres("pg_dump", "--dbname=terrace")
    old_cluster = kubectl.get("namespace", "kube-system")["metadata"]["uid"]

    release.disconnect()
    subprocess.run(replace_cluster, shell=True, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    assert kubectl.get("namespace", "kube-system")["metadata"]["uid"] != old_cluster
    kubectl.namespace(shop)
    kubectl.create("Secret", "terrace-keys", kubectl.namespace(NAMESPACE), stringData={"encryption-keys": key})
    release.install(web={"replicas": 0}, worker={"replicas": 0})
    release.postgres("pg_restore", "--file=/dev/null", stdin=dump)
    release.postgres("dropdb", "terrace")
    release.postgres("createdb", "terrace")
    release.postgres("pg_restore", "--single-transaction", "--no-owner", "--dbname=terrace", stdin=dump)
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
    team.apply(*declared)
    team.wait("tf/app")
    assert [run["destroy"] for run in team.workspace().runs() if run["status"] == "applied"] == [False]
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


def issue_for_runners(kubectl, pinned, signer):
    issued = signer.issue_cert(FOR_RUNNERS)
    files = {"ca.crt": pinned.cert_pem, "tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
    data = {name: blob.bytes().decode() for name, blob in files.items()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "issued"}, "stringData": data}
    kubectl("apply", "-n", NAMESPACE, "-f", "-", stdin=json.dumps(secret))
    return data["tls.crt"]


def wait_until_served(release, certificate):
    (web,), kubectl = release.pods("web"), release.kubectl

    def served():
        # A change to a pod makes the kubelet refresh its volumes at once, and not within a minute.
        kubectl("annotate", "pod", "-n", NAMESPACE, web["metadata"]["name"], "--overwrite", f"n={secrets.token_hex(4)}")
        return kubectl.run_in(web, "python", "-c", SERVED)

    eventually(lambda: served() == certificate)


@pytest.mark.slow
def test_the_main_job_passes_under_assigned_ids_with_an_operators_certificate(release, kubectl, tmp_path):
    """It installs afresh, since the database's files belong to the user that made them."""
    here, authority = urlsplit(setting("git", "TERRACE_TEST_RUNNER_URL")), trustme.CA()
    release.helm("uninstall", NAME, "--ignore-not-found")
    kubectl("delete", "namespace", NAMESPACE, "--ignore-not-found")
    home, shop, _ = kubectl.namespace(), kubectl.namespace(), kubectl.namespace(NAMESPACE)
    users = {NAMESPACE: 1000660000, home: 1000670000}
    issue_for_runners(kubectl, authority, authority)
    Repository(tmp_path / "module.git").commit({"main.tf": GREETING})
    leaves_a_note = (
        'echo "ids $(id -u):$(id -g) $(cat /etc/note/text)" >/cache/note; until [ -e /tmp/gate ]; do sleep 0.1; done'
    )

    with kubectl.assigning_ids(users), SshHost(tmp_path).running(here.port) as ssh:
        release.api = None
        release.upgrade(openShift=True, runnerTLS={"existingSecret": "issued"})
        for pod in release.pods("web", "worker", "controller", "postgresql", "redis"):
            assert kubectl.run_in(pod, "sh", "-c", "echo $(id -u):$(id -g)") == f"{users[NAMESPACE]}:0\n"
        # The worker asks git hosts for commits over ssh.
        assert "hostname example.com" in kubectl.run_in(release.pods("worker")[0], "ssh", "-G", "example.com")
        kubectl.create("Secret", "git", home, stringData={"id": ssh.key, "known_hosts": ssh.known_hosts(here.hostname)})
        kubectl.create("ConfigMap", "note", home, data={"text": "mounted"})
        tenant = release.api.tenant(runNamespaces=[home], outputNamespaces=[shop], allowedImages=[BUSYBOX])
        workspace = tenant.workspace(
            module={"source": f"git::ssh://git@{here.netloc}/module.git"},
            gitSSHKey={"valueFrom": {"secret": {"secretName": "git"}}},
            variables=SECRET,
            allOutputs=True,
            outputNamespace=shop,
            tasks=[
                script("preapply", f"echo waiting; {leaves_a_note}", image=BUSYBOX),
                script("postapply", "cat /cache/note"),
            ],
            runner={
                "volumes": [
                    {"name": "note", "configMap": {"name": "note", "defaultMode": 0o400}},
                    {"name": "cache", "emptyDir": {}},
                ],
                "volumeMounts": [{"name": "note", "mountPath": "/etc/note"}, {"name": "cache", "mountPath": "/cache"}],
            },
        )
        run = workspace.run
        run.reaches("needs_approval")
        run.approve().logs("waiting")

        wait_until_served(release, issue_for_runners(kubectl, authority, trustme.CA()))
        refused = tenant.workspace("refused", inline=GREETING).run.reaches("failed")
        wait_until_served(release, issue_for_runners(kubectl, authority, authority))
        (pod,) = kubectl.find("pods", home, f"run.terraform-operator.io/run-id={run.id}")
        kubectl.run_in(pod, "touch", "/tmp/gate")

        run.reaches("applied")
    kubectl.holds(shop, "app-outputs", HELLO)
    assert f"ids {users[home]}:0 mounted" in run.log()
    assert f"The certificate of https://{FOR_RUNNERS}:8443 is not trusted" in refused["message"]
    release.helm("uninstall", NAME)
    kubectl("delete", "namespace", NAMESPACE, "--wait=false")
