"""What outdates a workspace's inventory. These run inside the change's transaction, so they do little."""

from collections.abc import Collection

from django.dispatch import receiver

from terrace.inventory.components import in_run, runs_in_effect
from terrace.inventory.masking import Mask, keys_in
from terrace.inventory.models import Component, Inventory, Kind, Sheet
from terrace.inventory.recording import note_change, withdraw
from terrace.inventory.resources import MOST_RESOURCES, resources_of
from terrace.runs.models import Kind as RunKind
from terrace.runs.models import Run, Status
from terrace.runs.signals import backend_read, keys_masked, run_ended, secrets_noted
from terrace.state.document import StateDocument
from terrace.state.models import StateVersion, state_saved
from terrace.workspaces.models import Workspace, spec_saved, workspace_deleting
from terrace_masking.redactor import Redactor
from terrace_masking.values import digest_of

MOST_HIDDEN = 2 * MOST_RESOURCES


@receiver(run_ended)
def follow_run(run: Run, **_: object) -> None:
    if run.kind == RunKind.APPLY and (run.apply_started or run.status == Status.NO_CHANGES):
        note_change(run.workspace)


@receiver(state_saved)
def follow_state(version: StateVersion, **_: object) -> None:
    """An apply saves its state many times, and only its end counts."""
    if not (version.run_id and Run.objects.unfinished().filter(pk=version.run_id).exists()):
        note_change(version.workspace)


@receiver(backend_read)
def keep_backends_resources(run: Run, state: StateDocument, **_: object) -> None:
    note_change(run.workspace, in_backend=resources_of(state, Mask(Redactor(run.secret_values))))


@receiver(spec_saved)
def follow_return(workspace: Workspace, is_new: bool, **_: object) -> None:
    """A workspace that is made again takes over its predecessor's resources."""
    if is_new and workspace.inherits_state:
        note_change(workspace)


@receiver(workspace_deleting)
def follow_deletion(workspace: Workspace, **_: object) -> None:
    withdraw(workspace)


@receiver(keys_masked)
def hide_masked_keys(run: Run, digests: list[str], **_: object) -> None:
    _hide(run.workspace, digests)


@receiver(secrets_noted)
def hide_secrets(workspace: Workspace, secrets: set[str], **_: object) -> None:
    """A value can become sensitive after it has been listed."""
    # First, so that a worker that read the workspace before this change has either finished or stores nothing.
    if Inventory.objects.filter(workspace=workspace, due_at__isnull=False).exists():
        note_change(workspace)
    sheets = Sheet.objects.filter(workspace=workspace, text__contains='["').values_list("text", flat=True)
    modules = Component.objects.filter(workspace=workspace, kind=Kind.MODULES).values_list("source", "version")
    finds, texts = Redactor(secrets).finds, {key for text in sheets for key in keys_in(text)}
    if any(finds(text) for module in modules for text in module):
        # As the runs have them, since what is listed may be partly masked.
        uses = (use for run in runs_in_effect(workspace) for use in in_run(run))
        texts |= {text for use in uses for text in (use.source, use.version)}
    _hide(workspace, [digest_of(text) for text in texts if finds(text)])


def _hide(workspace: Workspace, digests: Collection[str]) -> None:
    if not digests:
        return
    known = Inventory.objects.filter(workspace=workspace).values_list("hidden", flat=True).first() or []
    if new := set(digests) - set(known):
        withdraw(workspace, hidden=[*known, *sorted(new)][-MOST_HIDDEN:])
