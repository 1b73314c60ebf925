"""A changed output reaches running pods."""

import json

from tests.support.api import UNATTENDED
from tests.support.helm import NAMESPACE
from tests.support.kubernetes import CONFINED
from tests.support.waiting import eventually

NETWORK = 'variable "id" { default = "vpc-1" }\noutput "vpc" { value = var.id }'
DATABASE = 'variable "vpc" {}\noutput "VPC" { value = var.vpc }'


def workload(kubectl, kind, name, **spec):
    container = {
        "name": "app",
        "image": kubectl.runner_image,
        "command": ["sleep", "3600"],
        "envFrom": [{"secretRef": {"name": "database-outputs"}}],
        "securityContext": CONFINED,
    }
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_a_change_reaches_another_tenants_workspace_its_secret_and_a_running_pod(api, kubectl):
    def apply_as_gitops():
        options = ["--server-side", "--force-conflicts", "--field-manager=gitops"]
        kubectl("apply", "-n", shop, *options, "-f", "-", stdin=json.dumps(manifests))

    def seen_by(name):
        return kubectl.attempt("exec", "-n", shop, name, "--", "printenv", "VPC").stdout.strip()

    def generations():
        found = kubectl.find("deployments,statefulsets,daemonsets", shop)
        return {item["metadata"]["name"]: item["metadata"]["generation"] for item in found}

    def may_restart_in(namespace):
        worker = f"system:serviceaccount:{NAMESPACE}:terrace-worker"
        return kubectl.attempt("auth", "can-i", "patch", "deployments", "-n", namespace, "--as", worker).returncode == 0

    shop = kubectl.namespace()
    producer, consumer = api.tenant(approval=UNATTENDED), api.tenant(approval=UNATTENDED, outputNamespaces=[shop])
    network = producer.workspace("network", inline=NETWORK, shareOutputs=[{"tenants": [consumer.name]}])
    vpc = {"key": "vpc", "dependencyRef": {"tenant": producer.name, "name": "network", "key": "vpc"}}
    database = consumer.workspace(
        "database", inline=DATABASE, variables=[vpc], allOutputs=True, outputNamespace=shop, restartConsumers=True
    )
    kubectl.holds(shop, "database-outputs", {"VPC": "vpc-1"})
    database.delivery("Delivered")
    items = [
        workload(kubectl, "Deployment", "orders"),
        workload(kubectl, "Deployment", "paused", paused=True),
        workload(kubectl, "StatefulSet", "ledger", replicas=0),
        workload(kubectl, "DaemonSet", "agent", updateStrategy={"type": "OnDelete"}),
    ]
    manifests = {"apiVersion": "v1", "kind": "List", "items": items}
    apply_as_gitops()
    eventually(lambda: (seen_by("deploy/orders"), seen_by("daemonset/agent")), lambda seen: seen == ("vpc-1", "vpc-1"))

    network.set("id", "vpc-2")

    kubectl.holds(shop, "database-outputs", {"VPC": "vpc-2"})
    eventually(lambda: seen_by("deploy/orders"), lambda seen: seen == "vpc-2")
    assert seen_by("daemonset/agent") == "vpc-1"
    assert [may_restart_in(namespace) for namespace in (shop, consumer.namespace, "default")] == [True, False, False]

    # Neither a sync nor a repair restarts anything.
    apply_as_gitops()
    kubectl("delete", "secret", "database-outputs", "-n", shop)
    database.patch(outputTargets=[{"kind": "ConfigMap", "name": "public"}])
    database.delivery("Delivered")
    assert kubectl.secret(shop, "database-outputs") == {"VPC": "vpc-2"}
    assert generations() == {"orders": 2, "paused": 2, "ledger": 2, "agent": 2}
    kubectl("wait", "tf/database", "-n", consumer.namespace, "--for=condition=ConsumersRestarted", "--timeout=120s")
    kubectl("delete", "namespace", shop, "--wait=false")
