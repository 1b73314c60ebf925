"""What a run's own page tells its reviewer beside the changes, for a page that shows many runs at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from uuid import UUID

from django.db.models import Prefetch

from terrace.accounts.models import User
from terrace.runs.models import Approval, Comment, Run, Verdict
from terrace.runs.public import (
    diagnostics_of,
    needs_fresh_runner,
    results_of,
    stated_reason,
    variables_of,
)
from terrace.ui.policies.verdicts import NOUNS
from terrace.ui.runs.run_context import later_scripts, replaces_apply
from terrace.vcs.merged_runs import comparison_of
from terrace.vcs.models import MergedRun
from terrace.workspaces.models import Dependency, Workspace
from terrace.workspaces.status import DriftResult, drift_of

SHOWN_MESSAGES = 10
SHOWN_COMMENTS = 3
DRIFT: dict[str, str] = {
    DriftResult.DRIFTED: "The workspace has drifted, so this apply may undo a change made outside",
    DriftResult.UNHEALTHY: "The last drift check found a failed check",
    DriftResult.FAILED: "The last drift check failed",
}


class Caution(NamedTuple):
    # A class of base.css, or empty for what is only worth knowing.
    tone: str
    title: str
    detail: str = ""


def runs_to_review(user: User, ids: Iterable[UUID]) -> list[Run]:
    """With all that `cautions_of` reads, so that it makes no query."""
    runs = Run.objects.visible_to(user).filter(pk__in=ids).defer(None)
    runs = runs.defer("reported_secrets", "leftovers", "workspace__secrets").prefetch_related(
        "uploads",
        Prefetch("approvals", Approval.objects.select_related("user")),
        Prefetch("verdicts", Verdict.objects.select_related("overridden_by")),
        Prefetch("merges", MergedRun.objects.select_related("pull").order_by("pull__number")),
        Prefetch("comments", Comment.objects.order_by("-pk")[: SHOWN_COMMENTS + 1], to_attr="latest_comments"),
    )
    return list(runs.order_by("workspace__name"))


def cautions_of(run: Run) -> list[Caution]:
    kinds = (_policies, _review, _scripts, _scope, _merges, _engine, _words)
    return list(dict.fromkeys(caution for kind in kinds for caution in kind(run)))


def downstream_cautions(runs: list[Run]) -> dict[UUID, list[Caution]]:
    """For one tenant's plans that change outputs. Only a run's own page works out exactly who gets them."""
    links = Dependency.objects.filter(
        workspace__tenant=runs[0].workspace.tenant_id,
        workspace__deleted_at=None,
        upstream__in=[run.workspace.name for run in runs],
    )
    depended_on = set(links.values_list("upstream", flat=True))

    def of(workspace: Workspace) -> list[Caution]:
        ways = {
            "Other workspaces depend on its outputs": workspace.name in depended_on,
            "It shares outputs with other tenants": workspace.spec.share_outputs,
            "Its outputs can restart workloads": any(target.restart_consumers for target in workspace.output_targets),
        }
        return [Caution("wait", way, "The run's page says who gets the changed ones.") for way in ways if ways[way]]

    return {run.pk: of(run.workspace) for run in runs}


def _policies(run: Run) -> Iterator[Caution]:
    for result in results_of(run.verdicts.all() if run.policy_basis else []):
        if result.result == "pass":
            continue
        tone = "bad" if result.objects else "wait"
        title = f"Policy {NOUNS[result.result]} by {result.set} ({result.enforcement})"
        yield from (Caution(tone, title, message) for message in result.messages[:SHOWN_MESSAGES] or [""])
        if more := len(result.messages[SHOWN_MESSAGES:]):
            yield Caution(tone, title, f"{more} more in the run's evidence.")
        if result.overridden_by:
            yield Caution("wait", f"{result.overridden_by} overrode {result.set}", result.override_reason or "")


def _review(run: Run) -> Iterator[Caution]:
    if reason := stated_reason(run):
        yield Caution("wait", f"It waits because {reason}")
    if (drift := drift_of(run.workspace)) and drift.result in DRIFT:
        yield Caution("wait", DRIFT[drift.result], drift.message)


def _scripts(run: Run) -> Iterator[Caution]:
    if replaces_apply(run):
        yield Caution("bad", "A script replaces the apply", "It may do something other than this plan.")
    for script in later_scripts(run):
        detail = script.sha256 and f"Its SHA-256 is {script.sha256}. The run's evidence has the script."
        yield Caution("wait", f"Approving also runs the {', '.join(script.tasks)} script", detail)
    if needs_fresh_runner(run):
        yield Caution("", "The apply gets credentials that the plan did not")


def _scope(run: Run) -> Iterator[Caution]:
    if run.deleting:
        yield Caution("bad", "The workspace is being deleted", "It goes when this plan has been applied.")
    elif run.destroy:
        yield Caution("bad", "This is a destroy run")
    if run.targets or run.is_partial:
        limit = ", ".join(run.targets) or ("a refresh" if run.refresh_only else "the engine's own options")
        yield Caution("wait", "Other changes may be left out", f"The plan is limited to {limit}.")
    if run.variable_keys:
        yield Caution("wait", "With variables for this run alone", ", ".join(run.variable_keys))
    if changed := [key for key, item in variables_of(run).items() if item["change"]]:
        yield Caution("", "Variables that differ from the last apply", ", ".join(changed))


def _merges(run: Run) -> Iterator[Caution]:
    for link in run.merges.all():
        comparison, pull = comparison_of(link), f"pull request {link.pull.number}"
        if not link.reviewed_id:
            yield Caution("wait", f"No plan of {pull} was reviewed")
        elif link.is_stale:
            yield Caution("wait", f"The reviewed plan of {pull} was of an earlier commit")
        if comparison and comparison.result == "different":
            yield Caution("bad", f"The plan differs from the one that was reviewed in {pull}")
        elif comparison and comparison.result == "same_where_visible":
            yield Caution("", f"Sensitive values were not compared with the reviewed plan of {pull}")


def _engine(run: Run) -> Iterator[Caution]:
    for item in diagnostics_of(run):
        detail = f"With {item.address}: {item.detail}" if item.address else item.detail
        yield Caution("wait", f"{item.severity.capitalize()}: {item.summary}", detail)


def _words(run: Run) -> Iterator[Caution]:
    if run.message:
        yield Caution("", "Queued with a note", run.message)
    comments: list[Comment] = vars(run)["latest_comments"]
    for comment in comments[:SHOWN_COMMENTS]:
        yield Caution("wait", f"{comment.author} commented", comment.text)
    if comments[SHOWN_COMMENTS:]:
        yield Caution("wait", "The run has earlier comments")
