"""The order of a run: setup, init, plan, wait, apply, with scripts between. A second runner restores, then applies."""

import logging
import tempfile
import traceback
from functools import partial
from typing import Any

from terrace_masking.redactor import Redactor
from terrace_protocol.calls import MOST_GROUPED_CHANGES, FinishCall, Outcome, PlanCall, SourceCall
from terrace_protocol.work import FRESH_APPLY, Work
from terrace_runner.applying import Applying, check_plan_file, sha256_of
from terrace_runner.client.control import Control
from terrace_runner.client.outbox import Outbox
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.disk.room import naming_the_disk, room_reserved
from terrace_runner.engine.choice import check_fits_state
from terrace_runner.engine.cli import EngineFailed
from terrace_runner.engine.shipped import ShippedEngine
from terrace_runner.engine.state import StateFile, outline, parse_state
from terrace_runner.errors import Failed, Interrupted, Stopped
from terrace_runner.fresh.bundle_rules import check_code, check_links
from terrace_runner.fresh.plan_check import PlanCheck
from terrace_runner.hooks.tasks import Tasks
from terrace_runner.identity.lease import Lease
from terrace_runner.plan.changes_digest import changes_digest
from terrace_runner.plan.document import declaring_module, empties_the_state
from terrace_runner.plan.planning import Planning
from terrace_runner.plan.secrets import learn_from_state
from terrace_runner.preparation import Preparation
from terrace_runner.reporting.diagnostics import Diagnostics
from terrace_runner.reporting.log import Log
from terrace_runner.reporting.progress import Progress
from terrace_runner.reporting.steps import Steps
from terrace_runner.source import bundle, git
from terrace_runner.source.path_check import path_check
from terrace_runner.source.root_module import check_unencrypted
from terrace_runner.source.wrapper import NAME, checkout_of
from terrace_runner.variables.resolution import Variables

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 600


class Run:
    def __init__(self, work: Work, server: Server, control: Control, folders: Folders, shipped: ShippedEngine) -> None:
        self.work, self.server, self.control, self.folders, self.shipped = work, server, control, folders, shipped
        self.redactor = Redactor(
            [*work.redact, *(item.get("value", "") for item in work.variables if item["sensitive"])]
        )
        self.log = Log(server, self.redactor, work.max_log_bytes)
        self.diagnostics = Diagnostics(Outbox(server, "diagnostics"), self.redactor)
        self.progress = Progress(Outbox(server, "progress", list), self.redactor)
        self.commands = Commands(self.log, control, self.diagnostics, self.progress)
        self.steps = Steps(Outbox(server, "steps", batch_seconds=1), self.log)
        self.tasks = Tasks(work, folders, self.commands, self.steps)
        self.identity = Lease(work, folders, server, self.commands)
        self.state: StateFile | None = None
        self.applying: Applying | None = None

    def execute(self) -> None:
        outcome, message = self._attempt()
        self.identity.end()
        message = self.redactor.redact(message).replace("\x00", "")[:3000]
        applying = self.applying
        if applying and applying.state.holds_unsaved_state:
            self.log.write(f"\nThe state that the apply left is in {applying.state.path}, on the runner.\n")
        else:
            # Before the report: after it, a second runner may need this path.
            self.folders.remove()
        if outcome in (Outcome.FAILED, Outcome.INTERRUPTED) and (self.applying or not self.control.terminated):
            self.log.write(f"\n{message}\n")
        self._flush(2 if self.control.terminated and not self.applying else FLUSH_SECONDS)
        report: FinishCall = {"outcome": outcome, "message": message}
        self.server.call("POST", "finish", applying.completed(report) if applying else report, insist=bool(applying))

    def _flush(self, log_seconds: float) -> None:
        self.steps.outbox.hurry()
        self.log.flush(log_seconds)
        # However long it takes: after the report of the end, the server takes the progress for complete.
        self.progress.outbox.flush(None)
        self.steps.outbox.flush()
        self.diagnostics.outbox.flush()

    def _attempt(self) -> tuple[Outcome, str]:
        try:
            with naming_the_disk():
                self._steps()
        except Stopped:
            return Outcome.STOPPED, ""
        except Interrupted as error:
            return Outcome.INTERRUPTED, str(error)
        except Failed as error:
            if isinstance(error, EngineFailed):
                # The command may be one whose output is not logged as it comes.
                self.diagnostics.read(error.output, failed=True)
            is_unsaved = self.applying and self.applying.state.holds_unsaved_state
            return Outcome.INTERRUPTED if is_unsaved else Outcome.FAILED, str(error)
        except Exception as error:
            logger.error("%s", self.redactor.redact(traceback.format_exc()))
            return Outcome.INTERRUPTED, f"The runner failed: {type(error).__name__}: {error}"
        return Outcome.APPLIED, ""

    def _steps(self) -> None:
        self.control.start_clock(self.work.phase_seconds)
        self.folders.create()
        if self.work.compare:
            self.server.call("POST", "source", path_check(self.work, self.folders, self.commands, self._prepare))
            raise Stopped
        preparation, planning, plan_sha256 = self._plan() if self.work.phase == "plan" else self._restore()
        check_plan_file(self.folders, plan_sha256)
        # For the backup of the state and its next version. The JSON plan holds both, so its size stands for theirs.
        with room_reserved(self.folders.root / "reserve", planning.size):
            self.control.check()
            credentials = self.server.call("POST", "apply")["credentials"]
            self.applying = Applying(
                self.work, self.folders, self.server, self.tasks, preparation, self.state, self.commands
            )
            preparation.environment.renew(credentials)
            self.identity.begin(preparation.environment)
            self.control.start_clock(self.work.phase_seconds)
            if self._inits_with_credentials:
                with self.tasks.built_in_step("init"):
                    preparation.init(partial(self._fetch_state, preparation))
            self.applying.execute(planning, plan_sha256)

    def _prepare(self) -> Preparation:
        preparation = Preparation(self.work, self.folders, self.server, self.commands, self.tasks, self.shipped)
        self.identity.begin(preparation.environment)
        return preparation

    def _plan(self) -> tuple[Preparation, Planning, str]:
        with self.tasks.built_in_step("setup"):
            preparation = self._prepare()
            commit = self._fetch_source(preparation)
        preparation.run_added("preinit")
        scripts_follow = bool(self.work.scripts("init", "postinit", "preplan"))
        with self.tasks.built_in_step("init"):
            variables = preparation.choose_variables(final=not scripts_follow)
            preparation.init(partial(self._fetch_state, preparation))
        preparation.run_added("postinit")
        preparation.run_added("preplan")
        with self.tasks.built_in_step("plan"):
            variables = preparation.choose_variables(final=True) if scripts_follow else variables
            planning = Planning(self.work, self.folders, self.commands, preparation)
            planned = planning.make(variables)
            plan, has_changes, plan_sha256 = planned.plan, planned.has_changes, sha256_of(self.folders.plan_file)
            self._check_plan(plan, preparation, variables)
            will_apply = has_changes and not self.work.plan_only
            if will_apply:
                self.tasks.pin_later_scripts()
        preparation.run_added("postplan")
        if self.work.scripts("postplan") and sha256_of(self.folders.plan_file) != plan_sha256:
            raise Failed("A postplan script changed the saved plan.")
        if self.state and self.work.tasks:
            self.state.check_untouched()
        if will_apply and self.work.fresh_apply:
            check_links(self.folders)
            check_code(self.folders, preparation.engine, preparation.engine.backend)
        self.log.hurry()
        self.steps.outbox.hurry()
        if not self.work.plan_only:
            self._upload_bundle(needed=has_changes)
        masked = planning.masked(plan)
        rows = masked.report(has_changes=has_changes)
        if planning.size <= self.work.max_policy_plan_bytes:
            self.server.call("PUT", "json-plan", planning.policy_input(plan, masked))
        engine = preparation.engine
        is_compared = will_apply and sum(map(len, rows.values())) <= MOST_GROUPED_CHANGES
        report: PlanCall = {
            "hasChanges": has_changes,
            "isPartial": planned.is_partial,
            "planSha256": plan_sha256,
            "commit": commit,
            "engineVersion": engine.program.version,
            "plan": rows,
            "changesDigest": changes_digest(plan) if is_compared else "",
            "secrets": preparation.secrets_for_server(variables, planning.unmarked),
            "sensitiveOutputs": sorted(planning.sensitive_outputs(plan, has_changes=has_changes)),
            "maskedKeys": masked.key_digests(),
            "facts": {
                "hasUntrackedSecrets": bool(planning.marks.refused),
                "markedVariables": sorted(planning.marks.variables),
                "workspace": engine.workspace,
                "readsWorkspaceName": engine.reads_workspace_name(),
                "jsonBytes": planning.size,
                "options": planned.masked_options(masked),
                "scripts": self.tasks.script_hashes,
                "failedChecks": planning.failed_checks(plan),
                **preparation.versions(),
            },
            "backend": engine.backend,
            "externalState": "" if self.state else outline(preparation.fetched_state, self.redactor),
        }
        # First, so that the log is whole when the run's status changes.
        self._flush(FLUSH_SECONDS)
        self.control.obey(self.server.call("POST", "plan", report)["directive"])
        if self.work.fresh_apply:
            raise Stopped
        self.control.stop_clock()
        self.control.wait_for_approval(self.work.hold_seconds if will_apply else 0)
        return preparation, planning, plan_sha256

    def _fetch_source(self, preparation: Preparation) -> str:
        """The server learns the commit even if the run fails, so that it knows which pushes are new."""
        try:
            commit = preparation.fetch_source()
        except Failed:
            self._report_source(git.commit_in(checkout_of(self.work, self.folders)))
            raise
        if commit:
            self._report_source(commit)
        return commit

    def _report_source(self, commit: str) -> None:
        if not (self.work.code_from or self.work.scripts("setup")):
            self.server.call("POST", "source", SourceCall(commit=commit))

    def _check_plan(self, plan: dict[str, Any], preparation: Preparation, variables: Variables) -> None:
        module = declaring_module(plan, NAME if preparation.wrapper else None)
        variables.check_against(
            set(module.get("variables") or {}), set(declaring_module(plan, None).get("variables") or {})
        )
        if preparation.wrapper:
            preparation.wrapper.check_against(set(module.get("outputs") or {}))
        if empties_the_state(plan, module) and not self.work.destroy:
            raise Failed("The code declares no resource, module or output. To remove everything, queue a destroy run.")

    def _upload_bundle(self, *, needed: bool) -> None:
        """Without changes it serves only a later deletion, which is no reason to fail this run."""
        without = [self.folders.main.resolve() / ".terraform" / "providers", *([self.state.path] if self.state else [])]
        with tempfile.TemporaryFile(dir=self.folders.root) as archive:
            try:
                bundle.pack(self.folders.generation, archive, without=without, limit=self.work.max_bundle_bytes)
            except Failed as error:
                if needed:
                    raise
                self.log.write(f"This run's code is not kept for a deletion. {error}\n")
            else:
                self.server.call("PUT", "bundle", archive)

    def _restore(self) -> tuple[Preparation, Planning, str]:
        with self.steps.step("restore"):
            preparation = self._prepare()
            bundle.fetch(self.server, "bundle", self.folders, self.work.max_bundle_bytes)
            self.log.write("Restored the plan bundle in a second runner.\n")
            preparation.restore()
            planning = Planning(self.work, self.folders, self.commands, preparation)
            if not self.work.fresh_apply:
                self.tasks.take_pinned_scripts()
                preparation.init(partial(self._fetch_state, preparation))
                planning.masked(planning.read(preparation.engine.show_plan()))
        if self.work.fresh_apply:
            with self.steps.step("check"):
                self._check_bundle(preparation, planning)
        return preparation, planning, self.work.plan_sha256

    def _check_bundle(self, preparation: Preparation, planning: Planning) -> None:
        self.log.write(f"{FRESH_APPLY}, so this runner first checks the saved plan.\n")
        engine = preparation.engine
        check_plan_file(self.folders, self.work.plan_sha256)
        check_code(self.folders, engine, self.work.reviewed["backend"])
        self.tasks.fetch_approved_scripts()
        engine.environment = preparation.environment.of("init")
        check = PlanCheck(self.work, self.folders, self.server, engine, self.log)
        plan = planning.read(check.show())
        check.compare(plan)
        if not self._inits_with_credentials:
            preparation.init(partial(self._fetch_state, preparation))
        planning.masked(plan)

    @property
    def _inits_with_credentials(self) -> bool:
        """The workspace's own backend may need those that only the apply gets."""
        return self.work.distrusts_bundle and self.work.reviewed["backend"] != "local"

    def _fetch_state(self, preparation: Preparation) -> bytes:
        engine = preparation.engine
        if engine.backend == "local":
            check_unencrypted(self.folders.main.resolve(), engine.program.name)
            self.state = StateFile(engine.claim_state_file(), self.server, self.work.max_state_bytes)
            data = self.state.fetch(exists=self.work.has_state)
        else:
            data = engine.pull_state()
            check_fits_state(preparation.choice, engine.backend, data, self.folders.main.resolve())
        learn_from_state(self.redactor, parse_state(data) or {}, preparation.outputs, is_new=False)
        preparation.fetched_state = data
        return data
