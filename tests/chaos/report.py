"""Holds what Terrace says against what the witness saw."""

from collections import Counter
from dataclasses import dataclass

from tests.chaos.witness import NAMES, WRITER


@dataclass(frozen=True)
class Ending:
    """A run, its workspace's state and its Secret, as they were once the run had ended."""

    round: str
    run: dict
    ids_in_state: set
    secret: dict | None
    # The round that the workspace last applied, if any.
    applied_round: str | None
    # Whether the policy set has passed the plan.
    has_passed: bool
    # Whether the API failed to answer at any time during the run.
    saw_outage: bool = False


def whereabouts(creation, ending, *, is_last):
    left = ending.run["leftovers"] or {"notInState": [], "inFlight": [], "unreported": []}
    if creation.id in ending.ids_in_state:
        return "in the state"
    if any((item["address"], item["id"]) == (creation.address, creation.id) for item in left["notInState"]):
        return "listed with its id"
    if any(item["address"] == creation.address for item in left["inFlight"]):
        return "listed as in flight"
    if creation.address not in left["unreported"]:
        return "lost"
    # A kill can overtake the report of the last beginning. Earlier ones must arrive while Terrace answers.
    if ending.saw_outage or is_last:
        return "listed as unreported " + ("in an outage" if ending.saw_outage else "in the last moment")
    return "lost"


def expected_secret(creations, applied_round):
    return next(({"id": it.id} for it in creations if (it.round, it.name) == (applied_round, NAMES[-1])), None)


class Report:
    def __init__(self, creations, endings, faults, targets=()):
        by_round = {ending.round: ending for ending in endings}
        self.faults, self.targets = Counter(faults), set(targets)
        self.statuses = Counter(ending.run["status"] for ending in endings)
        last = {creation.round: creation for creation in creations}
        places = {it: whereabouts(it, by_round[it.round], is_last=it is last[it.round]) for it in creations}
        self.places = Counter(places.values())
        self.lost = [(it, by_round[it.round].run["leftovers"]) for it, place in places.items() if place == "lost"]
        self.breaches = {
            "Created twice by one plan": sum(n > 1 for n in Counter(it.address for it in creations).values()),
            "Finished, yet neither in the state nor listed": self.places["lost"],
            "Created without a policy's pass or the apply's credential": sum(
                it.role != WRITER or not by_round[it.round].has_passed for it in creations
            ),
            "Stuck runs": sum(ending.run["finishedAt"] is None for ending in endings),
            "Wrong Secrets": sum(it.secret != expected_secret(creations, it.applied_round) for it in endings),
        }

    @property
    def is_telling(self):
        """Counts of 0 mean nothing unless every fault struck, and runs both succeeded and were cut short."""
        return self.faults.keys() == self.targets and self.statuses.keys() >= {"applied", "interrupted"}

    def __str__(self):
        counted = {"Runs": self.statuses, "Faults": self.faults, "Resources created": self.places}
        rows = {
            what: f"{counts.total()}: " + ", ".join(f"{count} {name}" for name, count in counts.most_common())
            for what, counts in counted.items()
        }
        lines = (f"| {what} | {text} |" for what, text in (rows | self.breaches).items())
        return "\n".join(["| | |", "|---|---|", *lines, *(f"Lost: {item}" for item in self.lost)])
