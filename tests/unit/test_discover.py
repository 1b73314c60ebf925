import json
import shutil

import pytest
import yaml

from tests.support.command import command, write_files
from tests.support.importing import Printed, backend, root_module

URL = "https://git.example.com/payments/infra.git"
THING = 'resource "terraform_data" "x" {}\n'
PARTIAL = backend(bucket="states") + THING
BY_WORKSPACE = 'output "name" { value = terraform.workspace }'


@pytest.fixture
def discover(repository):
    def run(files, *options, below="", expect=0):
        if files:
            repository.commit(files)
        return Printed(command("discover", repository.path / below, "--json", *options, expect=expect))

    repository.git("remote", "add", "origin", URL)
    return run


def settings_of(found):
    return {
        name: {item["key"]: item.get("value") for item in config or []}
        for name, config in found.each("backendConfig").items()
    }


def test_root_modules_are_told_from_the_rest(discover, repository):
    in_json = {"terraform": {"backend": {"gcs": {"bucket": "b"}}}, "module": {"m": {"source": "../lib/json"}}}
    repository.commit({"common/provider.tf": 'provider "aws" {}\ndata "aws_region" "here" {}', "envs/dev/a.txt": ""})
    (repository.path / "envs/dev/provider.tf").symlink_to("../../common/provider.tf")
    found = discover(
        {
            ".gitignore": "scratch/",
            "envs/dev/main.tf": root_module("dev", 'module "m" { source = "../../lib/called/" }'),
            "envs/test/main.tf": THING,
            "json/main.tf.json": json.dumps(in_json),
            "Open_Tofu/main.tofu": root_module("tofu"),
            "Open_Tofu/main.tf": root_module("dev"),
            "Open_Tofu/tests/setup/main.tf": 'module "m" { source = "../.." }',
            "modules/live/main.tf": root_module("live"),
            **dict.fromkeys(["lib/called/main.tf", "lib/json/main.tf", "modules/unused/main.tf"], THING),
            "lib/unused/main.tf": f'variable "name" {{}}\n{THING}',
            "examples/full/main.tf": root_module("example"),
            "scratch/main.tf": root_module("scratch"),
            "envs/dev/.terraform/modules/x/main.tf": root_module("cache"),
            "grunt/db/terragrunt.hcl": 'terraform { source = "../../units//db" }',
            "units/db/main.tf": backend() + THING,
        }
    )

    paths = {name: git["path"] for name, git in found.each("git").items()}
    assert paths == {
        "envs-dev": "envs/dev",
        "envs-test": "envs/test",
        "json": "json",
        "open-tofu": "Open_Tofu",
        "modules-live": "modules/live",
    }
    left_out = {"common", "modules/unused", "lib/unused", "examples/full", "grunt/db", "Open_Tofu/tests/setup", ""}
    assert (found.fields("dropped"), found.suspended) == (left_out, set())
    assert "Terragrunt" in found.said("grunt/db")
    assert "lib/called, lib/json, units/db" in found.said("")
    assert all(spec["approval"] == {"required": 1} and "backend" not in spec for spec in found.specs.values())
    assert discover({}, below="envs").specs == {name: found.specs[name] for name in ("envs-dev", "envs-test")}
    assert list(discover({}, below="examples/full").specs) == ["examples-full"]
    assert "no root module in lib" in discover({}, below="lib", expect=1).said("")


def test_the_yaml_says_each_engine_and_backend(discover, repository):
    found = discover({"a\nb/main.tf": root_module("a"), ".terraform-version": "1.5.7"})

    printed = command("discover", repository.path).out

    assert list(yaml.safe_load_all(printed)) == found.manifests
    assert "# a\\nb, Terraform 1.5.7, state in its s3 backend\n" in printed


def test_names_are_valid_unique_and_never_pass_to_another_folder(discover):
    folders = ["a/b", "Büro", "数据", "x" * 150, "."]
    before = discover({f"{folder}/main.tf": root_module(folder) for folder in folders}).each("git")
    after = discover({"a_b/main.tf": root_module("other")}).each("git")

    assert {"a-b", "buro", "infra"} < before.keys()
    assert (len(after), before.keys() - after.keys()) == (6, {"a-b"})
    assert all(after.get(name, git) == git for name, git in before.items())


def test_the_engine_comes_from_version_files_the_lock_file_and_the_code(discover):
    def lock(host):
        return {".terraform.lock.hcl": f'provider "registry.{host}/hashicorp/aws" {{ version = "5.0.0" }}'}

    def needs(constraint):
        return {"versions.tf": f'terraform {{ required_version = "{constraint}" }}'}

    cases = {
        "file": ({".terraform-version": "v1.9.8\r\n"} | needs(">= 1.0"), {"terraformVersion": "1.9.8"}),
        "asdf": (
            {".tool-versions": "terraform 1.5.7\nopentofu 1.9.1"} | lock("opentofu.org"),
            {"tofuVersion": "1.9.1"},
        ),
        "latest": ({".terraform-version": "latest:^1.5"} | lock("terraform.io"), {}),
        "exact": (needs("1.5.7"), {"terraformVersion": "1.5.7"}),
        "series": (needs("~> 1.9.0") | lock("opentofu.org"), {"tofuVersion": "1.9"}),
        "range": (needs(">= 1.3, < 1.6") | lock("terraform.io"), {"terraformVersion": "1.5"}),
        "capped": (needs(">= 1.3, < 1.5.5"), {"terraformVersion": "1.5.4"}),
        "suffix": ({"more.tofu": ""}, {"tofuVersion": "1.11"}),
        "unknown": (needs(">= 1.0"), {}),
        "old": (needs("~> 0.13.0"), {"suspend": True}),
        "old-file": ({".terraform-version": "0.14.11"}, {"suspend": True}),
        "both": ({".terraform-version": "1.5.7", ".opentofu-version": "1.9.1"}, {"suspend": True}),
    }
    files = {f"{name}/main.tf": root_module(name) for name in cases}
    found = discover(files | {f"{name}/{file}": text for name, (own, _) in cases.items() for file, text in own.items()})

    for name, (_, expected) in cases.items():
        assert {key: value for key, value in found.specs[name].items() if key not in ("git", "approval")} == expected
    assert "Nothing names the engine" in found.about("unknown", "todo")


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        ("app/{}.tfvars", "app/{}.s3.tfbackend"),
        ("app/env/{}.tfvars", "app/backends/{}.hcl"),
        ("app/environments/{}/terraform.tfvars", "app/environments/{}/backend.hcl"),
        ("app/workspace_variables/{}.tfvars", "app/workspace_variables/{}_backend.tfvars"),
        ("app/terraform.{}.tfvars", "app/config/{}.conf"),
        ("envs/{}/terraform.tfvars", "envs/{}/backend.hcl"),
        ("vars/app/{}.tfvars", "app/{}.backend"),
    ],
)
def test_each_environment_gets_its_own_files(discover, values, settings):
    files = {"app/main.tf": PARTIAL, "app/terraform.tfvars": "", "app/example.tfvars": "", "app/.tflint.hcl": "a {}"}
    for name in ("test", "prod_eu"):
        files |= {values.format(name): "size = 1", settings.format(name): f'key = "{name}"\nencrypt = true'}

    found = discover(files)

    assert found.each("tfvarsPaths") == {"app-test": [values.format("test")], "app-prod-eu": [values.format("prod_eu")]}
    assert settings_of(found)["app-prod-eu"] == {"key": "prod_eu", "encrypt": "true"}
    assert (found.suspended, set(found.each("workspace").values())) == (set(), {None})


def test_shared_files_come_before_an_environments_own(discover):
    files = {"backend.hcl": 'bucket = "all"', "backend/main.tf": backend() + THING, "other/main.tf": root_module("o")}
    files |= dict.fromkeys(["backend/vars/common.tfvars", "backend/vars/a.tfvars", "stray.tfvars"], "")
    files |= {f"backend/{name}.tfbackend": f'key = "{name}"' for name in ("a", "shared")}

    found = discover(files | {"backend/.terraform.lock.hcl": 'provider "x" {}'})

    assert found.each("tfvarsPaths") == {
        "backend-a": ["backend/vars/common.tfvars", "backend/vars/a.tfvars"],
        "backend-shared": ["backend/vars/common.tfvars"],
        "other": None,
    }
    assert settings_of(found)["backend-shared"] == {"bucket": "all", "key": "shared"}
    assert (settings_of(found)["other"], found.suspended) == ({}, set())
    assert "todo" in found.said("stray.tfvars")


def test_workspaces_that_may_share_a_state_are_suspended(discover):
    computed = 'variable "stage" {}\nterraform {\n backend "s3" {\n bucket = "b"\n key = "${var.stage}"\n}\n}'
    roots = {
        "one-key": root_module("one", "# terraform.workspace"),
        "selected": root_module("selected", 'module "m" { source = "../lib" }'),
        "computed": computed,
        "same-file": PARTIAL,
        "partial": PARTIAL,
    }
    files = {f"{name}/main.tf": code for name, code in roots.items()} | {"lib/main.tf": BY_WORKSPACE}
    files |= {f"{name}/{stage}.tfvars": f'stage = "{stage}"' for name in roots for stage in ("a", "b")}
    files |= {f"same-file/{stage}.tfbackend": 'key = "copied"' for stage in ("a", "b")}
    files |= {"copy/main.tf": root_module("pasted"), "paste/main.tf": root_module("pasted")}

    found = discover(files, "--strict", expect=3)

    endangered = {item["resource"] for item in found.report if item["level"] == "danger"}
    shared = {f"{name}-{stage}" for name in ("one-key", "same-file", "partial") for stage in ("a", "b")}
    assert endangered == found.suspended == shared | {"copy", "paste"}
    assert "one-key-b" in found.about("one-key-a", "danger")
    assert "lacks key" in found.about("partial-a", "blocker")
    workspaces = {name: workspace for name, workspace in found.each("workspace").items() if workspace}
    assert workspaces == {"selected-a": "a", "selected-b": "b"}


def test_what_a_run_would_lack_is_a_blocker(discover, repository, tmp_path):
    (tmp_path / "outside").write_text('key = "MARKER"')
    write_files(repository.path, {"linked/main.tf": PARTIAL})
    (repository.path / "linked/backend.hcl").symlink_to(tmp_path / "outside")
    found = discover(
        {
            ".gitignore": "ignored/**/*.tfvars\nterraform.tfstate.d",
            "cloud/main.tf": f'terraform {{\n cloud {{ organization = "o" }}\n}}\n{THING}',
            "local/main.tf": THING,
            "local/terraform.tfstate": "{}",
            "local/terraform.tfstate.d/blue/terraform.tfstate": "{}",
            "ignored/main.tf": root_module("ignored"),
            "ignored/terraform.tfvars": "",
            "ignored/env/prod.tfvars": "",
            "broken/main.tf": 'terraform { backend "s3" {',
            "values/main.tf": root_module("values"),
            "values/prod.tfvars": "size = MARKER",
            "new/main.tf": f'provider "aws" {{}}\nvariable "size" {{}}\n{THING}',
        }
    )

    assert found.specs.keys() - found.suspended == {"new"}
    assert "terrace state push -w local local/terraform.tfstate" in found.about("local", "blocker")
    assert "local/terraform.tfstate.d/blue/terraform.tfstate" in found.about("local-blue", "blocker")
    assert found.specs["local-blue"]["workspace"] == "blue"
    assert "ignored by git" in found.said("ignored/env/prod.tfvars")
    assert "cannot be parsed" in found.said("broken/main.tf")
    assert "empty state" in found.about("new", "todo")
    assert "Nothing sets size" in found.about("new", "todo")
    assert "MARKER" not in found.text


def test_a_backend_files_secrets_are_not_printed_and_its_objects_are_kept(discover):
    found = discover(
        {
            "app/main.tf": PARTIAL,
            "app/a.tfbackend": 'key = "a"\nsecret_key = "MARKER"\nassume_role = { role_arn = "arn" }',
            "app/b.tfbackend": 'key = "b"\nassume_role_with_web_identity = { web_identity_token = "MARKER" }',
        }
    )

    assert ("MARKER" in found.text, found.suspended) == (False, {"app-b"})
    assert found.specs["app-a"]["backendConfig"][1]["valueFrom"]["secretKeyRef"]["name"] == "app-a-import"
    lines = [line.strip() for line in found.specs["app-a"]["backend"].splitlines()]
    assert lines == ['backend "s3" {', 'bucket = "states"', 'assume_role = { role_arn = "arn" }', "}"]


@pytest.mark.parametrize(
    ("remote", "printed"),
    [
        ("https://user:MARKER@git.example.com/a.git", "https://git.example.com/a.git"),
        ("HTTPS://MARKER@git.example.com:8443/a.git?private_token=MARKER", "HTTPS://git.example.com:8443/a.git"),
        ("https://me@example.com:MAR@KER@git.example.com/a.git", "https://git.example.com/a.git"),
        ("ssh://git:MARKER@git.example.com:22/a.git", "ssh://git@git.example.com:22/a.git"),
        ("git@git.example.com:a/b.git", "git@git.example.com:a/b.git"),
        ("https://user:MARKER/x@git.example.com/a.git", None),
        ("user:MARKER@git.example.com:a.git", None),
    ],
)
def test_no_credential_of_an_address_is_printed(repository, remote, printed):
    repository.commit({"main.tf": THING})
    repository.git("remote", "add", "origin", remote)

    for options in ([], ["--url", remote]):
        ended = command("discover", repository.path, *options, expect=0 if printed else 1)
        assert "MAR" not in ended.out + ended.err
        assert [item["spec"]["git"]["url"] for item in yaml.safe_load_all(ended.out)] == [printed] * bool(printed)


def test_the_address_and_ref_come_from_git_unless_they_are_given(discover, repository):
    repository.commit({"main.tf": THING, ".gitignore": "ignored", "ignored/main.tf": THING})
    repository.git("update-ref", "refs/remotes/origin/main", "HEAD")
    repository.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    repository.git("switch", "--quiet", "--create", "topic")
    assert discover({}).spec["git"] == {"url": URL, "ref": "topic"}
    assert "--ref main" in discover({}).said("")
    repository.git("switch", "--quiet", "--detach")
    assert discover({}).spec["git"]["ref"] == "main"

    shutil.rmtree(repository.path / ".git")
    assert "--url" in command("discover", repository.path, expect=1).err
    assert discover({}, "--url", URL, "--ref", "v1").spec["git"] == {"url": URL, "ref": "v1"}
    assert "valid name" in command("discover", repository.path, "--url", URL, "--ref", "a b", expect=1).err
