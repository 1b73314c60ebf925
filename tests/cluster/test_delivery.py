"""Output Secrets and custom resources follow the database."""

import secrets

from tests.support.api import UNATTENDED
from tests.support.modules import GREETING
from tests.support.waiting import eventually

HELLO = {"greeting": "hello world"}


def test_only_a_granted_namespace_gets_outputs(api, kubectl):
    granted, other = kubectl.namespace(), kubectl.namespace()
    tenant = api.tenant(approval=UNATTENDED, outputNamespaces=[granted])
    spec = {"inline": GREETING, "allOutputs": True}

    body = {"name": "app", "spec": {**spec, "outputNamespace": other}}
    assert f"{other} is not granted" in api.call("POST", f"{tenant.path}workspaces/", body, expect=400)["detail"]

    workspace = tenant.workspace(**spec, outputNamespace=granted)
    kubectl.holds(granted, "app-outputs", HELLO)
    edit = f'{{"spec": {{"outputNamespace": "{other}"}}}}'
    kubectl("patch", "tf", "app", "-n", tenant.namespace, "--type=merge", "-p", edit)
    eventually(lambda: kubectl.get("tf", "app", tenant.namespace)["spec"]["outputNamespace"] == granted)
    assert kubectl.find("secrets", other) == []

    tenant.patch(outputNamespaces=[])
    workspace.delivery("NotGranted")
    kubectl.holds(granted, "app-outputs", None)


def test_the_sweep_restores_whatever_is_missing(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    workspace, home = tenant.workspace(inline=GREETING, allOutputs=True), tenant.namespace
    kubectl.holds(home, "app-outputs", HELLO)

    edit = '{"metadata": {"labels": null}, "stringData": {"greeting": "edited", "extra": "x"}}'
    kubectl("patch", "secret", "app-outputs", "-n", home, "--type=merge", "-p", edit)
    kubectl.holds(home, "app-outputs", HELLO)

    kubectl("delete", "secret/app-outputs", "tf/app", f"tenant/{tenant.name}", "-n", home, "--wait=false")
    kubectl.holds(home, "app-outputs", HELLO)
    eventually(lambda: kubectl.get("tenant", tenant.name))

    kubectl("delete", "namespace", home)
    kubectl.holds(home, "app-outputs", HELLO)
    eventually(lambda: "Completed" in kubectl("get", "tf", "-n", home))
    assert len(workspace.runs()) == 1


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
        'variable "width" { default = 1 }\noutput "text" { value = format("%${var.width}s%${var.width}s", "a", "b") }'
    )
    tenant = api.tenant(approval=UNATTENDED)
    workspace = tenant.workspace(inline=inline, allOutputs=True)
    kubectl.holds(tenant.namespace, "app-outputs", {"text": "ab"})

    workspace.set("width", "600000")

    workspace.run.reaches("applied")
    assert "1,200,000 bytes" in workspace.delivery("TooLarge")["message"]
    assert kubectl.secret(tenant.namespace, "app-outputs") == {"text": "ab"}


def test_deleting_a_workspace_retains_its_secret(api, kubectl):
    tenant = api.tenant(approval=UNATTENDED)
    workspace = tenant.workspace(inline=GREETING, allOutputs=True)
    workspace.delivery("Delivered")

    workspace.delete()

    eventually(lambda: not kubectl.find("tf,jobs", tenant.namespace))
    assert kubectl.secret(tenant.namespace, "app-outputs") == HELLO


def test_a_custom_resource_of_someone_else_is_left_alone_and_reported(api, kubectl):
    home = kubectl.namespace()
    kubectl.create("Terraform", "app", home, apiVersion="run.terraform-operator.io/v1alpha1", spec={"inline": "# mine"})

    workspace = api.tenant(runNamespaces=[home]).workspace(inline=GREETING, autoPlan=False)

    eventually(lambda: len(workspace.read()["status"]["conditions"]) == 3)
    assert "is not Terrace's" in workspace.condition("Projected")["message"]
    assert kubectl.get("tf", "app", home)["spec"] == {"inline": "# mine"}
