"""What a runner may read and report. The run's state decides; every call is safe to repeat."""

import hashlib
import json
from typing import IO, Annotated, Any, Literal
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from terrace.blobs.models import Blob
from terrace.core.content import Content, blocks_from, mapped
from terrace.core.db.precompiled import precompiled
from terrace.core.errors import Conflict, Forbidden, NotFound, NotYet
from terrace.core.queue import Task, enqueue_on_commit
from terrace.core.schema import Schema
from terrace.runs.artifacts.changes_key import note_changes_key
from terrace.runs.artifacts.drift_finding import end_drift_check
from terrace.runs.artifacts.evidence import freeze_evidence
from terrace.runs.artifacts.plans import COMMIT_OR_NONE, PlanReport
from terrace.runs.artifacts.provenance import VariablesReport, freeze
from terrace.runs.follow_up import end_refused, follow_up
from terrace.runs.gates import VALIDITY_GATES, Refuse, Wait, first_obstacle
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.gates.policies import JUDGING, PolicyStatus
from terrace.runs.gates.state_identity import adopt_state_identity, note_backends, review_empty_state
from terrace.runs.jobs.endings import end_runner
from terrace.runs.jobs.remote_state import drop_unread_links
from terrace.runs.jobs.results import note_external, read_external, record_results
from terrace.runs.models import WINDING_DOWN, Kind, Phase, Run, Runner, Stage, Status, WaitingFor
from terrace.runs.passage import pass_gates
from terrace.runs.phases import credentials_for, needs_fresh_runner
from terrace.runs.queueing import cancel_path_checks
from terrace.runs.recovery.leftovers import note_leftovers
from terrace.runs.recovery.restores import compare_serials, count_write, tell_witness
from terrace.runs.secrets.exposure import note_secrets, note_sensitive_keys
from terrace.runs.signals import keys_masked, source_fetched
from terrace.runs.transitions import end_failed, end_planned, end_unchanged, save
from terrace.state.actions import save_state
from terrace.state.document import StateDocument
from terrace.state.models import StateVersion, current_state
from terrace_protocol.calls import Directive, Outcome


class Finish(Schema):
    outcome: Outcome = Field(strict=False)
    message: str = Field("", max_length=4000)
    state_sha256: str = ""
    """Of the state file that the apply left, if it left one."""
    external_state: str = ""
    sensitive_outputs: list[str] = []
    """Those that hold a secret, though the state does not mark them."""
    engine_exited: bool = False
    """The engine ended by itself, so its state has all that it finished."""


class SourceReport(Schema):
    commit: str = Field(pattern=COMMIT_OR_NONE)
    touched: bool = True
    """Of a path check: the commits differ in something that the workspace uses."""
    conflicts: list[Annotated[str, Field(max_length=300)]] = Field([], max_length=100)


class CodeReport(Schema):
    engine: Literal["terraform", "tofu"]
    backends: list[Annotated[str, Field(max_length=200)]] = Field(max_length=50)
    """The types of all that the root module declares, overridden ones too. A `cloud` block counts as one."""


def note_alive(runner: Runner) -> None:
    Runner.objects.filter(pk=runner.pk).update(heard_at=timezone.now())


@precompiled
def _standing(runner_id: UUID) -> QuerySet[Runner, tuple[Any, ...]]:
    fields = ("ended_at", "asked_to_leave", "stage", "run__status", "run__canceled_by", "run__forced_at")
    return Runner.objects.filter(pk=runner_id).values_list(*fields)


def directive(runner: Runner) -> Directive:
    for ended_at, asked_to_leave, stage, status, canceled_by, forced_at in _standing(runner.pk):
        if forced_at or stage == Stage.KILLING:
            return Directive.KILL
        if ended_at or canceled_by or stage in WINDING_DOWN:
            return Directive.STOP
        if status == Status.APPLYING:
            return Directive.APPLY
        if not asked_to_leave:
            return Directive.CONTINUE
    return Directive.STOP


def planned_state(runner: Runner) -> Blob:
    state = _working(runner).planned_state
    if state is None:
        raise NotFound("The workspace has no state yet.")
    return state.blob


def bundle(runner: Runner) -> Blob:
    blob = _working(runner).bundle
    if blob is None or runner.phase != Phase.APPLY:
        raise NotFound("There is no bundle for this runner.")
    return blob


def reviewed(runner: Runner, part: Literal["changes", "plan_json"]) -> Blob:
    """The plan as people saw it, or as policies did."""
    blob: Blob | None = getattr(_working(runner), part)
    if blob is None or runner.phase != Phase.APPLY:
        raise NotFound("There is no reviewed plan for this runner.")
    return blob


def check_planning(runner: Runner) -> None:
    if runner.run.is_path_check:
        raise Conflict("This runner was only to compare commits.")
    if not _working(runner).awaits_plan:
        raise Conflict("The plan is already recorded.")


def check_applier(runner: Runner) -> None:
    if runner.run.applier_id != runner.id:
        raise Forbidden("Only the runner that applies an approved plan may write state.")


@transaction.atomic
def record_source(runner: Runner, report: SourceReport) -> None:
    run = _working(Runner.lock(runner.run_id, runner.pk))
    if not run.awaits_plan or run.code_from_id:
        raise Conflict("This runner has no source to report.")
    # A pull request's commits are pinned, and only the runner has their merge.
    if not run.base_commit:
        run.commit = report.commit or run.commit
    if run.is_path_check:
        run.conflicts = report.conflicts
        (end_planned if report.touched else end_unchanged)(run, "Compared.")
        return
    save(run)
    if run.commit and run.kind == Kind.APPLY and not run.is_partial:
        cancel_path_checks(run.workspace, "A run has fetched the ref.")
    source_fetched.send(Run, run=run)


@transaction.atomic
def record_code(runner: Runner, report: CodeReport) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    check_planning(runner)
    runner.run.engine = report.engine
    runner.run.note_change("engine")
    note_backends(runner.run.workspace, report.backends)


@transaction.atomic
def store_bundle(runner: Runner, archive: IO[bytes]) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    check_planning(runner)
    run = runner.run
    if run.bundle:
        run.bundle.delete()
    run.bundle = Blob.store(archive)
    run.save(update_fields=["bundle"])


@transaction.atomic
def store_json_plan(runner: Runner, document: IO[bytes]) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    check_planning(runner)
    run = runner.run
    if run.plan_json:
        run.plan_json.delete()
    run.plan_json = Blob.store(document)
    run.save(update_fields=["plan_json"])


@transaction.atomic
def record_variables(runner: Runner, report: VariablesReport) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    check_planning(runner)
    note_sensitive_keys(runner.run, report.sensitive_keys)
    freeze(runner.run, report)
    runner.run.note_change("provenance")


@transaction.atomic
def record_plan(runner: Runner, report: PlanReport) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    run = runner.run
    if run.plan_sha256 == report.plan_sha256:
        return
    check_planning(runner)
    run.commit, run.engine_version, run.plan_sha256 = report.commit, report.engine_version, report.plan_sha256
    run.changes, run.summary = report.store()
    # It has those of the outputs that it has read.
    run.reported_secrets = sorted({*report.secrets, *(run.reported_secrets or [])})
    run.plan_facts = report.facts.as_given()
    run.plan_facts |= {"hasChanges": report.has_changes, "sensitiveOutputs": report.sensitive_outputs}
    run.plan_json_sha256 = run.plan_json.sha256 if run.plan_json else ""
    run.is_partial |= report.is_partial
    drop_unread_links(run)
    if run.kind != Kind.SPECULATIVE:
        note_secrets(run.workspace, run.secret_values)
    if run.kind == Kind.APPLY and report.masked_keys:
        keys_masked.send(Run, run=run, digests=report.masked_keys)
    covered = [run.id, run.plan_sha256, run.commit, run.inputs_revision, run.engine_version, run.planned_state_id]
    covered += [sorted(report.facts.scripts.items()), run.plan_json_sha256]
    run.plan_digest = "sha256:" + hashlib.sha256(json.dumps(covered, default=str).encode()).hexdigest()
    run.backend, run.plan_log_size = report.backend, run.log_size
    external = read_external(report.external_state) if run.keeps_state_elsewhere else None
    run.backend_lineage = external.lineage if external else ""
    if run.kind == Kind.DRIFT_CHECK:
        _judge_afterwards(run)
        end_drift_check(run)
    elif run.plan_only:
        pass_gates(run)
    elif report.has_changes:
        if run.bundle_id is None:
            raise Conflict("Upload the bundle before a plan that has changes.")
        note_changes_key(run, report.changes_digest)
        review_empty_state(run, external)
        pass_gates(run)
    else:
        _judge_afterwards(run)
        _end_without_changes(run, external, report.sensitive_outputs)
    follow_up(run)


def _judge_afterwards(run: Run) -> None:
    """For a run that has nothing to apply, so that its verdicts are only shown."""
    PolicyStatus(run).note()
    if run.policy_wait:
        enqueue_on_commit(Task.JUDGE_PLANS, run.workspace.tenant_id)


def _end_without_changes(run: Run, external: StateDocument | None, sensitive_outputs: list[str]) -> None:
    if isinstance(refusal := first_obstacle(run, VALIDITY_GATES), Refuse):
        end_refused(run, refusal)
        return
    adopt_state_identity(run)
    if external:
        note_external(run, external)
    record_results(run, external, sensitive_outputs)
    end_unchanged(run, "Nothing needs to change.")


def begin_apply(runner: Runner) -> dict[str, str]:
    """Spend the plan. Whoever gets past this applies it, with the credentials of this moment, and nobody else does."""
    compare_serials()
    with transaction.atomic():
        runner = Runner.lock(runner.run_id, runner.pk)
        run = _working(runner)
        if runner.phase == Phase.PLAN and needs_fresh_runner(run):
            raise Forbidden("This apply gets credentials that its plan did not, so only a fresh runner may begin it.")
        if run.applier_id != runner.id:
            if run.status != Status.APPLYING or run.apply_started:
                raise Conflict(f"The plan may not be applied: the run's status is {run.status}.")
            _start_apply(run, runner)
    if run.is_final:
        raise Conflict(f"The plan may not be applied. {run.status_message}")
    # Before the answer, so that no copy of the database from before this apply can pass for the current one.
    tell_witness()
    return credentials_for(run, Phase.APPLY)


def _start_apply(run: Run, runner: Runner) -> None:
    """Ends the run instead if something has changed since the approval."""
    match first_obstacle(run):
        case Refuse() as refusal:
            end_refused(run, refusal)
        case Wait(reason=WaitingFor.POLICY) if PolicyStatus(run).unjudged:
            # A set has changed since the approval, which also asked the worker to judge the plan again.
            raise NotYet(JUDGING)
        case Wait(reason=WaitingFor.APPROVAL):
            end_failed(run, "Nothing was applied: a role or the rule changed, so the plan lacks an approval.")
        case Wait(message=message):
            end_failed(run, f"Nothing was applied. {message}")
        case None:
            run.applier_id, run.runner_status = runner.id, ""
            PolicyStatus(run).note()
            count_write()
            adopt_state_identity(run)
            freeze_evidence(run, ApprovalStatus(run))
            run.audit(None, "run.apply")
            save(run, "Applying.")
    follow_up(run)


def store_state(runner: Runner, upload: IO[bytes]) -> None:
    upload.seek(0)
    data = mapped(blocks_from(upload))
    with transaction.atomic():
        runner = Runner.lock(runner.run_id, runner.pk)
        check_applier(runner)
        aside = f"it arrived after run {runner.run.number} had ended" if runner.ended_at else ""
        version = save_run_state(runner, data, aside)
    if version.set_aside:
        raise Conflict(f"The state was set aside as version {version.number}, because {version.set_aside}.")


def save_run_state(runner: Runner, data: Content, aside: str) -> StateVersion:
    """Call with the workspace's lock held."""
    run = runner.run
    if run.keeps_state_elsewhere:
        aside = f"the engine could not save it in the {run.backend} backend; download it and `state push` it"
    secrets = [*run.secret_values, *credentials_for(run, Phase.APPLY).values()]
    version = save_state(run.workspace, data, run_id=run.id, author=run.actor, secrets=secrets, set_aside=aside)
    count_write()
    if runner.ended_at and (version.set_aside or not aside):
        # Whoever acknowledged the run did not know of this.
        run.acknowledged_by = ""
        run.note_change("acknowledged_by")
    return version


@transaction.atomic
def finish(runner: Runner, report: Finish) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    outcome, message = report.outcome, report.message
    state = current_state(runner.run.workspace)
    external = (
        read_external(report.external_state) if runner.run.keeps_state_elsewhere and report.external_state else None
    )
    if report.state_sha256 and report.state_sha256 != (state and state.blob.sha256):
        outcome, message = Outcome.INTERRUPTED, f"The state that the apply left is not the current one. {message}"
    elif outcome == Outcome.APPLIED and not (report.state_sha256 or external):
        outcome, message = Outcome.INTERRUPTED, "The apply left no state."
    elif report.engine_exited and (report.state_sha256 or external) and not runner.ended_at:
        runner.saved_everything = True
    runner.has_finished = True
    runner.save(update_fields=["has_finished", "saved_everything"])
    if runner.ended_at and runner.run.status == Status.INTERRUPTED and runner.run.applier_id == runner.id:
        note_leftovers(runner.run)
    end_runner(runner, outcome, message.strip() or "The runner stopped.", external, report.sensitive_outputs)


def _working(runner: Runner) -> Run:
    if runner.ended_at:
        raise Conflict(f"This runner's part is over: the run's status is {runner.run.status}.")
    return runner.run
