"""Puts the root module in place."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from terrace_runner.commands import Commands, Result
from terrace_runner.environment import base_environment
from terrace_runner.errors import Failed
from terrace_runner.work import Folders, Work

CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")
COMMIT = re.compile("[0-9a-f]{7,64}")
STATE_ENCRYPTION = re.compile(r'^\s*key_provider\s+["\w]|"key_provider"\s*:', re.MULTILINE)


def fetch_source(work: Work, folders: Folders, commands: Commands) -> str:
    """Returns the commit, if the source has one."""
    folders.source.mkdir()
    commit, path = "", ""
    if git := work.source.get("git"):
        commit, path = _clone(git["url"], git["ref"], work, folders, commands), git["path"]
        commands.log.write(f"Fetched {git['url']} at {commit}.\n")
    else:
        (folders.source / "main.tf").write_text(work.source["inline"], encoding="utf-8")
        commands.log.write("Wrote the inline source to main.tf.\n")
    module = (folders.source / path).resolve()
    _check_module(module, folders.source.resolve(), path or ".")
    # Committed leftovers of someone's own `init` or `plan` must not steer this one.
    for leftover in (module / ".terraform", module / "tfplan", module / "errored.tfstate"):
        if leftover.is_dir() and not leftover.is_symlink():
            shutil.rmtree(leftover)
        else:
            leftover.unlink(missing_ok=True)
    folders.main.symlink_to(os.path.relpath(module, folders.generation.resolve()))
    return commit


def _check_module(module: Path, root: Path, path: str) -> None:
    if not module.is_relative_to(root):
        raise Failed(f"The path {path} leaves the repository by a symbolic link.")
    if not module.is_dir():
        raise Failed(f"The repository has no folder {path}.")
    files = [file for file in module.iterdir() if file.name.endswith(CONFIGURATION) and file.is_file()]
    files = [file for file in files if not file.name.startswith(".")]
    if not files:
        # The engine would take that as a wish to destroy everything.
        raise Failed(f"The folder {path} holds no .tf or .tofu file.")
    for file in files:
        if STATE_ENCRYPTION.search(file.read_text(encoding="utf-8", errors="replace")):
            raise Failed(f"{file.name} turns on state encryption. Terrace encrypts state itself, and must read it.")


def _clone(url: str, ref: str, work: Work, folders: Folders, commands: Commands) -> str:
    environment = base_environment(work, folders)

    def git(*arguments: str) -> tuple[Result, str]:
        with tempfile.TemporaryFile(dir=folders.root) as printed:
            result = commands.run(["git", *arguments], folders.source, environment, stdout=printed)
            printed.seek(0)
            return result, printed.read().decode(errors="replace").strip()

    git("init", "--quiet", "--template=")
    revision = "FETCH_HEAD"
    fetched, _ = git("fetch", "--quiet", "--depth=1", "--", url, ref or "HEAD")
    if fetched.code and "shallow" in fetched.output:
        fetched, _ = git("fetch", "--quiet", "--", url, ref or "HEAD")
    if fetched.code and COMMIT.fullmatch(ref):
        # A server gives out neither a short id nor, always, a commit that no branch points at.
        commands.log.write("Looking for that commit in the whole history.\n")
        fetched, _ = git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        revision = ref
    if fetched.code and "couldn't find remote ref" not in fetched.output:
        raise Failed(f"The repository {url} could not be fetched: {_complaint(fetched)}")
    _, commit = git("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")
    if fetched.code or not commit:
        wanted = f"branch, tag or commit {ref}" if ref else "default branch"
        raise Failed(f"The repository {url} has no {wanted}.")
    checked_out, _ = git("checkout", "--quiet", "--detach", commit)
    if checked_out.code:
        raise Failed(f"The commit {commit} could not be checked out: {_complaint(checked_out)}")
    return commit


def _complaint(result: Result) -> str:
    first = next((line for line in result.output.splitlines() if line.strip()), f"git exited with {result.code}")
    return first.removeprefix("fatal: ").strip()
