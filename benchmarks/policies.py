"""What policies add to a run."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.figures import in_turns, row, spread, verdict
from benchmarks.runs import SETTLE_SECONDS, whole_run
from benchmarks.stage import Stage
from tests.support.api import Tenant

POLICIES, CHANGES = 20, 5000
# Each looks at every change, as the examples do.
POLICY = """package policy{number}

deny contains sprintf("%s is not allowed", [change.address]) if {{
    some change in input.resource_changes
    some action in change.change.actions
    action in {{"create", "update"}}
    change.change.after.input.tags.team == "team{number}"
}}
"""
FILES = {f"policy{number}.rego": POLICY.format(number=number) for number in range(POLICIES)}
LARGE = f"""
resource "terraform_data" "each" {{
  count = {CHANGES}
  input = {{ name = "resource-${{count.index}}", tags = {{ team = "payments", stage = "production" }} }}
}}
"""


def judging(stage: Stage) -> Iterator[object]:
    judged, free = stage.tenant(), stage.tenant()
    save(judged)
    sides = in_turns(lambda: whole_run(stage, judged), lambda: whole_run(stage, free), times=9, pause=SETTLE_SECONDS)
    added = median(sides[0]) - median(sides[1])
    title = f"An unattended run of 10 resources under a set of {POLICIES} policies; against none"
    yield row(title, *(spread(side, "s") for side in sides), f"{added:+.2f} s", verdict("at most +0.5 s", added <= 0.5))
    seconds = large_plan(stage.tenant(approval={"required": 1}))
    title = f"A plan of {CHANGES:,} changes, from saving that set to its verdict"
    yield row(title, spread(seconds, "s"), "", "", verdict("under 5 s", median(seconds) < 5))


def save(tenant: Tenant) -> None:
    tenant.api.call("POST", f"{tenant.path}policy-sets/", {"name": "all", "spec": {"files": FILES}})


def large_plan(tenant: Tenant) -> list[float]:
    run, seconds = tenant.workspace(inline=LARGE).run, []
    assert run.reaches("needs_approval")["summary"]["add"] == CHANGES
    for _ in range(5):
        save(tenant)
        started = time.monotonic()
        while not (results := run.read("policies/")["results"]):
            time.sleep(0.05)
        seconds.append(time.monotonic() - started)
        assert [result["result"] for result in results] == ["pass"] * POLICIES
        tenant.api.call("DELETE", f"{tenant.path}policy-sets/all/")
        while run.read("policies/")["results"]:
            time.sleep(0.05)
    run.do("cancel")
    return seconds
