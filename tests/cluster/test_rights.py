"""The claims of docs/operating/security.md."""

import pytest

from tests.support.helm import NAMESPACE
from tests.support.waiting import eventually

ACCOUNT = f"system:serviceaccount:{NAMESPACE}:terrace-"
GROUP = "run.terraform-operator.io"
RBAC = "rbac.authorization.k8s.io"
ROLES = ["terrace-worker-outputs", "terrace-worker-runs", "terrace-worker-restarts"]
KINDS = ["tenants", "clusterpolicysets", "policysets", "variablesets", "terraforms"]
EVERYWHERE = {
    "web": {"tokenreviews.authentication.k8s.io [] [] [create]"},
    "controller": {f"{kind}.{GROUP} [] [] [watch]" for kind in KINDS},
    "worker": {
        "namespaces [] [] [get create]",
        "events [] [] [create]",
        *(f"{kind}.{GROUP} [] [] [get list create update delete]" for kind in KINDS[:2]),
        *(f"{kind}.{GROUP} [] [] [get list update]" for kind in KINDS[2:]),
        *(f"{kind}.{GROUP}/status [] [] [update]" for kind in KINDS),
        *(f"customresourcedefinitions.apiextensions.k8s.io [] [{kind}.{GROUP}] [get]" for kind in KINDS),
        f"rolebindings.{RBAC} [] [] [create]",
        *(f"rolebindings.{RBAC} [] [{role}] [get delete]" for role in ROLES),
        *(f"clusterroles.{RBAC} [] [{role}] [bind]" for role in ROLES),
    },
    "keys": set(),
}
IN_OUTPUT_NAMESPACES = {f"{kind} [] [] [get list watch create update delete]" for kind in ("secrets", "configmaps")}
IN_RUN_NAMESPACES = IN_OUTPUT_NAMESPACES | {
    "jobs.batch [] [] [get list create delete]",
    "pods [] [] [list delete]",
    "events [] [] [list]",
    "leases.coordination.k8s.io [] [] [get]",
    "serviceaccounts [] [] [get create update]",
    "resourcequotas [] [] [get create update delete]",
    *(f"{kind}.{GROUP} [] [] [create delete]" for kind in KINDS[2:]),
    f"terraforms.{GROUP} [] [] [watch]",
}


def by_verb(lines):
    """kubectl merges the rules for one resource, in no fixed order."""
    return {(what, verb) for what, _, verbs in (line.rpartition(" [") for line in lines) for verb in verbs[:-1].split()}


def rights(kubectl, process, namespace):
    """What `kubectl auth can-i --list` shows beyond the rights that every account has."""

    def listed(name):
        table = kubectl("auth", "can-i", "--list", "--no-headers", "-n", namespace, "--as", ACCOUNT + name)
        return by_verb(" ".join(line.split()) for line in table.splitlines())

    return listed(process) - listed("nobody")


@pytest.mark.parametrize("process", EVERYWHERE)
def test_standing_rights(release, kubectl, process):
    for namespace in ("default", "kube-system"):
        assert rights(kubectl, process, namespace) == by_verb(EVERYWHERE[process])
    at_home = {"configmaps [] [terrace-serial] [get update]"} if process in ("web", "worker") else set()
    assert rights(kubectl, process, NAMESPACE) == by_verb(EVERYWHERE[process] | at_home)
    assert kubectl.attempt("auth", "can-i", "list", "secrets", "-A", "--as", ACCOUNT + process).stdout == "no\n"


def test_rights_in_a_namespace_last_as_long_as_its_grant(api, kubectl):
    def gains(namespace, wanted):
        everything = by_verb(EVERYWHERE["worker"] | wanted)
        eventually(lambda: rights(kubectl, "worker", namespace), lambda held: held == everything)

    shop = kubectl.namespace()
    first, second = (api.tenant(outputNamespaces=[shop]) for _ in range(2))
    gains(first.namespace, IN_RUN_NAMESPACES)
    gains(second.namespace, IN_RUN_NAMESPACES)
    gains(shop, IN_OUTPUT_NAMESPACES)
    for process in ("web", "controller"):
        assert rights(kubectl, process, first.namespace) == by_verb(EVERYWHERE[process])

    first.delete()
    gains(first.namespace, set())
    gains(shop, IN_OUTPUT_NAMESPACES)

    second.patch(outputNamespaces=[])
    gains(shop, set())


@pytest.mark.parametrize(
    ("namespace", "role", "account", "cause"),
    [
        ("default", ROLES[0], "worker", ""),
        ("kube-system", ROLES[2], "worker", "kube-*"),
        (NAMESPACE, ROLES[0], "worker", "own namespace"),
        ("kube-system", ROLES[1], "worker", "kube-*"),
        ("default", ROLES[0], "web", "only to itself"),
        ("default", "admin", "worker", "attempting to grant"),
    ],
)
def test_what_the_worker_may_bind(release, kubectl, namespace, role, account, cause):
    binding = [role, f"--clusterrole={role}", f"--serviceaccount={NAMESPACE}:terrace-{account}", "-n", namespace]

    tried = kubectl.attempt("create", "rolebinding", *binding, "--dry-run=server", "--as", f"{ACCOUNT}worker")

    assert (tried.returncode != 0, cause in tried.stderr) == (bool(cause), True), tried.stderr


@pytest.mark.parametrize(
    ("store", "clients"), [("postgresql", {"web", "worker"}), ("redis", {"web", "worker", "controller"})]
)
def test_only_the_platform_may_reach_a_store(release, kubectl, store, clients):
    """The test cluster enforces no NetworkPolicy, so this asks which pods the policy selects."""

    def selected(selector):
        labels = ",".join(map("=".join, selector["matchLabels"].items()))
        return {
            pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in kubectl.find("po", NAMESPACE, labels)
        }

    policy = kubectl.get("networkpolicy", f"terrace-{store}", NAMESPACE)["spec"]
    (rule,) = policy["ingress"]

    assert selected(policy["podSelector"]) == {store}
    assert {key for peer in rule["from"] for key in peer} == {"podSelector"}
    assert set().union(*(selected(peer["podSelector"]) for peer in rule["from"])) == clients


def test_the_stores_need_their_passwords(release, kubectl):
    ping = ["env", "-u", "REDISCLI_AUTH", "redis-cli", "ping"]
    assert "NOAUTH" in kubectl.run_in(release.pods("redis")[0], *ping)
    login = "psql -w -h terrace-postgresql -U terrace -c '' 2>&1 || true"
    assert "no password supplied" in kubectl.run_in(release.pods("postgresql")[0], "sh", "-c", login)


def test_no_tenant_can_have_the_platforms_namespace(api):
    body = {"name": "inside", "spec": {"outputNamespaces": [NAMESPACE]}}

    assert "reserved" in api.call("POST", "tenants/", body, expect=400)["detail"]
