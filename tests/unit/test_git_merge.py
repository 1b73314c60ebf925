"""The runner's merge of a pull request, with the real git. Gitea's tests in tests/system have the whole way."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from terrace_runner.errors import Failed
from terrace_runner.source import git, git_merge
from tests.support.forges import push
from tests.support.modules import Repository

pytestmark = pytest.mark.exhaustive


def run(argv, folder, environment, stdout):
    ended = subprocess.run(argv, cwd=folder, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return SimpleNamespace(code=ended.returncode, output=ended.stderr)


@pytest.fixture
def merged(repository, tmp_path, monkeypatch):
    monkeypatch.setattr(git_merge, "DEPTHS", (3, git_merge.DEPTHS[-1]))
    (tmp_path / ".gitconfig").write_text('[protocol "file"]\nallow = always\n')

    def check_out(head, base):
        (source := tmp_path / "source").mkdir()
        folders, environment = (
            SimpleNamespace(root=tmp_path, source=source),
            {"PATH": os.environ["PATH"], "HOME": tmp_path},
        )
        clone = git.start(repository.url, folders, SimpleNamespace(run=run), environment)
        git_merge.check_out_merge(clone, repository.url, head, base)
        return {str(file.relative_to(source)): file.read_text() for file in source.rglob("*.tf")}

    return check_out


def test_a_shallow_history_does_not_pass_off_an_older_commit_as_the_common_one(repository, merged):
    """Within three commits the two share only the first. From there, the base's removal of a resource would be lost."""
    repository.commit({"main.tf": "none"})
    repository.git("branch", "side")
    repository.commit({"main.tf": "one"})
    head = push(repository, {"new.tf": "new"}, "change")
    for text in ("two", "three", "four", "none"):
        repository.commit({"main.tf": text})
    push(repository, {"side.tf": "side"}, "side")
    repository.git("merge", "--quiet", "--no-edit", "side")

    assert merged(head, repository.git("rev-parse", "main")) == {"main.tf": "none", "new.tf": "new", "side.tf": "side"}


def test_the_pinned_commits_are_merged_with_the_submodule_of_the_result(repository, merged, tmp_path):
    vendor = Repository(tmp_path / "vendor")
    vendor.commit({"main.tf": "old"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", vendor.url, "vendor")
    repository.commit({"main.tf": "old"})
    head = push(repository, {"main.tf": "proposed"}, "change")
    vendor.commit({"main.tf": "new"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--remote")
    base = repository.commit({})
    repository.commit({"later.tf": ""})
    push(repository, {"main.tf": "later"}, "change")

    assert merged(head, base) == {"main.tf": "proposed", "vendor/main.tf": "new"}


def test_a_conflict_names_its_files(repository, merged):
    repository.commit({"a.tf": "old", "b é.tf": "old", "c.tf": "old"})
    head = push(repository, {"a.tf": "mine", "b é.tf": "mine", "c.tf": "mine"}, "change")

    with pytest.raises(Failed, match=r"conflicts with its base in a\.tf, b é\.tf\.$"):
        merged(head, repository.commit({"a.tf": "theirs", "b é.tf": "theirs"}))


def test_a_branch_without_common_history_is_not_planned_as_it_is(repository, merged):
    base = repository.commit({"main.tf": "old"})
    repository.git("checkout", "--quiet", "--orphan", "change")

    with pytest.raises(Failed, match="unrelated histories"):
        merged(repository.commit({"main.tf": "new"}), base)
