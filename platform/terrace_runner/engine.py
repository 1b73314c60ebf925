"""The engine's commands."""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from terrace_runner.changes import load_exact
from terrace_runner.commands import Commands, Result
from terrace_runner.environment import engine_environment, write_variable_files
from terrace_runner.errors import Failed, Interrupted
from terrace_runner.work import Folders, Work

ERROR = re.compile(r"^Error: (?P<summary>.+)\n(?P<rest>(?:(?!Error: |Warning: ).*\n)*)", re.MULTILINE)
PLACE = re.compile(r"^  on (\S+ line \d+)", re.MULTILINE)


class Engine:
    def __init__(self, program: str, work: Work, folders: Folders, commands: Commands) -> None:
        self._program, self._work, self._folders, self._commands = program, work, folders, commands
        self._environment = engine_environment(work, folders)
        # Passed to every command: `init` evaluates some variables, and `apply` needs the ephemeral ones again.
        self._variables = [f"-var-file={file}" for file in write_variable_files(work, folders)]

    def init(self, *options: str) -> None:
        _check("init", self._run(["init", "-no-color", *options, *self._variables]))

    def state_file(self) -> Path:
        """Where the engine keeps its state, by its own record after `init`."""
        module = self._folders.main.resolve()
        record = module / ".terraform" / "terraform.tfstate"
        backend = (json.loads(record.read_bytes()).get("backend") if record.exists() else None) or {"type": "local"}
        if backend["type"] != "local":
            raise Failed(f'The code declares the "{backend["type"]}" backend. Terrace keeps the state: remove it.')
        path = (module / ((backend.get("config") or {}).get("path") or "terraform.tfstate")).resolve()
        if not path.is_relative_to(self._folders.generation.resolve()):
            raise Failed("The path of the local backend leaves the source. Terrace keeps the state: remove the path.")
        return path

    def plan(self) -> bool:
        """Saves the plan, and returns whether it has changes."""
        work = self._work
        options = ["-destroy"] if work.destroy else []
        options += [f"-target={address}" for address in work.targets]
        options += [f"-replace={address}" for address in work.replace]
        result = self._run(["plan", "-no-color", "-detailed-exitcode", "-out=tfplan", *options, *self._variables])
        # A crash exits with 2 as well, and leaves no plan.
        if result.code != 2 or not self._folders.plan_file.exists():
            _check("plan", result)
        return result.code == 2

    def show_plan(self) -> Any:
        return self._read(["show", "-json", *self._variables, "tfplan"])

    def version(self) -> str:
        return str(self._read(["version", "-json"])["terraform_version"])

    def apply(self) -> None:
        result = self._run(["apply", "-no-color", *self._variables, "tfplan"], changes_things=True)
        if result.code not in (0, 1):
            raise Interrupted(f"The engine died during the apply, with {_ending(result)}.")
        if result.code and result.stopped_by:
            raise result.stopped_by
        _check("apply", result)

    def _read(self, arguments: Sequence[str]) -> Any:
        with tempfile.TemporaryFile(dir=self._folders.root) as printed:
            _check(arguments[0], self._run(arguments, stdout=printed))
            printed.seek(0)
            return load_exact(printed.read())

    def _run(self, arguments: Sequence[str], stdout: IO[bytes] | None = None, changes_things: bool = False) -> Result:
        argv, module = [self._program, *arguments], self._folders.main.resolve()
        return self._commands.run(argv, module, self._environment, stdout=stdout, changes_things=changes_things)


def _check(command: str, result: Result) -> None:
    if result.code:
        raise Failed(f"{command} failed: {first_error(result.output) or f'the engine ended with {_ending(result)}.'}")


def _ending(result: Result) -> str:
    if result.code == -9:
        return "signal 9, which usually means that it ran out of memory"
    return f"signal {-result.code}" if result.code < 0 else f"exit code {result.code}"


def first_error(output: str) -> str:
    """The first diagnostic on one line: its summary, its place and its first paragraph."""
    errors = list(ERROR.finditer(output))
    if not errors:
        return ""
    summary, rest = errors[0]["summary"].strip().rstrip("."), errors[0]["rest"]
    place = PLACE.search(rest)
    paragraphs = (text for text in rest.split("\n\n") if text.strip() and not text.lstrip("\n").startswith(" "))
    detail = " ".join(next(paragraphs, "").split())[:600]
    more = f"The log has {len(errors) - 1} more." if len(errors) > 1 else ""
    return " ".join(filter(None, [f"{summary} ({place[1]})." if place else f"{summary}.", detail, more]))
