"""Output Secrets and custom resources follow the database."""

import secrets
from functools import partial

from terrace.cluster.resync.watching import WORTH_WATCHING
from tests.support.api import UNATTENDED
from tests.support.modules import GREETING
from tests.support.waiting import eventually

HELLO = {"greeting": "hello world"}
AWKWARD = r"""
output "on" { value = true }
output "pem" { value = "-----BEGIN X-----\nYQ==\n-----END X-----\n" }
output "exact" { value = 0.12345678901234567890123456789 }
output "map" { value = { a = null } }
output "größe" { value = 1 }
output "password" {
  value     = "hidden"
  sensitive = true
}
"""
EXACT = {
    "on": "true",
    "pem": "-----BEGIN X-----\nYQ==\n-----END X-----\n",
    "exact": "0.12345678901234567890123456789",
    "map": '{"a":null}',
}


def test_only_a_granted_namespace_gets_outputs(api, kubectl):
    granted, other = kubectl.namespace(), kubectl.namespace()
    tenant = api.tenant(approval=UNATTENDED, outputNamespaces=[granted])
    spec = {"inline": GREETING, "allOutputs": True}

    body = {"name": "app", "spec": {**spec, "outputNamespace": other}}
    assert f"{other} is not granted" in api.call("POST", f"{tenant.path}workspaces/", body, expect=400)["detail"]

    workspace = tenant.workspace(**spec, outputNamespace=granted)
    kubectl.holds(granted, "app-outputs", HELLO)
    eventually(lambda: kubectl.get("tf", "app", tenant.namespace))
    edit = f'{{"spec": {{"outputNamespace": "{other}"}}}}'
    kubectl("patch", "tf", "app", "-n", tenant.namespace, "--type=merge", "-p", edit)
    eventually(lambda: kubectl.get("tf", "app", tenant.namespace)["spec"]["outputNamespace"] == granted)
    assert kubectl.find("secrets", other) == []

    tenant.patch(outputNamespaces=[])
    workspace.delivery("NotGranted")
    kubectl.holds(granted, "app-outputs", None)


def test_the_resync_restores_whatever_is_missing(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    workspace, home = tenant.workspace(inline=GREETING, allOutputs=True), tenant.namespace
    kubectl.holds(home, "app-outputs", HELLO)

    edit = '{"metadata": {"labels": null}, "stringData": {"greeting": "edited", "extra": "x"}}'
    kubectl("patch", "secret", "app-outputs", "-n", home, "--type=merge", "-p", edit)
    kubectl.holds(home, "app-outputs", HELLO)

    eventually(lambda: kubectl.get("tf", "app", home))
    kubectl("delete", "secret/app-outputs", "tf/app", f"tenant/{tenant.name}", "-n", home, "--wait=false")
    kubectl.holds(home, "app-outputs", HELLO)
    eventually(lambda: kubectl.get("tenant", tenant.name))

    kubectl("delete", "namespace", home)
    kubectl.holds(home, "app-outputs", HELLO)
    eventually(lambda: "Completed" in kubectl("get", "tf", "-n", home))
    assert len(workspace.runs()) == 1


def test_among_many_objects_a_watch_finds_what_was_changed(api, kubectl, release):
    tenant = api.tenant(approval=UNATTENDED)
    targets, home = [{"name": f"copy-{n}"} for n in range(WORTH_WATCHING)], tenant.namespace
    tenant.workspace(inline=GREETING, allOutputs=True, outputTargets=targets).delivery("Delivered")
    lease = f"terrace:watched:Outputs/*/secrets/{home}"
    keys = partial(kubectl.run_in, release.pods("redis")[0], "redis-cli", "--raw")
    key = eventually(lambda: keys("keys", lease).strip())
    holder = keys("get", key)

    kubectl("patch", "secret", "copy-0", "-n", home, "--type=merge", "-p", '{"stringData": {"greeting": "edited"}}')
    kubectl.holds(home, "copy-0", HELLO)
    # One at a time, since a repair restores all of the workspace's objects.
    unlabelled = '{"metadata": {"labels": null}, "stringData": {"extra": "x"}}'
    kubectl("patch", "secret", "copy-1", "-n", home, "--type=merge", "-p", unlabelled)
    kubectl.holds(home, "copy-1", HELLO)

    assert keys("get", key) == holder, "The watch has ended, so a list may have found them."


def test_a_secret_of_someone_else_is_left_alone(api, kubectl):
    shop = kubectl.namespace()
    kubectl.create("Secret", "theirs", shop, stringData={"keep": "me"})
    tenant = api.tenant(approval=UNATTENDED, outputNamespaces=[shop], defaultOutputNamespace=shop)
    first = tenant.workspace("first", inline=GREETING, allOutputs=True, outputName="theirs")

    assert "is not Terrace's" in first.delivery("Conflict")["message"]
    first.patch(outputName="ours")
    first.delivery("Delivered")
    assert "another workspace" in tenant.workspace(inline=GREETING, outputName="ours").delivery("Conflict")["message"]
    assert (kubectl.secret(shop, "theirs"), kubectl.secret(shop, "ours")) == ({"keep": "me"}, HELLO)


def test_a_secret_follows_its_namespace_its_name_and_a_destroy(api, kubectl):
    later = f"later-{secrets.token_hex(4)}"
    tenant = api.tenant(approval=UNATTENDED, outputNamespaces=[later])
    workspace = tenant.workspace(inline=GREETING, allOutputs=True, outputNamespace=later)
    workspace.delivery("NamespaceMissing")

    kubectl.namespace(later)
    kubectl.holds(later, "app-outputs", HELLO)

    workspace.patch(outputName="renamed", allOutputs=False)
    kubectl.holds(later, "renamed", {})
    kubectl.holds(later, "app-outputs", None)

    workspace.queue(destroy=True).reaches("applied")
    kubectl.holds(later, "renamed", None)
    tenant.delete()
    eventually(lambda: not (kubectl.get("tenant", tenant.name) or kubectl.find("tf,jobs", tenant.namespace)))


def test_outputs_too_large_for_a_secret_leave_the_old_one(api, kubectl):
    inline = (
        'variable "width" { default = 1 }\n'
        'output "text" { value = join("", [for part in ["a", "b", "c", "d"] : format("%${var.width}s", part)]) }'
    )
    tenant = api.tenant(approval=UNATTENDED)
    workspace = tenant.workspace(inline=inline, allOutputs=True)
    kubectl.holds(tenant.namespace, "app-outputs", {"text": "abcd"})

    workspace.set("width", "524288")

    workspace.run.reaches("applied")
    assert "2,097,152 bytes" in workspace.delivery("TooLarge")["message"]
    assert kubectl.secret(tenant.namespace, "app-outputs") == {"text": "abcd"}


def test_deleting_a_workspace_retains_its_secret(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    workspace = tenant.workspace(inline=GREETING, allOutputs=True)
    workspace.delivery("Delivered")

    workspace.delete()

    eventually(lambda: not kubectl.find("tf,jobs", tenant.namespace))
    assert kubectl.secret(tenant.namespace, "app-outputs") == HELLO


def test_further_targets_are_written_repaired_and_withdrawn(api, kubectl):
    shop, revoked, later = kubectl.namespace(), kubectl.namespace(), f"later-{secrets.token_hex(4)}"
    kubectl.create("ConfigMap", "theirs", shop, data={"keep": "me"})
    tenant = api.tenant(approval=UNATTENDED, outputNamespaces=[shop, revoked, later], defaultOutputNamespace=shop)
    marked = {"name": "marked", "keys": ["on"], "labels": {"team": "a"}, "annotations": {"reload": "{{ .x }}"}}
    targets = [
        {"kind": "ConfigMap", "name": "public"},
        {"kind": "ConfigMap", "name": "asking", "keys": ["on", "password"]},
        {"kind": "ConfigMap", "name": "theirs"},
        {"name": "far", "namespace": revoked, "keys": ["password"]},
        {"name": "late", "namespace": later, "keys": ["on"]},
    ]
    workspace = tenant.workspace(inline=AWKWARD, allOutputs=True, outputTargets=[*targets, marked])

    assert "größe" in workspace.delivery("InvalidKey")["message"]
    reasons = [item["reason"] for item in workspace.read()["status"]["deliveries"]]
    assert reasons[2:] == ["Sensitive", "Conflict", "Delivered", "NamespaceMissing", "Delivered"]
    assert kubectl.secret(shop, "app-outputs") == {**EXACT, "password": "hidden"}
    assert {
        item["metadata"]["name"]: item["data"] for item in kubectl.find("cm", shop) if "ca.crt" not in item["data"]
    } == {
        "public": EXACT,
        "asking": {"on": "true"},
        "theirs": {"keep": "me"},
    }
    assert kubectl.secret(revoked, "far") == {"password": "hidden"}
    assert kubectl.get("secret", "marked", shop)["metadata"]["annotations"] == marked["annotations"]

    kubectl("patch", "cm", "public", "-n", shop, "--patch", '{"data": {"on": "edited"}, "immutable": true}')
    kubectl("label", "secret", "marked", "-n", shop, "others=stay")
    kubectl.namespace(later)
    tenant.patch(outputNamespaces=[shop, later])
    kubectl.holds(revoked, "far", None)
    kubectl.holds(later, "late", {"on": "true"})
    eventually(lambda: (kubectl.get("cm", "public", shop) or {}).get("data") == EXACT)

    workspace.patch(inline=AWKWARD.replace("true", "false", 1), outputTargets=[{"name": "marked", "keys": ["on"]}])

    kubectl.holds(shop, "marked", {"on": "false"})
    metadata = kubectl.get("secret", "marked", shop)["metadata"]
    assert (metadata["labels"].keys() & {"team", "others"}, metadata.get("annotations")) == ({"others"}, None)
    assert [item["metadata"]["name"] for item in kubectl.find("cm", shop)] == ["kube-root-ca.crt", "theirs"]
    assert kubectl.secret(later, "late") is None
