"""Each count of the chaos report can be other than 0."""

from dataclasses import replace

import pytest

from tests.chaos.report import Ending, Report
from tests.chaos.witness import READER, WRITER, Creation

MADE = Creation("r", "third", "one", "pod", WRITER)
LATER = Creation("r", "later", "two", "pod", WRITER)
GOOD = Ending(
    "r", {"status": "applied", "finishedAt": "now", "leftovers": None}, {"one", "two"}, {"id": "one"}, "r", True
)
WRONG_ID = {"notInState": [{"address": MADE.address, "id": "other"}], "inFlight": [], "unreported": []}
UNREPORTED = replace(
    GOOD, ids_in_state={"two"}, run=GOOD.run | {"leftovers": WRONG_ID | {"unreported": [MADE.address]}}
)


@pytest.mark.parametrize(
    ("creations", "ending", "breaches"),
    [
        ([MADE], GOOD, [0, 0, 0, 0, 0]),
        ([replace(MADE, role=READER)], GOOD, [0, 0, 1, 0, 0]),
        ([MADE], replace(GOOD, has_passed=False), [0, 0, 1, 0, 0]),
        ([MADE, replace(MADE, id="two")], GOOD, [1, 0, 0, 0, 0]),
        ([MADE], replace(GOOD, ids_in_state=set(), run=GOOD.run | {"leftovers": WRONG_ID}), [0, 1, 0, 0, 0]),
        ([MADE], UNREPORTED, [0, 0, 0, 0, 0]),
        ([MADE, LATER], UNREPORTED, [0, 1, 0, 0, 0]),
        ([MADE, LATER], replace(UNREPORTED, saw_outage=True), [0, 0, 0, 0, 0]),
        ([MADE], replace(GOOD, run=GOOD.run | {"finishedAt": None}), [0, 0, 0, 1, 0]),
        ([MADE], replace(GOOD, applied_round=None), [0, 0, 0, 0, 1]),
    ],
)
def test_a_breach_is_counted(creations, ending, breaches):
    assert list(Report(creations, [ending], []).breaches.values()) == breaches
