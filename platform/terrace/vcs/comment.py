"""What Terrace writes on a pull request. It has more readers than the run, so it holds no value or error."""

from itertools import islice
from typing import get_args

from django.conf import settings

from terrace.runs.public import Action, read_plan
from terrace.vcs.models import PullPlan, PullRequest, Verdict
from terrace_protocol.summary import counts_in_words

# In bytes. GitHub takes 65,536 characters, and the others more.
LONGEST = 60_000
MOST_ADDRESSES, LONGEST_ADDRESS = 50, 300


def marker_of(pull: PullRequest) -> str:
    return f"<!-- terrace {pull.id} -->"


def link_of(plan: PullPlan) -> str:
    if plan.run and not plan.run.is_path_check:
        return f"{settings.PUBLIC_URL}/runs/{plan.run_id}/"
    return f"{settings.PUBLIC_URL}/tenants/{plan.workspace.tenant.name}/workspaces/{plan.workspace.name}/"


def result_of(plan: PullPlan) -> str:
    if plan.shown != Verdict.PLANNED or not (plan.run and plan.run.summary):
        return plan.shown.label
    if any(plan.run.summary.values()):
        return counts_in_words(plan.run.summary)
    stored = read_plan(plan.run)
    return "No resource is added, changed or destroyed" if stored.size or stored.outputs else "No changes"


def status_of(plan: PullPlan) -> str:
    """A status is plain text, so it can hold names that a row of the comment could not."""
    return f"{result_of(plan)} in {', '.join(plan.conflicts)}" if plan.shown == Verdict.CONFLICT else result_of(plan)


def is_worth_a_row(plan: PullPlan) -> bool:
    """Most path checks in a monorepo find nothing."""
    return plan.verdict != Verdict.UNAFFECTED and (
        plan.verdict != Verdict.PENDING or not (plan.run and plan.run.is_path_check)
    )


def comment_on(pull: PullRequest, plans: list[PullPlan]) -> str:
    """`plans` are those of the newest round."""
    shown = [plan for plan in plans if is_worth_a_row(plan)]
    text = f"{marker_of(pull)}\n### Terrace plans for `{pull.tenant.name}` at `{pull.head[:10]}`\n\n"
    if not shown:
        is_open = any(plan.verdict == Verdict.PENDING for plan in plans)
        return text + ("Looking for the workspaces that it affects.\n" if is_open else "It affects no workspace.\n")
    text += "| Workspace | Result |\n|---|---|\n"
    for position, plan in enumerate(shown):
        row = f"| [`{plan.workspace.name}`]({link_of(plan)}) | {result_of(plan)} |\n"
        if not _fits(text + row):
            return f"{text}\nThe commit's statuses have the other {len(shown) - position}.\n"
        text += row
    for plan in shown:
        if not _fits(text + (details := _details(plan))):
            return f"{text}\nThe runs' pages have the other changes.\n"
        text += details
    return text


def _details(plan: PullPlan) -> str:
    if plan.shown == Verdict.CONFLICT:
        return _folded(plan, [f"conflict {_one_line(name)}" for name in plan.conflicts[:MOST_ADDRESSES]])
    if plan.shown != Verdict.PLANNED or not plan.run or not (stored := read_plan(plan.run)).size:
        return ""
    # Each line starts with the action, so that no address can end the code block or be taken for a command.
    changes = islice(stored.changes(order=get_args(Action).index), MOST_ADDRESSES)
    lines = [f"{change.action:8}{_one_line(change.address)}" for change in changes]
    lines += [f"and {stored.size - len(lines):,} more"] if stored.size > len(lines) else []
    return _folded(plan, lines)


def _folded(plan: PullPlan, lines: list[str]) -> str:
    block = "\n".join(["```text", *lines, "```"])
    return f"\n<details><summary><code>{plan.workspace.name}</code></summary>\n\n{block}\n\n</details>\n"


def _one_line(address: str) -> str:
    printable = "".join(letter if letter.isprintable() else "\ufffd" for letter in address[:LONGEST_ADDRESS])
    return printable + ("…" if len(address) > LONGEST_ADDRESS else "")


def _fits(text: str) -> bool:
    return len(text.encode()) <= LONGEST
