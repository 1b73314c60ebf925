"""Gives `terraform_remote_state` the outputs of another workspace of the tenant, and keeps track of who reads whom."""

from typing import Any

from django.db import transaction
from pydantic import Field

from terrace.core import exact_json
from terrace.core.errors import Conflict, NotFound
from terrace.core.schema import Schema
from terrace.runs.models import Kind, Run, Runner
from terrace.runs.scheduling.upstream_outputs import UpstreamOutputs
from terrace.runs.secrets.exposure import note_secrets
from terrace.tenants.models import Tenant
from terrace.workspaces.graph import Graph
from terrace.workspaces.models import Dependency
from terrace_hcl.text import load_exact
from terrace_masking.redactor import KEYWORDS
from terrace_masking.spellings import pieces_of
from terrace_masking.values import parts_of, text_of
from terrace_protocol.hcp_names import is_called, local_name

# Differs from every real digest, so the upstream's first outputs plan the reader again.
NOTHING_SEEN = "none"


class OutputsRequest(Schema):
    tenant: str = Field(max_length=400)
    workspace: str = Field(max_length=400)


def read_remote_state(runner: Runner, asked: OutputsRequest) -> dict[str, Any]:
    """Like a `dependencyRef`, it gets sensitive outputs too. The run then counts them among its secrets."""
    name = local_name(asked.workspace)
    with transaction.atomic():
        tenant = Tenant.objects.lock(runner.run.workspace.tenant_id)
        runner = Runner.lock(runner.run_id, runner.pk)
        run = runner.run
        if runner.ended_at or run.is_path_check:
            raise Conflict("This runner has no plan or apply to read outputs for.")
        if local_name(asked.tenant) != tenant.name:
            raise NotFound(f"A run reads only the outputs of its own tenant. Set `organization` to {tenant.name}.")
        found = tenant.workspaces.filter(name=name, deleted_at=None).defer("secrets").first()
        if not (found and is_called(asked.workspace, name, found.document.get("workspace", ""))):
            raise NotFound(f"The tenant {tenant.name} has no workspace {asked.workspace}.")
        upstream = UpstreamOutputs.of(tenant.id, name)
        warning = "" if run.plan_only or run.deleting else _link(run, name, upstream)
        secrets = _take_secrets(run, upstream.outputs) if upstream else []
    # After the commit, so that the link stays.
    if upstream is None:
        raise Conflict(f"The workspace {name} has no state yet. Apply it first.")
    state = {"version": 4, "serial": 1, "lineage": "outputs", "outputs": upstream.outputs, "resources": []}
    return {"state": exact_json.dumps(state), "secrets": secrets, "warning": warning}


def drop_unread_links(run: Run) -> None:
    """Call once its plan is made. Only a whole plan reads all that the code reads."""
    if run.kind == Kind.APPLY and not (run.is_partial or run.destroy):
        run.workspace.dependencies.filter(is_read=True, last_read_in__lt=run.number).delete()


def _link(run: Run, name: str, upstream: UpstreamOutputs | None) -> str:
    """Returns a warning if there can be none. An earlier link is not marked seen: the run may have read it twice."""
    workspace = run.workspace
    if workspace.dependencies.filter(upstream=name, is_read=True).update(last_read_in=run.number):
        return ""
    if Graph(workspace.tenant_id).closes_cycle(workspace.name, name):
        return f"Reading {name} closes a cycle, so a change to its outputs will not plan this workspace again."
    link = Dependency.objects.create(
        workspace=workspace, upstream=name, is_read=True, last_read_in=run.number, seen_digest=NOTHING_SEEN
    )
    if upstream:
        upstream.mark_seen(link)
    return ""


def _take_secrets(run: Run, outputs: dict[str, dict[str, Any]]) -> list[str]:
    """The engine does not track them, so every part of one counts."""
    values = load_exact(exact_json.dumps([output["value"] for output in outputs.values() if output["sensitive"]]))
    texts = {text.replace("\x00", "") for text in map(text_of, parts_of(values))}
    secrets = {piece for text in texts for piece in (text, *pieces_of(text))} - KEYWORDS
    if new := secrets - set(run.reported_secrets or []):
        run.reported_secrets = sorted({*new, *(run.reported_secrets or [])})
        run.save(update_fields=["reported_secrets"])
        if run.kind != Kind.SPECULATIVE:
            note_secrets(run.workspace, new)
    return sorted(secrets)
