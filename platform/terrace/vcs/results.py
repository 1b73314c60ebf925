"""A plan's result in a line, for its status and its row. No word of it comes from the plan's code."""

from django.conf import settings

from terrace.runs.models import Run, Status
from terrace.runs.public import PlanIndex, policy_results
from terrace.vcs.merged_runs import comparison_of
from terrace.vcs.models import MergedRun, PullPlan, Verdict
from terrace_protocol.summary import counts_in_words

# The strictest first.
DENIALS = {
    "mandatory": "Denied by a policy",
    "overridable": "Denied by a policy, so the apply needs an override",
    "review": "Denied by a policy, so the apply needs an approval",
    "advisory": "An advisory policy objects",
}


def link_to(run: Run) -> str:
    return f"{settings.PUBLIC_URL}/runs/{run.pk}/"


def link_of(plan: PullPlan) -> str:
    if plan.run and not plan.run.is_path_check:
        return link_to(plan.run)
    return f"{settings.PUBLIC_URL}/tenants/{plan.workspace.tenant.name}/workspaces/{plan.workspace.name}/"


def shown_run(plan: PullPlan) -> Run | None:
    """The run whose plan is the result, if there is one."""
    return plan.run if plan.shown in (Verdict.PLANNED, Verdict.DENIED) and plan.run and plan.run.changes_id else None


def counts_of(run: Run) -> str:
    if any((run.summary or {}).values()):
        return counts_in_words(run.summary or {})
    index = PlanIndex(run)
    return "No resource is added, changed or destroyed" if index.size or index.outputs() else "No changes"


def denial_of(run: Run) -> str:
    effects = set(run.verdicts.values_list("effect", flat=True)) if run.policy_basis else set()
    return next((words for effect, words in DENIALS.items() if effect in effects), "")


def policies_of(run: Run) -> str:
    if denial := denial_of(run):
        return denial
    outcomes = {result.result for result in policy_results(run)}
    return "Passed, with warnings" if "warn" in outcomes else "Passed" if outcomes else ""


def status_of(plan: PullPlan) -> str:
    """A status is plain text, so it can hold names that a row of the comment could not."""
    if run := shown_run(plan):
        return ". ".join(filter(None, [denial_of(run), counts_of(run)]))
    return f"{plan.shown.label} in {', '.join(plan.conflicts)}" if plan.shown == Verdict.CONFLICT else plan.shown.label


def outcome_of(run: Run) -> str:
    """Of a run after the merge."""
    if run.status == Status.APPLIED:
        return f"Applied{' in part' * run.is_partial}: {counts_in_words(run.summary or {}, applied=True)}"
    words = Status(run.status).label
    if run.status == Status.NEEDS_APPROVAL:
        words = f"[Waiting for {'an override' if run.needs_override else 'approval'}]({link_to(run)})"
    elif run.status == Status.FAILED and denial_of(run) == DENIALS["mandatory"]:
        words = DENIALS["mandatory"]
    return f"{words}: {counts_of(run)}" if run.changes_id and run.status != Status.NO_CHANGES else words


def likeness_of(link: MergedRun) -> str:
    """How the plan of a run after the merge compares with the reviewed one."""
    if not link.reviewed_id:
        return "No plan was reviewed"
    if not (comparison := comparison_of(link)):
        return ""
    words = {
        "same": "The same changes",
        "same_where_visible": "No visible difference. Sensitive values were not compared",
        "different": f"**Differs in {comparison.count:,} change{'s' * (comparison.count > 1)}**",
    }[comparison.result]
    if others := link.run.merges.count() - 1:
        words += f". The run also has {others} other pull request{'s' * (others > 1)}"
    return words + ". The reviewed plan was of an earlier commit" * link.is_stale
