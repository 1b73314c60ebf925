"""`terrace policy push --manifest`, and the example sets as it reads them."""

import json

import pytest
import yaml

from terrace.policies.evaluation import Subject, evaluate
from terrace.policies.queries import compile_set
from terrace.policies.specs import ClusterPolicySetSpec
from tests.support.command import command, write_files
from tests.support.local import ROOT
from tests.support.policies import NO_DELETIONS

EXAMPLES = ROOT / "examples/policies"


def manifest_of(folder, *options):
    return yaml.safe_load(command("policy", "push", folder, "--manifest", *options).out)


def change(address, *actions, after=None, unknown=None):
    listed = {"address": address, "mode": "managed", "type": address.partition(".")[0]}
    details = {"actions": actions, "after": after, "after_unknown": unknown or {}}
    return listed | {"provider_name": "registry.opentofu.org/hashicorp/aws", "change": details}


def calling(source, **module):
    return {"module_calls": {"m": {"source": source, "module": module}}}


TAGS = {"owner": "a", "cost-center": "b"}
HIDDEN = "has tags that are sensitive or not yet known, so it may lack"
CASES = {
    "keep-databases": (
        [
            change("aws_db_instance.a", "create", "delete"),
            change("aws_db_instance.b", "update"),
            change("aws_vpc.c", "delete"),
        ],
        {},
        ["aws_db_instance.a is a database, and may not be deleted or replaced"],
    ),
    "allowed-sources": (
        [change("aws_vpc.a", "create")],
        {
            "provider_config": {"x": {"full_name": "registry.opentofu.org/hashicorp-fake/aws"}},
            "root_module": calling("./own", **calling("terraform-aws-modules/vpc/aws", **calling("other/vpc/aws"))),
        },
        [
            "The module m comes from other/vpc/aws, which is not allowed",
            "The provider registry.opentofu.org/hashicorp-fake/aws is not allowed",
        ],
    ),
    "required-tags": (
        [
            change("a.defaults", "create", after={"tags": None, "tags_all": TAGS}),
            change("a.later", "create", after={"tags": {"owner": "a"}}, unknown={"tags": {"cost-center": True}}),
            change("a.untaggable", "create", after={}),
            change("a.gone", "delete"),
            change("a.empty", "update", after={"tags": TAGS | {"owner": ""}}),
            change("a.hidden", "create", after={"tags": "(sensitive value)"}),
            change("a.unknown", "create", after={}, unknown={"tags": True}),
        ],
        {},
        [
            "a.empty lacks the tag owner",
            *(f"a.{it} {HIDDEN} the tag {tag}" for it in ("hidden", "unknown") for tag in sorted(TAGS)),
        ],
    ),
    "deletion-limit": (
        [change(f"a.n{number}", "delete") for number in range(11)],
        {},
        ["The plan deletes 11 resources, and the limit is 10"],
    ),
    "no-scripts": (
        [],
        {
            "root_module": calling(
                "./own",
                resources=[
                    {"address": "a.b", "provisioners": [{"type": "local-exec"}]},
                    {"address": "data.external.c", "mode": "data", "type": "external"},
                ],
            )
        },
        [
            "The workspace has hooks",
            "module.m.a.b has a local-exec provisioner",
            "module.m.data.external.c runs a program",
        ],
    ),
}


@pytest.mark.parametrize("name", sorted(folder.name for folder in EXAMPLES.iterdir()))
def test_each_example_denies_what_it_says_and_passes_an_empty_plan(name):
    spec = ClusterPolicySetSpec.parse(manifest_of(EXAMPLES / name)["spec"])
    changes, configuration, messages = CASES[name]

    def judge(plan, **workspace):
        context = {"tenant": "acme", "workspace": {"spec": workspace}}
        (result,) = evaluate(spec, compile_set(spec), Subject(json.dumps(plan).encode(), context, {}))
        return result.result, result.messages

    assert judge({"resource_changes": changes, "configuration": configuration}, tasks=[{"script": {}}]) == (
        "deny",
        messages,
    )
    assert judge({"configuration": {}}, tasks=[{"env": []}]) == ("pass", [])


def test_a_folder_becomes_a_manifest_without_its_tests(tmp_path):
    kept = {"lists/latest.json": "{}", "test/real.rego": "package a\n", "policies.hcl": "\n", **NO_DELETIONS}
    left_out = [
        "a_test.rego",
        "a.test.rego",
        "a.mock.json",
        "testdata/x/plan.json",
        ".git/a.json",
        "README.md",
        "big.yaml",
    ]
    write_files(tmp_path / "rules", {path: text.replace("\n", "\r\n").encode("utf-16") for path, text in kept.items()})
    write_files(tmp_path / "rules", dict.fromkeys(left_out, "x"))
    (tmp_path / "rules/loop").symlink_to(".")
    found = manifest_of(tmp_path / "rules", "--tenant", "acme", "--exclude", "big.*", "--workspaces", "prod-*")
    assert (found["kind"], found["metadata"]) == ("PolicySet", {"name": "rules", "namespace": "terrace-acme"})
    assert found["spec"] == {"workspaces": ["prod-*"], "input": "hcp", "files": kept}


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({"a.json": "{}"}, [], "holds no .rego file"),
        ({"a.rego": b"package \xe9"}, [], "a.rego, line 1: this is not UTF-8"),
        (NO_DELETIONS, ["--enforcement", "hard"], "spec.enforcement: must be"),
        (NO_DELETIONS, ["--name", "My Rules"], "cannot be named"),
    ],
)
def test_a_folder_that_is_no_set_is_refused(tmp_path, files, options, words):
    write_files(tmp_path / "rules", files)
    assert words in command("policy", "push", tmp_path / "rules", "--manifest", *options, expect=1).err
