"""Takes a recorded plan as far through the gates as it can go. Callers hold the workspace's lock."""

from terrace.core.queue import Task, enqueue_on_commit
from terrace.runs.artifacts.plans import PlanFacts
from terrace.runs.follow_up import end_refused
from terrace.runs.gates import Refuse, Wait, first_obstacle, policy_gate, waiting_message
from terrace.runs.gates.policies import JUDGING, PolicyStatus, objection_in_words
from terrace.runs.models import PolicyWait, Run, Status
from terrace.runs.transitions import await_approval, end_failed, end_planned, keep_waiting, save, start_applying


def pass_gates(run: Run) -> None:
    """At the end of the plan, and again whenever its verdicts or the sets in force change."""
    policies = PolicyStatus(run)
    policies.note()
    if run.policy_wait == PolicyWait.VERDICT:
        enqueue_on_commit(Task.JUDGE_PLANS, run.workspace.tenant_id)
        save(run, JUDGING)
    elif run.plan_only:
        _end_plan_only(run, policies)
    elif run.status == Status.PLANNING:
        _leave_planning(run)
    elif isinstance(obstacle := policy_gate(run), Refuse):
        end_refused(run, obstacle)
    elif run.status == Status.NEEDS_APPROVAL:
        keep_waiting(run, waiting_message(run))
    elif obstacle:
        end_failed(run, f"Nothing was applied. {obstacle.message}")
    else:
        save(run, "The policies pass the plan, so its apply goes on.")


def _end_plan_only(run: Run, policies: PolicyStatus) -> None:
    if denying := policies.with_effect("mandatory"):
        end_failed(run, objection_in_words(denying))
        return
    message = "The plan is for reading only." if PlanFacts.of(run).has_changes else "Nothing would change."
    if objecting := policies.with_effect("overridable"):
        message += f" {objection_in_words(objecting)} Its apply would need an override."
    elif objecting := policies.with_effect("review"):
        message += f" {objection_in_words(objecting)} Its apply would need an approval."
    end_planned(run, message)


def _leave_planning(run: Run) -> None:
    match first_obstacle(run):
        case Refuse() as refusal:
            end_refused(run, refusal)
        case Wait(message=message):
            await_approval(run, message)
        case None:
            start_applying(run, "The tenant applies this plan unattended.")
            # The runner may have left while the plan was judged.
            if run.policy_basis and not run.runners.filter(ended_at=None).exists():
                enqueue_on_commit(Task.DISPATCH_RUNS, run.workspace.tenant_id)
