"""The arguments that a workflow gives to init, plan and apply."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from terrace_cli.importing.atlantis.shell import UNKNOWN, words_of
from terrace_cli.importing.discovery.candidates import Candidate
from terrace_cli.importing.drafting.secrets import holds_secret, reference
from terrace_cli.importing.reading.fields import Field
from terrace_hcl.tfvars import Assignment

OPTION = re.compile(r"--?(?P<name>[a-z][-a-z]*)(=(?P<value>.*))?", re.DOTALL)
TAKES_A_VALUE = {
    *("var", "var-file", "backend-config", "target", "exclude", "replace", "parallelism", "lock-timeout", "lockfile"),
    *("out", "plugin-dir", "state", "state-out", "backup"),
}
PASSED_ON = {"parallelism", "lock-timeout", "lockfile", "upgrade", "refresh", "compact-warnings"}
SET_BY_TERRACE = {"input", "no-color", "out", "auto-approve", "reconfigure", "detailed-exitcode", "lock", "get"}
OF_ONE_RUN = {"target", "exclude", "replace", "destroy", "refresh-only"}


class Arguments:
    """Messages name an option but never its value, which may be a secret."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._variables: dict[str, tuple[Field, str]] = {}
        self._passed_on: dict[str, list[str]] = defaultdict(list)

    def read(self, origin: Field, command: str, line: str, variables: dict[str, str]) -> None:
        try:
            words = words_of(line, variables)
        except ValueError:
            origin.note("blocker", "is left out, since a quote in it is never closed")
            return
        for name, value in _options(words):
            if not name:
                origin.remark("blocker", "holds an argument that is no option, and is left out")
            elif value and UNKNOWN in value:
                message = "depends on the Atlantis server's shell or on a secret, and is left out. Add it to the result"
                origin.remark("blocker", f"A value of -{name} {message}")
            else:
                self._option(origin, command, name, value)

    def add_variable_file(self, origin: Field, path: str) -> None:
        # For the engine the later argument wins, and in Terrace a variable beats every file.
        for key in self._candidate.add_variable_file(origin, path):
            if self._variables.pop(key, None):
                origin.remark("dropped", f"-var {key} had no effect, since {path} comes later and sets it")
        if self._variables and not self._candidate.module.files:
            origin.remark("todo", f"Remove each variable that {path} sets too: there the file won, and here it loses")

    def finish(self) -> None:
        candidate = self._candidate
        for key, (origin, value) in self._variables.items():
            candidate.draft.add("variables", origin, self._variable(origin, key, value))
        for command, options in self._passed_on.items():
            entry = {"key": f"TF_CLI_ARGS_{command}", "value": shlex.join(options), "environmentVariable": True}
            candidate.draft.add("variables", candidate.origin, entry)

    def _option(self, origin: Field, command: str, name: str, value: str | None) -> None:
        key, is_pair, rest = (value or "").partition("=")
        if name in TAKES_A_VALUE and not value:
            origin.remark("blocker", f"-{name} has no value, and is left out")
        elif name in ("var", "var-file") and command != "plan":
            origin.remark("dropped", f"-{name} is not needed for {command}, which gets the plan's variables")
        elif name == "var" and is_pair:
            self._variables[key] = origin, rest
            self._candidate.values[key] = Assignment(key, rest, False, 0)
        elif name == "var-file":
            if path := self._path(origin, name, str(value)):
                self.add_variable_file(origin, path)
        elif name == "backend-config" and command == "init":
            if is_pair:
                self._candidate.backend[key] = Assignment(key, rest, rest.startswith(("{", "[")), 0)
            elif path := self._path(origin, name, key):
                self._candidate.add_backend_file(origin, path)
        elif name in PASSED_ON:
            self._passed_on[command].append(f"-{name}" if value is None else f"-{name}={value}")
        elif name in SET_BY_TERRACE:
            origin.remark("dropped", f"-{name} is for Terrace to decide")
        elif name in OF_ONE_RUN:
            origin.remark("blocker", f"-{name} is left out, so a plan covers more. Give such options to a single run")
        else:
            origin.remark("blocker", f"-{name} is left out. If you need it, try the variable TF_CLI_ARGS_{command}")

    def _path(self, origin: Field, option: str, value: str) -> str:
        path = posixpath.normpath(self._candidate.module.path(value))
        if path.startswith(("/", "../")) or value.startswith("~"):
            origin.remark("blocker", f"-{option} names a file outside the repository. Set its values on the workspace")
            return ""
        return path

    def _variable(self, origin: Field, key: str, value: str) -> dict[str, Any]:
        declared = self._candidate.module.code.variables.get(key)
        is_hcl = declared.takes_hcl if declared else value.startswith(("[", "{"))
        entry: dict[str, Any] = {"key": key, **({"hcl": True} if is_hcl else {})}
        if (declared and declared.flag("sensitive")) or holds_secret(key, value):
            return entry | {"valueFrom": reference(self._candidate.draft, origin, key, value, f"the value of {key}")}
        return entry | {"value": value}


def _options(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """The name is empty for a word that is no option."""
    rest = words[::-1]
    while rest:
        if not (option := OPTION.fullmatch(rest.pop())):
            yield "", None
        elif option["value"] is None and rest and (option["name"] in TAKES_A_VALUE or rest[-1] in ("true", "false")):
            yield option["name"], rest.pop()
        else:
            yield option["name"], option["value"]
