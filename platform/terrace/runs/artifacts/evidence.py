"""What an auditor needs to know of a run. It is frozen at the moment that the apply begins."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from terrace.accounts.models import User
from terrace.blobs.models import Blob
from terrace.core.content import Content, blocks_of, json_object, mapped
from terrace.core.schema import Reply
from terrace.runs.api.schemas import ApprovalStanding, RuleInfo, Trigger, VoteInfo
from terrace.runs.artifacts.plans import ModuleVersion, Plan, PlanFacts, ProviderVersion, StoredPlan, read_plan
from terrace.runs.artifacts.provenance import variables_of
from terrace.runs.gates.approvals import ApprovalStatus
from terrace.runs.models import Evidence, Run
from terrace.runs.policy.results import PolicyResult, policy_results
from terrace.tenants.models import Tenant
from terrace.workspaces.pod_policy import account_of
from terrace.workspaces.status import Summary

SCRIPT_FIELDS = ("inline", "path", "url", "sha256", "configMap")


class ScriptInfo(Reply):
    tasks: list[str]
    image: str
    """Empty for the runner's own."""
    script: dict[str, str]
    """Its text as `inline`; or its `path`, `url` or `configMap`, with any `sha256`."""
    sha256: str = ""
    """Of its text, as it was fetched for the plan. Empty if the run does not come to it."""


class RunOutcome(Reply):
    status: str
    message: str
    finished_at: datetime | None


class RunEvidence(Reply):
    id: UUID
    tenant: str
    workspace: str
    number: int
    frozen_at: datetime | None
    """When the apply began. Null for a run that has not applied."""
    queued_at: datetime
    trigger: Trigger
    message: str
    destroy: bool
    targets: list[str]
    replace: list[str]
    source: dict[str, Any]
    engine: str
    engine_version: str
    image: str
    """Empty without a cluster."""
    service_account: str
    scripts: list[ScriptInfo]
    providers: list[ProviderVersion] = []
    modules: list[ModuleVersion] = []
    variables: dict[str, Any]
    """As at `variables/`."""
    plan_digest: str
    summary: Summary | None
    plan: Plan | None
    policies: list[PolicyResult] = []
    approval: ApprovalStanding
    outcome: RunOutcome | None = None
    """The one part that is added after the freeze."""


@dataclass(frozen=True)
class Dossier:
    """The evidence, with its plan apart, since that can be large."""

    facts: RunEvidence
    plan: StoredPlan | None

    def text(self) -> Content:
        fields = self.facts.model_dump(mode="json", by_alias=True)
        pieces: dict[str, Iterable[bytes | memoryview]] = {
            name: [json.dumps(it).encode()] for name, it in fields.items()
        }
        return mapped(json_object(pieces | ({"plan": self.plan.text()} if self.plan else {})))


def standing_of(approval_status: ApprovalStatus) -> ApprovalStanding:
    votes = [
        VoteInfo(
            user=vote.approval.user.username,
            at=vote.approval.at,
            comment=vote.approval.comment,
            void_because=vote.void_because or "",
        )
        for vote in approval_status.votes
    ]
    return ApprovalStanding(
        rule=RuleInfo.model_validate(approval_status.rule),
        required=approval_status.need.people,
        because=approval_status.need.because,
        authors=approval_status.authors,
        approvals=votes,
    )


def freeze_evidence(run: Run, approval_status: ApprovalStatus) -> None:
    evidence = _gather(run, standing_of(approval_status), timezone.now())
    blob = Blob.store_blocks(blocks_of(evidence.text()))
    Evidence.objects.create(
        run_id=run.id, tenant_id=run.workspace.tenant_id, document=blob, approval=evidence.facts.approval.as_json()
    )


def approval_of(run: Run) -> ApprovalStanding:
    """Once the apply has begun, today's rule and roles say nothing about a run."""
    if not run.apply_started:
        return standing_of(ApprovalStatus(run))
    return ApprovalStanding.model_validate(Evidence.objects.values_list("approval", flat=True).get(run_id=run.id))


def note_outcome(run: Run) -> None:
    if run.apply_started:
        Evidence.objects.filter(run_id=run.id).update(outcome=_outcome(run).as_json())


def read_evidence(user: User, run_id: UUID) -> Dossier:
    if stored := _visible_to(user).filter(run_id=run_id).select_related("document").first():
        return frozen_evidence(stored)
    run = Run.objects.find(user, run_id)
    evidence = _gather(run, approval_of(run), None)
    evidence.facts.outcome = _outcome(run) if run.is_final else None
    return evidence


def frozen_evidence(stored: Evidence) -> Dossier:
    fields = msgspec.json.decode(stored.document.mapped(), type=dict[str, msgspec.Raw])
    plan = fields.pop("plan")
    facts = {name: json.loads(bytes(value)) for name, value in fields.items()}
    frozen = RunEvidence.model_validate({**facts, "plan": None, "outcome": stored.outcome})
    return Dossier(frozen, None if plan == msgspec.Raw(b"null") else StoredPlan(plan))


def with_evidence(user: User, run_ids: set[str]) -> set[str]:
    """Those of the runs for which `read_evidence` has an answer."""
    frozen = _visible_to(user).filter(run_id__in=run_ids).values_list("run_id", flat=True)
    present = Run.objects.visible_to(user).filter(pk__in=run_ids).values_list("pk", flat=True)
    return {str(run_id) for run_id in (*frozen, *present)}


def _visible_to(user: User) -> QuerySet[Evidence]:
    """After its tenant is deleted, evidence is for platform administrators only."""
    if user.is_superuser:
        return Evidence.objects.all()
    return Evidence.objects.filter(tenant_id__in=Tenant.objects.visible_to(user).values("pk"))


def scripts_of(run: Run) -> list[ScriptInfo]:
    hashes = PlanFacts.of(run).scripts
    return [
        ScriptInfo(
            tasks=task["for"],
            image=task["image"] or "",
            script={field: task["script"][field] for field in SCRIPT_FIELDS if task["script"].get(field)},
            sha256=hashes.get(str(position), ""),
        )
        for position, task in enumerate(run.inputs.get("tasks", []))
        if task["script"]
    ]


def _gather(run: Run, approval: ApprovalStanding, frozen_at: datetime | None) -> Dossier:
    plan_facts = PlanFacts.of(run)
    facts = RunEvidence(
        id=run.id,
        tenant=run.workspace.tenant.name,
        workspace=run.workspace.name,
        number=run.number,
        frozen_at=frozen_at,
        queued_at=run.created_at,
        trigger=Trigger(kind=run.trigger, actor=run.actor, commit=run.commit),
        message=run.message,
        destroy=run.destroy,
        targets=run.targets,
        replace=run.replace,
        source=run.inputs["source"],
        engine=run.engine,
        engine_version=run.engine_version,
        image=run.pod.get("image", settings.RUNNER_IMAGE) if settings.IN_CLUSTER_MODE else "",
        service_account=account_of(run.pod) if settings.IN_CLUSTER_MODE else "",
        scripts=scripts_of(run),
        providers=plan_facts.providers,
        modules=plan_facts.modules,
        variables=variables_of(run),
        plan_digest=run.plan_digest,
        summary=run.summary,
        plan=None,
        policies=policy_results(run),
        approval=approval,
    )
    return Dossier(facts, read_plan(run) if run.changes_id else None)


def _outcome(run: Run) -> RunOutcome:
    return RunOutcome(status=run.status, message=run.status_message, finished_at=run.finished_at)
