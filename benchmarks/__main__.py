"""Measures the chart against bare Jobs and against itself at a smaller size. It needs the cluster tier's variables."""

import argparse
import os
import shlex
import subprocess
import sys
import traceback

from benchmarks import aws, cli, fan_out, growth, idle, inventory, pages, policies, runs
from benchmarks.figures import HEADER
from benchmarks.stage import Stage

# Each needs an installation of its own, and leaves a large fleet in it.
ALONE = {"idle": idle.at_rest, "lists": pages.lists, "burst": runs.burst}
MEASURES = ALONE | {
    "waiting": pages.while_waiting,
    "single": runs.single,
    "approval": runs.approval,
    "chain": runs.chain,
    "policies": policies.judging,
    "cli": cli.remote_plan,
    "changes": pages.run_page,
    "aws": aws.network_and_buckets,
    "growth": growth.states_and_plans,
    "inventory": inventory.searches,
    "fan-out": fan_out.one_change_for_many,
    "backlog": runs.backlog,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("names", nargs="*", metavar="MEASURE", help=f"Of {', '.join(MEASURES)}. Default: all.")
asked = parser.parse_args().names or MEASURES
if unknown := set(asked) - MEASURES.keys():
    parser.error(f"there is no measure {', '.join(sorted(unknown))}")
names = [name for name in MEASURES if name in asked]
groups = [*([name] for name in names if name in ALONE), [name for name in names if name not in ALONE]]

notes, failed = [], []
print(HEADER)
for number, group in enumerate(filter(None, groups)):
    if number:
        subprocess.run(shlex.split(os.environ["TERRACE_TEST_NEW_CLUSTER"]), check=True, capture_output=True)
    with Stage.opened() as stage:
        for name in group:
            try:
                for figure in MEASURES[name](stage):
                    print(figure, flush=True)
            except Exception:
                # The others may have an hour's work to show.
                traceback.print_exc()
                failed.append(name)
    notes += stage.notes
print("", *notes, sep="\n")
sys.exit(f"These measures failed: {', '.join(failed)}" if failed else 0)
