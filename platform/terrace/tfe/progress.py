"""A run, its plan and its apply in HCP Terraform's statuses.

The CLI exits with 0 unless a run ends as `errored` or `canceled`, and stops following one that is not confirmable. So
its run is confirmable until it has said yes, is never `discarded`, and waits for approvals in the apply's log.
"""

from dataclasses import dataclass
from functools import cached_property

from terrace.runs.models import NOT_STARTED, PolicyWait, Run, Status
from terrace.runs.public import PlanFacts
from terrace.tfe.models import ConfigurationVersion

RUN_STATUS: dict[str, str] = {
    **dict.fromkeys(NOT_STARTED, "pending"),
    Status.PLANNING: "planning",
    Status.NEEDS_APPROVAL: "planned",
    Status.APPLYING: "applying",
    Status.APPLIED: "applied",
    **dict.fromkeys([Status.NO_CHANGES, Status.PLANNED], "planned_and_finished"),
    **dict.fromkeys([Status.REJECTED, Status.SUPERSEDED], "discarded"),
    Status.CANCELED: "canceled",
    **dict.fromkeys([Status.FAILED, Status.INTERRUPTED], "errored"),
}


@dataclass
class Progress:
    run: Run

    @cached_property
    def command(self) -> ConfigurationVersion | None:
        """None for a run that did not come from the CLI."""
        return getattr(self.run, "configuration_version", None)

    @property
    def status(self) -> str:
        status = RUN_STATUS[self.run.status]
        return "canceled" if self.command and status == "discarded" else status

    @cached_property
    def has_changes(self) -> bool:
        run = self.run
        return bool(run.plan_digest) and run.status != Status.NO_CHANGES and PlanFacts.of(run).has_changes

    @property
    def is_confirmable(self) -> bool:
        """Also after its end. The CLI would take a change for an approval, where the answer to its yes says why not."""
        return bool(self.command) and self.run.awaits_confirmation and self.has_changes and self.is_planned

    @property
    def is_planned(self) -> bool:
        """With its verdicts."""
        run = self.run
        is_judging = run.policy_wait == PolicyWait.VERDICT and run.is_final
        return run.status not in (*NOT_STARTED, Status.PLANNING) and not is_judging

    @property
    def plan_status(self) -> str:
        if not self.is_planned:
            return "pending" if self.run.status in NOT_STARTED else "running"
        return "finished" if self.run.plan_digest or self.run.status == Status.NO_CHANGES else self._ending

    @property
    def apply_status(self) -> str:
        run = self.run
        if not run.is_final:
            return "running" if run.status == Status.APPLYING else "pending"
        return "finished" if run.status == Status.APPLIED else self._ending if run.apply_started else "unreachable"

    @property
    def _ending(self) -> str:
        return "errored" if self.status == "errored" else "canceled"
