"""Fetches a repository at one commit, with its submodules and its Git LFS content."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from terrace_hcl.git_sources import FULL_ID, SHORT_ID, GitModule, chosen_name, names_of
from terrace_runner.commands import Commands, Result
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed

# How many commits back an earlier commit is looked for.
LONGEST_BRANCH = 500
NO_LFS = "The repository keeps files in Git LFS. Install git-lfs where the runner runs."
ADVICE = {
    "git-lfs: not found": NO_LFS,
    "git-lfs: command not found": NO_LFS,
    "Host key verification failed": "Give the host's key in a credential's knownHosts, or in gitSSHKey.",
    "could not read Username": "The tenant has no token for that host.",
    "Authentication failed": "The host refused the tenant's token.",
    "Permission denied (publickey": "The host accepted no SSH key of the tenant or the workspace.",
    "Git credentials for": "The tenant has no token that the Git LFS server accepts.",
    "smudge filter lfs failed": "Git LFS did not deliver a file's content. Push it with `git lfs push --all`, "
    "or check that the tenant's credentials can read it.",
}


@dataclass(frozen=True)
class Git:
    checkout: Path
    folders: Folders
    commands: Commands
    environment: dict[str, str]

    def __call__(self, *arguments: str) -> tuple[Result, str]:
        with tempfile.TemporaryFile(dir=self.folders.root) as printed:
            result = self.commands.run(["git", *arguments], self.checkout, self.environment, stdout=printed)
            printed.seek(0)
            return result, os.fsdecode(printed.read()).removesuffix("\n")


def start(url: str, folders: Folders, commands: Commands, environment: dict[str, str]) -> Git:
    """An empty repository for the source."""
    git = Git(folders.source, folders, commands, environment)
    git("init", "--quiet", "--template=")
    # A submodule's relative address starts from here.
    git("remote", "add", "--", "origin", url)
    return git


def clone(git: Git, url: str, ref: str) -> str:
    """Returns the commit."""
    revision, name = "FETCH_HEAD", _full_name(git, url, ref)
    # A tag is kept under its name, for `git describe`.
    wanted = f"+{name}:{name}" if name.startswith("refs/tags/") else name or ref or "HEAD"
    fetched, _ = git("fetch", "--quiet", "--no-tags", "--depth=1", "--", url, wanted)
    if fetched.code and "shallow" in fetched.output:
        fetched, _ = git("fetch", "--quiet", "--no-tags", "--", url, wanted)
    if fetched.code and not name and SHORT_ID.fullmatch(ref):
        # A server gives out neither a short id nor, always, a commit that no branch points at.
        git.commands.log.write("Looking for that commit in the whole history.\n")
        fetched, _ = git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        revision = ref
    if fetched.code and "couldn't find remote ref" not in fetched.output:
        raise unreachable(url, fetched)
    _, commit = git("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")
    if fetched.code or not commit:
        wanted = f"branch, tag or commit {ref}" if ref else "default branch"
        raise Failed(f"The repository {url} has no {wanted}.")
    check_out(git, commit)
    return commit


def check_out(git: Git, commit: str) -> None:
    # HEAD moves first, as in `git clone`: git-lfs looks there for an .lfsconfig that is not yet checked out.
    git("update-ref", "--no-deref", "HEAD", commit)
    checked_out, _ = git("reset", "--quiet", "--hard")
    if checked_out.code:
        raise Failed(f"The commit {commit} could not be checked out: {complaint(checked_out)}")
    if (git.checkout / ".gitmodules").exists():
        update = ["submodule", "--quiet", "update", "--init", "--recursive"]
        if (updated := git(*update)[0]).code:
            raise Failed(f"A submodule could not be fetched: {complaint(updated)}")


def unambiguous_source(source: str, git: Git) -> str:
    """A module's `source`, spelled so that the engine reads its ref as `clone` does."""
    module = GitModule.parse(source)
    name = module and _full_name(git, module.url, module.ref)
    return module.source_for(name) if module and name else source


def _full_name(git: Git, url: str, ref: str) -> str:
    """Of the branch, or else the tag, that the host has under that name. Empty if it has neither."""
    if ref in ("", "HEAD") or FULL_ID.fullmatch(ref):
        return ""
    if ref.startswith("refs/"):
        return ref
    asked, listed = git("ls-remote", "--heads", "--tags", "--", url, *names_of(ref))
    if asked.code:
        raise unreachable(url, asked)
    return chosen_name(ref, {line.partition("\t")[2] for line in listed.split("\n")})


def unreachable(url: str, result: Result) -> Failed:
    return Failed(f"The repository {url} could not be fetched: {complaint(result)}")


def commit_in(checkout: Path) -> str:
    """Empty if it is no repository, or nothing was checked out."""
    if not (checkout / ".git").exists():
        return ""
    head = ["git", f"--git-dir={checkout / '.git'}", "rev-parse", "--quiet", "--verify", "HEAD"]
    return subprocess.run(head, capture_output=True, text=True).stdout.strip()


def changed_paths(git: Git, earlier: str) -> list[str] | None:
    """None if git cannot tell, as when a forced push has removed the earlier commit."""
    # Without protocol 2, as is usual over plain SSH, a server gives out only the tips of its refs.
    for depth, wanted in ((1, earlier), (LONGEST_BRANCH, commit_in(git.checkout))):
        if git("cat-file", "-e", earlier)[0].code:
            git("fetch", "--quiet", "--no-recurse-submodules", f"--depth={depth}", "origin", wanted)
    compared, names = git("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", earlier, "HEAD")
    return None if compared.code else names.split("\x00")[:-1]


def advice(output: str) -> str:
    """What to do about git's complaint, whether the runner or the engine ran it."""
    text = " ".join(output.split())
    return next((remedy for sign, remedy in ADVICE.items() if sign in text), "")


def complaint(result: Result) -> str:
    remarks = ("Warning:", "Downloading ")
    lines = (line.strip("@ \r") for line in result.output.splitlines() if not line.startswith(remarks))
    first = next(filter(None, lines), f"git exited with {result.code}").removeprefix("fatal: ")
    return f"{first.rstrip('.:')}. {advice(result.output)}".strip()
