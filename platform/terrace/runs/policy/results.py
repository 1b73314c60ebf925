"""A run's policy results, as the API, the pages and the evidence give them."""

from collections.abc import Iterable
from datetime import datetime

from terrace.policies.results import Result
from terrace.runs.gates.policies import results_in
from terrace.runs.models import Run, Verdict


class PolicyResult(Result):
    set: str
    platform: bool
    """Whether the set is the platform's, and not the tenant's."""
    set_sha256: str
    overridden_by: str | None
    override_reason: str | None
    overridden_at: datetime | None


def policy_results(run: Run) -> list[PolicyResult]:
    """The platform's sets come first. They do not change once the run has ended or begun to apply."""
    return results_of(run.verdicts.select_related("overridden_by") if run.policy_basis else [])


def results_of(verdicts: Iterable[Verdict]) -> list[PolicyResult]:
    found = []
    for verdict in verdicts:
        for result in results_in(verdict):
            user = verdict.overridden_by if result.objects else None
            found.append(
                PolicyResult(
                    **result.model_dump(),
                    set=verdict.set_name,
                    platform=verdict.is_platform,
                    set_sha256=verdict.set_sha256,
                    overridden_by=user.username if user else None,
                    override_reason=verdict.override_reason if user else None,
                    overridden_at=verdict.overridden_at if user else None,
                )
            )
    return found
