"""Instead of a plan: finds out whether new commits touch anything that the workspace uses."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from terrace_protocol.calls import SourceCall
from terrace_protocol.work import Work
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed
from terrace_runner.preparation import Preparation
from terrace_runner.source import git
from terrace_runner.source.files import place_files
from terrace_runner.source.git_access import grant_git_access
from terrace_runner.source.git_merge import merge
from terrace_runner.source.used_paths import UsedPaths
from terrace_runner.source.wrapper import checkout_of
from terrace_runner.variables.environment import Environment

MOST_CONFLICTS, LONGEST_NAME = 100, 300


def path_check(work: Work, folders: Folders, commands: Commands, prepare: Callable[[], Preparation]) -> SourceCall:
    checkout, redactor = checkout_of(work, folders), commands.log.redactor
    if repository := work.source.get("git"):
        # No `Preparation`: this needs no engine, and a folder that neither commit has is no error here.
        access = Environment(work, folders, redactor)
        access.add(grant_git_access(work, folders, commands.log))
        folders.source.mkdir()
        clone = git.start(repository["url"], folders, commands, access.of("setup"))
        if "base" in repository:
            return _check_merge(work, clone)
        commit = git.clone(clone, repository["url"], repository["ref"])
        place_files(work, checkout, redactor)
        module = checkout / repository["path"]
    else:
        preparation = prepare()
        commit, module = preparation.fetch_source(), folders.module.resolve()
        clone = git.Git(checkout, folders, commands, preparation.environment.of("setup"))
    changed = git.changed_paths(clone, work.compare["commit"]) if commit else None
    return {"commit": commit, "touched": changed is None or _touches(changed, work, checkout, module)}


def _check_merge(work: Work, clone: git.Git) -> SourceCall:
    """Compares a pull request's merge with its base, or with its merge into an earlier base."""
    url, head, base, path = (work.source["git"][key] for key in ("url", "ref", "base", "path"))
    merged = merge(clone, url, head, base)
    conflicts = [name[:LONGEST_NAME] for name in merged.conflicts[:MOST_CONFLICTS]]
    try:
        git.check_out(clone, merged.commit)
        place_files(work, clone.checkout, clone.commands.log.redactor)
        earlier = work.compare.get("commit") or merge(clone, url, head, work.compare["base"]).commit
    except Failed:
        # A conflict may be the cause, as in .gitmodules. Otherwise the plan says what is wrong.
        return {"commit": head, "touched": True, "conflicts": conflicts}
    changed = git.changed_paths(clone, earlier)
    touched = changed is None or _touches([*changed, *merged.conflicts], work, clone.checkout, clone.checkout / path)
    return {"commit": head, "touched": touched, "conflicts": conflicts}


def _touches(changed: list[str], work: Work, checkout: Path, module: Path) -> bool:
    globs = work.compare.get("triggerPaths", [])
    if any(matches_trigger_path(glob, path, checkout) for glob in globs for path in changed):
        return True
    return any(map(_used_by(work, checkout, module).holds, changed))


def matches_trigger_path(glob: str, changed: str, checkout: Path) -> bool:
    """A glob that matches a folder matches all in it. Only `**` stands for more than one name."""
    steps, reached = PurePosixPath(glob).parts, {0}
    for name in changed.split("/"):
        reached = _past_empty_steps(steps, reached)
        if len(steps) in reached:
            return True
        reached = {at + (steps[at] != "**") for at in reached if fnmatchcase(name, steps[at])}
    # Of a change in a submodule, git names only its folder.
    return len(steps) in _past_empty_steps(steps, reached) or bool(reached and (checkout / changed).is_dir())


def _past_empty_steps(steps: tuple[str, ...], reached: set[int]) -> set[int]:
    """`**` can also stand for no name."""
    for at, step in enumerate(steps):
        if at in reached and step == "**":
            reached = reached | {at + 1}
    return reached


def _used_by(work: Work, checkout: Path, module: Path) -> UsedPaths:
    used = UsedPaths(checkout, module, f"{work.providers_config}\nterraform {{\n{work.backend}\n}}")
    # Terrace cannot plan a pull request for a setup script, so there the spec may say which files it reads.
    is_declared = work.scripts("setup") and work.compare.get("triggerPaths")
    if any(task["script"] for task in work.tasks) and not is_declared:
        used.add_everything()
    for path in work.tfvars_paths:
        used.add_file(path)
    values = [*work.variables, *work.env, *work.backend_config, *(item for task in work.tasks for item in task["env"])]
    for item in values:
        used.add_value(item.get("value") or "")
    return used
