"""The worker's part: it runs `opa` outside any lock, then stores the verdicts and lets the run go on."""

import time
from functools import partial
from uuid import UUID

from django.db import transaction

from terrace.core.queue import Task, enqueue_on_commit
from terrace.policies.models import PolicySet, selecting
from terrace.policies.results import Result, strictest
from terrace.runs.artifacts.json_plans import drop_needless_json_plans
from terrace.runs.follow_up import follow_up
from terrace.runs.gates.policies import PolicyStatus, basis_of
from terrace.runs.models import SEALED, PolicyWait, Run, Verdict
from terrace.runs.passage import pass_gates
from terrace.runs.policy.subjects import JudgedRun
from terrace.runs.policy.turns import take_turns
from terrace.runs.transitions import is_audited
from terrace.tenants.models import Tenant

# After this long, the next set waits for the tenant's next turn.
TURN_SECONDS = 1


def judge_plans(tenant_id: str) -> None:
    take_turns(tenant_id, "runs", partial(_judge_next, tenant_id))


def resync_policies() -> None:
    """Finds the waiting plans whose sets have changed, and those whose task was lost."""
    waiting = Run.objects.unfinished().filter(applier_id=None).exclude(plan_digest="")
    if not PolicySet.objects.exists():
        waiting = waiting.exclude(policy_basis="")
    for tenant in Tenant.objects.filter(pk__in=waiting.values("workspace__tenant")).only("name"):
        sets, runs = PolicySet.objects.of_tenant(tenant), waiting.filter(workspace__tenant=tenant)
        if all("*" in found.workspace_globs for found in sets):
            # All its plans have the same basis, so the database can compare them.
            runs = runs.exclude(policy_basis=basis_of(sets))
        names = ("workspace__name", "workspace__namespace", "workspace__tenant__name")
        for run in runs.select_related("workspace__tenant").only("policy_basis", *names):
            if run.policy_basis != basis_of(selecting(sets, run.workspace)):
                _store(run.pk, {})
    unjudged = Run.objects.filter(policy_wait=PolicyWait.VERDICT)
    for tenant_id in set(unjudged.values_list("workspace__tenant", flat=True)):
        enqueue_on_commit(Task.JUDGE_PLANS, tenant_id)


def _judge_next(tenant_id: str) -> bool:
    due = Run.objects.filter(workspace__tenant__pk=tenant_id, policy_wait=PolicyWait.VERDICT)
    if not (run := due.select_related("workspace__tenant").defer(*SEALED).order_by("status_changed_at").first()):
        return False
    judged, results, deadline = JudgedRun(run), dict[PolicySet, list[Result]](), time.monotonic() + TURN_SECONDS
    # Read again, with their files, so that each hash is that of the files that are judged by.
    for policy_set in PolicySet.objects.filter(pk__in=[found.pk for found in PolicyStatus(run).unjudged]).iterator(10):
        results[policy_set] = judged.results(policy_set.spec, policy_set.queries)
        if time.monotonic() > deadline:
            break
    _store(run.pk, results)
    return True


@transaction.atomic
def _store(run_id: UUID, results: dict[PolicySet, list[Result]]) -> None:
    run = Run.objects.lock(run_id)
    if run.apply_started or (run.is_final and not run.policy_wait):
        return
    wanted = {(found.id, found.sha256) for found in PolicyStatus(run).unjudged}
    for policy_set in results:
        if (policy_set.id, policy_set.sha256) in wanted:
            _record(run, policy_set, results[policy_set])
    if run.is_final:
        PolicyStatus(run).note()
        run.note_change("policy_wait", "policy_basis")
        drop_needless_json_plans(run.workspace)
    else:
        pass_gates(run)
        follow_up(run)


def _record(run: Run, policy_set: PolicySet, results: list[Result]) -> None:
    run.verdicts.filter(set_id=policy_set.id).delete()
    verdict = Verdict.objects.create(
        run=run,
        set_id=policy_set.id,
        set_name=policy_set.name,
        set_sha256=policy_set.sha256,
        is_platform=policy_set.tenant_id is None,
        results=[result.as_json() for result in results],
        effect=strictest(results),
    )
    if is_audited(run):
        outcomes = {result.result for result in results}
        run.audit(
            None,
            "run.judge",
            planDigest=run.plan_digest,
            set=verdict.set_name,
            platform=verdict.is_platform,
            sha256=verdict.set_sha256,
            result=next(outcome for outcome in ("error", "deny", "warn", "pass") if outcome in outcomes),
            effect=verdict.effect,
        )
