"""`terrace import hcp`, from a mock of HCP Terraform into a real Terrace."""

import json
import os

import pytest

from tests.support.api import Workspace
from tests.support.command import command, logged_in
from tests.support.hcp import ORGANIZATION, Hcp, env, resource, variable
from tests.support.modules import state_file

ROLE = "arn:aws:iam::111122223333:role/deployer"
# The `cloud` block names the mock, which refuses a runner.
CODE = """
terraform {
  cloud {
    hostname     = "HOST"
    organization = "Acme_Corp"
    workspaces { tags = ["app"] }
  }
}
variable "TFC_WORKSPACE_NAME" { default = "nameless" }
variable "zones" { type = list(string) }
variable "password" { default = "none" }
variable "from_env" { default = "default" }
variable "lexical" {}
variable "scoped" {}
variable "forced" {}
variable "in_file" {}
resource "terraform_data" "seen" {
  input = join(" ", [
    terraform.workspace, var.TFC_WORKSPACE_NAME, var.zones[1], var.from_env, var.lexical, var.scoped, var.forced,
    var.in_file, var.password,
  ])
}
"""


@pytest.fixture
def hcp(tmp_path, monkeypatch, connected):
    logged_in(connected, tmp_path, monkeypatch)
    for name in [name for name in os.environ if name.startswith(("TF_TOKEN_", "TFE_", "TF_CLI_CONFIG"))]:
        monkeypatch.delenv(name)
    with Hcp(tmp_path) as mock:
        for name, value in {"HOME": tmp_path, "SSL_CERT_FILE": mock.ca_file, "TFE_TOKEN": mock.token}.items():
            monkeypatch.setenv(name, str(value))
        yield mock
    assert mock.blobs.logins <= {""}


@pytest.fixture
def run_import(hcp, tenant):
    def run(*flags, expect=0):
        place = ["--hostname", hcp.host, "--organization", ORGANIZATION, "--tenant", tenant.name]
        ended = command("import", "hcp", *place, *flags, expect=expect)
        # Both the token and the addresses of downloads have this word.
        assert "marker" not in ended.out + ended.err
        return ended

    return run


def writes_to(hcp):
    return [path for method, path in hcp.calls if method != "GET"]


def changes_in(tenant):
    return [row["action"] for row in tenant.read("audit/?limit=200")["results"] if not row["action"].startswith("run.")]


def spec_of(tenant, name):
    return Workspace(tenant, name).read()["spec"]


def variables_in(spec):
    return {row["key"]: row for row in spec.get("variables", [])}


@pytest.mark.parametrize("count", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_an_organization_ends_in_plans_without_changes(hcp, tenant, host, run_import, count):
    files = {"app/main.tf": CODE.replace("HOST", hcp.host), "app/x.auto.tfvars": 'in_file = "file"'}
    repository, project = host.repository(tenant.name, files), hcp.add("projects", name="Shop")
    git = {"vcs_repo": {"repository-http-url": repository.url, "branch": "main"}}
    made = []
    for number in range(count):
        name, in_shop = f"App_{number}", number % 2
        own = [
            variable("zones", f'["a", "z{number}"]', hcl=True),
            variable("forced", "own"),
            *env(TF_VAR_from_env="own"),
        ]
        source = {"code": files} if number % 3 == 2 else git
        place = {"project": project if in_shop else None, "after": made[-1:] * (number % 5 > 0)}
        made.append(hcp.workspace(name, *own, working_directory="app", auto_apply=True, **source, **place))
        scoped, password = "project" if in_shop else "global", "entered" if number == 0 else "weak"
        hcp.state(made[-1], 7, f"{name} {name} z{number} priority B {scoped} broad set {password}")
    weak = [variable("scoped", "global"), variable("in_file", "set"), variable("password", "weak")]
    hcp.variable_set("Everyone", *weak, global_=True)
    hcp.variable_set("Shop", variable("scoped", "project"), variable("lexical", "project"), projects=[project])
    hcp.variable_set("a set", variable("lexical", "a"), workspaces=made)
    hcp.variable_set("B set", variable("lexical", "B"), workspaces=made)
    hcp.variable_set("Secrets", variable("password"), workspaces=made[:1])
    hcp.variable_set(
        "Broad", variable("forced", "broad"), *env(TF_VAR_from_env="priority"), global_=True, priority=True
    )
    hcp.variable_set("Narrow", variable("forced", "narrow"), workspaces=made, priority=True)
    hcp.largest_page, hcp.limit_every = (2, 20) if count == 3 else (20, 30)

    report = run_import("--apply", "--lock").out

    assert hcp.limited
    assert not hcp.too_early
    assert "password: Enter this sensitive value" in report
    workspaces = [Workspace(tenant, f"app-{number}") for number in range(count)]
    assert "await a value: password (set:secrets)" in workspaces[0].run.reaches("failed")["statusMessage"]
    secret = {"value": "entered", "sensitive": True}
    tenant.api.call("PUT", f"{tenant.path}variable-sets/secrets/variables/password/", secret)
    for workspace in workspaces:
        workspace.run.reaches("no_changes")
        assert [version["serial"] for version in workspace.state_versions()] == [7]
    assert workspaces[1].read()["spec"]["dependsOn"] == [{"name": "app-0"}]

    before = changes_in(tenant)
    assert "0 copied, 0 with errors" in run_import("--apply", "--lock").out
    assert changes_in(tenant) == before
    assert len(writes_to(hcp)) == count

    # The tenant is unattended, and so was the workspace in HCP.
    workspaces[2].set("zones", '["a", "changed"]', hcl=True)
    workspaces[2].run.reaches("needs_approval")
    run_import("--apply", "--lock", "--auto-apply")
    assert ["approval" in workspace.read()["spec"] for workspace in workspaces[:3]] == [False, False, True]


@pytest.mark.slow
def test_settings_are_copied_and_the_rest_is_listed(hcp, tenant, host, run_import):
    identity = env(TFC_AWS_PROVIDER_AUTH="true", TFC_AWS_RUN_ROLE_ARN=ROLE, TFC_AWS_PLAN_ROLE_ARN=f"{ROLE}-plan")
    repository = {"repository-http-url": host.repository(tenant.name, {"main.tf": ""}).url, "branch": ""}
    settings = {"speculative_enabled": True, "assessments_enabled": True, "trigger_prefixes": ["/modules/"]}
    settings |= {
        "tag_names": ["app", "env:prod"],
        "tags": {"team": "shop"},
        "description": "Orders " * 200,
        "execution_mode": "agent",
        "vcs_repo": repository,
    }
    database = hcp.workspace("Prod_DB", variable("pin", description="Ask"), terraform_version=">= 1.2", **settings)
    hcp.state(database, 3, version="1.3.9")
    hcp.documents[f"workspaces/{database['id']}/notification-configurations"] = [resource("nc", {"name": "pager"})]
    hcp.variable_set("AWS", *identity, workspaces=[database])
    hidden = env(TFC_AWS_PROVIDER_AUTH="true", TFC_AWS_RUN_ROLE_ARN=None, TF_CLI_ARGS_plan="-var-file=prod.tfvars")
    hcp.workspace("prod-db", *hidden, terraform_version="~> 1.5.0")
    hcp.workspace("_laptop", variable("unused", "x"), execution_mode="local")
    hcp.module("Network", "aws", {version: {"main.tf": f"# {version}"} for version in ("1.0.0", "1.1.0")})
    for kind, name in {"policy-sets": "guardrails", "tasks": "scanner", "teams": "owners"}.items():
        hcp.add(kind, name=name)
    before = changes_in(tenant)

    shown = run_import("--lock").out

    assert (changes_in(tenant), writes_to(hcp), hcp.blobs.requests) == (before, [], {})
    for words in (
        "guardrails",
        "scanner",
        "owners",
        "pager",
        "on an agent",
        f"credential for {host.host}",
        "tfvarsPaths",
    ):
        assert words in shown

    items = run_import("--apply", "--json").json["items"]

    assert writes_to(hcp) == []
    names = {item["hcpName"]: item["name"] for item in items}
    assert (names["prod-db"], names["_laptop"], names["Prod_DB"][:8]) == ("prod-db", "laptop", "prod-db-")
    assert f"{ROLE}-plan trust the subject tenant:{tenant.name}:workspace:{names['Prod_DB']}:phase:plan" in shown
    spec = spec_of(tenant, names["Prod_DB"])
    assert spec["git"] == {
        "url": repository["repository-http-url"],
        "pullRequests": True,
        "triggerPaths": ["modules/**"],
    }
    assert (spec["terraformVersion"], spec["workspace"], spec["drift"]) == ("1.3.9", "Prod_DB", {"schedule": "@daily"})
    assert spec["identity"] == {"aws": {"roleArn": ROLE, "planRoleArn": f"{ROLE}-plan"}}
    assert spec["description"] == ("Orders " * 200)[:1000]
    assert (
        spec["labels"].items() >= {"app": "", "env": "prod", "team": "shop", "hcp/project": "Default Project"}.items()
    )
    assert variables_in(spec)["pin"] == {"key": "pin", "description": "Ask", "sensitive": True, "awaitsValue": True}
    spec = spec_of(tenant, "prod-db")
    assert (spec["terraformVersion"], spec["upload"], "identity" in spec) == ("1.5", True, False)
    awaited = {key for key, row in variables_in(spec).items() if row.get("awaitsValue")}
    assert awaited == {"TFC_AWS_PROVIDER_AUTH", "TF_CLI_ARGS_plan"}
    assert not variables_in(spec_of(tenant, "laptop"))
    assert [(row["name"], row["versions"]) for row in tenant.read("modules/")["results"]] == [
        ("network", ["1.1.0", "1.0.0"])
    ]
    assert "0 copied" in run_import("--apply").out

    hcp.state(database, 4, version="1.3.9")
    run_import("--apply")
    assert len(Workspace(tenant, names["Prod_DB"]).runs()) == 2


@pytest.mark.slow
def test_a_later_import_takes_what_changed_only_in_hcp(hcp, tenant, run_import):
    sources = {name: hcp.workspace(name, variable("size", "small"), variable("pin")) for name in ("follows", "edited")}
    shared = hcp.variable_set("shared", variable("region", "west"), variable("key"), global_=True)
    for source in sources.values():
        hcp.state(source, 5)
    run_import("--apply")
    follows, edited = (Workspace(tenant, name) for name in sources)
    follows.set("pin", "entered", sensitive=True)
    tenant.api.call("PUT", f"{tenant.path}variable-sets/shared/variables/key/", {"value": "k", "sensitive": True})
    edited.set("size", "mine")
    edited.api.http.post(f"{edited.path}state-versions/", content=state_file(6, resources=2)).raise_for_status()
    for source in sources.values():
        hcp.variables_of(source)[0]["attributes"]["value"] = "large"
    hcp.documents[f"varsets/{shared['id']}/relationships/vars"][0]["attributes"]["value"] = "east"
    # An apply ends in HCP just before the lock.
    hcp.before_lock = lambda source: hcp.state(source, 9)

    report = run_import("--apply", "--lock", expect=1).out

    assert [(item.state()["serial"], item.read("lock/")["lock"]) for item in (follows, edited)] == [
        (9, None),
        (6, None),
    ]
    assert "Terrace has a state of its own (serial 6)" in report
    assert [variables_in(item.read()["spec"])["size"]["value"] for item in (follows, edited)] == ["large", "mine"]
    assert "Compare: size" in report
    assert variables_in(follows.read()["spec"])["pin"] == {"key": "pin", "sensitive": True}
    stored = tenant.read("variable-sets/shared/")["spec"]
    assert stored["allWorkspaces"]
    assert stored["variables"] == [{"key": "region", "value": "east"}, {"key": "key", "sensitive": True}]


def test_what_fails_is_left_safe_and_finished_later(hcp, tenant, run_import):
    theirs = tenant.workspace("taken", upload=True)
    tenant.variable_set("shared", description="Theirs")
    names = ("taken", "busy", "hidden", "broken", "fine")
    sources = {name: hcp.workspace(name, code={"main.tf": ""} if name == "broken" else None) for name in names}
    downloads = {name: hcp.state(source, 2) for name, source in sources.items()}
    hcp.workspace("ancient", terraform_version="0.12.31")
    hcp.variable_set("shared", variable("key"), global_=True)
    sources["busy"]["attributes"]["locked"] = True
    hcp.failing[f"workspaces/{sources['hidden']['id']}/current-state-version"] = 404
    whole, hcp.redirects[downloads["broken"]] = hcp.redirects[downloads["broken"]], hcp.blob(b'{"version": 4, "ser')
    before = theirs.read()["spec"]

    assert "5 with errors" in run_import("--apply", "--lock", expect=1).out

    assert [row["name"] for row in tenant.read("workspaces/")["results"]] == ["broken", "fine", "taken"]
    assert writes_to(hcp) == [f"workspaces/{sources[name]['id']}/actions/lock" for name in ("broken", "fine")]
    broken = Workspace(tenant, "broken")
    assert (broken.read()["spec"]["suspend"], broken.runs()) == (True, [])
    broken.patch(suspend=False, upload=None, inline="# Resumed too early")
    assert "HCP_STATE_NOT_COPIED_YET" in broken.run.reaches("failed")["statusMessage"]
    broken.patch(suspend=True, upload=True, inline=None)

    hcp.failing.clear()
    hcp.redirects[downloads["broken"]], sources["busy"]["attributes"]["locked"] = whole, False
    assert "2 with errors" in run_import("--apply", "--lock", expect=1).out

    for workspace in (Workspace(tenant, name) for name in names[1:]):
        spec = workspace.read()["spec"]
        assert (workspace.state()["serial"], "suspend" in spec) == (2, False)
        assert "HCP_STATE_NOT_COPIED_YET" not in variables_in(spec)
    assert (theirs.read()["spec"], theirs.state_versions()) == (before, [])
    mine, copied = (row["spec"] for row in tenant.read("variable-sets/")["results"])
    assert (mine, copied["allWorkspaces"]) == ({"description": "Theirs"}, False)


def test_the_token_is_the_one_for_that_host(hcp, run_import, tmp_path, monkeypatch):
    monkeypatch.setenv("TFE_HOSTNAME", "127.0.0.1:1")
    monkeypatch.setenv("TF_TOKEN_127_0_0_1", hcp.token)
    assert "There is no token" in run_import(expect=6).err

    (tmp_path / ".terraformrc").write_text(f'credentials "{hcp.host}" {{\n  token = "{hcp.token}"\n}}\n')
    run_import()

    (tmp_path / ".terraform.d").mkdir()
    stored = {"credentials": {"127.0.0.1:1": {"token": hcp.token}, hcp.host: {"token": "marker-expired"}}}
    (tmp_path / ".terraform.d/credentials.tfrc.json").write_text(json.dumps(stored))
    assert "does not accept the token" in run_import(expect=6).err

    monkeypatch.setenv(f"TF_TOKEN_{hcp.host.replace('.', '_')}", hcp.token)
    run_import()
