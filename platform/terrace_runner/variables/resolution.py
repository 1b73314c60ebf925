"""Picks each variable's winner, hands it to the engine, and explains the choice."""

import hashlib
import json
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from terrace_hcl.declarations import Declaration, Declarations
from terrace_hcl.tfvars import read_expression
from terrace_masking.redactor import Redactor
from terrace_protocol.calls import SHOWN_CHARACTERS, VariablesCall
from terrace_runner.errors import Failed
from terrace_runner.variables.candidates import DEFAULT, HANDED_ON, Candidate


def by_key(candidates: list[Candidate]) -> dict[str, list[Candidate]]:
    """Each key's candidates, weakest first."""
    stacks = defaultdict(list)
    for candidate in candidates:
        stacks[candidate.key].append(candidate)
    return dict(stacks)


class Variables:
    def __init__(self, declared: Declarations, candidates: list[Candidate], needed_in_root: set[str]) -> None:
        self.declared, self._needed_in_root = declared, needed_in_root
        defaults = [
            Candidate(key, default.value, DEFAULT, "default", default.hcl)
            for key, declaration in declared.variables.items()
            if (default := declaration.arguments.get("default"))
        ]
        self.stacks = by_key([self._typed(candidate) for candidate in defaults + candidates])
        self.missing = sorted(declared.variables.keys() - self.stacks.keys()) if declared.complete else []
        if undeclared := [item.key for item in candidates if item.must_be_declared and not self._is_used(item.key)]:
            raise Failed(f"-var gives a value for {', '.join(undeclared)}, which the code does not declare.")

    @property
    def passed(self) -> dict[str, Candidate]:
        """The engine finds a default by itself, unless a wrapper uses the variable too."""
        return {
            key: stack[-1]
            for key, stack in self.stacks.items()
            if self._is_used(key) and (stack[-1].level > DEFAULT or key in self._needed_in_root)
        }

    @property
    def to_mark(self) -> set[str]:
        """Those whose value is sensitive, though the code does not say so. Terraform crashes on a marked `const`."""
        declared = self.declared.variables
        open_ones = {key for key in declared if not (declared[key].flag("sensitive") or declared[key].flag("const"))}
        return {key for key, winner in self.passed.items() if winner.sensitive and key in open_ones}

    def is_ephemeral(self, key: str) -> bool:
        return self._of(key).flag("ephemeral")

    def secrets(self) -> list[str]:
        return [candidate.value for stack in self.stacks.values() for candidate in stack if candidate.sensitive]

    def write(self, folder: Path, *, ephemeral: bool) -> None:
        """In files: a command line is visible to other processes. JSON strings are never interpolated."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        chosen = [_checked(item) for item in self.passed.values() if self.is_ephemeral(item.key) == ephemeral]
        if literals := {item.key: item.value for item in chosen if not item.hcl}:
            # One a line, because an error quotes the whole line.
            (folder / "values.tfvars.json").write_text(
                json.dumps(literals, indent=0, ensure_ascii=False), "utf-8", "replace"
            )
        if expressions := [f"{item.key} = {item.value}\n" for item in chosen if item.hcl]:
            (folder / "values.tfvars").write_text("\n".join(expressions), "utf-8", "replace")

    def check_against(self, really_declared: set[str], in_root: set[str]) -> None:
        """A declaration that Terrace failed to read would leave its variable at the default, unnoticed."""
        offered = {key for key, stack in self.stacks.items() if stack[-1].level > DEFAULT}
        if overlooked := sorted((really_declared & offered) - (self.passed.keys() & in_root)):
            raise Failed(f"Terrace could not read the declaration of {', '.join(overlooked)}, so passed no value.")

    def report(self, environment: list[Candidate], redactor: Redactor) -> VariablesCall:
        secret = {f"TF_VAR_{key}" for key in self.stacks if self._hides(key)}
        environment = [replace(item, sensitive=item.sensitive or item.key in secret) for item in environment]
        # Scripts mostly hand on short-lived credentials, and cannot mark them.
        environment = [
            replace(item, sensitive=True, credential=True) if item.source == HANDED_ON else item for item in environment
        ]
        stacks = {key: self._as_applied(key) for key in self.stacks} | {
            f"env:{key}": stack for key, stack in by_key(environment).items()
        }
        unused = {key for key in self.stacks if not self._is_used(key)}
        variables: dict[str, Any] = {key: {"source": "", "level": 0, "missing": True} for key in self.missing}
        digests = {}
        for key, stack in stacks.items():
            winner, *losers = (_origin(candidate, redactor) for candidate in reversed(stack))
            variables[_storable(key)] = {**winner, "overridden": losers, "unused": key in unused}
            if key not in unused and not stack[-1].credential:
                digests[_storable(key)] = hashlib.sha256(stack[-1].value.encode(errors="replace")).hexdigest()
        declared = sorted(key for key in self.declared.variables if self._of(key).flag("sensitive"))
        return {"variables": variables, "digests": digests, "sensitiveKeys": declared}

    def _of(self, key: str) -> Declaration:
        return self.declared.variables.get(key, Declaration())

    def _hides(self, key: str) -> bool:
        """A declaration that could not be read may be a sensitive one."""
        return self._of(key).flag("sensitive") if key in self.declared.variables else not self.declared.complete

    def _as_applied(self, key: str) -> list[Candidate]:
        stack = self.stacks[key]
        is_null = stack[-1].hcl and stack[-1].value.strip() == "null"
        return [*stack[1:], stack[0]] if is_null and self._of(key).default_replaces_null else stack

    def _is_used(self, key: str) -> bool:
        return key in self.declared.variables or not self.declared.complete

    def _typed(self, candidate: Candidate) -> Candidate:
        declaration = self._of(candidate.key)
        hcl = declaration.takes_hcl if candidate.hcl is None else candidate.hcl
        return replace(candidate, hcl=hcl, sensitive=candidate.sensitive or self._hides(candidate.key))


def _checked(candidate: Candidate) -> Candidate:
    """An expression must be one value: otherwise it could swallow the next variable, or set another."""
    if not candidate.hcl:
        return candidate
    try:
        read = read_expression(candidate.key, candidate.value)
    except ValueError as error:
        raise Failed(
            f"The value of {candidate.key} from {candidate.source} is not usable as HCL, at {error}."
        ) from None
    return replace(candidate, value=read.value, hcl=read.hcl)


def _origin(candidate: Candidate, redactor: Redactor) -> dict[str, Any]:
    hidden = candidate.sensitive or redactor.finds(candidate.value)
    return {
        "value": None if hidden else _storable(candidate.value[:SHOWN_CHARACTERS]),
        "source": _storable(candidate.source),
        "level": candidate.level,
        "hcl": bool(candidate.hcl),
        "sensitive": hidden,
    }


def _storable(text: str) -> str:
    return text.replace("\x00", "\ufffd").encode(errors="replace").decode()
