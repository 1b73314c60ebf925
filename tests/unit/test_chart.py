"""The chart as Helm 3 and 4 render it."""

import json
import re
import shutil
from uuid import uuid4

import pytest
import yaml

from terrace.cluster.jobs import manifest
from terrace.core.kubernetes_types import amount
from terrace.executors.base import Launch
from terrace.operations.chart_schema import NUMBERS
from tests.support.helm import CHART, helm, render
from tests.support.local import ROOT

pytestmark = pytest.mark.exhaustive

EVERYTHING = {
    "imagePullSecrets": [{"name": "registry"}],
    "privateCA": {"configMap": "ca"},
    "proxy": {"existingSecret": "proxy"},
    "ingress": {"enabled": True, "host": "terrace.example.com", "tlsSecretName": "tls", "className": "traefik"},
    "httpRoute": {"enabled": True, "host": "terrace.example.com", "parentRefs": [{"name": "gateway"}]},
    "identity": {"ingress": {"enabled": True, "host": "id.example.com"}},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "grafanaDashboard": {"enabled": True},
    "knownHosts": "one ssh-ed25519 AAAA\ntwo ssh-ed25519 BBBB\n",
    "outboundAllow": ["*.corp.example", "10.20.0.0/16"],
    "smtp": {
        "host": "mail.example.com",
        "port": 2525,
        "from": "Terrace <terrace@example.com>",
        "username": "terrace",
        "password": {"existingSecret": "smtp"},
    },
    "mirror": {
        "cacheClaim": "cache",
        "offlineClaim": "offline",
        "tofuSources": ["/a", "conda-forge"],
        "providerHosts": [],
    },
    "podDisruptionBudget": {"enabled": True},
    "web": {"podLabels": {"app.kubernetes.io/component": "other"}, "nodeSelector": {"pool": "system"}},
    "runner": {"image": {"tag": "20261225"}, "tolerations": [{"key": "runs", "operator": "Exists"}]},
    "settings": dict.fromkeys(NUMBERS.split(), 2_000_000_000) | {"gitPollSeconds": 0},
}
OWN_CERTIFICATE = {"runnerTLS": {"existingSecret": "issued"}}
both_helms = pytest.mark.parametrize("major", [3, 4])


def pods(manifests):
    specs = (item["spec"] for item in manifests if item["kind"] in ("Deployment", "StatefulSet", "Job", "Pod"))
    return {
        pod["containers"][0]["name"]: pod for pod in (spec.get("template", {"spec": spec})["spec"] for spec in specs)
    }


def named(manifests, kind, name):
    return next(item for item in manifests if (item["kind"], item["metadata"]["name"]) == (kind, name))


def runner_pod(**asked):
    return manifest.job(Launch(*[uuid4()] * 4, "home", {}, asked))["spec"]["template"]["spec"]


def env(pod):
    return {item["name"]: item.get("value") for item in pod["containers"][0]["env"]}


@both_helms
@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_it_lints_and_renders_the_same_each_time(major, values):
    linted = helm("lint", "--strict", "--kube-version=1.34.0", CHART, values=values, major=major)

    assert linted.returncode == 0, linted.stdout
    assert render(values, major=major) == render(values, major=major)
    assert "Secret" not in {item["kind"] for item in render(values, major=major)}


@both_helms
@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"imgae": {}}, "imgae"),
        ({"web": {"replicas": "two"}}, "replicas"),
        ({"runner": {"image": {"repo": "x"}}}, "repo"),
        ({"worker": {"resources": {"limits": {"memroy": "1Gi"}}}}, "memroy"),
        ({"settings": {"maxStateByte": 1}}, "maxStateByte"),
        ({"publicUrl": "terrace.example.com"}, "publicUrl"),
        ({"image": {"tag": 1.0}}, "tag"),
        ({"runner": {"tolerations": [{"operator": "Exist"}]}}, "operator"),
        ({"redis": {"external": {"existingSecret": "named-but-unused"}}}, "existingSecret"),
        ({"ingress": {"enabled": True}}, "host"),
        ({"postgresql": {"enabled": False}}, "existingSecret"),
        ({"smtp": {"host": "mail.example.com"}}, "from"),
        ({"smtp": {"username": "me", "security": "none", "password": {"existingSecret": "smtp"}}}, "security"),
        ({"outboundAllow": ["https://git.example.com"]}, "outboundAllow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistyped_value_is_named(major, values, field):
    refused = helm("template", CHART, "--kube-version=1.34.0", values=values, major=major)

    assert refused.returncode != 0
    assert field in refused.stderr


def test_every_pod_is_confined_and_can_be_pulled():
    found = pods(render(EVERYTHING))

    assert set(found) == {"web", "worker", "controller", "postgresql", "redis", "keys", "test"}
    for pod in found.values():
        (container,) = pod["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert set(container["resources"]["requests"]) == {"cpu", "memory", "ephemeral-storage"}
        assert pod["imagePullSecrets"] == [{"name": "registry"}]


def test_a_runner_has_the_documented_request_with_or_without_the_chart(settings):
    for of_operator in (json.loads(env(pods(render({}))["worker"])["TERRACE_RUNNER_POD"]), {}):
        settings.RUNNER_POD = of_operator
        (container,) = runner_pod()["containers"]
        assert container["resources"] == {"requests": {"cpu": "100m", "memory": "640Mi", "ephemeral-storage": "3Gi"}}


def test_values_reach_the_processes_that_need_them():
    manifests = render(EVERYTHING)
    found = pods(manifests)
    settings = (ROOT / "platform/terrace/config/settings.py").read_text() + (
        ROOT / "platform/terrace/config/env.py"
    ).read_text()

    assert env(found["worker"])["TERRACE_MAX_STATE_BYTES"] == "2000000000"
    assert env(found["worker"])["TERRACE_RUNNER_IMAGE"].endswith(":20261225")
    assert json.loads(env(found["worker"])["TERRACE_RUNNER_POD"])["tolerations"] == EVERYTHING["runner"]["tolerations"]
    assert env(found["web"])["TERRACE_KNOWN_HOSTS"] == EVERYTHING["knownHosts"]
    assert [env(found["web"])[f"TERRACE_{name}"] for name in ("TOFU_SOURCES", "PROVIDER_HOSTS")] == [
        "/a conda-forge",
        "none",
    ]
    claims = [
        volume["persistentVolumeClaim"] for volume in found["web"]["volumes"] if "persistentVolumeClaim" in volume
    ]
    assert claims == [{"claimName": "cache"}, {"claimName": "offline", "readOnly": True}]
    assert found["web"]["nodeSelector"] == {"pool": "system"}
    assert not {"TERRACE_ENCRYPTION_KEYS", "TERRACE_DATABASE_URL"} & set(env(found["controller"]))
    names = [
        name.removeprefix("TERRACE_")
        for name in env(found["worker"]) | env(found["web"])
        if name.startswith("TERRACE_")
    ]
    assert [name for name in names if f'"{name}"' not in settings] == []
    assert "component: other" not in yaml.safe_dump_all(manifests)


def test_the_worker_has_what_it_needs_to_call_out():
    manifests = render(EVERYTHING)
    found = pods(manifests)
    worker, (container,) = env(found["worker"]), found["worker"]["containers"]

    assert worker["TERRACE_OUTBOUND_ALLOW"] == "*.corp.example 10.20.0.0/16"
    assert (worker["TERRACE_GIT_POLL_SECONDS"], worker["TERRACE_SMTP_PORT"]) == ("0", "2525")
    assert worker["TERRACE_KNOWN_HOSTS"] == EVERYTHING["knownHosts"]
    assert {"http_proxy", "https_proxy", "no_proxy"} <= set(worker)
    assert worker["TERRACE_CA_FILE"].removesuffix("/ca.crt") in [
        item["mountPath"] for item in container["volumeMounts"]
    ]
    password = {"name": "TERRACE_SMTP_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "smtp", "key": "password"}}}
    assert password in container["env"]
    assert {name for name in env(found["web"]) if "SMTP" in name} == {"TERRACE_SMTP_HOST", "TERRACE_SMTP_FROM"}
    policies = [item["spec"] for item in manifests if item["kind"] == "NetworkPolicy"]
    assert {kind for policy in policies for kind in policy["policyTypes"]} == {"Ingress"}


def test_no_route_leads_to_the_metrics():
    by_kind = {(item["kind"], item["metadata"]["name"]): item.get("spec") for item in render(EVERYTHING)}

    assert by_kind["Service", "terrace"]["ports"] == [{"name": "http", "port": 8000, "targetPort": "http"}]
    assert by_kind["HTTPRoute", "terrace-web"]["rules"][0]["backendRefs"] == [{"name": "terrace", "port": 8000}]
    (path,) = by_kind["Ingress", "terrace-web"]["rules"][0]["http"]["paths"]
    assert path["backend"]["service"] == {"name": "terrace", "port": {"name": "http"}}
    assert by_kind["ServiceMonitor", "terrace"]["selector"]["matchLabels"]["app.kubernetes.io/component"] == "metrics"
    (endpoint,) = by_kind["ServiceMonitor", "terrace"]["endpoints"]
    assert endpoint["authorization"] == {"credentials": {"name": "terrace-metrics", "key": "token"}}


@pytest.mark.parametrize(
    ("values", "options", "made"),
    [
        ({}, [], ["terrace-keys", "terrace-runner-ca"]),
        ({}, ["--is-upgrade"], ["terrace-runner-ca"]),
        ({"existingSecret": "own"}, [], ["terrace-runner-ca"]),
        (OWN_CERTIFICATE, [], ["terrace-keys"]),
        (OWN_CERTIFICATE, ["--is-upgrade"], []),
        (OWN_CERTIFICATE | {"existingSecret": "own"}, [], []),
    ],
)
def test_the_hook_makes_only_what_the_operator_does_not_bring(values, options, made):
    manifests = render(values, *options)

    made = sorted([*made, "terrace-metrics"])
    arguments = pods(manifests)["keys"]["containers"][0]["args"][3:-1]
    assert [argument.rpartition("=")[2] for argument in arguments] == made
    role = named(manifests, "Role", "terrace-keys")
    assert role["rules"][1]["resourceNames"] == made
    assert role["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"


@pytest.mark.parametrize(
    ("values", "secret", "of_web"),
    [({}, "terrace-runner-ca", ["ca.key"]), (OWN_CERTIFICATE, "issued", ["tls.crt", "tls.key"])],
)
def test_only_web_holds_a_private_key_for_tls(values, secret, of_web):
    held = {
        name: [item["key"] for item in volume["secret"]["items"]]
        for name, pod in pods(render(values)).items()
        for volume in pod.get("volumes", [])
        if volume.get("secret", {}).get("secretName") == secret
    }

    assert held == {"web": ["ca.crt", *of_web], "worker": ["ca.crt"]}


@pytest.mark.parametrize(
    ("chosen", "is_detected", "is_assigned"),
    [("auto", False, False), ("auto", True, True), (True, False, True), (False, True, False)],
)
def test_openshift_assigns_every_id(settings, chosen, is_detected, is_assigned):
    found = pods(render({"openShift": chosen}, *["--api-versions=security.openshift.io/v1"] * is_detected))
    settings.ASSIGNED_IDS = json.loads(env(found["worker"])["TERRACE_ASSIGNED_IDS"])
    found["runner"] = runner_pod(tasks=[{"image": "busybox"}], volumes=[{"name": "cache", "emptyDir": {}}])

    for pod in found.values():
        fixed = {"runAsUser", "runAsGroup", "fsGroup"}
        assert fixed & set(pod["securityContext"]) == (set() if is_assigned else fixed)
        assert pod["securityContext"]["runAsNonRoot"]


@pytest.mark.parametrize(
    ("resources", "disk"),
    [
        ({"requests": {"cpu": "1"}}, "3Gi"),
        ({"requests": {"ephemeral-storage": "8Gi"}}, "8Gi"),
        ({"limits": {"ephemeral-storage": "1Gi"}}, None),
    ],
)
def test_a_runner_requests_disk_once_whatever_else_its_workspace_asks(resources, disk):
    pod = runner_pod(resources=resources, tasks=[{"image": "busybox"}])

    containers = pod["containers"] + pod["initContainers"]
    assert [item["resources"]["requests"].get("ephemeral-storage") for item in containers] == [disk, "64Mi"]


def test_the_mirrors_cache_fits_the_disk_that_web_requests():
    web = pods(render({}))["web"]
    requested = amount(web["containers"][0]["resources"]["requests"]["ephemeral-storage"])

    assert int(env(web)["TERRACE_MAX_MIRROR_BYTES"]) + amount("1Gi") < requested
    assert "TERRACE_MAX_MIRROR_BYTES" not in env(pods(render({"mirror": {"cacheClaim": "cache"}}))["web"])


@pytest.mark.parametrize(("given", "timeouts"), [({}, {"request": "10m"}), ({"timeout": ""}, None)])
def test_the_routes_timeout_can_be_left_out(given, timeouts):
    route = named(render({"httpRoute": EVERYTHING["httpRoute"] | given}), "HTTPRoute", "terrace-web")

    assert route["spec"]["rules"][0].get("timeouts") == timeouts


def test_the_network_policies_admit_runners_and_istios_tunnel():
    manifests = render({})

    def ports(name):
        rule = named(manifests, "NetworkPolicy", f"terrace-{name}")["spec"]["ingress"][0]
        return [item["port"] for item in rule["ports"]]

    (served,) = named(manifests, "Service", "terrace-runners")["spec"]["ports"]
    assert ports("web") == ["http", served["targetPort"], 15008]
    assert [ports(store) for store in ("postgresql", "redis")] == [["postgresql", 15008], ["redis", 15008]]


@pytest.mark.parametrize(
    ("url", "forwarded"),
    [
        ("", ["8000:81"]),
        ("http://127.0.0.1:9000", ["9000:81"]),
        ("http://localhost:9000/", ["9000:81"]),
        ("http://[::1]", ["80:81"]),
        ("http://localhost.example.com:9000", []),
    ],
)
def test_the_notes_forward_the_port_of_the_public_url(tmp_path, url, forwarded):
    # `helm template` prints no notes, so a copy of the chart renders them as a manifest.
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (chart / "templates/notes.yaml").write_text('notes: {{ include "terrace/templates/NOTES.txt" . | toJson }}')

    values = {"publicUrl": url, "service": {"port": 81}}
    shown = helm("template", chart, "--kube-version=1.34.0", "--show-only=templates/notes.yaml", values=values)

    assert re.findall(r"port-forward \S+ (\S+)", yaml.safe_load(shown.stdout)["notes"]) == forwarded


def test_the_issuers_ingress_opens_only_its_two_documents():
    manifests = render(EVERYTHING)

    (rule,) = named(manifests, "Ingress", "terrace-issuer")["spec"]["rules"]
    assert [path["path"] for path in rule["http"]["paths"]] == [
        "/.well-known/jwks",
        "/.well-known/openid-configuration",
    ]
    web = env(pods(manifests)["web"])
    assert web["TERRACE_IDENTITY_ISSUER"] == f"https://{rule['host']}" == "https://id.example.com"
    assert "id.example.com" in web["TERRACE_ALLOWED_HOSTS"]


def test_only_the_operator_gives_the_right_to_restart_workloads():
    def mentions(manifests):
        rules = named(manifests, "ClusterRole", "terrace-worker")["rules"]
        bindable = [name for rule in rules if rule["verbs"] == ["bind"] for name in rule["resourceNames"]]
        policy = named(manifests, "ValidatingAdmissionPolicy", "terrace-worker")
        return ["terrace-worker-restarts" in str(part) for part in (bindable, policy)] + [
            "daemonsets" in str(manifests)
        ]

    turned_on = render({"restartConsumers": {"enabled": True}})

    assert (mentions(render()), mentions(turned_on)) == ([False] * 3, [True] * 3)
    assert [rule["verbs"] for rule in named(turned_on, "ClusterRole", "terrace-worker-restarts")["rules"]] == [
        ["list", "patch"]
    ]
    assert not any("restarts" in item["roleRef"]["name"] for item in turned_on if "roleRef" in item)
