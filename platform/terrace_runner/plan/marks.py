"""Tells the engine which variables are sensitive, so that it hides whatever the code makes of them.

The engine names the outputs that they reach, and the uses that it refuses, only by failing a plan.
"""

import json
import re
from pathlib import Path

from terrace_hcl.declarations import Declaration
from terrace_protocol.calls import Diagnostic
from terrace_runner.reporting.diagnostics import WRAPPED_MODULE, errors_in
from terrace_runner.source.files import write_new

UNMARKED_OUTPUT = "Output refers to sensitive values"
OUTPUT_ERROR = re.compile(rf"Error: {UNMARKED_OUTPUT}\s+on (.+) line \d+.*\n(.*)")
OUTPUT_BLOCK = re.compile(r'\boutput\s+"?([-\w]+)')
SUBJECT = re.compile(r"│ (\S+) has a sensitive value")
REFUSAL = re.compile("for_each|import id|sensitive value", re.IGNORECASE)
# Finding one refused variable among n takes about 2 log n plans. After this many, the rest go without a mark.
MOST_REFUSALS = 16


class Marks:
    """It lives in its file, so that a second runner finds it in the bundle."""

    def __init__(self, file: Path, declared: dict[str, Declaration], *, is_wrapped: bool) -> None:
        self._file, self._declared, self._is_wrapped = file, declared, is_wrapped
        stored = json.loads(self._file.read_bytes()) if self._file.is_file() else {}
        self.variables: set[str] = set(stored.get("variable", ()))
        self.outputs: set[str] = set(stored.get("output", ()))
        self.refused: set[str] = set()
        # Of `variables`, those that no plan has accepted yet; and the groups whose turn comes after them.
        self._on_trial: list[str] = []
        self._waiting: list[list[str]] = []
        self._refusals = 0
        self._passes_without = False

    def mark(self, variables: set[str]) -> None:
        self.variables, self._on_trial = variables, sorted(variables)
        self._write()

    def forget_outputs(self) -> None:
        self.outputs = set()
        self._write()

    @property
    def is_incomplete(self) -> bool:
        return bool(self.refused or self._waiting)

    def narrow(self, printed: str) -> bool:
        """After a failed plan. Returns whether the marks may have been its cause, and are fewer now.

        An error need not mention them, and a script may hide it. So only a plan without them can tell.
        """
        suspects, self._refusals = self._on_trial, self._refusals + 1
        if not suspects:
            return False
        self.variables -= set(suspects)
        halves = [half for half in (suspects[len(suspects) // 2 :], suspects[: len(suspects) // 2]) if half]
        named = set(suspects) & set(map(_only_subject, errors_in(printed)))
        if self._refusals >= MOST_REFUSALS:
            self.refused.update(suspects, *self._waiting)
            self._waiting = []
        elif named or (self._passes_without and len(suspects) == 1):
            self.refused |= named or set(suspects)
            self._waiting += filter(None, [sorted(set(suspects) - self.refused)])
        else:
            self._waiting += halves if self._passes_without else [*halves, []]
        self._take_next()
        return True

    def mark_outputs(self, printed: str) -> bool:
        """A wrapped module may export a secret unmarked too. Returns whether there were new ones."""
        names = {name for place in OUTPUT_ERROR.findall(printed) for name in self._outputs_at(*place)} - self.outputs
        if not (names and (self.variables or self.is_incomplete or self._is_wrapped)):
            return False
        self.outputs |= names
        self._write()
        return True

    def try_more(self) -> bool:
        """After a plan that succeeded. Returns whether some variables had yet to be tried, and now are marked."""
        self._passes_without = True
        self._take_next()
        return bool(self._on_trial)

    def _take_next(self) -> None:
        self._on_trial = self._waiting.pop() if self._waiting else []
        self.variables |= set(self._on_trial)
        self._write()

    def _outputs_at(self, file: str, line: str) -> list[str]:
        """An error gives only the line, and a line of JSON can hold many outputs. The likeliest are tried first."""
        if not file.endswith(".json"):
            return OUTPUT_BLOCK.findall(line)[:1]
        names = set(re.findall(r'"([-\w]+)"\s*:', line)) & self._declared.keys() - self.outputs
        values = {name: self._declared[name].text_of("value") for name in names}
        direct = [name for name in names if self.variables & set(re.findall(r"\bvar\.([-\w]+)", values[name]))]
        return direct or [name for name in names if "${" in values[name]]

    def _write(self) -> None:
        kinds = {"variable": self.variables, "output": self.outputs}
        blocks = {kind: {name: {"sensitive": True} for name in sorted(names)} for kind, names in kinds.items() if names}
        if blocks:
            write_new(self._file, json.dumps(blocks, indent=1).encode())
        else:
            self._file.unlink(missing_ok=True)


def _only_subject(error: Diagnostic) -> str:
    """The one variable whose mark the error refuses. In a child module, a name need not be the root's."""
    subjects = SUBJECT.findall(error.snippet)
    is_in_root = "/" not in error.file.removeprefix(WRAPPED_MODULE)
    return (
        subjects[0].removeprefix("var.") if REFUSAL.search(error.summary) and is_in_root and len(subjects) == 1 else ""
    )
