"""Masks a workspace's `exposed_secrets` in what its earlier runs have stored, and in the audit log."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from terrace.accounts.models import User
from terrace.audit.concealing import conceal, conceal_in_notes
from terrace.blobs.models import Blob
from terrace.core.content import BLOCK_BYTES, blocks_of
from terrace.core.queue import Task, enqueue_on_commit
from terrace.runs.artifacts.evidence import Dossier, frozen_evidence, read_evidence
from terrace.runs.artifacts.plans import read_plan
from terrace.runs.artifacts.provenance import masked_variables
from terrace.runs.models import Evidence, LogChunk, Run
from terrace.runs.policy.results import PolicyResult
from terrace.runs.secrets.exposure import audited_subjects, note_secrets
from terrace.runs.signals import history_masked
from terrace.workspaces.inputs import secrets_of_set_edits
from terrace.workspaces.models import Workspace
from terrace_masking.redactor import Redactor
from terrace_protocol.calls import SHOWN_CHARACTERS

# Of diagnostics, leftovers and policies' results. Their other fields are Terrace's own words.
FREE_TEXT = {
    "overrideReason",
    "summary",
    "detail",
    "snippet",
    "address",
    "id",
    "importBlock",
    "unreported",
    "message",
    "messages",
}


def find_run(user: User, pk: UUID) -> Run:
    """For whoever reads a run: it does not wait for the worker to mask it."""
    run = Run.objects.find(user, pk)
    notice_set_secrets(run.workspace)
    if not run.workspace.exposed_secrets:
        return run
    mask_run(pk, _redactor(run.workspace.exposed_secrets))
    return Run.objects.find(user, pk)


def find_evidence(user: User, run_id: UUID) -> Dossier:
    may_be_behind = Q(workspace__exposed_secrets__isnull=False) | ~Q(workspace__set_edits={})
    if Run.objects.visible_to(user).filter(may_be_behind, pk=run_id).exists():
        find_run(user, run_id)
    return read_evidence(user, run_id)


def notice_set_secrets(workspace: Workspace) -> None:
    """For whoever shows its runs before the worker has brought it the edit of a set."""
    if not workspace.set_edits:
        return
    with transaction.atomic():
        locked = Workspace.objects.lock(workspace.pk)
        note_secrets(locked, secrets_of_set_edits(locked))
    workspace.exposed_secrets = locked.exposed_secrets


def mask_history(workspace_id: UUID | str) -> None:
    """Newest first, and each run in a transaction of its own."""
    workspace = Workspace.objects.get(pk=workspace_id)
    if not (secrets := workspace.exposed_secrets):
        return
    redactor = _redactor(secrets)
    conceal(workspace.tenant_id, audited_subjects(workspace), secrets=secrets)
    conceal_in_notes(workspace.tenant_id, workspace.name, redactor)
    # An earlier run that does not know these secrets may yet print them. The resync comes back after its end.
    earlier = workspace.runs.unfinished().filter(created_at__lt=workspace.exposed_at)
    if any(set(secrets) - set(run.secret_values) for run in earlier):
        return
    for pk in list(workspace.runs.order_by("-number").values_list("pk", flat=True)):
        mask_run(pk, redactor)
    with transaction.atomic():
        workspace = Workspace.objects.lock(workspace.pk)
        workspace.save_fields(
            run_report=_redacted(workspace.run_report, redactor),
            drift_report=_redacted(workspace.drift_report, redactor),
            exposed_secrets=sorted(set(workspace.exposed_secrets or []) - set(secrets)) or None,
        )
        enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)
        history_masked.send(Workspace, workspace=workspace)


@transaction.atomic
def mask_run(pk: UUID, redactor: Redactor) -> None:
    """Safe to repeat."""
    run = Run.objects.lock(pk)
    run.message, run.status_message = redactor.redact(run.message), redactor.redact(run.status_message)
    run.diagnostics, run.leftovers = _redacted(run.diagnostics, redactor), _redacted(run.leftovers, redactor)
    run.plan_facts = _redacted(run.plan_facts, redactor)
    if run.provenance:
        run.provenance["variables"] = masked_variables(run.provenance["variables"], redactor)
    for entry in (entry for entry in run.inputs["variables"] if redactor.finds(entry.get("value") or "")):
        entry["sensitive"] = run.keeps_secrets = True
    _mask_log(run, redactor)
    if (earlier := run.changes) and (plan := read_plan(run).masked(redactor)):
        # Another plan with its key may still show the value.
        run.changes, run.changes_key, run.changes_sketch = plan.store(), "", ""
        earlier.delete()
    # Only a preview would still judge it.
    if run.is_final and (json_plan := run.plan_json) and redactor.finds(json_plan.read().decode(errors="replace")):
        run.plan_json = None
        json_plan.delete()
    run.save()
    for verdict in run.verdicts.all():
        verdict.results = _redacted(verdict.results, redactor)
        verdict.override_reason = redactor.redact(verdict.override_reason)
        verdict.save()
    for operation in run.operations.all():
        if (resource := _redacted(operation.resource, redactor)) != operation.resource:
            run.operations.filter(pk=operation.pk).update(resource=resource)
    for comment in run.comments.all():
        if (text := redactor.redact(comment.text)) != comment.text:
            run.comments.filter(pk=comment.pk).update(text=text)
    _mask_evidence(run, redactor)


def _redactor(secrets: list[str]) -> Redactor:
    return Redactor([*secrets, *(secret[:SHOWN_CHARACTERS] for secret in secrets)])


def _mask_log(run: Run, redactor: Redactor) -> None:
    text = b"".join(run.log_chunks.order_by("end").values_list("data", flat=True)).decode(errors="replace")
    if (masked := redactor.redact(text)) != text:
        data = masked.encode()
        run.log_chunks.all().delete()
        run.log_size = len(data)
        for number, block in enumerate(blocks_of(data)):
            LogChunk.objects.create(run=run, end=number * BLOCK_BYTES + len(block), data=block)


def _mask_evidence(run: Run, redactor: Redactor) -> None:
    if not (stored := Evidence.objects.filter(run_id=run.id).select_related("document").first()):
        return
    frozen = frozen_evidence(stored)
    changed: dict[str, Any] = {"message": run.message, "variables": masked_variables(frozen.facts.variables, redactor)}
    changed["policies"] = [
        PolicyResult.model_validate(_redacted(result.as_json(), redactor)) for result in frozen.facts.policies
    ]
    facts, plan = frozen.facts.model_copy(update=changed), frozen.plan and frozen.plan.masked(redactor)
    earlier, stored.outcome = stored.document, _redacted(stored.outcome, redactor)
    if plan or facts != frozen.facts:
        stored.document = Blob.store_blocks(blocks_of(Dossier(facts, plan or frozen.plan).text()))
    stored.save()
    if stored.document != earlier:
        earlier.delete()


def _redacted(value: Any, redactor: Redactor, *, is_free: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, redactor, is_free=key in FREE_TEXT) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redactor, is_free=is_free) for item in value]
    return redactor.redact(value) if is_free and isinstance(value, str) else value
