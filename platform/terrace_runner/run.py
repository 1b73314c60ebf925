"""The steps of a run: setup, init, plan, wait, apply. A second runner restores the bundle instead of the first four."""

import hashlib
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

from terrace_runner import bundle
from terrace_runner.changes import declaring_module, empties_the_state, masked_plan, sensitive_strings
from terrace_runner.commands import Commands
from terrace_runner.control import Control
from terrace_runner.engine import Engine, EngineFailed
from terrace_runner.errors import Failed, Interrupted, Stopped
from terrace_runner.log import Log
from terrace_runner.preparation import Preparation
from terrace_runner.redaction import Redactor
from terrace_runner.server import Server
from terrace_runner.source import check_unencrypted
from terrace_runner.state import StateFile, outline, sensitive_strings_in_state
from terrace_runner.work import Folders, Work
from terrace_runner.wrapper import NAME

FLUSH_SECONDS = 600


class Run:
    def __init__(self, work: Work, server: Server, control: Control, folders: Folders, program: str) -> None:
        self.work, self.server, self.control, self.folders, self.program = work, server, control, folders, program
        self.redactor = Redactor()
        self.redactor.add_given(
            [*work.redact, *(item.get("value", "") for item in work.variables if item["sensitive"])]
        )
        self.log = Log(server, self.redactor, work.max_log_bytes)
        self.commands = Commands(self.log, control)
        self.state: StateFile | None = None
        self.external_state = ""
        self.applying = False

    def execute(self) -> None:
        outcome, message = self._attempt()
        message = self.redactor.redact(message).replace("\x00", "")[:3000]
        if self.state and self.state.holds_unsaved_state:
            self.log.write(f"\nThe state that the apply left is in {self.state.path}, on the runner.\n")
        else:
            # Before the report: after it, a second runner may need this path.
            self.folders.remove()
        if outcome in ("failed", "interrupted") and (self.applying or not self.control.terminated):
            self.log.write(f"\n{message}\n")
        self.log.flush(2 if self.control.terminated and not self.applying else FLUSH_SECONDS)
        report = {"outcome": outcome, "message": message, "stateSha256": self.state.final_sha256 if self.state else ""}
        self.server.call("POST", "finish", {**report, "externalState": self.external_state}, insist=self.applying)

    def _attempt(self) -> tuple[str, str]:
        try:
            self._steps()
        except Stopped:
            return "stopped", ""
        except Interrupted as error:
            return "interrupted", str(error)
        except Failed as error:
            return "failed", str(error)
        except Exception as error:
            print(self.redactor.redact(traceback.format_exc()), file=sys.stderr)
            return "interrupted", f"The runner failed: {type(error).__name__}: {error}"
        return "applied", ""

    def _steps(self) -> None:
        self.control.start_clock(self.work.phase_seconds)
        self.folders.create()
        self.log.section("setup" if self.work.phase == "plan" else "restore")
        preparation = Preparation(self.work, self.folders, self.server, self.commands, self.program)
        plan_sha256 = self._plan(preparation) if self.work.phase == "plan" else self._restore(preparation)
        if _sha256(self.folders.plan_file) != plan_sha256:
            raise Failed("The saved plan is not the one that was approved.")
        self._apply(preparation)

    def _plan(self, preparation: Preparation) -> str:
        engine, commit = preparation.engine, preparation.fetch_source()
        variables = preparation.choose_variables()
        self.log.section("init")
        preparation.init()
        external_state = self._fetch_state(engine)
        self.log.section("plan")
        has_changes = self._save_plan(preparation)
        plan, plan_sha256 = engine.show_plan(), _sha256(self.folders.plan_file)
        self.redactor.add_found(sensitive_strings(plan))
        module = declaring_module(plan, NAME if preparation.wrapper else None)
        variables.check_against(
            set(module.get("variables") or {}), set(declaring_module(plan, None).get("variables") or {})
        )
        if preparation.wrapper:
            preparation.wrapper.check_against(set(module.get("outputs") or {}))
        if empties_the_state(plan, module) and not self.work.destroy:
            raise Failed("The code declares no resource, module or output. To remove everything, queue a destroy run.")
        will_apply = has_changes and not self.work.plan_only
        if will_apply:
            self._upload_bundle()
        report = {
            "hasChanges": has_changes,
            "planSha256": plan_sha256,
            "commit": commit,
            "engineVersion": engine.program.version,
            "plan": masked_plan(plan, self.redactor),
            "secrets": preparation.secrets_for_server(variables),
            "backend": engine.backend,
            "externalState": external_state,
        }
        # First, so that the log is whole when the run's status changes.
        self.log.flush(FLUSH_SECONDS)
        self.control.obey(self.server.call("POST", "plan", report)["directive"])
        self.control.stop_clock()
        self.control.wait_for_approval(self.work.hold_seconds if will_apply else 0)
        return plan_sha256

    def _save_plan(self, preparation: Preparation) -> bool:
        while True:
            try:
                return preparation.engine.plan()
            except EngineFailed as error:
                if not (preparation.wrapper and preparation.wrapper.mark_sensitive(error.output)):
                    raise

    def _upload_bundle(self) -> None:
        without = [self.folders.main.resolve() / ".terraform" / "providers", *([self.state.path] if self.state else [])]
        with tempfile.TemporaryFile(dir=self.folders.root) as archive:
            bundle.pack(self.folders.generation, archive, without=without, limit=self.work.max_bundle_bytes)
            self.server.call("PUT", "bundle", archive)

    def _restore(self, preparation: Preparation) -> str:
        with tempfile.TemporaryFile(dir=self.folders.root) as archive:
            self.server.download("bundle", archive)
            bundle.unpack(archive, self.folders.generation, limit=self.work.max_bundle_bytes)
        self.log.write("Restored the plan bundle in a second runner.\n")
        preparation.restore_variables()
        # The bundle has the modules, and its lock file pins the providers that made the plan.
        preparation.init("-get=false", "-lockfile=readonly", "-reconfigure")
        self._fetch_state(preparation.engine)
        self.redactor.add_found(sensitive_strings(preparation.engine.show_plan()))
        return self.work.plan_sha256

    def _fetch_state(self, engine: Engine) -> str:
        """Returns the outline of a backend's own state."""
        if engine.backend == "local":
            check_unencrypted(self.folders.main.resolve(), self.work)
            self.state = StateFile(engine.state_file(), self.server, self.work.max_state_bytes)
        data = self.state.fetch(exists=self.work.has_state) if self.state else engine.pull_state()
        self.redactor.add_found(sensitive_strings_in_state(data))
        return "" if self.state else outline(data)

    def _apply(self, preparation: Preparation) -> None:
        self.control.check()
        credentials = self.server.call("POST", "apply")["credentials"]
        self.applying = True
        preparation.renew_credentials(credentials)
        self.control.start_clock(self.work.phase_seconds)
        self.log.section("apply")
        engine, rescue_file = preparation.engine, self.folders.main / "errored.tfstate"
        if self.state:
            with self.state.kept_saved(rescue_file):
                _apply_plan(preparation)
            return
        # With a backend of its own, the server gets a file only if the engine could not save the state there.
        self.state = StateFile(self.folders.root / "unused.tfstate", self.server, self.work.max_state_bytes)
        with self.state.kept_saved(rescue_file):
            try:
                _apply_plan(preparation)
            except Failed:
                with suppress(Failed, Stopped):
                    self.external_state = outline(engine.pull_state())
                raise
        try:
            self.external_state = outline(engine.pull_state())
        except EngineFailed as error:
            raise Failed(f"The apply succeeded, but its state could not be read back. Plan again. {error}") from None


def _apply_plan(preparation: Preparation) -> None:
    try:
        preparation.engine.apply()
    except EngineFailed as error:
        # With `try()` or `for`, the engine learns that an output is sensitive only once the value is known.
        if not (preparation.wrapper and preparation.wrapper.mark_sensitive(error.output)):
            raise
        preparation.engine.record_outputs()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
