"""A run's policy results, arranged for its page and its evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize

from terrace.accounts.models import User
from terrace.policies.evaluation import WORST_FIRST
from terrace.policies.results import strictest
from terrace.runs.models import PolicyWait, Run, Status
from terrace.runs.public import PolicyResult, PolicyStatus, Row, offer_to, policy_results, would_apply_unattended
from terrace.tenants.models import Role
from terrace.ui.policies.links import pages_of_sets
from terrace.ui.policies.mentions import addresses_in

NOUNS = {"deny": "denial", "error": "error", "warn": "warning"}


@dataclass(frozen=True)
class SetResults:
    name: str
    is_platform: bool
    sha256: str
    # Empty if the set is gone.
    page: str
    # All but the passes, the worst first.
    findings: list[PolicyResult]
    passed: list[str]

    @property
    def override(self) -> PolicyResult | None:
        return next((result for result in self.findings if result.overridden_by), None)


class Headline(NamedTuple):
    # A class of base.css.
    tone: str
    title: str
    detail: str = ""


class Mark(NamedTuple):
    result: PolicyResult
    message: str


def by_set(user: User, tenant: str, results: list[PolicyResult]) -> list[SetResults]:
    """Those with something to say come first."""
    pages = pages_of_sets(user, {("" if result.platform else tenant, result.set) for result in results})
    found = []
    for (name, is_platform, sha256), group in groupby(results, lambda it: (it.set, it.platform, it.set_sha256)):
        own = list(group)
        passed = [result.policy for result in own if result.result == "pass"]
        page = pages.get(("" if is_platform else tenant, name), "")
        found.append(SetResults(name, is_platform, sha256, page, _findings(own), passed))
    return sorted(found, key=lambda each: (not any(result.objects for result in each.findings), not each.findings))


def marks_of(rows: Sequence[Row], results: list[PolicyResult]) -> list[list[Mark]]:
    """For each row, the messages that name it."""
    marks = defaultdict[str, list[Mark]](list)
    for result in _findings(results):
        for message in result.messages:
            for address in addresses_in(message):
                marks[address].append(Mark(result, message))
    return [marks.get(row.resource, []) for row in rows]


def policy_context(user: User, run: Run) -> dict[str, Any]:
    is_waiting, status = run.status == Status.NEEDS_APPROVAL, PolicyStatus(run)
    # The offer is read before the results, so that it never covers a newer denial than the page shows.
    offer = offer_to(user, status) if is_waiting else None
    results = policy_results(run)
    is_judging = run.policy_wait == PolicyWait.VERDICT or bool(is_waiting and status.unjudged)
    if not (results or is_judging):
        return {"policy_results": results}
    awaited = status.awaiting_override if is_waiting and not is_judging else []
    sets = by_set(user, run.workspace.tenant.name, results)
    context = {
        "policy_results": results,
        "policy_sets": sets,
        "is_judging": is_judging,
        "awaited": awaited,
        "offer": offer if awaited else None,
        "is_unattended": bool(awaited) and would_apply_unattended(run),
    }
    if is_judging:
        return context | {"headline": Headline("busy", "The policies are judging the plan")}
    if any(not verdict.is_platform for verdict in awaited):
        admins = run.workspace.tenant.people(Role.ADMIN).filter(is_service_account=False)
        context["tenant_admins"] = sorted(admins.values_list("username", flat=True))
    return context | {"headline": _headline(run, sets, needs_override=bool(awaited))}


def _findings(results: Iterable[PolicyResult]) -> list[PolicyResult]:
    return sorted((it for it in results if it.result != "pass"), key=lambda it: WORST_FIRST.index(it.result))


def _headline(run: Run, sets: list[SetResults], *, needs_override: bool) -> Headline:
    findings = [result for each in sets for result in each.findings]
    if not findings:
        return Headline("good", "The policies passed", f"Judged by {', '.join(each.name for each in sets)}.")
    counts = Counter(result.result for result in findings for _ in result.messages)
    counted = ", ".join(f"{counts[it]:,} {NOUNS[it]}{pluralize(counts[it])}" for it in WORST_FIRST if counts[it]) + "."
    if needs_override:
        return Headline("wait", "The plan needs an override", counted)
    standing = [result for result in findings if result.objects and not result.overridden_by]
    effect = strictest(list(standing))
    if effect not in ("mandatory", "overridable") and any(each.override for each in sets):
        return Headline("wait", "A denial was overridden", counted)
    if effect in ("", "advisory"):
        return Headline("wait", "The policies have warnings", f"{counted} Advisory results stop nothing.")
    is_denial = any(result.result == "deny" for result in standing if result.enforcement == effect)
    title = "A policy denies the plan" if is_denial else "A policy could not judge the plan"
    if run.status == Status.NO_CHANGES:
        return Headline("wait", title, f"{counted} The plan changes nothing, so it was not stopped.")
    if effect == "mandatory":
        return Headline("bad", title, f"{counted} Nobody can override this.")
    need = "an override" if effect == "overridable" else "an approval"
    return Headline("wait", title, f"{counted} Such a plan is applied only with {need}.")
