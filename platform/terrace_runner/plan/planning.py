"""Plans until the engine accepts the marks. What it prints is logged once the plan has told which values are secret."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from typing import Any

from terrace_hcl.text import load_exact
from terrace_masking.spellings import SHORTEST_PART
from terrace_masking.values import parts_of, text_of
from terrace_protocol.calls import PlanOptions
from terrace_protocol.work import Work
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.cli import EngineFailed
from terrace_runner.engine.state import parse_state
from terrace_runner.errors import Failed, Interrupted, Stopped
from terrace_runner.plan import document
from terrace_runner.plan.bookkeeping import unrecorded_changes
from terrace_runner.plan.document import Plan
from terrace_runner.plan.marks import Marks
from terrace_runner.plan.policy_input import policy_input
from terrace_runner.plan.printed import without_copies
from terrace_runner.plan.removed import add_removed_blocks
from terrace_runner.plan.rows import MaskedPlan
from terrace_runner.plan.saved_plan import is_partial, options_of
from terrace_runner.plan.secrets import learn_from_plan, outputs_with_secrets
from terrace_runner.plan.triggers import Triggers
from terrace_runner.preparation import Preparation
from terrace_runner.reporting import holdback
from terrace_runner.reporting.diagnostics import errors_in
from terrace_runner.reporting.holdback import Holdback
from terrace_runner.variables.resolution import Variables

MOST_CHECKS = 50
UNFINISHED = "[The unfinished plan is left out: it may hold a secret.]\n\n"
ONLY_MARKS = "\nThese changes only mark values as sensitive, so they are left to the next apply.\n"


@dataclass(frozen=True)
class Planned:
    plan: Plan
    has_changes: bool
    is_partial: bool
    options: PlanOptions

    def masked_options(self, masked: MaskedPlan) -> dict[str, object]:
        return {
            name: list(map(masked.address, it)) if isinstance(it, list) else it for name, it in self.options.items()
        }


@dataclass(frozen=True)
class Failure:
    error: Failed
    lines: list[str]
    endings: list[tuple[str, bool]]

    @property
    def places(self) -> set[tuple[str, str, int | None]]:
        return {(error.summary, error.file, error.line) for error in errors_in("".join(self.lines))}


class Planning:
    def __init__(self, work: Work, folders: Folders, commands: Commands, preparation: Preparation) -> None:
        self._work, self._folders, self._commands, self._preparation = work, folders, commands, preparation
        self._engine, self._redactor, self._log = preparation.engine, preparation.redactor, commands.log
        self.marks = Marks(folders.marks, preparation.outputs, is_wrapped=folders.is_wrapped)
        self._sensitive_keys = set(self.marks.variables)
        # Secrets that the state holds without a mark, or will, so that the server must remember them.
        self.unmarked: set[str] = set()
        self.makes_secrets = False
        self._first_failure: Failure | None = None
        # Of the JSON plan, which holds the state twice.
        self.size = 0

    def make(self, variables: Variables) -> Planned:
        self._sensitive_keys = variables.to_mark
        self.marks.mark(set(self._sensitive_keys))
        while True:
            start = holdback.EVERYTHING if self.marks.is_incomplete else holdback.PLAN
            with self._commands.holding_back(start) as held:
                if planned := self._attempt(held):
                    break
        if self.marks.refused:
            values = [planned.plan["variables"].get(name, {}).get("value") for name in self.marks.refused]
            self.unmarked.update(map(text_of, parts_of(values)))
            self.warn(
                "The engine cannot track a sensitive variable",
                f"It refuses a sensitive value where the code uses {', '.join(sorted(self.marks.refused))}. "
                "Terrace hides the value itself, but may miss what the code makes of it. "
                "Put nonsensitive() around that one use.",
            )
        return planned

    def read(self, printed: bytes) -> Plan:
        self.size = len(printed)
        if self._work.scripts("postplan", "preapply", "apply", "postapply"):
            self._folders.plan_json.write_bytes(printed)
        plan: Plan = load_exact(printed)
        add_removed_blocks(plan, self._engine, self._folders.main.resolve())
        learn_from_plan(self._redactor, plan, self._preparation.outputs, self._sensitive_keys, self.marks.refused)
        self.makes_secrets = document.makes_secrets(plan)
        return plan

    def masked(self, plan: Plan) -> MaskedPlan:
        masked = MaskedPlan(plan, self._redactor, Triggers(plan, self._engine, self._folders.main.resolve()).of)
        self._commands.progress.expect(masked.addresses)
        return masked

    def policy_input(self, plan: Plan, masked: MaskedPlan) -> bytes:
        return policy_input(plan, masked, self._redactor, self._sensitive_keys)

    def sensitive_outputs(self, plan: Plan, *, has_changes: bool) -> set[str]:
        """Once the plan is applied. Only without changes is it known already which outputs hold a copy of a secret."""
        marked = self.marks.outputs | document.sensitive_outputs_in(plan)
        if has_changes:
            return marked
        # Without a secret no output can hold one, which spares reading the state again.
        state = self._state if self._redactor.knows_any else {}
        return marked | outputs_with_secrets(self._redactor, state, self._preparation.outputs)

    def failed_checks(self, plan: Plan) -> list[dict[str, str]]:
        redact = self._redactor.redact
        return [
            {"address": redact(address)[:1000], "message": redact(message).replace("\x00", "")[:1000]}
            for address, message in islice(document.failed_checks(plan), MOST_CHECKS)
        ]

    def _attempt(self, held: Holdback) -> Planned | None:
        """None if it takes another."""
        self._folders.plan_file.unlink(missing_ok=True)
        try:
            engines_verdict = self._run_engine()
        except (Interrupted, Stopped):
            held.replace_with("")
            raise
        except Failed as error:
            self._mend(error, held)
            return None
        printed, lines = "".join(output for output, _ in held.endings), held.lines
        # Until the plan is read, these lines are not safe to log.
        held.lines = []
        plan = self.read(self._engine.show_plan())
        held.lines = list(without_copies(lines, plan, self._redactor))
        self._note_unmarked(plan)
        if self.marks.try_more() or self._drop_harmful_marks(plan):
            held.replace_with("")
            return None
        plan, has_changes = self._without_idle_marks(plan, engines_verdict, held)
        has_changes = has_changes or self._has_bookkeeping(held)
        if has_changes and self._preparation.wrapper and self._preparation.wrapper.export_all():
            self.marks.forget_outputs()
            held.lines.append(
                "\nPlanning again with all of the module's outputs, under its own names. That plan counts.\n"
            )
            return None
        plan_file, environment = self._folders.plan_file, self._engine.environment
        partial = is_partial(plan_file, environment, printed, destroy=self._work.destroy)
        return Planned(plan, has_changes, partial, options_of(plan_file, environment))

    def _mend(self, error: Failed, held: Holdback) -> None:
        """Changes the marks for another attempt, or raises."""
        failure = Failure(error, held.lines, held.endings)
        printed = "".join(held.lines)
        if self._work.scripts("plan") and self.marks.variables and not errors_in(printed):
            printed = self._engines_own_errors(held)
        if self.marks.mark_outputs(printed):
            held.replace_with(
                f"\nGoing on with these outputs marked sensitive: {', '.join(sorted(self.marks.outputs))}\n"
            )
            return
        self._first_failure = self._first_failure or failure
        if self.marks.narrow(printed):
            held.replace_with("")
            return
        # The marks were not the cause. The text of the same error without them could show a secret.
        if failure.places <= self._first_failure.places:
            failure = self._first_failure
        held.lines, held.endings = failure.lines, failure.endings
        self._hide_in_failed_plan(held)
        raise failure.error from None

    def _engines_own_errors(self, held: Holdback) -> str:
        """For a script that keeps them to itself, or asks for JSON."""
        held.replace_with("")
        with suppress(EngineFailed):
            self._engine.plan()
        return "".join(held.lines)

    def _note_unmarked(self, plan: Plan) -> None:
        stored = self._state.get("outputs") or {} if self.marks.outputs else {}
        outputs = (
            text_of(it["value"])
            for name, it in stored.items()
            if name in self.marks.outputs and not it.get("sensitive")
        )
        self.unmarked.update(text for text in (*document.newly_marked(plan), *outputs) if len(text) >= SHORTEST_PART)

    @property
    def _state(self) -> dict[str, Any]:
        return parse_state(self._preparation.fetched_state) or {}

    def _without_idle_marks(self, plan: Plan, engines_verdict: bool | None, held: Holdback) -> tuple[Plan, bool]:
        """A new mark alone is neither drift nor worth an apply. Also returns whether the plan has changes."""
        has_rows = document.has_changes(plan)
        # Terraform reports an output's new mark as a change, but lists none.
        may_be_marks = has_rows or (self.marks.outputs and not plan.get("resource_drift"))
        if engines_verdict is False or not (may_be_marks and (self._work.is_check or self._new_marks)):
            return plan, has_rows if engines_verdict is None else engines_verdict
        rest = document.without_new_marks(plan)
        if not document.has_changes(rest):
            held.lines.append(ONLY_MARKS)
            return rest, False
        return rest if self._work.is_check else plan, True

    def _run_engine(self) -> bool | None:
        """Whether the plan has changes. A script does not tell."""
        if not self._preparation.replaced("plan", self._engine.plan_options()):
            return self._engine.plan()
        if not self._folders.plan_file.is_file():
            raise Failed("The plan script left no saved plan at $TFO_MAIN_MODULE/tfplan.")
        return None

    @property
    def _new_marks(self) -> set[str]:
        """The variables whose marks are not in the state yet."""
        return self.marks.variables - set(self._work.marked_variables)

    def _drop_harmful_marks(self, plan: Plan) -> bool:
        """Hiding a value must not replace a resource. The redactor has learned from this plan what to hide instead."""
        if not (self._new_marks and document.marks_may_change_resources(plan)):
            return False
        self.marks.mark(self.marks.variables - self._new_marks)
        return True

    def _hide_in_failed_plan(self, held: Holdback) -> None:
        """The engine prints what it had planned before the error. No JSON plan tells which copies that holds."""
        diagnostics = list(dropwhile(lambda line: not holdback.DIAGNOSTIC.match(line), held.lines))
        before = held.lines[: len(held.lines) - len(diagnostics)]
        harmless = list(takewhile(lambda line: not holdback.PLAN.match(line), before))
        if harmless != before and (self._redactor.knows_any or "Preparing import" in "".join(before)):
            held.lines = [*harmless, UNFINISHED, *diagnostics]

    def _has_bookkeeping(self, held: Holdback) -> bool:
        state = self._preparation.fetched_state
        if self._work.is_check or not (addresses := unrecorded_changes(state, self._folders.plan_file)):
            return False
        warning = _warning(
            "This plan changes only the state",
            f"It records the new provider, dependencies or create_before_destroy of: {', '.join(addresses)}",
        )
        held.lines.append(warning)
        held.endings.append((warning, False))
        return True

    def warn(self, summary: str, detail: str) -> None:
        self._commands.diagnostics.read(self._log.write(_warning(summary, detail)), failed=False)


def _warning(summary: str, detail: str) -> str:
    return f"\nWarning: {summary}\n\n{detail}\n"
