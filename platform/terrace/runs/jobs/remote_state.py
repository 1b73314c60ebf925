"""Gives `terraform_remote_state` the outputs of another workspace, and keeps track of who reads whom."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from pydantic import Field

from terrace.core import exact_json
from terrace.core.errors import Conflict, NotFound, Refusal
from terrace.core.names import QUALIFIED_WORKSPACE, TENANT
from terrace.core.schema import Schema
from terrace.runs.artifacts.last_applied import applied_runs
from terrace.runs.models import IS_COMPLETE, Kind, Run, Runner
from terrace.runs.scheduling.upstream_outputs import NOT_SHARED, UpstreamOutputs
from terrace.runs.secrets.exposure import note_secrets
from terrace.tenants.models import Tenant
from terrace.workspaces.graph import Graph, cycle_in_words, leading_back
from terrace.workspaces.models import Dependency, Share
from terrace_hcl.text import load_exact
from terrace_masking.redactor import KEYWORDS
from terrace_masking.spellings import pieces_of
from terrace_masking.values import parts_of, text_of
from terrace_protocol.hcp_names import is_called, local_name

# Differs from every real digest, so the upstream's first outputs plan the reader again.
NOTHING_SEEN = "none"
# In a run's inputs: the names of the outputs that it read from each workspace of another tenant.
SHARED_READS = "sharedReads"


class OutputsRequest(Schema):
    tenant: str = Field(max_length=400)
    workspace: str = Field(max_length=400)


@dataclass(frozen=True)
class Reading:
    outputs: dict[str, dict[str, Any]]
    warning: str = ""
    refusal: Refusal | None = None


def read_remote_state(runner: Runner, asked: OutputsRequest) -> dict[str, Any]:
    """Like a `dependencyRef`, it gets sensitive outputs too. The run then counts them among its secrets."""
    with transaction.atomic():
        tenant = Tenant.objects.lock(runner.run.workspace.tenant_id)
        runner = Runner.lock(runner.run_id, runner.pk)
        run = runner.run
        if runner.ended_at or run.is_path_check:
            raise Conflict("This runner has no plan or apply to read outputs for.")
        reading = (_read_own if local_name(asked.tenant) == tenant.name else _read_shared)(run, asked)
        secrets = _take_secrets(run, reading.outputs)
    # After the commit, so that the link stays.
    if reading.refusal:
        raise reading.refusal
    state = {"version": 4, "serial": 1, "lineage": "outputs", "outputs": reading.outputs, "resources": []}
    return {"state": exact_json.dumps(state), "secrets": secrets, "warning": reading.warning}


def drop_unread_links(run: Run) -> None:
    """Call once its plan is made. Only a whole plan reads all that the code reads."""
    if run.kind == Kind.APPLY and not (run.is_partial or run.destroy):
        run.workspace.dependencies.filter(is_read=True, last_read_in__lt=run.number).delete()


def _read_own(run: Run, asked: OutputsRequest) -> Reading:
    workspace, tenant, name = run.workspace, run.workspace.tenant, local_name(asked.workspace)
    found = tenant.workspaces.filter(name=name, deleted_at=None).defer("secrets").first()
    if not (found and is_called(asked.workspace, name, found.document.get("workspace", ""))):
        raise NotFound(f"The tenant {tenant.name} has no workspace {asked.workspace}.")
    upstream, warning = UpstreamOutputs.of(tenant.id, name), ""
    if _makes_links(run) and not _renew_link(run, name):
        if Graph(tenant.id).closes_cycle(workspace.name, name) or leading_back(workspace, [name]):
            warning = f"Reading {name} closes a cycle, so a change to its outputs will not plan this workspace again."
        else:
            _add_link(run, name, upstream)
    if upstream is None:
        return Reading({}, refusal=Conflict(f"The workspace {name} has no state yet. Apply it first."))
    return Reading(upstream.outputs, warning)


def _read_shared(run: Run, asked: OutputsRequest) -> Reading:
    """The link is made even if nothing is shared, so that a later share plans the reader again."""
    workspace, tenant, name = run.workspace, local_name(asked.tenant), local_name(asked.workspace)
    address = f"{tenant}/{name}"
    unshared = NotFound(f"The workspace {tenant}/{asked.workspace} {NOT_SHARED}, or has no outputs for it yet.")
    if not (TENANT.holds(tenant) and QUALIFIED_WORKSPACE.holds(name)):
        raise unshared
    upstream = UpstreamOutputs.of(workspace.tenant_id, address)
    if _makes_links(run):
        if leading_back(workspace, [address]):
            workspace.dependencies.filter(upstream=address, is_read=True).delete()
            if not run.destroy:
                return Reading({}, refusal=Conflict(f"Reading these outputs {cycle_in_words(address)}."))
        elif not _renew_link(run, address):
            _add_link(run, address, upstream)
    share = Share.objects.offered_to(workspace.tenant_id).at(address)
    spelled = share.values_list("workspace__document__workspace", flat=True).first()
    if not (upstream and upstream.outputs and is_called(asked.workspace, name, str(spelled or ""))):
        return Reading({}, refusal=unshared)
    return Reading(upstream.outputs, _note_lost_outputs(run, address, upstream.outputs.keys()))


def _note_lost_outputs(run: Run, address: str, names: Set[str]) -> str:
    """Code can fall back on a default for an output that is gone, and then destroy what it had made from it.

    So a plan that gets fewer outputs than the last applies did waits for a person. Returns the warning for the log.
    """
    applies = applied_runs(run.workspace).values_list("inputs", flat=True)
    earlier = filter(None, [applies.first(), applies.filter(IS_COMPLETE).first()])
    lost = {name for inputs in earlier for name in inputs.get(SHARED_READS, {}).get(address, [])} - names
    reads = run.inputs.setdefault(SHARED_READS, {})
    # A repeated run starts with its predecessor's. An apply can only add to what its plan read.
    reads[address] = sorted({*names, *([] if run.awaits_plan else reads.get(address, []))})
    loss = f"{address} no longer shares {', '.join(sorted(lost))}, which this code may use"
    if lost and run.awaits_plan and not run.plan_only:
        run.review_reason, run.reviewed_commit = loss, ""
    run.save(update_fields=["inputs", "review_reason", "reviewed_commit"])
    return f"{loss}." if lost else ""


def _makes_links(run: Run) -> bool:
    return not (run.plan_only or run.deleting)


def _renew_link(run: Run, name: str) -> bool:
    """False if there is none. It is not marked seen: the run may have read the outputs twice."""
    return bool(run.workspace.dependencies.filter(upstream=name, is_read=True).update(last_read_in=run.number))


def _add_link(run: Run, name: str, upstream: UpstreamOutputs | None) -> None:
    link = Dependency.objects.create(
        workspace=run.workspace, upstream=name, is_read=True, last_read_in=run.number, seen_digest=NOTHING_SEEN
    )
    if upstream:
        upstream.mark_seen(link)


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
