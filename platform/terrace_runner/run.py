"""The steps of a run: setup, init, plan, wait, apply. A second runner restores the bundle instead of the first four."""

import hashlib
import sys
import tempfile
import traceback
from pathlib import Path
from urllib.parse import urlsplit

from terrace_runner import bundle
from terrace_runner.changes import empties_the_state, masked_plan, sensitive_inputs, sensitive_strings
from terrace_runner.commands import Commands
from terrace_runner.control import Control
from terrace_runner.engine import Engine
from terrace_runner.errors import Failed, Interrupted, Stopped
from terrace_runner.log import Log
from terrace_runner.redaction import SHORTEST_FOUND, Redactor, parts_of
from terrace_runner.server import Server
from terrace_runner.source import fetch_source
from terrace_runner.state import StateFile
from terrace_runner.work import Folders, Work

FLUSH_SECONDS = 600


class Run:
    def __init__(self, work: Work, server: Server, control: Control, folders: Folders, program: str) -> None:
        self.work, self.server, self.control, self.folders, self.program = work, server, control, folders, program
        self.redactor = Redactor()
        self.redactor.add_given([*work.redact, *(item["value"] for item in work.variables if item["sensitive"])])
        self.redactor.add_given(urlsplit(work.proxies.get(kind, "")).password or "" for kind in ("http", "https"))
        self.log = Log(server, self.redactor, work.max_log_bytes)
        self.commands = Commands(self.log, control)
        self.state: StateFile | None = None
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
        self.server.call("POST", "finish", report, insist=self.applying)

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
        engine = Engine(self.program, self.work, self.folders, self.commands)
        state, plan_sha256 = self._plan(engine) if self.work.phase == "plan" else self._restore(engine)
        if _sha256(self.folders.plan_file) != plan_sha256:
            raise Failed("The saved plan is not the one that was approved.")
        self._apply(engine, state)

    def _plan(self, engine: Engine) -> tuple[StateFile, str]:
        self.log.section("setup")
        commit = fetch_source(self.work, self.folders, self.commands)
        self.log.section("init")
        engine.init()
        state = self._fetch_state(engine)
        self.log.section("plan")
        has_changes = engine.plan()
        plan, plan_sha256 = engine.show_plan(), _sha256(self.folders.plan_file)
        self.redactor.add_found(sensitive_strings(plan))
        if empties_the_state(plan) and not self.work.destroy:
            raise Failed("The code declares no resource, module or output. To remove everything, queue a destroy run.")
        secrets = [item["value"] for item in self.work.variables if item["sensitive"]]
        secrets += [value for value in sensitive_inputs(plan) if len(value) >= SHORTEST_FOUND]
        will_apply = has_changes and not self.work.plan_only
        if will_apply:
            self._upload_bundle(state)
        report = {
            "hasChanges": has_changes,
            "planSha256": plan_sha256,
            "commit": commit,
            "engineVersion": plan["terraform_version"],
            "plan": masked_plan(plan, self.redactor),
            "secrets": sorted({part.replace("\x00", "") for secret in secrets for part in parts_of(secret)}),
        }
        # First, so that the log is whole when the run's status changes.
        self.log.flush(FLUSH_SECONDS)
        self.control.obey(self.server.call("POST", "plan", report)["directive"])
        self.control.stop_clock()
        self.control.wait_for_approval(self.work.hold_seconds if will_apply else 0)
        return state, plan_sha256

    def _upload_bundle(self, state: StateFile) -> None:
        without = [self.folders.main.resolve() / ".terraform" / "providers", state.path]
        with tempfile.TemporaryFile(dir=self.folders.root) as archive:
            bundle.pack(self.folders.generation, archive, without=without, limit=self.work.max_bundle_bytes)
            self.server.call("PUT", "bundle", archive)

    def _restore(self, engine: Engine) -> tuple[StateFile, str]:
        self.log.section("restore")
        with tempfile.TemporaryFile(dir=self.folders.root) as archive:
            self.server.download("bundle", archive)
            bundle.unpack(archive, self.folders.generation, limit=self.work.max_bundle_bytes)
        self.log.write("Restored the plan bundle in a second runner.\n")
        if (version := engine.version()) != self.work.engine_version:
            raise Failed(f"The plan is from engine {self.work.engine_version}, but this runner has {version}.")
        # The bundle has the modules, and its lock file pins the providers that made the plan.
        engine.init("-get=false", "-lockfile=readonly")
        state = self._fetch_state(engine)
        self.redactor.add_found(sensitive_strings(engine.show_plan()))
        return state, self.work.plan_sha256

    def _fetch_state(self, engine: Engine) -> StateFile:
        self.state = StateFile(engine.state_file(), self.server, self.work.max_state_bytes)
        self.state.fetch(exists=self.work.has_state)
        self.redactor.add_found(self.state.sensitive_strings())
        return self.state

    def _apply(self, engine: Engine, state: StateFile) -> None:
        self.control.check()
        self.server.call("POST", "apply")
        self.applying = True
        self.control.start_clock(self.work.phase_seconds)
        self.log.section("apply")
        with state.kept_saved(rescue_file=self.folders.main / "errored.tfstate"):
            engine.apply()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
