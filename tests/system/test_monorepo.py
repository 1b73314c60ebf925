"""From a repository that a team has applied with the bare engine, to plans without changes against those states."""

import json
import subprocess

import psycopg
import pytest
import yaml

from terrace_cli import programs
from tests.support.api import UNATTENDED
from tests.support.command import command
from tests.support.importing import backend

SERVER = 'variable "size" {}\nresource "terraform_data" "server" { input = var.size }\n'
CALL = 'variable "size" { default = "small" }\nmodule "it" {\n source = "../../modules/server"\n size = %s\n}\n'
SIZED, BY_WORKSPACE = CALL % "var.size", CALL % '"${var.size}-${terraform.workspace}"'
IN_JSON = {"module": {"it": {"source": "../../modules/server", "size": "json"}}}
STAGES = ("dev", "prod")
ATLANTIS = """
version: 3
projects:
  - &project {dir: stacks/app, workspace: dev, workflow: staged, terraform_distribution: opentofu}
  - {<<: *project, workspace: prod, execution_order_group: 1}
  - {name: queue, dir: stacks/queue, workflow: queue, autoplan: {when_modified: ["../../modules/**/*.tf"]}}
workflows:
  staged:
    plan:
      steps:
        - init
        - plan: {extra_args: ["-var size=loses", "-var-file", "../../vars/$WORKSPACE.tfvars"]}
  queue:
    plan:
      steps:
        - env: {name: TF_VAR_zone, value: north}
        - init: {extra_args: ['-backend-config="schema_name=queue"']}
        - plan: {extra_args: ["-var", "'size=[1, 2]'", "-parallelism=2"]}
"""


class Team:
    """It keeps its states in PostgreSQL, and its tenant would apply unattended."""

    def __init__(self, terrace, repository, database, home):
        self.repository, self.database, self.home = repository, f"{database}?sslmode=disable", home
        self.tenant = terrace.api.tenant(approval=UNATTENDED, maxConcurrentRuns=2)
        access = {"key": "PG_CONN_STR", "value": self.database, "credential": True}
        self.tenant.variable_set("backend", allWorkspaces=True, variables=[access])
        repository.git("remote", "add", "origin", repository.url)
        repository.commit({".gitignore": ".terraform\n*.tfstate", "modules/server/main.tf": SERVER})

    def apply(self, folder, *options, init=(), workspace="default", **env):
        env |= {"HOME": str(self.home), "PG_CONN_STR": self.database}
        select = [["workspace", "new", workspace]] * (workspace != "default")
        for arguments in (["init", "-reconfigure", *init], *select, ["apply", "-auto-approve", *options]):
            engine = programs.obtain(programs.ENGINE)
            subprocess.run([engine, *arguments], cwd=self.repository.path / folder, env=env, check=True)

    def states(self):
        with psycopg.connect(self.database) as connection:
            schemas = connection.execute(
                "SELECT table_schema FROM information_schema.tables WHERE table_name = 'states'"
            )
            return {
                (schema, name): data
                for (schema,) in schemas.fetchall()
                for name, data in connection.execute(f'SELECT name, data FROM "{schema}".states')
            }

    def create(self, *arguments):
        manifests = yaml.safe_load_all(command(*arguments).out)
        return {
            item["metadata"]["name"]: self.tenant.workspace(item["metadata"]["name"], **item["spec"])
            for item in manifests
        }


@pytest.fixture
def team(terrace, repository, postgres, tmp_path):
    return Team(terrace, repository, postgres.new_database(), tmp_path)


def add_stack(team, number):
    """In one of five layouts. Returns the names that its workspaces should get."""
    folder, name, schema = f"stacks/s{number}", f"stacks-s{number}", f"s{number}"
    own = backend("pg", schema_name=schema)
    values = {f"env/{stage}.tfvars": f'size = "{stage}{number}"' for stage in STAGES}
    settings = {f"{stage}.pg.tfbackend": f'schema_name = "{schema}_{stage}"' for stage in STAGES}
    layouts = [
        {"main.tf": backend("pg") + SIZED, **values, **settings},
        {"main.tf": own + BY_WORKSPACE, **values},
        {"main.tf.json": json.dumps(IN_JSON | {"terraform": {"backend": {"pg": {"schema_name": schema}}}})},
        {"main.tofu": own + SIZED, "main.tf": "# For Terraform", "terraform.tfvars": f"size = {number}"},
        {"main.tf": own + SIZED, ".opentofu-version": programs.ENGINE.version},
    ]
    layout = number % len(layouts)
    team.repository.commit({f"{folder}/{file}": text for file, text in layouts[layout].items()})
    if layout > 1:
        team.apply(folder)
        return [name]
    for stage in STAGES:
        where = {"workspace": stage} if layout else {"init": [f"-backend-config={stage}.pg.tfbackend"]}
        team.apply(folder, f"-var-file=env/{stage}.tfvars", **where)
    return [f"{name}-{stage}" for stage in STAGES]


def check_no_changes(team, workspaces, states):
    for workspace in workspaces.values():
        workspace.run.reaches("no_changes")
        assert workspace.state_versions() == []
    assert team.states() == states


@pytest.mark.parametrize("count", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_discovered_root_modules_plan_no_changes(team, count):
    names = [name for number in range(count) for name in add_stack(team, number)]
    states = team.states()

    workspaces = team.create("discover", team.repository.path, "--strict")

    assert sorted(workspaces) == sorted(names)
    check_no_changes(team, workspaces, states)


@pytest.mark.slow
def test_imported_projects_plan_no_changes(team):
    queue = 'variable "zone" {}\nvariable "size" { type = list(number) }\n'
    queue += 'resource "terraform_data" "queue" { input = [var.zone, var.size] }'
    files = {"stacks/app/main.tf": backend("pg") + BY_WORKSPACE, "stacks/queue/main.tf": backend("pg") + queue}
    files |= {f"vars/{stage}.tfvars": f'size = "{stage}"' for stage in STAGES}
    team.repository.commit(files | {"stacks/app/env/prod.tfvars": 'size = "wins"', "atlantis.yaml": ATLANTIS})
    for stage, last in (("dev", []), ("prod", ["-var-file=env/prod.tfvars"])):
        team.apply("stacks/app", "-var", "size=loses", f"-var-file=../../vars/{stage}.tfvars", *last, workspace=stage)
    team.apply("stacks/queue", "-var", "size=[1, 2]", init=["-backend-config=schema_name=queue"], TF_VAR_zone="north")
    states = team.states()

    workspaces = team.create("import", team.repository.path / "atlantis.yaml", "--strict")

    assert list(workspaces) == ["stacks-app-dev", "stacks-app-prod", "queue"]
    check_no_changes(team, workspaces, states)


def test_nothing_is_applied_before_a_person_has_compared_plans(team):
    files = {"stacks/local/main.tf": SIZED, "stacks/never/main.tf": backend("pg") + SIZED}
    team.repository.commit(files)
    team.apply("stacks/local")

    local, never = team.create("discover", team.repository.path).values()

    never.run.reaches("needs_approval")
    assert local.runs() == []
    state = (team.repository.path / "stacks/local/terraform.tfstate").read_bytes()
    local.api.http.post(f"{local.path}state-versions/", content=state).raise_for_status()
    local.patch(suspend=False)
    local.queue().reaches("no_changes")
