"""What stays out of an upload."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from terrace_cli.api.logins import logins_file
from terrace_cli.errors import Problem
from terrace_hcl.private_files import begins_like_state, is_private
from terrace_hcl.text import Unreadable, decode

IGNORE_FILE = ".terraformignore"
PIECE = re.compile(r"\*\*/?|\\.|\[:[a-z]+:\]|.")
MEANINGS = {
    "**": "(?:.*/)?",
    "**/": "(?:.*/)?",
    "*": "[^/]*",
    "?": "[^/]",
    ".": r"\.",
    "$": r"\$",
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:word:]": r"\w",
    "[:xdigit:]": "0-9A-Fa-f",
}
# As in `c++`. Go's regular expressions refuse it, and Python's would match `c`.
REPEATED_TWICE = re.compile(r"(?<!\\)[*+]\+")


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str] | None
    is_exception: bool


class TerraformRules:
    """An ignore file as Terraform reads it, which is not as git would. Paths are relative to the file's folder.

    A rule matches at any depth unless it begins with a slash, and only against a whole path. Terraform turns it into a
    regular expression and escapes little, so `*.(pem|key)` works too.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self._rules = [
            Rule(_compiled(line.removeprefix("!")), line.startswith("!"))
            for line in lines
            if line and not line.startswith("#")
        ]

    def leave_out(self, path: str, *, is_folder: bool) -> bool:
        """This says nothing about what a folder holds."""
        return self._exclusion(path) is not None or (is_folder and self._exclusion(f"{path}/") is not None)

    def skip_contents(self, folder: str) -> bool:
        if self._exclusion(folder) is not None or (index := self._exclusion(f"{folder}/")) is None:
            return False
        return not any(rule.is_exception for rule in self._rules[index:])

    def _exclusion(self, path: str) -> int | None:
        """The index of the last rule that matches, unless that is an exception."""
        for index, rule in reversed(list(enumerate(self._rules))):
            if rule.pattern and rule.pattern.search(path):
                return None if rule.is_exception else index
        return None


class Ignored:
    """The ignore file at the upload's root, and the root module's own: a wider root must not send what that hides.

    A path stays out if the rules exclude it either as git or as Terraform reads them. People write them for both.
    """

    def __init__(self, root: Path, module: Path) -> None:
        self._rules = {folder: _rules_in(folder / IGNORE_FILE) for folder in (root, module)}
        self._logins = logins_file().resolve()
        # With `!`, a file can come back from a folder that is left out.
        self._has_exceptions = any(
            pattern.include is False for git, _ in self._rules.values() for pattern in git.patterns
        )

    def always(self, path: Path) -> bool:
        return path == self._logins or is_private(path.name)

    def by_rule(self, path: Path) -> bool:
        # A rule for a folder also covers a link to one.
        is_folder = path.is_dir()
        return any(
            git.match_file(name + ("/" if is_folder else "")) or terraform.leave_out(name, is_folder=is_folder)
            for name, git, terraform in self._rules_for(path)
        )

    def contents_of(self, folder: Path) -> bool:
        """Whether nothing in it can be wanted."""
        return any(
            (git.match_file(f"{name}/") and not self._has_exceptions) or terraform.skip_contents(name)
            for name, git, terraform in self._rules_for(folder)
        )

    def _rules_for(self, path: Path) -> Iterator[tuple[str, GitIgnoreSpec, TerraformRules]]:
        for folder, rules in self._rules.items():
            if folder in path.parents:
                # The rules are Unicode, whatever the locale makes of a name.
                yield os.fsencode(path.relative_to(folder)).decode(errors="surrogateescape"), *rules


def holds_state(file: Path) -> bool:
    with file.open("rb") as content:
        return begins_like_state(content)


def _rules_in(file: Path) -> tuple[GitIgnoreSpec, TerraformRules]:
    try:
        # Terraform strips each line, and git does not.
        lines = [line.strip() for line in decode(file.read_bytes()).split("\n")] if file.exists() else []
        # Python warns of a `[` inside a character class.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return GitIgnoreSpec.from_lines(map(_at_any_depth, lines)), TerraformRules(lines)
    except (Unreadable, ValueError, re.error) as error:
        raise Problem(f"{file} cannot be used: {error}") from None


def _at_any_depth(line: str) -> str:
    """Git ties a rule with a slash in the middle to the file's folder, and Terraform only one that begins with it."""
    rule = line.removeprefix("!")
    if line.startswith("#") or rule.startswith("/") or "/" not in rule.rstrip("/"):
        return line
    return f"{line.removesuffix(rule)}**/{rule}"


def _compiled(rule: str) -> re.Pattern[str] | None:
    """None for one that Terraform cannot compile, and so skips."""
    rule += "**" if rule.endswith("/") else ""
    pieces = PIECE.findall(rule[1:] if rule.startswith("/") else f"**/{rule}")
    parts = [MEANINGS.get(piece, piece) for piece in pieces]
    if rule and pieces[-1].startswith("**"):
        parts[-1] = ".*"
    if not rule or REPEATED_TWICE.search(rule):
        return None
    try:
        return re.compile(rf"^{''.join(parts)}\Z", re.ASCII)
    except re.error:
        return None
