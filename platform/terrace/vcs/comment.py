"""Lays out what Terrace writes on a pull request, within the size that every service takes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from terrace.runs.models import SEALED_IN_RUN, Run
from terrace.vcs.listings import Listing, listing_of_merged_run, listing_of_plan, size_of
from terrace.vcs.merged_runs import is_affected
from terrace.vcs.models import PullPlan, PullRequest, Verdict
from terrace.vcs.results import counts_of, likeness_of, link_of, link_to, outcome_of, policies_of, shown_run

# In bytes. GitHub takes 65,536 characters, and the others more.
LONGEST = 60_000
# For a section's heading, its totals and what it says of a cut.
RESERVE = 1000
SMALLEST_BLOCK = 2000


@dataclass(frozen=True)
class Row:
    workspace: str
    link: str
    cells: list[str]
    # The run whose counts it shows.
    run: Run | None = None
    needs_attention: bool = False
    listing: Callable[[], Listing] = lambda: Listing([])

    def count(self, kind: str) -> int:
        return int((self.run.summary or {}).get(kind, 0)) if self.run else 0

    @property
    def rank(self) -> tuple[int, bool, bool, str]:
        may_remove = bool(self.run and self.run.may_remove_resources)
        return -self.count("destroy"), not may_remove, not self.needs_attention, self.workspace


def marker_of(pull: PullRequest) -> str:
    return f"<!-- terrace {pull.id} -->"


def is_worth_a_row(plan: PullPlan) -> bool:
    """Most path checks in a monorepo find nothing."""
    return plan.verdict != Verdict.UNAFFECTED and (
        plan.verdict != Verdict.PENDING or not (plan.run and plan.run.is_path_check)
    )


def comment_on(pull: PullRequest, plans: list[PullPlan], detailed: Collection[UUID] = ()) -> str:
    """`plans` are those of the newest round, and `detailed` the workspaces whose values and messages may appear."""
    text = f"{marker_of(pull)}\n"
    if pull.merge_commit and (rows := _merged_rows(pull, plans, detailed)):
        text += f"### Terrace runs for `{pull.tenant.name}` after the merge\n\n"
        text += _section(rows, ["Outcome", "Compared with the reviewed plan"], LONGEST // 2) + "\n"
    text += f"### Terrace plans for `{pull.tenant.name}` at `{pull.head[:10]}`\n\n"
    if rows := [_plan_row(plan, plan.workspace_id in detailed) for plan in plans if is_worth_a_row(plan)]:
        return text + _section(rows, ["Result", "Policies"], LONGEST - size_of(text))
    is_open = any(plan.verdict == Verdict.PENDING for plan in plans)
    return text + ("Looking for the workspaces that it affects.\n" if is_open else "It affects no workspace.\n")


def _plan_row(plan: PullPlan, details: bool) -> Row:
    run = shown_run(plan)
    cells = [counts_of(run), policies_of(run)] if run else [plan.shown.label, ""]
    listing = partial(listing_of_plan, plan, details=details)
    return Row(plan.workspace.name, link_of(plan), cells, run, plan.shown != Verdict.PLANNED, listing)


def _merged_rows(pull: PullRequest, plans: list[PullPlan], detailed: Collection[UUID]) -> list[Row]:
    links = pull.merged_runs.select_related("run").defer(*SEALED_IN_RUN).order_by("run__number")
    latest, rows = {link.run.workspace_id: link for link in links}, []
    for plan in plans:
        if link := latest.get(plan.workspace_id):
            run, listing = link.run, partial(listing_of_merged_run, link, details=plan.workspace_id in detailed)
            cells = [f"Run {run.number}. {outcome_of(run)}", likeness_of(link)]
            rows.append(Row(plan.workspace.name, link_to(run), cells, run, not run.is_complete, listing))
        elif is_affected(plan):
            rows.append(Row(plan.workspace.name, link_of(plan), ["No run has started yet", ""], needs_attention=True))
    return rows


def _section(rows: list[Row], headings: list[str], room: int) -> str:
    """The totals come first, so that no cut can hide them."""
    rows, room = sorted(rows, key=lambda row: row.rank), room - RESERVE
    width = len(headings) if any(row.cells[-1] for row in rows) else len(headings) - 1
    text = f"{_totals(rows)}| Workspace | {' | '.join(headings[:width])} |\n|---|{'---|' * width}\n"
    for position, row in enumerate(rows):
        line = f"| [`{row.workspace}`]({row.link}) | {' | '.join(row.cells[:width])} |\n"
        if (room := room - size_of(line)) < 0:
            return f"{text}\nAnother {len(rows) - position:,} did not fit. {_totals(rows[position:], 'Of those: ')}"
        text += line
    is_cut = False
    for position, row in enumerate(rows):
        if room < SMALLEST_BLOCK:
            is_cut = True
            break
        share = max(room // (len(rows) - position), SMALLEST_BLOCK)
        block = row.listing().folded(f"<code>{row.workspace}</code>", share)
        text, room = text + block, room - size_of(block)
    return text + "\nThe runs' pages have the other changes.\n" * is_cut


def _totals(rows: list[Row], lead: str = "") -> str:
    words = {"destroy": "to destroy", "forget": "to forget", "unknown": "unknown"}
    totals = [f"{total:,} {words[kind]}" for kind in words if (total := sum(row.count(kind) for row in rows))]
    count = sum(bool(row.run and row.run.may_remove_resources) for row in rows)
    return f"{lead}**{', '.join(totals)}, in {count:,} workspace{'s' * (count > 1)}.**\n\n" if totals else ""
