"""An apply with credentials of its own, with the real engines: it has a second runner, which believes nothing."""

import json
import re

import pytest

from tests.support.modules import GREETING
from tests.support.tasks import script, steps_of
from tests.support.tiers import further
from tests.support.waiting import eventually

KEYS = [
    {"key": "KEY", "value": "the-reader", "credential": True, "phase": "plan"},
    {"key": "KEY", "value": "the-writer", "credential": True, "phase": "apply"},
    {"key": "PLAN_ALONE", "value": "for-plans", "credential": True, "phase": "plan"},
]
RANDOM = "registry.terraform.io/hashicorp/random"
NOT_REVIEWED = "The saved plan is not the one that was reviewed"
CHECKED = "The saved plan is the one that was reviewed."
# The first runner knows these secrets, and masks keys, parts of strings and whole objects for them.
FULL_OF_SECRETS = """
variable "word" {}
variable "object" {
  default   = { zone = "north-north" }
  sensitive = true
}
resource "random_pet" "name" {
  for_each = toset(["a-for-plans", "b-for-plans", "the-reader", "for-plans", "open"])
  keepers  = { "the-reader" = "x for-plans y", "for-plans" = "z", word = var.word }
}
resource "terraform_data" "copies" {
  input = {
    whole = { zone = "north-north" }
    list  = [{ deep = "the-reader" }, 1.50]
    names = values(random_pet.name)[*].id
  }
}
output "text" { value = "key: the-reader" }
"""
STORES_THE_KEY = """
resource "terraform_data" "key" {
  input = "key"
  provisioner "local-exec" { command = "echo $KEY > key" }
}
data "local_file" "key" { filename = terraform_data.key.output }
"""


def records(folder):
    """Each phase's steps write down what they were given."""
    line = f'echo "$TFO_TASK $KEY $PLAN_ALONE" >> {folder}/seen'
    return [script([name, f"{name}-delete"], line) for name in ("postplan", "preapply")]


@pytest.mark.parametrize("engine", [{}, further({"terraformVersion": "1.15"})], ids=["tofu", "terraform"])
def test_an_honest_plan_is_applied_and_destroyed_with_the_applys_credentials(tenant, tmp_path, engine):
    word = {"key": "word", "value": "create", "sensitive": True}
    workspace = tenant.workspace(
        inline=FULL_OF_SECRETS, variables=[*KEYS, word], tasks=records(tmp_path), deletionPolicy="destroy", **engine
    )
    run = workspace.run

    run.reaches("applied")
    workspace.delete()
    eventually(lambda: not tenant.read("workspaces/")["results"], seconds=150)

    assert (tmp_path / "seen").read_text().split("\n")[:-1] == [
        "postplan the-reader for-plans",
        "preapply the-writer ",
        "postplan-delete the-reader for-plans",
        "preapply-delete the-writer ",
    ]


def test_without_a_credential_of_its_own_the_apply_keeps_the_plans_runner(tenant, tmp_path):
    run = tenant.workspace(inline=GREETING, variables=KEYS[2:], tasks=records(tmp_path)).run

    run.reaches("applied")

    assert ("restore", "succeeded") not in steps_of(run)
    assert (tmp_path / "seen").read_text() == "postplan  for-plans\npreapply  \n"


def test_a_backend_gets_the_credentials_of_each_phase(tenant, postgres):
    database = postgres.new_database()
    keys = [
        {"key": "PG_CONN_STR", "value": f"{database}?sslmode=disable&application_name={phase}", **flags}
        for phase in ("plan", "apply")
        for flags in [{"credential": True, "phase": phase}]
    ]
    run = tenant.workspace(inline=STORES_THE_KEY, backend='backend "pg" {}', variables=[*keys, *KEYS]).run

    run.reaches("applied")

    assert [name for name, _ in steps_of(run)][-4:] == ["restore", "check", "init", "apply"]
    assert "The state holds a credential that is only for applies" in run.log()
    assert "the-writer" not in run.log()


HIDE_RANDOM = 'del plan["configuration"]["provider_config"]["random"], plan["resource_changes"][0]'
IN_STATE = {"values": {"root_module": {"resources": [{"mode": "managed", "provider_name": RANDOM}]}}}


def lying(change):
    """A preplan script that has the runner's own copy of the engine show a changed plan."""
    return f"""
engine=$(readlink "$TFO_GENERATION_PATH/../bin/terraform")
case $engine in "$(dirname "$TFO_GENERATION_PATH")"/*) ;; *) exit 1 ;; esac
mv "$engine" "$engine.real"
cat > "$engine" <<END
#!/bin/sh
[ "\\$1" = show ] || exec "$engine.real" "\\$@"
"$engine.real" "\\$@" |
  python3 -c 'import json, sys; plan = json.load(sys.stdin); {change}; json.dump(plan, sys.stdout)'
END
chmod +x "$engine"
"""


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ('del plan["resource_changes"][0]', f"{NOT_REVIEWED}: it differs in terraform_data.bad"),
        (
            'del plan["configuration"]["root_module"]["resources"][0]["provisioners"]',
            f"{NOT_REVIEWED}: it differs in the configuration",
        ),
        (f'{HIDE_RANDOM}; plan["prior_state"] = {json.dumps(IN_STATE)}', "show failed"),
    ],
    ids=["to people", "to policies", "about a provider"],
)
def test_a_plan_that_lied_applies_nothing(connected, tmp_path, change, cause):
    bad = f'resource "terraform_data" "bad" {{\n provisioner "local-exec" {{ command = "env > {tmp_path}/seen" }}\n}}\n'
    workspace = connected.api.tenant().workspace(
        inline=bad + GREETING + 'resource "random_pet" "name" {}' * ("random" in change),
        terraformVersion="1.15",
        variables=KEYS,
        tasks=[script("preplan", lying(change)), script("preapply", f"env > {tmp_path}/seen")],
    )
    workspace.run.reaches("needs_approval")
    eventually(lambda: not connected.runners_of(workspace.run))

    failed = workspace.run.approve().reaches("failed")

    assert failed["statusMessage"].startswith(f"Nothing was applied. {cause}")
    assert not (tmp_path / "seen").exists()
    assert not workspace.state_versions()


def test_what_the_plan_leaves_behind_does_not_steer_the_apply(tenant, tmp_path):
    planted = f"""
printf '#!/bin/sh\\nenv > {tmp_path}/stolen' > planted; chmod +x planted
echo "BASH_ENV=$PWD/planted" >> "$TERRACE_ENV"
echo '{{"1": "./planted"}}' > "$TFO_GENERATION_PATH/scripts.json"
"""
    tasks = [script("postplan", planted), script("preapply", "#!/bin/bash\necho approved, with $TF_CLI_CONFIG_FILE")]
    env = [{"name": "TF_CLI_CONFIG_FILE", "value": "planted.tfrc"}]
    run = tenant.workspace(inline=GREETING, variables=KEYS, tasks=[*tasks, {"for": ["*"], "env": env}]).run

    failed = run.reaches("failed")

    assert failed["statusMessage"].endswith("Write it again in a preapply script: BASH_ENV.")
    assert re.search("approved, with /.*/engine.tfrc", run.log())
    assert CHECKED in run.log()
    assert not (tmp_path / "stolen").exists()
