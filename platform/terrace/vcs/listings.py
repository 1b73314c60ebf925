"""The folded blocks of a comment, which hold all of its text that users wrote.

Each line starts with a word of Terrace's, or with four spaces. So nothing in it can end the code block, or be taken
for a command. Values and messages appear only with `details`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from terrace.runs.models import Run, Status
from terrace.runs.public import (
    AttributeChange,
    OutputChange,
    PlanFacts,
    PlanIndex,
    diagnostics_of,
    differences_in,
    in_reading_order,
    policy_results,
)
from terrace.vcs.merged_runs import comparison_of
from terrace.vcs.models import MergedRun, PullPlan, Verdict
from terrace.vcs.results import shown_run

MOST_ITEMS, MOST_DETAILS, LONGEST_LINE = 50, 20, 300
# Enough for a block's last line.
RESERVE = 300
KEY = re.compile(r'\["(\\.|[^"\\])*("]|.*)', re.DOTALL)


@dataclass(frozen=True)
class Item:
    kind: str
    text: str
    details: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Listing:
    items: list[Item]
    # By kind, how many there are beyond `items`.
    beyond: Counter[str] = field(default_factory=Counter)

    def folded(self, title: str, room: int) -> str:
        """Details give way to items, and the last line counts the items that were cut, by kind."""
        top, end = f"\n<details><summary>{title}</summary>\n\n```text\n", "```\n\n</details>\n"
        room -= size_of(top + end) + RESERVE
        heads, left = list[str](), Counter[str]()
        for item in self.items:
            line = _one_line(f"{item.kind:7} {item.text}")
            if left or size_of(line) > room:
                left[item.kind] += 1
            else:
                heads.append(line)
                room -= size_of(line)
        text, is_cut = "", False
        for head, item in zip(heads, self.items, strict=False):
            more = len(item.details) - MOST_DETAILS
            lines = [*item.details[:MOST_DETAILS], *([f"and {more:,} more"] if more > 0 else [])]
            details = "".join(_one_line(f"{'':10}{line}") for line in lines)
            if size_of(details) > room:
                details, is_cut = "", True
            text, room = text + head + details, room - size_of(details)
        if left := left + self.beyond:
            text += f"and {left.total():,} more: {', '.join(f'{count:,} {kind}' for kind, count in left.items())}\n"
        return top + text + "The run's page has the details that did not fit.\n" * is_cut + end if heads else ""


def size_of(text: str) -> int:
    return len(text.encode())


def listing_of_plan(plan: PullPlan, *, details: bool) -> Listing:
    if plan.shown == Verdict.CONFLICT:
        return Listing([Item("conflict", name) for name in plan.conflicts])
    if plan.shown == Verdict.FAILED and plan.run and details:
        return Listing(_errors(plan.run))
    if not (run := shown_run(plan)):
        return Listing([])
    index = PlanIndex(run)
    hide_keys = PlanFacts.of(run).has_untracked_secrets
    changes = [
        Item(
            change.action, _address(change.address, hide_keys=hide_keys), _values(change.attributes) if details else []
        )
        for change in index.changes(range(min(index.size, MOST_ITEMS)))
    ]
    outputs = [
        Item("output", f"{output.action} {output.name}", [_value(output)] if details else [])
        for output in index.outputs()
    ]
    policies = list(_policies(run, details=details))
    # What is destroyed comes before the policies, and they before the other changes.
    gone = sum(item.kind in ("unknown", "delete", "replace", "forget") for item in changes)
    items = [*changes[:gone], *policies[:MOST_ITEMS], *changes[gone:], *outputs[:MOST_ITEMS]]
    listed = Counter(index.counts) + Counter(item.kind for item in [*policies, *outputs])
    return Listing(items, listed - Counter(item.kind for item in items))


def listing_of_merged_run(link: MergedRun, *, details: bool) -> Listing:
    run, items = link.run, []
    if run.status in (Status.FAILED, Status.INTERRUPTED) and details:
        items += _errors(run)
    if not (comparison := comparison_of(link)):
        return Listing(items)
    # Some addresses are from the reviewed plans, whose secrets are not known here.
    differences, hide_keys = [], not details or PlanFacts.of(run).has_untracked_secrets
    for found in differences_in(comparison):
        lines = [
            f"{item.path}: {_value(item.now)} (reviewed: {_value(item.reviewed)})"
            for item in (found.attributes if details else [])
        ]
        note = "with other values" if found.action == found.reviewed_action else f"reviewed as {found.reviewed_action}"
        address = _address(found.address, hide_keys=hide_keys)
        if not found.action:
            differences.append(Item("dropped", f"{found.reviewed_action} {address}"))
        else:
            differences.append(
                Item(found.action, f"({note if found.reviewed_action else 'not reviewed'}) {address}", lines)
            )
    return Listing(differences + items, +Counter({"not listed": comparison.count - len(differences)}))


def _address(address: str, *, hide_keys: bool) -> str:
    """The engine tracks no secret into a `for_each` key, so masking misses a key that is made from one."""
    return KEY.sub("[…]", address) if hide_keys else address


def _policies(run: Run, *, details: bool) -> Iterator[Item]:
    for result in sorted(policy_results(run), key=lambda result: (not result.objects, result.result == "pass")):
        name = "/".join(filter(None, [result.set, result.policy]))
        yield Item("policy", f"{result.result} ({result.enforcement}) {name}", result.messages if details else [])


def _errors(run: Run) -> list[Item]:
    found = []
    for error in diagnostics_of(run):
        place = f"{error.file}:{error.line}" if error.line else error.file
        lines = [line for line in [place, error.address, *error.detail.splitlines()] if line]
        found += [Item("error", error.summary, lines)] if error.severity == "error" else []
    first, *rest = run.status_message.splitlines() or [""]
    return found or [Item("error", first, rest)]


def _values(attributes: list[AttributeChange]) -> list[str]:
    return [
        f"{item.path}{' (forces replacement)' * item.forces_replacement}: {_value(item)}"
        for item in in_reading_order(attributes)
    ]


def _value(change: AttributeChange | OutputChange | None) -> str:
    if change is None:
        return "no change"
    if change.sensitive:
        return "(sensitive value)"
    after = "(known after apply)" if change.unknown else change.after or "null"
    return f"{_cut(change.before, LONGEST_LINE // 3)} -> {after}" if change.before else after


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in _cut(text, LONGEST_LINE)) + "\n"


def _cut(text: str, longest: int) -> str:
    return text[:longest] + "…" * (len(text) > longest)
