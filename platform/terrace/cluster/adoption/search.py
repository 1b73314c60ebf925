"""Looks for the state that another operator left in a Secret. It only ever reads that Secret."""

import re
from contextlib import suppress

from terrace.cluster import manifests
from terrace.cluster.adoption import old_operators
from terrace.cluster.adoption.state_secrets import mark_of, read_state
from terrace.cluster.client import SECRETS, ClusterError, Object
from terrace.cluster.namespaces.access import NamespaceMissing, Right, bind
from terrace.core.names import NAMESPACE
from terrace.state.kubernetes_backend import Backend, Elsewhere, StateSecret
from terrace.state_ops.adoption import (
    NotYet,
    adopt,
    check_free,
    has_own_state,
    note,
    note_secret,
    secret_of,
)
from terrace.tenants.models import Tenant
from terrace.workspaces.inputs import inputs_of
from terrace.workspaces.models import Adoption, Workspace

WAY_OUT = "Terrace looks again by itself; or an admin can upload the state."


def look_for_state(workspace: Workspace) -> None:
    if has_own_state(workspace):
        return note(workspace, Adoption.NOTHING)
    try:
        secret = secret_of(workspace)
    except Elsewhere as cause:
        return note(workspace, Adoption.OWN_BACKEND, f"Runs use the kubernetes backend as it is, because {cause}.")
    if secret is None:
        return note(workspace, Adoption.NOTHING)
    try:
        _look(workspace, secret)
    except NotYet as cause:
        note(workspace, Adoption.WAITING, f"The state in the Secret {secret} cannot be adopted yet. {cause} {WAY_OUT}")
    except ClusterError as error:
        reason = f"Terrace cannot tell whether the Secret {secret} holds a state to adopt: {str(error).rstrip('.')}."
        note(workspace, Adoption.WAITING, f"{reason} {WAY_OUT}")


def notice_writes(workspace_id: str) -> None:
    """Reads the Secret that it adopted, which an old operator may still be writing."""
    workspace = Workspace.objects.defer("secrets").get(pk=workspace_id)
    if known := workspace.adoption_report.get("mark"):
        namespace, _, name = str(workspace.adopted_secret).partition("/")
        live = SECRETS.get(namespace, name)
        if (mark := mark_of(live) if live else None) != known:
            note_secret(workspace, mark)


def _look(workspace: Workspace, secret: StateSecret) -> None:
    first = _first_part(workspace.tenant, secret)
    has_run = workspace.has_run_elsewhere
    if first or has_run:
        # In a resource's first run, the Secret may be yet to come.
        for namespace in sorted({workspace.namespace, secret.namespace}):
            bind(Right.RUNS, namespace, workspace.tenant_id)
            old_operators.check_idle(namespace, {workspace.bare_name, secret.suffix})
    # The engine of any run, even a plan-only or failed one, makes its backend's Secret with an empty state.
    state = read_state(secret, first) if first and workspace.runs.exclude(started_at=None).exists() else None
    is_left_by_init = state is not None and not (state[1].resources or state[1].outputs)
    if first and not is_left_by_init:
        check_free(workspace, secret)
        data, document = state or read_state(secret, first)
        if mark_of(SECRETS.get(secret.namespace, secret.name) or first) != mark_of(first):
            raise NotYet("It changed while it was read. Stop whatever writes it.")
        adopt(workspace, secret, data, document, mark_of(first))
    elif has_run and Backend.of(inputs_of(workspace)).type != "kubernetes":
        remedy = "If its state is in another namespace, copy the Secret here before anyone approves a plan."
        lack = f"the Secret {secret} holds an empty state" if first else f"there is no Secret {secret}"
        note(workspace, Adoption.NOT_FOUND, f"It has run before, but {lack}. {remedy} {WAY_OUT}")
    else:
        note(workspace, Adoption.NOTHING)


def _first_part(tenant: Tenant, secret: StateSecret) -> Object | None:
    # Also keeps a suffix from reaching into the address of another object.
    if len(secret.name) > 253 or not all(re.fullmatch(NAMESPACE.pattern, label) for label in secret.name.split(".")):
        return None
    try:
        found = _get(tenant, secret)
    except NamespaceMissing:
        return None
    # An output Secret of that name is no state.
    return None if found and manifests.is_copy(found) else found


def _get(tenant: Tenant, secret: StateSecret) -> Object | None:
    """One read, in a namespace that is set up."""
    if tenant.problem == "":
        with suppress(ClusterError):
            return SECRETS.get(secret.namespace, secret.name)
    bind(Right.OUTPUTS, secret.namespace, tenant.id)
    return SECRETS.get(secret.namespace, secret.name)
