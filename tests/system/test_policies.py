"""Policies on the real engine's plans, beside what Conftest says of the same plan."""

import json
import subprocess
from collections import Counter

import pytest

from terrace_cli import programs
from tests.support.api import UNATTENDED
from tests.support.command import choose, command, logged_in, write_files
from tests.support.policies import HUNGRY, LOOPING, NO_CREATIONS, NO_DELETIONS, rego
from tests.support.waiting import eventually

CONFTEST = programs.Program("Conftest", "conftest", "0.68", "conftest", "TERRACE_TEST_CONFTEST")
CODE = """
variable "size" { default = 1234.5 }
resource "terraform_data" "db" {
  for_each = toset(["a", "é \\"b\\""])
  input    = { size = var.size, tags = { team = "x" }, cidr = "10.0.0.0/8" }
}
resource "terraform_data" "script" {
  provisioner "local-exec" { command = "true" }
}
output "id" { value = terraform_data.script.id }
"""
# Each is a package's rules, as (name, message, conditions), which `spelled` writes in either version of Rego.
EACH = "r := input.resource_changes[_]"
POLICIES = {
    "main": [("deny", 'sprintf("%s is created", [r.address])', f'{EACH}; r.change.actions[_] == "create"')],
    "objects": [("violation", '{"msg": r.address, "details": {"a": 1}}', EACH)],
    "warnings": [("warn", 'sprintf("%d changes", [count(input.resource_changes)])', "true"), ("deny", '"no"', "false")],
    "suffixes": [("deny_a_1", '"first"', "true"), ("warn_b", '"second"', "true"), ("denying", '"no rule"', "true")],
    "excepted": [("deny_x", '"skipped"', "true"), ("deny_y", '"kept"', "true"), ("exception", '["x"]', "true")],
    "nested.deep": [
        ("deny", 'sprintf("lacks %s", [tag])', f"{EACH}; tag := data.lists.tags[_]; not r.change.after.input.tags[tag]")
    ],
    "numbers": [("deny", 'sprintf("%v", [r.change.after.input.size])', f"{EACH}; r.change.after.input.size > 10")],
    "networks": [("deny", "r.address", f'{EACH}; net.cidr_contains(r.change.after.input.cidr, "10.1.1.1")')],
    "code": [("deny", "p.type", "p := input.configuration.root_module.resources[_].provisioners[_]")],
    "walking": [
        ("warn", 'concat(".", [sprintf("%v", [s]) | s := path[_]])', 'walk(input.planned_values, [path, "x"])'),
        ("deny", 'sprintf("%s %v", [name, o.after_unknown])', "o := input.output_changes[name]"),
    ],
}


def spelled(version):
    files = {"lists/tags.yaml": "tags: [team, owner]\n"}
    head = "{} contains m if" if version == "v1" else "{}[m]"
    for package, rules in POLICIES.items():
        files |= rego(
            *(f"{head.format(name)} {{ {body}; m := {text} }}" for name, text, body in rules), package=package
        )
    return files


def save(tenant, name="guard", **spec):
    tenant.api.call("POST", f"{tenant.path}policy-sets/", {"name": name, "spec": spec})


def said_by_conftest(folder, version):
    for path, text in spelled(version).items():
        (folder / version / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / version / path).write_text(text)
    options = ["--policy", version, "--data", version, "--rego-version", version, "--all-namespaces", "-o", "json"]
    ended = subprocess.run([programs.obtain(CONFTEST), "test", *options, "plan.json"], cwd=folder, capture_output=True)
    assert ended.stdout, ended.stderr
    return Counter(
        (package["namespace"], result, entry["msg"])
        for package in json.loads(ended.stdout)
        for result, kind in (("deny", "failures"), ("warn", "warnings"))
        for entry in package.get(kind, [])
    )


def test_ten_policies_say_what_they_say_in_conftest(terrace, tmp_path):
    tenant = terrace.api.tenant(approval=UNATTENDED)
    for version in ("v0", "v1"):
        save(tenant, version, files=spelled(version), regoVersion=version)
    run = tenant.workspace(inline=CODE).run
    (tmp_path / "main.tf").write_text(CODE)
    for step in ("init", "plan -out=plan", "show -json plan"):
        printed = subprocess.check_output([programs.obtain(programs.ENGINE), *step.split()], cwd=tmp_path, env={})
    (tmp_path / "plan.json").write_bytes(printed)
    assert "The policy set v0 denies the plan" in run.reaches("failed")["statusMessage"]
    results = run.read("policies/")["results"]
    for version in ("v0", "v1"):
        ours = Counter(
            (it["policy"], it["result"], text) for it in results if it["set"] == version for text in it["messages"]
        )
        assert ours == said_by_conftest(tmp_path, version)
        assert {policy for policy, *_ in ours} == set(POLICIES)


SECRETS = """
variable "given" {}
variable "word" {}
variable "declared" {
  sensitive = true
  default   = "hidden-default"
}
resource "terraform_data" "a" {
  input = {
    whole = var.given, inside = "x-${var.given}", coded = base64encode(var.declared)
    pin = sensitive(7), open = "plain"
  }
}
resource "terraform_data" "copy" { input = nonsensitive(var.declared) }
resource "terraform_data" "keys" { input = sensitive({ hidden-key = 1 }) }
resource "terraform_data" "word" { input = var.word }
output "out" {
  value     = terraform_data.a.input
  sensitive = true
}
"""


def test_a_policy_sees_no_secret_and_a_secret_hides_no_action(terrace):
    tenant = terrace.api.tenant(approval=UNATTENDED)
    parts = 'some name, part in object.remove(input, {"configuration"}); some piece in split(json.marshal(part), `,"`)'
    code = "warn contains json.marshal(input.configuration.root_module.variables)"
    save(tenant, "spy", files=rego(f"warn contains piece if {{ {parts} }}", code))
    variables = [
        {"key": key, "value": value, "sensitive": True}
        for key, value in (("given", "marker-given"), ("word", "delete"))
    ]
    workspace = tenant.workspace(inline=SECRETS, variables=variables)
    (first := workspace.run).reaches("applied")
    save(tenant, files=NO_DELETIONS)
    second = workspace.queue(destroy=True)
    assert "terraform_data.a may not be deleted (and 3 more)" in second.reaches("failed")["statusMessage"]
    for run in (first, second):
        seen = "\n".join(text for result in run.read("policies/")["results"] for text in result["messages"])
        assert 'open":"plain"' in seen
        assert 'pin":"(sensitive value)"' in seen
        for secret in ("marker-", "hidden-", "aGlkZGVuLWRlZmF1bH", 'pin":7'):
            assert secret not in seen


REMOVED = """
resource "terraform_data" "kept" {}
removed {
  from = terraform_data.db
  lifecycle { destroy = true }
  provisioner "local-exec" {
    when    = destroy
    command = "true"
  }
}
"""


def test_a_policy_sees_options_and_provisioners_that_the_json_plan_leaves_out(terrace):
    tenant = terrace.api.tenant(approval=UNATTENDED)
    options = 'object.filter(data.terrace.run, {"destroy", "refreshOnly", "targets", "excludes", "replace"})'
    save(
        tenant,
        files=rego(
            f'warn contains json.marshal([{options}, object.get(input.configuration.root_module, "removed", [])])'
        ),
    )
    # The second runner checks both against the saved plan.
    key = {"key": "KEY", "value": "marker-key", "environmentVariable": True, "credential": True, "phase": "apply"}
    arguments = {"key": "TF_CLI_ARGS_plan", "value": "-target terraform_data.kept", "environmentVariable": True}
    workspace = tenant.workspace(inline=REMOVED, variables=[key | {"sensitive": True}, arguments])

    def seen():
        (run := workspace.run).reaches("applied")
        return json.loads(run.read("policies/")["results"][0]["messages"][0])

    plain = {"destroy": False, "refreshOnly": False, "targets": [], "excludes": [], "replace": []}
    removed = [{"address": "terraform_data.db", "provisioners": [{"type": "local-exec"}]}]
    assert seen() == [plain | {"targets": ["terraform_data.kept"]}, removed]
    workspace.set("TF_CLI_ARGS_plan", "-destroy -exclude=terraform_data.x", environmentVariable=True)
    assert seen() == [plain | {"destroy": True, "excludes": ["terraform_data.x"]}, removed]


@pytest.mark.slow
def test_a_policy_that_loops_or_eats_memory_holds_up_no_other_tenant(terrace):
    bad, good = terrace.api.tenant(), terrace.api.tenant(approval=UNATTENDED)
    save(bad, "hungry", files=HUNGRY)
    save(bad, "looping", files=LOOPING)
    save(good, files=NO_DELETIONS)
    waiting = good.workspace(inline=CODE, autoPlan=False)
    stuck = bad.workspace(inline=CODE).run
    eventually(stuck.read, lambda run: run["waitingFor"] == "policy")
    other = waiting.queue()
    other.reaches("applied")
    stuck.reaches("failed")
    hungry, looping = stuck.read("policies/")["results"]
    assert (hungry["result"], looping["result"]) == ("error", "error")
    assert "more memory" in hungry["messages"][0]
    assert "took longer" in looping["messages"][0]
    status = good.api.call(
        "POST", f"{good.path}policy-sets/?dryRun=true", {"name": "new", "spec": {"files": NO_CREATIONS}}
    )["status"]
    done = eventually(lambda: good.api.get(status["preview"]["url"]), lambda status: status["preview"]["done"])
    assert [denial["run"] for denial in done["wouldDeny"]] == [other.id]


def test_pushing_a_folder_previews_it_and_an_upload_is_judged(terrace, tmp_path, monkeypatch):
    code, tenant = logged_in(terrace, tmp_path, monkeypatch), terrace.api.tenant()
    workspace = choose(monkeypatch, tenant.workspace(inline=CODE))
    workspace.run.reaches("needs_approval")
    write_files(tmp_path / "rules", NO_CREATIONS | {"old.json": "{}"})
    push = ["policy", "push", tmp_path / "rules", "--tenant", tenant.name]
    assert f"{tenant.name}/app:\n  terraform_data." in command(*push, typed="no\n", expect=1).out
    assert tenant.read("policy-sets/")["results"] == []
    command(*push, "--enforcement", "overridable")
    eventually(workspace.run.read, lambda run: "override" in run["statusMessage"])
    (tmp_path / "rules/old.json").unlink()
    assert command(*push, "--yes", "--json").json["spec"] == {"enforcement": "overridable", "files": NO_CREATIONS}
    command(*push, "--yes", "--enforcement", "mandatory")
    write_files(code, {"main.tf": 'resource "terraform_data" "new" {}'})
    assert "deny (mandatory) rules/main: terraform_data.new may not be created" in command("plan", expect=3).out
