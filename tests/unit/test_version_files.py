"""How a repository names its engine."""

import pytest

from terrace_hcl.version_files import UnknownEngine, nearest_requests
from terrace_hcl.versions import pick

RELEASES = ["0.15.5", "1.4.7", "1.5.0", "1.5.7", "1.9.8", "1.11.5", "1.15.2", "1.16.0-beta1"]


def found(root, files, module="."):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(request.engine, request.version) for request in nearest_requests(root, root / module)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".terraform-version", "1.5.7"),
        (".terraform-version", "\ufeff1.5.7\r\n"),
        (".terraform-version", "1.5.7\r\n".encode("utf-16")),
        (".terraform-version", "# Pinned for the licence.\n\n  1.5.7  # last MPL\n"),
        (".tfswitchrc", "1.5.7\n"),
        (".tool-versions", "terraform-docs 0.19.0\r\nterraform\t1.5.7 1.4.7\r\nterragrunt 0.60.0"),
        ("mise.toml", '[tools]\nterraform = "1.5.7"\ntflint = "0.50"'),
        (".mise.toml", '[tools]\n"aqua:hashicorp/terraform" = { version = "1.5.7" }'),
        (".config/mise/config.toml", 'tools.terraform = ["1.5.7", "1.4"]'),
    ],
)
def test_each_managers_file(tmp_path, name, content):
    assert found(tmp_path, {name: content}) == [("terraform", "1.5.7")]


def test_the_nearest_folder_that_names_an_engine_decides(tmp_path):
    files = {".terraform-version": "1.5.7", "a/.opentofu-version": "1.9.1", "a/b/.tool-versions": "nodejs 22"}

    assert found(tmp_path, files, "a/b") == [("tofu", "1.9.1")]


def test_nothing_outside_the_source_counts(tmp_path):
    (tmp_path / ".terraform-version").write_text("1.5.7")
    (source := tmp_path / "source").mkdir()
    (source / ".opentofu-version").symlink_to("../.terraform-version")

    assert found(source, {".tfswitchrc": "\n"}) == []


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(UnknownEngine, match=r"mise\.toml cannot be read"):
        found(tmp_path, {"mise.toml": "[tools"})


@pytest.mark.parametrize(
    ("wanted", "required", "picked"),
    [
        ("v1.5.7", [], "1.5.7"),
        ("1.16.0-beta1", [], "1.16.0-beta1"),
        ("1", [], "1.15.2"),
        ("latest", [], "1.15.2"),
        ("latest:^1.5", [], "1.5.7"),
        ("latest:1.5", [], "1.5.7"),
        ("prefix:1.11", [], "1.11.5"),
        ("~> 1.5.0", [], "1.5.7"),
        ("~> 1.5", [], "1.15.2"),
        (">= 1.4, < 1.10, != 1.9.8", [], "1.5.7"),
        ("min-required", [">= 1.5", "< 2"], "1.5.0"),
        ("latest-allowed", ["<= 1.11.5"], "1.11.5"),
    ],
)
def test_the_release_that_a_manager_would_pick(wanted, required, picked):
    assert pick(wanted, required, lambda: RELEASES) == picked


@pytest.mark.parametrize(
    ("wanted", "problem"),
    [("0.15.5", "older than 1.0"), ("system", "is no version"), ("latest:(", "no regular"), ("> 3", "no release")],
)
def test_a_version_that_cannot_be_picked(wanted, problem):
    with pytest.raises(ValueError, match=problem):
        pick(wanted, [], lambda: RELEASES)
