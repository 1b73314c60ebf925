"""Takes in the state that a dead runner had on disk and had not saved."""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import transaction

from terrace.audit.models import Event
from terrace.core.content import Content, blocks_from, mapped
from terrace.core.errors import Conflict, Refusal, TooLarge
from terrace.executors.base import executor
from terrace.runs.artifacts.plans import PlanFacts
from terrace.runs.jobs.reports import save_run_state
from terrace.runs.models import Run, Runner, Status
from terrace.runs.queueing import state_changed
from terrace.runs.recovery.leftovers import note_leftovers
from terrace.state.actions import check_not_blank
from terrace.state.document import NotAState, parse_state
from terrace.state.models import current_state

logger = logging.getLogger(__name__)


def take_in_left_state(runner: Runner) -> None:
    """Call once the runner is certainly gone, and before its end frees the workspace. Safe to repeat."""
    run = Run.objects.select_related("workspace").get(pk=runner.run_id)
    has_applied = run.applier_id == runner.id
    # Otherwise the folder is, or may become, that of the run's second runner.
    if not (has_applied or (run.is_final and not run.apply_started)):
        return
    try:
        with executor().left_state(runner.launch, PlanFacts.of(run).workspace or run.inputs["workspace"]) as left:
            if has_applied and left.files:
                _take_in(runner, sorted(_contents(left.files), key=_serial))
            elif left.is_marked_unsaved and left.files:
                # Only a restored database can have missed an apply.
                raise Conflict(f"The database does not know of the apply that wrote {left.files[0]}.")
    except (OSError, Refusal) as error:
        reason = f"Run {run.number} left a state on this machine that could not be taken in. {error}"
        logger.warning("%s: %s", run.workspace.name, reason)
        with transaction.atomic():
            workspace = Run.objects.lock(run.pk).workspace
            workspace.review_reason = reason
            workspace.save(update_fields=["review_reason"])


def _contents(files: Iterable[Path]) -> Iterable[Content]:
    for path in files:
        # Another thread may have taken it in and removed it.
        with suppress(FileNotFoundError), path.open("rb") as file:
            if path.stat().st_size > settings.MAX_STATE_BYTES:
                raise TooLarge(f"The size in bytes of {path}", settings.MAX_STATE_BYTES, "MAX_STATE_BYTES")
            data = mapped(blocks_from(file))
            with suppress(Refusal):
                check_not_blank(data)
                yield data


def _serial(data: Content) -> int:
    try:
        return parse_state(data).serial
    except NotAState:
        return -1


@transaction.atomic
def _take_in(runner: Runner, states: list[Content]) -> None:
    runner = Runner.lock(runner.run_id, runner.pk)
    run, workspace = runner.run, runner.run.workspace
    before, has_stored = current_state(workspace), False
    for data in states:
        if not workspace.state_versions.filter(blob__sha256=hashlib.sha256(data).hexdigest()).exists():
            if workspace.deleted_at:
                raise Conflict("The workspace is deleted.")
            save_run_state(runner, data, _reason_to_set_aside(run) if runner.ended_at else "")
            has_stored = True
    if has_stored and run.status == Status.INTERRUPTED:
        note_leftovers(run)
    if runner.ended_at and current_state(workspace) != before:
        state_changed(workspace, f"The state that run {run.number} had left was taken in.")


def _reason_to_set_aside(run: Run) -> str:
    """Empty if nothing can have touched the state or the resources since the run ended."""
    workspace, current = run.workspace, current_state(run.workspace)
    events = Event.objects.filter(tenant_id=workspace.tenant_id, action="workspace.force_unlock")
    if events.filter(details__run=str(run.id)).exists():
        return f"it was found after the lock of run {run.number} was broken"
    if workspace.state_lock:
        return "it was found while a person held the lock"
    has_applied_since = workspace.runs.filter(started_at__gt=run.started_at, applier_id__isnull=False).exists()
    is_replaced = current and current.run_id != run.id and current.id != run.planned_state_id
    if has_applied_since or is_replaced or workspace.external_state:
        return f"it was found after the workspace had moved on from run {run.number}"
    return ""
