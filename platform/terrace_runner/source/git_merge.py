"""Merges a pull request's commit with a commit of its base, as the git host would. It needs git 2.38."""

from dataclasses import dataclass, replace

from terrace_runner.errors import Failed
from terrace_runner.source.git import Git, check_out, complaint, unreachable

# The last is git's own number for the whole history.
DEPTHS = (20, 500, 2**31 - 1)
MOST_NAMED = 20
# So that the same two commits always give the same merge.
SIGNATURE = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in {"NAME": "Terrace", "EMAIL": "terrace@localhost", "DATE": "2000-01-01T00:00:00Z"}.items()
}


@dataclass(frozen=True)
class Merge:
    # Its files have conflict markers if there are conflicts.
    commit: str
    conflicts: list[str]


def check_out_merge(git: Git, url: str, head: str, base: str) -> None:
    merged = merge(git, url, head, base)
    if conflicts := merged.conflicts:
        more = f" and {len(conflicts) - MOST_NAMED} more" if len(conflicts) > MOST_NAMED else ""
        raise Failed(f"The pull request conflicts with its base in {', '.join(conflicts[:MOST_NAMED])}{more}.")
    check_out(git, merged.commit)


def merge(git: Git, url: str, head: str, base: str) -> Merge:
    """Touches no file of the checkout, so Git LFS and submodules are fetched only for the result."""
    if _fetch_common_history(git, url, head, base) == [base]:
        return Merge(head, [])
    result, printed = git("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head)
    tree, *conflicts = filter(None, printed.split("\x00")) if printed else [""]
    if result.code not in (0, 1) or not tree:
        advice = " The runner needs git 2.38 or later." if "usage:" in result.output else ""
        raise Failed(f"The pull request could not be merged with its base: {complaint(result)}{advice}")
    signing = replace(git, environment=git.environment | SIGNATURE)
    committed, commit = signing("commit-tree", "-p", base, "-p", head, "-m", f"Merge {head}", tree)
    if committed.code:
        raise Failed(f"The merge could not be stored: {complaint(committed)}")
    # Git names no file for some conflicts, such as a folder that was split up.
    names = [name.encode(errors="replace").decode() for name in conflicts] or ["a renamed folder"] * result.code
    return Merge(commit, names)


def _fetch_common_history(git: Git, url: str, head: str, base: str) -> list[str]:
    """Returns the commits at which the two parted."""
    for depth in DEPTHS:
        fetched, _ = git(
            "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", f"--depth={depth}", "--", url, head, base
        )
        if fetched.code:
            raise unreachable(url, fetched)
        common, shallow = git("merge-base", "--all", head, base)[1].split(), git.checkout / ".git/shallow"
        cut = set(shallow.read_text().split()) if shallow.exists() else set()
        # A cut can hide a later common commit behind an earlier one, or the ancestor that several of them share.
        if not cut or (len(common) == 1 and cut.isdisjoint(git("rev-list", head, base, "--not", *common)[1].split())):
            break
    return common
