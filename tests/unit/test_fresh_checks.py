"""What the fresh runner makes of reports and bundles that an honest first runner would never send."""

import copy
import json
import zipfile
from types import SimpleNamespace

import pytest

from terrace_hcl.text import load_exact
from terrace_masking.redactor import MASK, Redactor
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed
from terrace_runner.fresh.bundle_rules import check_code, check_links, clear_engines_folder
from terrace_runner.fresh.comparison import difference_in_json, difference_in_rows
from terrace_runner.plan.policy_input import policy_input
from terrace_runner.plan.rows import MaskedPlan


def change(key, actions, before, after):
    names = {"address": f'bucket.b["{key}"]', "type": "bucket", "name": "b", "index": key, "provider_name": "a/b/c"}
    return {**names, "change": {"actions": actions, "before": before, "after": after}}


OLD = {"acl": "private", "rules": [{"port": 22}, {"port": 80}], "size": 12345678}
NEW = {"acl": "public-read", "rules": [{"port": 443}], "size": 1, "tags": {"one-secret": "x", "two-secret": "y z-word"}}
PLAN = {
    "format_version": "1.2",
    "resource_changes": [
        change("one-secret", ["update"], OLD, NEW),
        change("two-secret", ["delete"], OLD, None),
        change("open", ["create"], None, NEW),
    ],
    "output_changes": {"url": {"actions": ["create"], "before": None, "after": "https://one-secret/a"}},
    "relevant_attributes": [{"resource": f'bucket.b["{key}"]', "attribute": ["id"]} for key in ("one-secret", "open")],
}


def reported(redactor):
    masked = MaskedPlan(PLAN, redactor, lambda _: [])
    return masked.report(has_changes=True), load_exact(policy_input(PLAN, masked, redactor, set()))


@pytest.mark.parametrize(
    "secrets", [[], ["one-secret", "two-secret"], ["z-word", "port", "tags"], ["12345678", "1", "delete", "private"]]
)
@pytest.mark.parametrize("marked", [[], [NEW["tags"]], [NEW["rules"], OLD]])
def test_an_honest_report_fits_whatever_its_runner_masked(secrets, marked):
    redactor = Redactor(secrets)
    redactor.add_marked(marked)
    rows, judged = reported(redactor)
    judged["relevant_attributes"].reverse()

    assert (difference_in_rows(rows, PLAN, lambda _: []), difference_in_json(judged, PLAN)) == ("", "")


def altered(document, path, value):
    """None removes the place."""
    document = holder = copy.deepcopy(document)
    for step in path[:-1]:
        holder = holder[step]
    if value is None:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["resources", 1], None),
        (["resources", 2], None),
        (["resources", 1, "action"], "forget"),
        (["resources", 1, "action"], MASK),
        (["resources", 1, "type"], MASK),
        (["resources", 2, "address"], 'bucket.b["other"]'),
        (["resources", 0, "attributes", 0], None),
        (["resources", 0, "attributes", 0, "after"], '"private"'),
        (["resources", 0, "attributes", 0, "after"], f'"private{MASK}"'),
        (["resources", 0, "attributes", 0, "path"], "note"),
        (["outputs", 0], None),
    ],
)
def test_a_false_row_is_found(path, value):
    rows, _ = reported(Redactor(["one-secret", "two-secret"]))

    assert difference_in_rows(altered(rows, path, value), PLAN, lambda _: [])


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["resource_changes"], None),
        (["resource_changes"], MASK),
        (["resource_changes", 1], MASK),
        (["resource_changes", 1, "change"], MASK),
        (["resource_changes", 1, "change", "actions"], [MASK]),
        (["resource_changes", 1, "type"], MASK),
        (["resource_changes", 1, "provider_name"], MASK),
        (["resource_changes", 1, "address"], MASK),
        (["resource_changes", 0, "change", "after", "acl"], "private"),
        (["resource_changes", 0, "change", "after", "acl"], None),
        (["resource_changes", 0, "change", "after", "size"], True),
        (["resource_changes", 0, "change", "after", "rules"], []),
        (["relevant_attributes", 1, "attribute"], ["arn"]),
    ],
)
def test_a_false_json_plan_is_found(path, value):
    _, judged = reported(Redactor(["one-secret", "two-secret"]))

    assert difference_in_json(altered(judged, path, value), PLAN) == path[0]


CODE = 'resource "a" "b" {}\n'
EXTERNAL = 'terraform {\n encryption {\n  key_provider /**/ "\\u0065xternal" "a" {}\n }\n}\n'
ENGINE = SimpleNamespace(program=SimpleNamespace(name="tofu"), modules=list)


def restored(tmp_path, files, backend=b"local"):
    """A bundle whose saved plan was made from its main.tf. A value that begins with `->` is a link."""
    folders, files = Folders(tmp_path), {"main.tf": CODE} | files
    folders.source.mkdir(parents=True)
    folders.main.symlink_to("source")
    with zipfile.ZipFile(folders.plan_file, "w") as plan:
        plan.writestr("tfplan", bytes([13 << 3 | 2, len(backend) + 2, 1 << 3 | 2, len(backend)]) + backend)
        plan.writestr("tfconfig/modules.json", json.dumps([{"Key": "", "Dir": "."}]))
        plan.writestr("tfconfig/m-/main.tf", files["main.tf"])
    for name, text in files.items():
        (file := folders.source / name).parent.mkdir(parents=True, exist_ok=True)
        file.symlink_to(text[2:]) if text.startswith("->") else file.write_text(text)
    clear_engines_folder(folders)
    check_links(folders)
    check_code(folders, ENGINE, "local")
    return folders.source


def test_of_the_engines_folder_only_the_modules_stay(tmp_path):
    planted = ["providers/a/b", "plugin_path", "terraform.tfstate", "modules/a/main.tf"]

    source = restored(tmp_path, {f".terraform/{name}": "x" for name in planted} | {"a": "->main.tf", "b": "->/bin/sh"})

    assert [entry.name for entry in (source / ".terraform").iterdir()] == ["modules"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"terraform.d/plugins/a/b/c/1.0.0/linux_amd64/terraform-provider-c": ""}, "no plugin from the source"),
        ({"terraform-provisioner-file": ""}, "no plugin from the source"),
        ({"terraform.tfstate.backup": "->../../engine.tfrc"}, "Remove terraform.tfstate.backup, or replace it"),
        ({".terraform/modules": "->/"}, "no symbolic link .* Remove .terraform/modules,"),
        ({"later.tf": CODE}, "The files of the root module have changed"),
        ({"main.tf": EXTERNAL}, "cannot use an external program"),
        ({"main.tf": 'terraform {\n backend "kubernetes" {}\n}\n'}, "another backend than local"),
        ({"main.tf": "terraform {"}, "read every file"),
        ({"tfplan": "encrypted"}, "Do not encrypt it"),
    ],
)
def test_a_bundle_that_could_take_over_is_refused(tmp_path, files, cause):
    with pytest.raises(Failed, match=cause):
        restored(tmp_path, files)


def test_a_setting_can_name_only_a_place_that_no_bundle_reaches(tmp_path):
    paths = ["/usr/share/plugins", "plugins", f"{tmp_path}/generation/plugins", "//proc/self/cwd/plugins", ""]

    assert list(filter(Folders(tmp_path).is_apart, paths)) == paths[:1]


def test_a_saved_plan_cannot_bring_a_backend_of_its_own(tmp_path):
    with pytest.raises(Failed, match="another backend than local"):
        restored(tmp_path, {}, b"kubernetes")
