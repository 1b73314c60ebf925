"""Every way in which a run is queued. Unless a function takes the workspace's lock, its caller holds it."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from terrace.accounts.models import User, stand_in
from terrace.audit.models import SYSTEM
from terrace.core.errors import Conflict, Invalid
from terrace.core.queue import Task, enqueue_on_commit
from terrace.runs.api.schemas import NewRun
from terrace.runs.artifacts.last_applied import applied_runs, references_used_by
from terrace.runs.artifacts.uploaded import link_upload
from terrace.runs.models import Kind, Run, Status, Trigger
from terrace.runs.models.run import IS_COMPLETE, unfinished_runs
from terrace.runs.readiness import after_new_inputs
from terrace.runs.scheduling.waiting import SUSPENDED, queued_message
from terrace.runs.secrets.exposure import note_secrets
from terrace.runs.signals import run_moved
from terrace.runs.transitions import end_canceled, end_superseded, is_audited, save
from terrace.runs.workspace_status import set_readiness
from terrace.state.models import resource_count
from terrace.tenants.models import Role
from terrace.uploads.actions import adopt_upload, usable_upload
from terrace.variables.values import check_limits
from terrace.workspaces.inputs import inputs_of, lacks_code, secrets_of_set_edits, stored_secrets
from terrace.workspaces.models import Adoption, Readiness, RunStatus, Workspace
from terrace.workspaces.references import Document

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 5, 600
REPEATED = (
    *("workspace", "kind", "message", "actor", "destroy", "deleting", "refresh_only", "targets", "replace"),
    *("is_partial", "variable_keys", "keep_state", "review_reason", "reviewed_commit"),
    *("inputs", "references", "pod", "engine", "inputs_revision"),
)


@transaction.atomic
def queue_run(workspace: Workspace, new: NewRun, *, acting_user: User, trigger: Trigger = Trigger.MANUAL) -> Run:
    return submit(draft_run(workspace, new, acting_user=acting_user, trigger=trigger), acting_user=acting_user)


def draft_run(workspace: Workspace, new: NewRun, *, acting_user: User, trigger: Trigger) -> Run:
    """Not yet stored, so that the caller can adjust it. Takes the workspace's lock: `submit` it in that transaction."""
    workspace.tenant.require(acting_user, Role.EDITOR, "queue runs")
    check_limits(new.variables, "variables")
    if any(variable.credential for variable in new.variables):
        raise Invalid({"variables": "cannot hold a credential; for one run, use a sensitive environment variable"})
    if new.destroy and new.replace:
        raise Invalid({"replace": "cannot be combined with destroy"})
    workspace = Workspace.objects.lock_live(workspace.pk)
    # First, or the edit's run would later take the place of this one.
    follow_set_edits(workspace)
    spec, deleting = workspace.spec, bool(workspace.deleting_at) and not new.plan_only
    if spec.suspend and trigger == Trigger.MANUAL:
        raise Conflict(SUSPENDED)
    if new.replace and (deleting or spec.destroy):
        raise Invalid({"replace": "cannot be used while the workspace is to be destroyed"})
    if new.refresh_only and (new.replace or new.destroy or spec.destroy or deleting):
        raise Invalid({"refreshOnly": "cannot be combined with replace, or with a destroy"})
    if new.targets and deleting:
        raise Invalid({"targets": "cannot be used while the workspace is being deleted"})
    upload = new.upload and usable_upload(workspace, new.upload, acting_user)
    if upload and not new.plan_only:
        upload, is_new = adopt_upload(workspace, upload, acting_user)
        if is_new:
            note_new_inputs(workspace, [acting_user.username, upload.uploaded_by])
            _supersede_pending(workspace, _edited_by(acting_user), acting_user)
    # A drift check has the last applied code. So may a deletion, or it needs none.
    if not (upload or deleting or trigger == Trigger.DRIFT) and lacks_code(workspace):
        raise Conflict(f"{workspace.name} has no code yet. Send it with `terrace apply -w {workspace}`.")
    inputs = inputs_of(workspace, [*new.variables])
    if upload:
        inputs["source"] = {"upload": upload.as_input}
    return Run(
        workspace=workspace,
        kind=_kind_of(new, trigger),
        message=new.message,
        trigger=trigger,
        actor=acting_user.username,
        refresh_only=new.refresh_only,
        is_partial=bool(new.targets or new.refresh_only),
        destroy=new.destroy or spec.destroy or deleting,
        deleting=deleting,
        targets=new.targets,
        replace=new.replace,
        variable_keys=[variable.key for variable in new.variables],
        keep_state=new.keep_state,
        **_input_fields(workspace, inputs),
    )


def submit(run: Run, *, acting_user: User) -> Run:
    """Supersedes earlier runs that are not yet approved, and waits behind one that is."""
    run.number = _next_number(run.workspace)
    if run.kind == Kind.APPLY:
        for earlier in unfinished_runs(run.workspace, Kind.APPLY):
            if earlier.status != Status.APPLYING:
                end_superseded(earlier, f"Run {run.number} took its place.", acting_user)
    _enqueue(run, queued_message(run), acting_user)
    return run


def submit_path_check(draft: Run, **against: str) -> Run:
    """Asks a runner whether commits concern the workspace, since the server never fetches code.

    It compares with a `commit`, or a pull request with its merge into an earlier `base`.
    """
    # An output that is still missing must not make it fail.
    variables = [entry for entry in draft.inputs["variables"] if "dependency" not in entry]
    git = draft.workspace.spec.git
    globs = {"triggerPaths": git.trigger_paths} if git and git.trigger_paths else {}
    draft.kind, draft.inputs = Kind.PATH_CHECK, {**draft.inputs, "variables": variables, "compare": against | globs}
    save(draft, queued_message(draft))
    enqueue_on_commit(Task.DISPATCH_RUNS, draft.workspace.tenant_id)
    return draft


def inputs_changed(workspace: Workspace, acting_user: User, authors: Iterable[str] = ()) -> None:
    """For an edit of the spec."""
    note_new_inputs(workspace, [acting_user.username, *authors])
    _take_in_edits(workspace)
    queue_automatically(workspace, Trigger.CHANGE, _edited_by(acting_user), acting_user)


def follow_set_edits(workspace: Workspace) -> None:
    """Queues the run that edits of sets have left to the worker. Whatever cannot wait for the worker calls it too."""
    if not workspace.set_edits:
        return
    author = stand_in(workspace.set_edits[max(workspace.set_edits, key=int)])
    _take_in_edits(workspace)
    if not workspace.deleted_at:
        queue_automatically(workspace, Trigger.CHANGE, _edited_by(author), author)


def _take_in_edits(workspace: Workspace) -> None:
    note_secrets(workspace, [*stored_secrets(workspace), *secrets_of_set_edits(workspace)])
    cancel_path_checks(workspace, "The workspace changed.")
    if workspace.set_edits:
        workspace.save_fields(set_edits={})
        # It has stopped being ready, which no run may come to tell its resource.
        if workspace.run_status == RunStatus.COMPLETED:
            enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)


def note_new_inputs(workspace: Workspace, authors: Iterable[str] = ()) -> None:
    """Makes every plan so far stale."""
    workspace.inputs_revision += 1
    workspace.authors |= dict.fromkeys(authors, workspace.inputs_revision)
    workspace.save(update_fields=["inputs_revision", "authors"])
    set_readiness(workspace, after_new_inputs(workspace.readiness, spec_destroys=workspace.spec.destroy))


def queue_automatically(
    workspace: Workspace, trigger: Trigger, message: str, acting_user: User | None = None, *, link: str = ""
) -> None:
    """The one rule for a run that nobody asked for: it takes the place of stale runs, and never undoes a destroy."""
    user = acting_user or stand_in(SYSTEM)
    if workspace.set_edits:
        _take_in_edits(workspace)
    newest = next(reversed(unfinished_runs(workspace, Kind.APPLY)), None)
    _supersede_pending(workspace, message, acting_user)
    is_rebuilding = newest and not (newest.destroy or newest.is_partial or newest.review_reason)
    stays_destroyed = workspace.readiness == Readiness.DESTROYED and not is_rebuilding
    if workspace.deleting_at:
        queue_run(workspace, NewRun(), acting_user=user, trigger=Trigger.DELETION)
    elif newest and _is_asked_destroy(newest):
        if not workspace.runs.pending().filter(pk=newest.pk).exists():
            repeat(newest, message, trigger=trigger, link=link, **_with_current_inputs(newest))
    elif workspace.spec.auto_plan and not (stays_destroyed or workspace.is_suspended or lacks_code(workspace)):
        is_explained = trigger in (Trigger.DEPENDENCY, Trigger.REMAINDER)
        run = draft_run(workspace, NewRun(message=message if is_explained else ""), acting_user=user, trigger=trigger)
        run.link = link
        if trigger == Trigger.REMAINDER:
            run.review_reason = "a partial run left these changes out"
        elif not (run.destroy or is_rebuilding) and (destroy := _destroy_to_undo(workspace)):
            run.review_reason = f"it may rebuild what run {destroy.number} destroyed"
        submit(run, acting_user=user)


def queue_retry(failed: Run) -> None:
    """Queues the same run afresh, if `retryLimit` allows. One that no runner tried would only fail the same way."""
    workspace = failed.workspace
    limit, attempt = workspace.spec.retry_limit, failed.attempt + 1
    is_outdated = failed.inputs_revision != workspace.inputs_revision or failed.deleting != bool(workspace.deleting_at)
    if not failed.started_at or attempt > limit or is_outdated or workspace.runs.pending().exists():
        return
    # The same policies would deny the same plan.
    if failed.verdicts.filter(effect="mandatory").exists():
        return
    # A retry would replace a resource twice, or end a deletion without the task that failed.
    if failed.apply_started and (failed.replace or (failed.deleting and not resource_count(workspace))):
        return
    pause = min(FIRST_PAUSE_SECONDS * 2**failed.attempt, LONGEST_PAUSE_SECONDS)
    message = f"Retry {attempt} of {limit}, after {pause} s. Run {failed.number}: {failed.status_message}"
    due = timezone.now() + timedelta(seconds=pause)
    repeat(failed, message, trigger=Trigger.RETRY, attempt=attempt, not_before=due)


def queue_remainder(partial: Run) -> None:
    """After a run with the spec's own options, a second would leave out the same changes."""
    workspace = partial.workspace
    has_own_options = partial.targets or partial.refresh_only or partial.variable_keys
    is_behind = workspace.readiness == Readiness.NOT_APPLIED and not workspace.deleting_at
    if has_own_options and is_behind and not partial.destroy and not workspace.runs.pending().exists():
        queue_automatically(workspace, Trigger.REMAINDER, f"Plans what run {partial.number} left out.")


def state_changed(workspace: Workspace, message: str, *, pause: timedelta | None = None) -> None:
    """Plans a waiting plan again, after the pause."""
    runs, resumes = workspace.runs.pending(), timezone.now() + pause if pause else None
    if pause:
        runs.filter(trigger=Trigger.STATE).update(not_before=resumes)
    if waiting := runs.filter(status__in=[Status.NEEDS_APPROVAL, Status.APPLYING], applier_id=None).first():
        end_superseded(waiting, message)
        when = f" It plans again in {pause.seconds} s." if pause else ""
        repeat_for_new_state(waiting, message + when, resumes)


def repeat_for_new_state(superseded: Run, message: str, resumes: datetime | None = None) -> None:
    if not superseded.workspace.runs.pending().exists():
        repeat(superseded, message, trigger=Trigger.STATE, not_before=resumes)


def repeat(earlier: Run, message: str, **changes: object) -> None:
    fields = {field: getattr(earlier, field) for field in REPEATED}
    if earlier.awaits_confirmation:
        fields["review_reason"] = f"nobody said yes to run {earlier.number}, which it repeats"
    _enqueue(Run(**fields | changes, number=_next_number(earlier.workspace)), message, None)


def cancel_path_checks(workspace: Workspace, message: str) -> None:
    """Those of pushes. The subscription asks again if it still has a pending commit."""
    for check in unfinished_runs(workspace, Kind.PATH_CHECK):
        if check.trigger == Trigger.PUSH:
            end_canceled(check, message)


def _kind_of(new: NewRun, trigger: Trigger) -> Kind:
    if not new.plan_only:
        return Kind.APPLY
    if trigger == Trigger.DRIFT:
        return Kind.DRIFT_CHECK
    return Kind.SPECULATIVE if new.upload or new.variables or trigger == Trigger.PULL_REQUEST else Kind.PLAN


def _destroy_to_undo(workspace: Workspace) -> Run | None:
    """The last destroy that someone asked for, unless a complete run has rebuilt the workspace since."""
    last = applied_runs(workspace).filter(IS_COMPLETE | Q(destroy=True, applier_id__isnull=False)).first()
    return last if last and _is_asked_destroy(last) else None


def _is_asked_destroy(run: Run) -> bool:
    """Someone queued it as a destroy: neither the spec's `destroy` nor a deletion made it one."""
    return run.destroy and not (run.deleting or run.inputs["destroy"])


def _edited_by(user: User) -> str:
    return f"{user.username} changed the workspace's source or variables."


def _supersede_pending(workspace: Workspace, message: str, acting_user: User | None) -> None:
    for run in unfinished_runs(workspace, Kind.APPLY):
        if not run.apply_started and run.inputs_revision != workspace.inputs_revision:
            end_superseded(run, message, acting_user)


def _with_current_inputs(run: Run) -> dict[str, object]:
    """The fields that repeat a run on the workspace as it is now, with the variables that were given for it."""
    inputs = inputs_of(run.workspace)
    given = [entry for entry in run.inputs["variables"] if entry["source"] == "run"]
    inputs["variables"] = sorted([*inputs["variables"], *given], key=lambda entry: entry["level"])
    inputs["references"] |= references_used_by(given, run.inputs["references"])
    return _input_fields(run.workspace, inputs)


def _input_fields(workspace: Workspace, inputs: Document) -> dict[str, object]:
    copied = {"references": inputs["references"], "pod": inputs["pod"], "engine": inputs["engine"]["name"]}
    return {"inputs": inputs, "inputs_revision": workspace.inputs_revision, **copied}


def _next_number(workspace: Workspace) -> int:
    return int(workspace.runs.aggregate(last=Max("number"))["last"] or 0) + 1


def _enqueue(run: Run, message: str, acting_user: User | None) -> None:
    save(run, message)
    link_upload(run)
    if is_audited(run):
        options = {"planOnly": run.plan_only, "destroy": run.destroy, "keepState": run.keep_state}
        run.audit(acting_user, "run.queue", variables=run.variable_keys, **options)
    request_dispatch(run.workspace)
    run_moved.send(Run, run=run)


def request_dispatch(workspace: Workspace) -> None:
    """While Terrace looks for an earlier state, the end of that look does it."""
    if workspace.adoption != Adoption.LOOKING:
        enqueue_on_commit(Task.DISPATCH_RUNS, workspace.tenant_id)
