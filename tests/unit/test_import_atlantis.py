import pytest
import yaml

from terrace_cli.importing.reading.fields import MISSHAPEN, UNKNOWN
from terrace_runner.source.path_check import matches_trigger_path
from tests.support.command import command, write_files
from tests.support.importing import Printed, backend, root_module

URL = "https://git.example.com/payments/infra.git"
VARIABLES = 'variable "tags" { type = map(string) }\nvariable "text" {}\nvariable "pin" { sensitive = true }'
CODE = {
    "app/main.tf": root_module("app", VARIABLES),
    "app/prod.tfvars": "size = 1",
    "app/prod.hcl": 'key = "prod"',
    **{f"{name}/main.tf": root_module(name) for name in ("net", "dns", "web")},
}
EVERY_KEY = """
version: 3
automerge: true
autodiscover: {mode: disabled}
delete_source_branch_on_merge: true
parallel_plan: true
parallel_apply: true
abort_on_execution_order_fail: true
allowed_regexp_prefixes: [dev/]
projects:
  - &first
    name: Team/App_prod
    branch: /^main$/
    dir: ./app/
    workspace: prod
    terraform_distribution: opentofu
    terraform_version: 1.10
    repo_locks: {mode: on_plan}
    custom_policy_check: true
    autoplan: {when_modified: ["*.tf", "../lib/**"], enabled: true}
    apply_requirements: [approved]
    import_requirements: [approved]
    silence_pr_comments: [apply]
    execution_order_group: 1
    workflow: 1.10
  - {<<: *first, name: null, dir: net, terraform_distribution: null, terraform_version: v1.5.7, workflow: default,
     execution_order_group: 0, plan_requirements: [approved]}
workflows:
  1.10:
    plan:
      steps:
        - run: rm -rf .terraform
        - init
        - plan: {extra_args: [-var-file, prod.tfvars, -lock, false, -parallelism, 3]}
        - show
    policy_check: {steps: [show, policy_check]}
    import: {steps: [init, import]}
    state_rm: {steps: [init, state_rm]}
  spare: {}
"""


@pytest.fixture
def imported(tmp_path):
    def run(config, files=CODE, *options, expect=0):
        text = config if isinstance(config, str) else yaml.safe_dump({"version": 3} | config)
        write_files(tmp_path, files | {"atlantis.yaml": text})
        arguments = [tmp_path / "atlantis.yaml", "--url", URL, "--ref", "main", "--json", *options]
        return Printed(command("import", *arguments, expect=expect))

    return run


def with_steps(*plan, **stages):
    workflow = {"plan": {"steps": list(plan)}} | {name: {"steps": steps} for name, steps in stages.items()}
    return {
        "projects": [{"name": "app", "dir": "app", "workspace": "prod", "workflow": "w"}],
        "workflows": {"w": workflow},
    }


def step(name, *arguments):
    return {name: {"extra_args": list(arguments)}}


def env(name, **source):
    return {"env": {"name": name, **source}}


def test_every_key_is_carried_or_reported(imported):
    found = imported(EVERY_KEY)

    git = {"url": URL, "ref": "main"}
    assert found.specs == {
        "team-app-prod": {
            "git": git | {"path": "app", "pullRequests": True, "triggerPaths": ["app/*.tf", "lib/**"]},
            "tofuVersion": "1.10.0",
            "workspace": "prod",
            "tfvarsPaths": ["app/prod.tfvars"],
            "variables": [{"key": "TF_CLI_ARGS_plan", "value": "-parallelism=3", "environmentVariable": True}],
            "dependsOn": [{"name": "net-prod"}],
            "approval": {"required": 1},
        },
        "net-prod": {
            "git": git | {"path": "net", "triggerPaths": ["net/*.tf", "lib/**"]},
            "terraformVersion": "1.5.7",
            "workspace": "prod",
            "approval": {"required": 1},
        },
    }
    assert not {UNKNOWN, MISSHAPEN} & {item["message"] for item in found.report}
    reported = {item["field"].rpartition(".")[2] for item in found.report}
    assert set(yaml.safe_load(EVERY_KEY)) - reported == {"version", "autodiscover", "projects", "workflows"}
    assert {"repo_locks", "custom_policy_check", "silence_pr_comments", "policy_check", "state_rm", "spare"} < reported
    assert {f"{stage}_requirements" for stage in ("plan", "apply", "import")} < reported


@pytest.mark.parametrize(
    "spelling",
    [
        ["-{}", "prod.{}"],
        ["--{}=./prod.{}"],
        ["-{} 'prod.{}'"],
        ['-{}="$WORKSPACE.{}"'],
        ["-{}=$DIR/../app/${{STAGE}}.{}"],
    ],
)
def test_files_are_found_in_each_spelling(imported, spelling):
    def spelt(option, ending):
        return "\n".join(spelling).format(option, ending).split("\n")

    init, plan = step("init", *spelt("backend-config", "hcl")), step("plan", *spelt("var-file", "tfvars"))

    spec = imported(with_steps(env("STAGE", value="prod"), init, plan)).spec

    assert (spec["tfvarsPaths"], spec["backendConfig"]) == (["app/prod.tfvars"], [{"key": "key", "value": "prod"}])
    assert "suspend" not in spec


def test_variables_keep_their_types_and_their_order(imported):
    arguments = ["-var size=2", "-var", "'tags={a=\"b\"}'", "-var-file=prod.tfvars", "-var='text=[$HOME a=b]'"]
    steps = [env("TF_CLI_ARGS_init", value="-backend-config key=a -upgrade"), "init", step("plan", *arguments)]

    found = imported(with_steps(*steps), CODE | {"app/env/prod.tfvars": ""})

    assert found.spec["tfvarsPaths"] == ["app/prod.tfvars", "app/env/prod.tfvars"]
    assert found.spec["backendConfig"] == [{"key": "key", "value": "a"}]
    assert found.spec["variables"] == [
        {"key": "tags", "hcl": True, "value": '{a="b"}'},
        {"key": "text", "value": "[$HOME a=b]"},
        {"key": "TF_CLI_ARGS_init", "value": "-upgrade", "environmentVariable": True},
    ]
    assert "-var size had no effect" in found.about("app", "dropped")


def test_what_only_the_apply_had_stays_out_of_plans(imported):
    plan = [env("ROLE", value="reader"), env("PLACE", command='echo "at $REPO_REL_DIR"'), "init", "plan"]

    spec = imported(with_steps(*plan, apply=[env("ROLE", value="writer"), "apply"])).spec

    assert {item["key"]: item["value"] for item in spec["variables"]} == {"ROLE": "reader", "PLACE": "at app"}
    assert spec["tasks"] == [{"for": ["apply"], "env": [{"name": "ROLE", "value": "writer"}]}]


def test_no_secret_is_printed(imported):
    steps = [
        env("API_TOKEN", value="MARKER"),
        env("TF_VAR_pin", value="MARKER"),
        env("TF_CLI_ARGS_plan", value="-var password=MARKER"),
        env("OTHER", command="echo $API_TOKEN"),
        {"run": "login MARKER"},
        step("init", "-backend-config=secret_key=MARKER", "-odd=MARKER", "MARKER"),
        step("plan", "-var pin=MARKER", "-var text=$API_TOKEN", "-var a=$TF_VAR_pin", "-var b=$TF_CLI_ARGS_plan"),
    ]

    found = imported(with_steps(*steps))

    assert "MARKER" not in found.text
    assert {item["key"] for item in found.spec["variables"] if "valueFrom" in item} == {
        "API_TOKEN",
        "TF_VAR_pin",
        "pin",
        "password",
    }


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (with_steps("init", {"run": {"command": "tflint", "output": "hide"}}, "plan"), "preplan hook"),
        (with_steps({"run": "echo a > b.tfvars"}, "plan"), "preinit hook"),
        (with_steps({"run": "terraform validate"}, "plan"), "preinit hook"),
        (with_steps({"run": "terraform$ATLANTIS_TERRAFORM_VERSION plan -out $PLANFILE"}), "do not copy it to a hook"),
        (with_steps("plan", apply=[{"run": "tofu apply $PLANFILE"}]), "do not copy it to a hook"),
        (with_steps({"multienv": "./env.sh"}, "plan"), "TERRACE_ENV"),
        (with_steps(env("A", command="date"), "plan"), "TERRACE_ENV"),
        (with_steps(env("TF_WORKSPACE", value="a"), "plan"), "reserved"),
        (with_steps("plan", apply=[]), "no built-in apply"),
        (with_steps("plna"), "no known step"),
        (with_steps({"plan": {"extra_arg": ["-var-file=prod.tfvars"]}}), "extra_arg"),
        (with_steps({"plan": {"extra_args": "-var-file=prod.tfvars"}}), MISSHAPEN),
        (with_steps(step("plan", "-target", "a.b")), "-target"),
        (with_steps(step("plan", "-var-file=$STAGE.tfvars")), "shell"),
        (with_steps(step("plan", "-var-file={{.Workspace}}.tfvars")), "shell"),
        (with_steps(step("plan", "-var-file=/etc/a.tfvars")), "outside"),
        (with_steps(step("plan", "-var-file=gone.tfvars")), "app/gone.tfvars is not in the checkout"),
        (with_steps(step("plan", "-var 'a=b")), "never closed"),
        (with_steps() | {"workflows": {}}, "repos.yaml"),
        ({"projects": [{"dir": "app", "workflwo": "w"}]}, "workflwo"),
        ({"projects": [{"dir": "app", "terraform_version": "v0.14.0"}]}, "1.0 or later"),
        ({"projects": [{"dir": "app", "branch": "/release-.*/"}]}, "git.ref"),
        ({"projects": [{"dir": "app", "depends_on": ["gone"]}]}, "names no project"),
        ({"projects": [{"name": "app", "dir": "app", "depends_on": ["app"]}]}, "cycle"),
        ({"projects": [{"dir": "net"}, {"name": "app", "dir": "gone"}]}, "holds no code"),
    ],
)
def test_what_would_plan_differently_suspends_the_workspace(imported, config, said):
    found = imported(config)

    assert found.suspended == {"app"}
    assert said in found.about("app", "blocker")


def test_when_modified_matches_no_less_than_it_did(imported, tmp_path):
    changes = {
        "../lib/**/*.tf": "lib/a/b/main.tf",
        " ./*.tf* ": "app/a.tfvars",
        "/data": "app/data/a/b",
        "../conf/**.yaml": "conf/a/b.yaml",
        "../x/[^a].json": "x/b.json",
        "../y/*.{a,b}": "y/c.b",
    }
    patterns = [*changes, "!../lib/old/**", "../../out"]

    found = imported({"projects": [{"dir": "app", "autoplan": {"when_modified": patterns, "enabled": False}}]})

    globs = found.spec["git"]["triggerPaths"]
    for path in [*changes.values(), "x/a.json", "lib/README.md"]:
        assert any(matches_trigger_path(glob, path, tmp_path) for glob in globs) == (path in changes.values())
    assert found.fields("dropped") == {f"projects[0].autoplan.when_modified[{index}]" for index in (6, 7)}
    assert (found.spec["autoPlan"], "pullRequests" in found.spec["git"]) == (False, False)


def test_groups_and_dependencies_become_an_order_within_each_branch(imported):
    projects = [
        {"name": "net", "dir": "net", "execution_order_group": -1},
        {"name": "dns", "dir": "dns"},
        {"name": "app", "dir": "app", "execution_order_group": 5},
        {"name": "web", "dir": "web", "execution_order_group": 5, "depends_on": ["app", "dns"]},
        {"name": "next", "dir": "web", "workspace": "next", "execution_order_group": 9, "branch": "/^v2\\.x$/"},
    ]

    found = imported({"projects": projects})

    order = {name: [item["name"] for item in upstreams or []] for name, upstreams in found.each("dependsOn").items()}
    assert order == {"net": [], "dns": ["net"], "app": ["dns"], "web": ["dns", "app"], "next": []}
    assert (found.specs["next"]["git"]["ref"], found.suspended) == ("v2.x", set())


@pytest.mark.parametrize("files", [CODE, {}], ids=["in a checkout", "alone"])
def test_projects_on_one_state_are_suspended(imported, files):
    projects = [{"name": name, "dir": "app"} for name in "ab"] + [{"name": "c", "dir": "app", "workspace": "c"}]
    projects.append({"name": "d", "dir": "app", "workflow": "w"})

    found = imported(with_steps(step("init", "-backend-config=key=d"), "plan") | {"projects": projects}, files)

    assert (found.suspended, "that of b" in found.about("a", "danger")) == ({"a", "b"}, True)
    assert ("were not read" in found.said("")) == (not files)


def test_globs_and_autodiscovery_find_folders(imported):
    files = CODE | {"net/env/a.tfvars": "", "net/env/b.tfvars": "", "web/deep/main.tf": root_module("deep")}
    discovering = {"mode": "enabled", "ignore_paths": ["web/**"]}

    assert set(imported({"projects": [{"dir": "[dw]*"}]}, files).specs) == {"dns", "web"}
    assert set(imported({}, files).specs) == {"app", "dns", "net-a", "net-b", "web", "web-deep"}
    found = imported({"autodiscover": discovering, "projects": [{"name": "x", "dir": "app"}]}, files)
    assert found.each("tfvarsPaths") == {
        "x": None,
        "dns": None,
        "net-a": ["net/env/a.tfvars"],
        "net-b": ["net/env/b.tfvars"],
    }


def test_the_servers_file_supplies_workflows(imported, tmp_path):
    repos = [{"id": "/.*/", "workflow": "none"}, {"id": "git.example.com/payments/infra", "workflow": "w"}]
    repos.append({"id": "/other/", "pre_workflow_hooks": [{"run": "make"}]})
    workflows = with_steps("init", step("plan", "-var-file=prod.tfvars"))["workflows"]
    files = CODE | {"repos.yaml": yaml.safe_dump({"repos": repos, "workflows": workflows})}

    found = imported({"projects": [{"dir": "app"}]}, files, tmp_path / "repos.yaml")

    assert (found.spec["tfvarsPaths"], found.suspended) == (["app/prod.tfvars"], set())
    for broken in ("", "repos: ["):
        assert (
            imported({"projects": [{"dir": "app"}]}, {"lost.yaml": broken}, tmp_path / "lost.yaml", expect=1).specs
            == {}
        )
    assert "no atlantis.yaml" in command("import", tmp_path / "repos.yaml", expect=1).err


def test_a_project_that_cannot_be_converted_does_not_stop_the_others(imported):
    projects = [{"dir": "net"}, {"dir": "../up"}, {"name": "nowhere"}, "text", {"dir": "none/*"}, {"dir": "grunt"}]
    projects += [{"dir": "unit", "workflow": "w"}, {"dir": "dns", "terraform_distribution": "other"}]
    config = with_steps({"run": "terragrunt plan"}) | {"projects": projects}

    found = imported(config, CODE | {"grunt/terragrunt.hcl": "", "grunt/main.tf": backend()}, expect=1)

    assert (list(found.specs), len(found.fields("error"))) == (["net"], 7)
    assert "error" in imported({"projects": {"dir": "app"}}, expect=1).said("projects")
