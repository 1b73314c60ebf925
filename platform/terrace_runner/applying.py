"""Everything after the approval. However a step ends, the state that it leaves is saved."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from terrace_masking.redactor import occurring
from terrace_protocol.calls import FinishCall
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.cli import EngineFailed
from terrace_runner.engine.lock_file import LockFile
from terrace_runner.engine.state import StateFile, outline, parse_state
from terrace_runner.errors import Failed, Interrupted, Stopped
from terrace_runner.hooks.tasks import Tasks
from terrace_runner.plan.marks import UNMARKED_OUTPUT, Marks
from terrace_runner.plan.planning import Planning
from terrace_runner.plan.printed import without_outputs
from terrace_runner.plan.secrets import learn_from_state, outputs_with_secrets
from terrace_runner.preparation import Preparation
from terrace_runner.reporting import holdback
from terrace_runner.reporting.diagnostics import errors_in

RESCUED = "The engine could not write its state to the runner's disk, but Terrace has saved all of it. Plan again."
HELD = "This apply makes a secret. Apart from the engine's progress, its output appears once it has ended.\n"
DROPPED = "\n[The rest of the output is left out: it may hold a new secret, and no state tells which.]\n"


class Applying:
    def __init__(
        self,
        work: Work,
        folders: Folders,
        server: Server,
        tasks: Tasks,
        preparation: Preparation,
        state: StateFile | None,
        commands: Commands,
    ) -> None:
        self._commands, self._printed, self._control = commands, commands.printed_state, commands.control
        self._work, self._folders, self._tasks, self._preparation = work, folders, tasks, preparation
        self._has_backend = state is None
        # With a backend of its own, the server gets a file only if the engine could not save the state there.
        self.state = state or StateFile(folders.root.resolve() / "unused.tfstate", server, work.max_state_bytes)
        self.external_state = ""
        # From the workspace's own backend, after the last step.
        self._read_state: bytes | None = None
        self._sensitive_outputs: set[str] = set()

    def execute(self, planning: Planning, plan_sha256: str) -> None:
        self._preparation.engine.environment = self._preparation.environment.of("apply")
        self._scripts("preapply", "The plan was not applied.")
        self._preparation.environment.check_handed_on_again()
        with self._tasks.built_in_step("apply"):
            if self._work.scripts("preapply"):
                check_plan_file(self._folders, plan_sha256)
            if self._work.phase == "apply":
                LockFile.of(self._folders.main.resolve()).pass_to_plan(self._folders.plan_file)
            before = self._state_before_script()
            with self._new_secrets_hidden(planning), self._state_kept():
                self._apply(planning.marks)
            if self._work.scripts("apply"):
                self._check_script_applied(before)
        self._scripts("postapply", "The plan was applied, and its state is saved.")

    def _state_before_script(self) -> str | bytes:
        if self._has_backend and self._work.scripts("apply"):
            return outline(self._preparation.engine.pull_state(), self._preparation.redactor)
        return self.state.saved

    def _check_script_applied(self, before: str | bytes) -> None:
        if not (self.state.final_sha256 or self.external_state):
            raise Failed("The apply script left no state. It must apply $TFO_MAIN_MODULE/tfplan.")
        after = self.external_state if self._has_backend else self.state.saved
        # A real apply can leave the state as it was, as when it only undoes drift.
        if after == before and not self._tasks.has_applied:
            raise Failed("The apply script did not change the state. It must apply $TFO_MAIN_MODULE/tfplan.")

    def completed(self, report: FinishCall) -> FinishCall:
        return {
            **report,
            "stateSha256": self.state.final_sha256,
            "externalState": self.external_state,
            "sensitiveOutputs": sorted(self._sensitive_outputs),
            "engineExited": self._preparation.engine.exited_from_apply,
        }

    def _scripts(self, task: str, consequence: str) -> None:
        if not self._work.scripts(task):
            return
        with self._state_kept():
            try:
                self._preparation.run_added(task)
            except Failed as error:
                # Not an interruption, even at an eviction: no engine was applying.
                raise Failed(f"{consequence} {error}") from None

    def _apply(self, marks: Marks) -> None:
        preparation, engine = self._preparation, self._preparation.engine
        if preparation.replaced("apply", engine.apply_options()):
            return
        try:
            engine.apply()
        except EngineFailed as error:
            # With `try()` or `for`, the engine learns that an output is sensitive only once the value is known.
            if len(errors_in(error.output)) > error.output.count(UNMARKED_OUTPUT) or not marks.mark_outputs(
                error.output
            ):
                raise
            self._commands.log.write(
                f"\nGoing on with these outputs marked sensitive: {', '.join(sorted(marks.outputs))}\n"
            )
            engine.record_outputs()

    @contextmanager
    def _new_secrets_hidden(self, planning: Planning) -> Iterator[None]:
        """Only the state tells a secret that the apply makes, so whatever could print one waits for that."""
        progress, has_ended = self._commands.progress, True
        if planning.makes_secrets:
            self._commands.log.write(HELD)
            progress.withhold_ids()
        start = holdback.OUTPUTS if self._preparation.redactor.knows_any else holdback.NOTHING
        with self._commands.holding_back(holdback.EVERYTHING if planning.makes_secrets else start) as held:
            self._read_state = None
            try:
                yield
            except Interrupted:
                has_ended = False
                raise
            finally:
                state = self._read_state if self._has_backend else self.state.saved
                self._learn(state or self.state.saved)
                self._warn_of_credentials_in(state or self.state.saved, planning)
                if has_ended and state is not None:
                    held.lines = list(without_outputs(held.lines, self._sensitive_outputs))
                    progress.release_ids()
                elif held.lines:
                    held.replace_with(DROPPED)

    def _learn(self, data: bytes) -> None:
        state, redactor, outputs = parse_state(data) or {}, self._preparation.redactor, self._preparation.outputs
        learn_from_state(redactor, state, outputs, is_new=True)
        self._sensitive_outputs = outputs_with_secrets(redactor, state, outputs)

    def _warn_of_credentials_in(self, state: bytes, planning: Planning) -> None:
        credentials = self._preparation.environment.apply_only
        found = occurring((item.value for item in credentials), state)
        if keys := sorted({item.key for item in credentials if item.value in found}):
            planning.warn(
                "The state holds a credential that is only for applies",
                f"Every plan can read the state. If {', '.join(keys)} is a secret, keep it out and rotate it.",
            )

    @contextmanager
    def _state_kept(self) -> Iterator[None]:
        try:
            with self.state.kept_saved(self._folders, self._printed):
                try:
                    yield
                except Failed:
                    with suppress(Failed, Stopped):
                        self._read_back()
                    raise
                # The upload waits out an outage of the server, which must not use up the time of later scripts.
                self._control.stop_clock()
        except Failed as error:
            if self.state.was_rescued and not isinstance(error, Interrupted):
                raise Failed(f"{RESCUED} {error}") from None
            raise
        self._control.resume_clock()
        if self.state.was_rescued:
            raise Failed(RESCUED)
        try:
            self._read_back()
        except EngineFailed as error:
            raise Failed(f"The step succeeded, but the state could not be read back. Plan again. {error}") from None

    def _read_back(self) -> None:
        if self._has_backend:
            self._read_state = self._preparation.engine.pull_state()
            self.external_state = outline(self._read_state, self._preparation.redactor)


def check_plan_file(folders: Folders, approved_sha256: str) -> None:
    if sha256_of(folders.plan_file) != approved_sha256:
        raise Failed("The saved plan is not the one that was approved.")


def sha256_of(path: Path) -> str:
    """Empty if a script removed the file."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
