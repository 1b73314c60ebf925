"""Notices that a secret was visible earlier. Callers hold the workspace's lock."""

from collections.abc import Iterable

from django.utils import timezone

from terrace.audit.concealing import conceal
from terrace.audit.models import subject_of
from terrace.core.queue import Task, enqueue_on_commit
from terrace.outputs.actions import hide_in_outputs
from terrace.runs.artifacts.provenance import variables_of
from terrace.runs.models import Kind, Run
from terrace.runs.signals import secrets_noted
from terrace.state.actions import remember_secrets
from terrace.variables.values import input_key, is_readable_secret, keys_for_inputs, stored_form
from terrace.workspaces.inputs import sets_of
from terrace.workspaces.models import Workspace
from terrace_masking.redactor import SHORTEST_IN_TEXT
from terrace_protocol.calls import SHOWN_CHARACTERS

# An older value is found only if it is still in the state. Otherwise each rotation would read the whole history.
RECENT_RUNS = 20


def note_secrets(workspace: Workspace, secrets: Iterable[str]) -> None:
    """Has the history masked, if people could read one of them in the state's plans or in a run's variables."""
    if not (secrets := {secret for secret in secrets if secret}):
        return
    secrets_noted.send(Workspace, workspace=workspace, secrets=secrets)
    exposed = remember_secrets(workspace, secrets) | _shown_as_variables(workspace, secrets)
    if new := {secret for secret in exposed if len(secret) >= SHORTEST_IN_TEXT} - set(workspace.exposed_secrets or []):
        workspace.save_fields(exposed_secrets=[*(workspace.exposed_secrets or []), *new], exposed_at=timezone.now())
        hide_in_outputs(workspace, new)
        enqueue_on_commit(Task.HIDE_SECRETS, workspace.id)


def note_sensitive_keys(run: Run, keys: list[str]) -> None:
    """The workspace's own values for variables that the code declares sensitive become write-only, and the audit log
    loses its values and its sets'.

    The engine is given the same as before, so no plan goes stale. Speculative code does not count.
    """
    workspace = run.workspace
    given = (
        [entry for entry in run.inputs["variables"] if not entry["sensitive"] and _is_for(entry, keys)] if keys else []
    )
    for entry in given:
        entry["sensitive"] = True
    if given:
        run.save(update_fields=["inputs"])
    if run.kind == Kind.SPECULATIVE or run.code_from_id:
        return
    if keys:
        # With every run, since a set may have been attached since the last. A value needs searching for only once.
        values = [entry["value"] for entry in given if entry.get("value")] if keys != workspace.sensitive_keys else []
        conceal(workspace.tenant_id, audited_subjects(workspace), keys=keys_for_inputs(keys), secrets=values)
    if keys == workspace.sensitive_keys:
        return
    workspace.save_fields(sensitive_keys=keys)
    if any(is_readable_secret(variable, keys) for variable in workspace.spec.variables):
        document, secrets = stored_form(workspace.spec, workspace.variables, workspace.variables, keys)
        workspace.save_fields(document=document, secrets=secrets)
        enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)


def audited_subjects(workspace: Workspace) -> list[str]:
    """Those whose changes in the audit log can hold the workspace's values."""
    return [subject_of("workspace", workspace.name), *(subject_of("set", item.name) for _, item in sets_of(workspace))]


def _is_for(entry: dict[str, object], keys: list[str]) -> bool:
    return input_key(str(entry["key"]), is_environment=bool(entry["environmentVariable"])) in keys


def _shown_as_variables(workspace: Workspace, secrets: set[str]) -> set[str]:
    recent = workspace.runs.exclude(provenance=None).order_by("-number").only("workspace", "provenance")
    entries = (entry for run in recent[:RECENT_RUNS] for entry in variables_of(run).values())
    shown = {origin["value"] for entry in entries for origin in (entry, *entry["overridden"])}
    return {secret for secret in secrets if secret[:SHOWN_CHARACTERS] in shown}
