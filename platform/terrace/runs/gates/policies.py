"""Where a plan stands under the policy sets in force. It reads only stored verdicts."""

from collections.abc import Iterable
from functools import cached_property

from terrace.accounts.models import User
from terrace.core.schema import fingerprint
from terrace.policies.models import PolicySet, is_policy_admin, sets_in_force
from terrace.policies.results import Result
from terrace.runs.models import PolicyWait, Run, Status, Verdict

JUDGING = "The policies are judging the plan."
LONGEST_QUOTE = 300


def basis_of(sets: Iterable[PolicySet]) -> str:
    """Changes whenever a plan under these sets must be looked at again. Empty for no set."""
    versions = sorted((str(found.id), found.sha256) for found in sets)
    return fingerprint(versions) if versions else ""


class PolicyStatus:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._says: dict[tuple[User, bool], bool] = {}

    @cached_property
    def sets(self) -> list[PolicySet]:
        return sets_in_force(self.run.workspace)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Only those by the sets as they now are."""
        versions = {(found.id, found.sha256) for found in self.sets}
        stored = self.run.verdicts.select_related("overridden_by") if versions else []
        return [verdict for verdict in stored if (verdict.set_id, verdict.set_sha256) in versions]

    @property
    def unjudged(self) -> list[PolicySet]:
        judged = {verdict.set_id for verdict in self.verdicts}
        return [found for found in self.sets if found.id not in judged]

    def with_effect(self, effect: str) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.effect == effect]

    @cached_property
    def awaiting_override(self) -> list[Verdict]:
        """Like an approval, an override counts only while its giver has the role."""
        return [
            verdict
            for verdict in self.with_effect("overridable")
            if not (verdict.overridden_by and self._has_say(verdict.overridden_by, verdict))
        ]

    def note(self) -> None:
        """Copies the standing into the run, for lists and the worker. The caller holds the lock, and saves the run."""
        run, basis = self.run, basis_of(self.sets)
        if run.policy_basis not in ("", basis):
            run.verdicts.exclude(pk__in=[verdict.pk for verdict in self.verdicts]).delete()
        needs_override = not (run.plan_only or run.is_final) and self.awaiting_override
        run.policy_wait = PolicyWait.VERDICT if self.unjudged else PolicyWait.OVERRIDE if needs_override else ""
        run.policy_basis = basis

    def overridable_by(self, user: User) -> list[Verdict]:
        """What the user's override would lift now."""
        if self.run.status != Status.NEEDS_APPROVAL or self.unjudged:
            return []
        return [verdict for verdict in self.awaiting_override if self._has_say(user, verdict)]

    def _has_say(self, user: User, verdict: Verdict) -> bool:
        if (key := (user, verdict.is_platform)) not in self._says:
            level = None if verdict.is_platform else self.run.workspace.tenant
            self._says[key] = not user.is_service_account and is_policy_admin(user, level)
        return self._says[key]


def results_in(verdict: Verdict) -> list[Result]:
    return [Result.model_validate(result) for result in verdict.results]


def objection_in_words(verdicts: list[Verdict]) -> str:
    """Sentences that quote the first of the messages that have the verdicts' effect."""
    found = [
        (verdict, result, message)
        for verdict in verdicts
        for result in results_in(verdict)
        if result.objects and result.enforcement == verdict.effect
        for message in result.messages
    ]
    verdict, result, message = found[0]
    deed = "denies the plan" if result.result == "deny" else "could not judge the plan"
    quote = " ".join(message.split())
    quote = quote if len(quote) <= LONGEST_QUOTE else f"{quote[:LONGEST_QUOTE]}…"
    more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
    return f"The policy set {verdict.set_name} {deed}: {quote.removesuffix('.')}{more}."
