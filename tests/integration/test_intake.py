"""What a manifest does to the database. tests/cluster has the same with a real API server."""

import pytest

from terrace.cluster.resources import intake
from terrace.cluster.resources.addresses import Address
from terrace.core.errors import Refusal
from tests.support.policies import NO_DELETIONS

APP = "tenants/acme/workspaces/app/"
CODE = {"inline": "# code"}


def apply(address, spec, generation=1, uid="first", **status):
    live = {"metadata": {"uid": uid, "generation": generation}, "spec": spec, "status": status}
    intake.accept(Address.parse(address), live)
    return Address.parse(address), Address.parse(address).row(), live


def test_what_a_manifest_owns_is_read_only_but_for_runs(cast):
    apply("Terraform/terrace-acme/app", CODE)
    apply("VariableSet/terrace-acme/app", {})
    apply("Tenant//third", {})

    for path in (APP, "tenants/acme/variable-sets/app/", "tenants/third/"):
        assert cast.root("GET", path)["status"]["managedBy"] == "manifest"
        for method in ("PATCH", "DELETE"):
            assert "A manifest owns" in cast.root(method, path, {"spec": {}}, expect=409)["detail"]
    cast.editor("PUT", f"{APP}variables/x/", {"value": "1"}, expect=409)
    assert cast.editor.browser().get(f"/{APP}edit/").status_code == 409
    cast.editor("POST", f"{APP}runs/", {})
    cast.root("POST", "tenants/third/members/", {"username": "viewer", "role": "admin"})
    assert {"(kubernetes)", "editor"} == {run["trigger"]["actor"] for run in cast.editor("GET", "runs/")["results"]}


def test_an_older_generation_never_wins(cast):
    apply("Terraform/terrace-acme/app", {"inline": "# new"}, generation=2)
    apply("Terraform/terrace-acme/app", {"inline": "# old"}, generation=1)

    assert cast.viewer("GET", APP)["spec"] == {"inline": "# new"}


@pytest.mark.parametrize("flag", ["sensitive", "credential"])
def test_a_manifest_cannot_hold_a_sensitive_value(cast, flag):
    with pytest.raises(Refusal, match=r"variables\[0\].value: is sensitive") as refusal:
        apply("VariableSet/terrace-acme/shared", {"variables": [{"key": "k", "value": "marker", flag: True}]})

    assert "marker" not in refusal.value.detail


def test_a_set_beside_the_workspace_hides_the_one_at_home_whichever_came_first(cast, fleet):
    def saying(word):
        return {"variables": [{"key": "word", "value": word}]}

    apply("VariableSet/terrace-acme/shared", saying("home"))
    apply("Terraform/far/app", {**CODE, "variableSets": ["shared"]})
    assert fleet.apply("far:app").work["variables"][0]["value"] == "home"

    apply("VariableSet/far/shared", saying("far"))

    assert fleet.start("far:app").work["variables"][0]["value"] == "far"
    assert cast.viewer("GET", "tenants/acme/workspaces/far:app/")["status"]["outputSecretName"] == "app-outputs"
    dropped = {"spec": {"runNamespaces": ["terrace-acme"]}}
    assert "until far:app is deleted" in cast.root("PATCH", "tenants/acme/", dropped, expect=400)["detail"]


def test_an_editor_cannot_hide_an_enforced_set(cast, fleet):
    cast.admin("POST", "tenants/acme/variable-sets/", {"name": "rules", "spec": {"enforced": True}})
    cast.editor("POST", "tenants/acme/workspaces/", {"name": "far:app", "spec": {**CODE, "variableSets": ["rules"]}})

    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "far:rules"}, expect=403)


@pytest.mark.parametrize("kind", ["workspaces", "variable-sets"])
@pytest.mark.parametrize("namespace", ["terrace-other", "shop", "terrace-acme"])
def test_a_name_cannot_reach_into_another_namespace(cast, kind, namespace):
    body = {"name": f"{namespace}:app", "spec": CODE if kind == "workspaces" else {}}

    assert namespace in cast.editor("POST", f"tenants/acme/{kind}/", body, expect=400)["detail"]


def test_a_missing_manifest_destroys_nothing_and_changes_no_inputs(cast, fleet):
    _, shared, _ = apply(
        "VariableSet/terrace-acme/all", {"allWorkspaces": True, "variables": [{"key": "k", "value": "v"}]}
    )
    _, workspace, _ = apply("Terraform/terrace-acme/app", {**CODE, "deletionPolicy": "destroy"})
    _, tenant, _ = apply("Tenant//third", {})
    applied = fleet.apply("app").run

    for row in (shared, workspace, tenant):
        intake.lose(row)

    assert fleet.statuses("app") == ["applied"]
    assert cast.root("GET", "tenants/third/")["status"]["conditions"][0]["reason"] == "ManifestMissing"
    cast.root("DELETE", "tenants/third/")
    apply("Terraform/terrace-acme/app", CODE, uid="second", currentRunId=str(applied.id))
    runner = fleet.start("app")
    assert (runner.work["hasState"], len(runner.work["variables"])) == (True, 1)
    assert runner.plan().run.status == "applying"


@pytest.mark.parametrize(("stored", "newest"), [("destroy", "retain"), ("retain", "destroy")])
def test_an_invalid_manifest_destroys_only_if_the_accepted_one_agrees(cast, fleet, stored, newest):
    address, row, live = apply("Terraform/terrace-acme/app", {**CODE, "deletionPolicy": stored})
    fleet.apply("app")

    intake.delete(address, row, {"metadata": {**live["metadata"], "generation": 2}, "spec": {"deletionPolicy": newest}})

    assert (fleet.statuses("app"), address.row()) == (["applied"], None)


def test_a_new_manifest_does_not_inherit_a_deletion(cast, fleet):
    spec = {**CODE, "deletionPolicy": "destroy"}
    declared = apply("Terraform/terrace-acme/app", spec)
    fleet.apply("app")
    intake.delete(*declared)

    apply("Terraform/terrace-acme/app", spec, uid="second")

    assert [(run.status, run.destroy) for run in fleet.runs("app")[1:]] == [("superseded", True), ("planning", False)]


def test_a_resource_that_another_operator_ran_waits_for_a_person(cast, fleet):
    apply("Terraform/terrace-acme/app", CODE, currentRunId="x7k2pq")

    run = fleet.start("app").plan().run

    assert (run.status, "another operator" in run.status_message) == ("needs_approval", True)


def test_a_policy_manifest_that_does_not_compile_leaves_the_last_version_in_force(cast):
    # A tenant of the same name has nothing to do with the platform's set.
    address, row, live = apply("ClusterPolicySet//acme", {"files": NO_DELETIONS})
    _, own, _ = apply("PolicySet/terrace-acme/acme", {"files": NO_DELETIONS})
    assert (row.tenant, own.tenant, Address.of(row)) == (None, cast.tenant, address)
    with pytest.raises(Refusal, match=r"a\.rego, line 1"):
        apply(str(address), {"files": {"a.rego": "package"}}, generation=2)
    intake.lose(row)
    assert cast.viewer("GET", "policy-sets/acme/")["spec"] == {"files": NO_DELETIONS}
    cast.admin("DELETE", "tenants/acme/policy-sets/acme/", expect=409)
    intake.delete(address, row, live)
    assert address.row() is None
