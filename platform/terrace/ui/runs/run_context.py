"""What the run page shows. Whatever warns a reviewer also belongs in `cautions.py`, for the page of a group."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from terrace.accounts.models import User
from terrace.drift.api import standing_of as standing_of_drift
from terrace.runs.models import Kind, Run, RunnerStatus, Status
from terrace.runs.public import (
    PART_SIZE,
    ApprovalStatus,
    PlanIndex,
    PolicyResult,
    ScriptInfo,
    Step,
    approval_of,
    diagnostics_of,
    downstream_of,
    leftovers_of,
    needs_fresh_runner,
    obstacle_to_approval,
    progress_of,
    returns_to_terrace,
    scripts_of,
    stale_gate,
    standing_of,
    steps_of,
    unconfirmed_change,
    upload_of,
    variables_of,
)
from terrace.tenants.models import Role
from terrace.ui.common.pages import is_htmx, paged, query
from terrace.ui.policies.verdicts import marks_of, policy_context
from terrace.ui.tenants.members import approval_in_words
from terrace.vcs.merged_runs import merged_into
from terrace_protocol.tasks import matches, scripts_for

SHOWN_COMMENTS = 200
SHOWN_AT_WORK = 3


@dataclass(frozen=True)
class Stop:
    """A step of the timeline, and the id of its section in the log."""

    step: Step
    section: str


def page_context(request: HttpRequest, user: User, run: Run) -> dict[str, Any]:
    """An open page says with `have` that it needs no second copy of the plan."""
    tenant = run.workspace.tenant
    comments = list(run.comments.order_by("-pk")[: SHOWN_COMMENTS + 1])
    diagnostics = diagnostics_of(run)
    policies = policy_context(user, run)
    context = {
        **policies,
        **changes_context(request, user, run, policies["policy_results"]),
        **_variables(run),
        **_approval(run, user),
        "upload": upload_of(run),
        "merged": merged_into(run),
        "timeline": _timeline(run),
        "errors": [item for item in diagnostics if item.severity == "error"],
        "warnings": [item for item in diagnostics if item.severity == "warning"],
        "comments": comments[:SHOWN_COMMENTS][::-1],
        "has_earlier_comments": len(comments) > SHOWN_COMMENTS,
        "replaces_apply": replaces_apply(run),
        "fresh_apply": bool(run.plan_digest) and not run.is_final and needs_fresh_runner(run),
        "later_scripts": later_scripts(run),
        "can_approve": tenant.allows(user, Role.APPROVER),
        "is_silent": run.runner_status == RunnerStatus.SILENT,
        "has_plan_already": is_htmx(request) and query(request, "have") == "plan",
    }
    # Links change, so they would say nothing true about a run that is over. A drift check changes no output.
    is_ahead = not run.is_final or run.status == Status.PLANNED
    if run.changes_id and is_ahead and run.kind != Kind.DRIFT_CHECK and not context["has_plan_already"]:
        context["downstream"] = downstream_of(run, user)
    if leftovers := leftovers_of(run):
        context["leftovers"] = leftovers
        context["import_blocks"] = "\n".join(filter(None, (item.import_block for item in leftovers.not_in_state)))
        aside = run.workspace.state_versions.filter(run_id=run.id).exclude(set_aside="")
        context["set_aside"] = aside.order_by("-number").values("id", "number", "set_aside").first()
    if run.kind == Kind.DRIFT_CHECK and run.workspace.drift_report.get("runId") == str(run.id):
        context["drift"] = standing_of_drift(run.workspace)
        context["fix_approval"] = approval_in_words(run.workspace)
    if run.status == Status.FAILED:
        context["state_identity_changed"] = bool(unconfirmed_change(run)) and not returns_to_terrace(run)
    if run.status == Status.SUPERSEDED or context["stale"]:
        later = run.workspace.runs.filter(kind=Kind.APPLY, number__gt=run.number)
        context["successor"] = later.order_by("-number").values("id", "number").first()
    if run.status == Status.APPLYING and run.apply_started:
        at_work = run.operations.filter(status="applying").order_by("pk")[:SHOWN_AT_WORK]
        context["at_work"] = [operation.resource["address"] for operation in at_work]
        context["done_count"] = run.operations.filter(status="done").count()
    return context


def changes_context(request: HttpRequest, user: User, run: Run, results: list[PolicyResult]) -> dict[str, Any]:
    can_edit = run.workspace.tenant.allows(user, Role.EDITOR)
    context: dict[str, Any] = {"run": run, "workspace": run.workspace, "can_edit": can_edit}
    if not run.changes_id:
        return context
    index, search = PlanIndex(run), query(request, "q")[:200]
    action = action if (action := query(request, "action")) in index.counts else ""
    listed = paged(request, index.find(action, search), PART_SIZE)
    rows = index.rows(list(listed))
    progress = progress_of(run, rows) if run.apply_started or run.status == Status.APPLYING else [None] * len(rows)
    return context | {
        "plan": index,
        "listed": listed,
        "rows": list(zip(rows, progress, marks_of(rows, results), strict=True)),
        "action": action,
        "search": search,
        "can_target": can_edit and not (run.deleting or run.kind == Kind.DRIFT_CHECK or run.workspace.deleted_at),
    }


def replaces_apply(run: Run) -> bool:
    return not run.plan_only and bool(scripts_for(run.pod.get("tasks", []), ["apply"], deleting=run.deleting))


def later_scripts(run: Run) -> list[ScriptInfo]:
    """Those that an approval would run."""
    later = ["preapply", "apply", "postapply"]
    if run.status != Status.NEEDS_APPROVAL or not scripts_for(run.pod.get("tasks", []), later, deleting=run.deleting):
        return []
    return [script for script in scripts_of(run) if matches(script.tasks, later, deleting=run.deleting)]


def _variables(run: Run) -> dict[str, Any]:
    variables = variables_of(run)
    return {
        "variables": sorted(variables.items(), key=lambda pair: (not pair[1]["missing"], pair[1]["unused"])),
        "missing": [key for key, item in variables.items() if item["missing"]],
        "changed": [key for key, item in variables.items() if item["change"]],
        "unused_count": sum(item["unused"] for item in variables.values()),
    }


def _approval(run: Run, user: User) -> dict[str, Any]:
    approval_status = ApprovalStatus(run)
    if run.status == Status.NEEDS_APPROVAL:
        standing, obstacle, stale = standing_of(approval_status), obstacle_to_approval(run, user), stale_gate(run)
        return {
            "approval": standing,
            "counted": sum(not vote.void_because for vote in standing.approvals),
            "missing_votes": approval_status.missing,
            "who_can": approval_status.who_can(),
            "why_not": obstacle.message if obstacle else "",
            "stale": stale.message if stale else "",
        }
    return {"approval": approval_of(run) if run.apply_started or run.approvals.exists() else None, "stale": ""}


def _timeline(run: Run) -> list[Stop]:
    steps = steps_of(run)
    names = [step.name for step in steps]
    return [Stop(step, f"log-{step.name}-{names[: place + 1].count(step.name)}") for place, step in enumerate(steps)]
