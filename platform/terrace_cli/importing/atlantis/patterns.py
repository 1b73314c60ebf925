"""Atlantis's globs."""

import posixpath
import re
from fnmatch import fnmatchcase

from terrace_cli.importing.reading.fields import Field

MOST_TRIGGER_PATHS = 100
CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")


def trigger_paths(when_modified: Field, folder: str) -> list[str]:
    """They are in the form of a .dockerignore, from the project's folder. The result may match more, never less."""
    globs = []
    for item in when_modified:
        pattern = item.text().strip()
        path = posixpath.normpath(f"{folder or '.'}/{pattern}")
        if pattern.startswith("!"):
            item.note("dropped", "Terrace has no exclusions, so a change to such a file may start a plan")
        elif path.partition("/")[0] == "..":
            item.note("dropped", "lies outside the repository, so it never matched")
        elif pattern:
            globs += _alternatives("**" if path == "." else "/".join(map(_step, path.split("/"))))
    if len(globs := list(dict.fromkeys(globs))) > MOST_TRIGGER_PATHS:
        when_modified.remark("differs", f"has over {MOST_TRIGGER_PATHS} patterns, so every change starts a plan")
        return ["**"]
    return globs


def matches(glob: str, folder: str) -> bool:
    """All of the folder's path, as for a project's `dir` and for `ignore_paths`."""
    names = folder.split("/") if folder else []
    globs = _alternatives(posixpath.normpath(glob).replace("[^", "[!"))
    return any(_matches([] if each == "." else each.split("/"), names) for each in globs)


def _matches(steps: list[str], names: list[str]) -> bool:
    if steps[:1] == ["**"]:
        return any(_matches(steps[1:], names[skipped:]) for skipped in range(len(names) + 1))
    if not (steps and names):
        return not (steps or names)
    return fnmatchcase(names[0], steps[0]) and _matches(steps[1:], names[1:])


def _step(step: str) -> str:
    """For Terrace, `**` spans folders only as a whole step, and a backslash escapes nothing."""
    step = re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], step.replace("[^", "[!"))
    before, spans, after = step.partition("**")
    if not (spans and (before or after)):
        return step
    return f"{before}*" if before else f"**/*{after.lstrip('*')}"


def _alternatives(glob: str) -> list[str]:
    """Of `{a,b}`. Beyond the limit, the rest is not spelt out."""
    found = [glob]
    while len(found) <= MOST_TRIGGER_PATHS and any(map(CHOICE.search, found)):
        found = [
            each[: choice.start()] + word + each[choice.end() :] if choice else each
            for each in found
            for choice in [CHOICE.search(each)]
            for word in (choice[1].split(",") if choice else [""])
        ]
    return found
