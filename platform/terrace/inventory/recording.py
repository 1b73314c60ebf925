"""Brings a workspace's inventory up to date. It works outside the workspace's lock, so that no run waits for it."""

import logging
import time
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.inventory.components import Use, runs_in_effect, uses_of
from terrace.inventory.masking import Mask
from terrace.inventory.models import Component, Inventory, Sheet, Term
from terrace.inventory.resources import Draft, Resource, drafts_of, resources_of
from terrace.state.comparison import marked_in
from terrace.state.models import current_state
from terrace.workspaces.inputs import stored_secrets
from terrace.workspaces.models import Readiness, Workspace
from terrace_masking.redactor import Redactor

logger = logging.getLogger(__name__)

# One resync stops at whichever comes first.
BATCH, BATCH_SECONDS = 200, 5
# The outputs of the same run go first.
DELAY_SECONDS = 0.25
# The resync leaves a change to its own task for this long, and tries again after this long if it fails itself.
HEAD_START, RETRY = timedelta(seconds=30), timedelta(minutes=10)


def note_change(workspace: Workspace, **fields: object) -> None:
    """Call under the workspace's lock."""
    fields["due_at"] = timezone.now() + HEAD_START
    if not Inventory.objects.filter(workspace=workspace).update(revision=F("revision") + 1, **fields):
        Inventory.objects.create(workspace=workspace, **fields)
    enqueue_on_commit(Task.RECORD_INVENTORY, workspace.id, delay=DELAY_SECONDS)


def withdraw(workspace: Workspace, **fields: object) -> None:
    """For what nobody may see any longer: it goes at once, and the worker lists whatever may come back."""
    note_change(workspace, **fields)
    Sheet.objects.filter(workspace=workspace).only("pk").delete()
    Component.objects.filter(workspace=workspace).delete()


def resync() -> None:
    """Takes up those whose task was lost, and those from before there was an inventory."""
    deadline = time.monotonic() + BATCH_SECONDS
    due = Inventory.objects.filter(due_at__lte=timezone.now())
    for pk in list(due.order_by("due_at").values_list("pk", flat=True)[:BATCH]):
        if time.monotonic() > deadline:
            return
        if due.filter(pk=pk).update(due_at=timezone.now() + RETRY):
            try:
                record(pk)
            except Exception:
                logger.exception("The inventory of workspace %s waits for another try.", pk)


def record(workspace_id: UUID | str) -> None:
    due = Inventory.objects.filter(workspace__pk=workspace_id, due_at__isnull=False)
    if not (inventory := due.select_related("workspace__tenant").first()):
        return
    workspace = inventory.workspace
    resources, uses = ([], []) if workspace.deleted_at else _contents(inventory)
    drafts, is_cut = drafts_of(resources)
    with transaction.atomic():
        # This also locks the row. A later change has a task of its own.
        if due.filter(revision=inventory.revision).update(due_at=None, is_cut=is_cut):
            _store_sheets(workspace, drafts)
            _store_components(workspace, uses)


def _contents(inventory: Inventory) -> tuple[list[Resource], list[Use]]:
    workspace = inventory.workspace
    runs, version = runs_in_effect(workspace), None if workspace.external_state else current_state(workspace)
    secrets = [*stored_secrets(workspace), *(version.secrets if version else [])]
    secrets += [secret for run in runs for secret in run.secret_values]
    hidden = inventory.hidden or []
    mask = Mask(Redactor(secrets), hidden)
    if version:
        state = version.read()
        # Finding the marked values means reading attributes, which only a key can make necessary.
        has_keys = any(isinstance(item.index_key, str) or '["' in of.module for _, of, item in state.instances())
        for_keys = marked_in(state) if has_keys else Redactor()
        for_keys.add_given(secrets)
        resources = resources_of(state, Mask(for_keys, hidden))
    else:
        in_backend = inventory.in_backend if workspace.external_state else None
        resources = [Resource(mask.address(address), *rest) for address, *rest in in_backend or []]
    if not resources and workspace.readiness == Readiness.DESTROYED:
        return [], []
    return resources, uses_of(runs, {resource.provider for resource in resources}, mask)


def _store_sheets(workspace: Workspace, drafts: list[Draft]) -> None:
    """Most runs change no address, and so write nothing."""
    wanted = {Sheet.position_in(workspace, number): draft for number, draft in enumerate(drafts)}
    outdated = []
    for pk, position, text in Sheet.objects.filter(workspace=workspace).values_list("pk", "position", "text"):
        if (draft := wanted.get(bytes(position))) and draft.text == text:
            del wanted[bytes(position)]
        else:
            outdated.append(pk)
    Sheet.objects.filter(pk__in=outdated).only("pk").delete()
    for position, draft in wanted.items():
        sheet = Sheet.objects.create(workspace=workspace, tenant=workspace.tenant, position=position, text=draft.text)
        Term.objects.bulk_create(Term(sheet=sheet, text=term) for term in draft.terms)


def _store_components(workspace: Workspace, uses: list[Use]) -> None:
    stored = Component.objects.filter(workspace=workspace)
    if list(stored.order_by("position").values_list(*Use._fields)) != uses:
        stored.delete()
        Component.objects.bulk_create(
            Component(
                workspace=workspace,
                tenant=workspace.tenant,
                position=Component.position_in(workspace, number),
                words=use.words,
                **use._asdict(),
            )
            for number, use in enumerate(uses)
        )
