"""Measures the chart against bare Jobs and against itself at a smaller size. It needs the cluster tier's variables."""

import argparse

from benchmarks import aws, cli, fan_out, growth, idle, inventory, pages, policies, runs
from benchmarks.figures import HEADER
from benchmarks.stage import Stage

# Each needs an installation of its own, and leaves a large fleet in it.
ALONE = ("lists", "idle")
# `burst` leaves much behind.
MEASURES = {
    "lists": pages.lists,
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
    "burst": runs.burst,
    "idle": idle.at_rest,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument(
    "names", nargs="*", metavar="MEASURE", help=f"Of {', '.join(MEASURES)}. Default: all but {' and '.join(ALONE)}."
)
names = parser.parse_args().names or [name for name in MEASURES if name not in ALONE]
if unknown := set(names) - MEASURES.keys():
    parser.error(f"there is no measure {', '.join(sorted(unknown))}")
if len(names) > 1 and (alone := set(names) & set(ALONE)):
    parser.error(f"{min(alone)} needs an installation of its own: run it alone")

with Stage.opened() as stage:
    print(HEADER)
    for name in sorted(names, key=list(MEASURES).index):
        for figure in MEASURES[name](stage):
            print(figure, flush=True)
    print("", *stage.notes, sep="\n")
