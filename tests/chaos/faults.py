"""A seeded schedule of deaths and outages. Each follows a creation, so that it falls in the middle of an apply."""

import random
import time
from dataclasses import dataclass

from tests.chaos.outages import OUTAGES
from tests.support.helm import NAMESPACE

PARTS = ("web", "worker", "controller", "redis", "postgresql")
TARGETS = (*PARTS, "runner", "runner", "runner (evicted)")
# The longest outlasts the minute after which Terrace takes a runner for silent.
OUTAGE_SECONDS = (5, 10, 20, 75)


@dataclass(frozen=True)
class Fault:
    target: str
    after_creations: int
    pause: float
    # Of an outage.
    seconds: int
    # Whether it kills every pod of a part, or only one.
    kills_all: bool


def schedule(seed, longest_gap, targets):
    """Every target has its turn before any has the next."""
    chance = random.Random(seed)
    while True:
        for target in chance.sample(targets, len(targets)):
            gap, pause = chance.randint(1, longest_gap), chance.uniform(0, 1.5)
            yield Fault(target, gap, pause, chance.choice(OUTAGE_SECONDS), chance.random() < 0.5)


def strike(kubectl, fault, runner_namespace, runner_pod):
    """Returns whether it hit a running pod."""
    time.sleep(fault.pause)
    if fault.target in OUTAGES:
        with OUTAGES[fault.target](kubectl, runner_namespace) as holds:
            end, has_held = time.monotonic() + fault.seconds, False
            while time.monotonic() < end:
                time.sleep(1)
                has_held |= holds()
        return has_held
    if fault.target in PARTS:
        pods = kubectl.find("pods", NAMESPACE, f"app.kubernetes.io/component={fault.target}")
    else:
        pods = list(filter(None, [kubectl.get("pod", runner_pod, runner_namespace)]))
    alive = [pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]]
    for pod in alive if fault.kills_all else alive[:1]:
        where = (pod["metadata"]["name"], "-n", pod["metadata"]["namespace"])
        if fault.target == "runner (evicted)":
            kubectl.attempt("delete", "pod", *where, "--wait=false")
            continue
        # A deletion alone would send SIGTERM first. This reaches every process of that container but its first.
        # Redis has no other, so the deletion ends it.
        if kubectl.attempt("exec", *where, "--", "sh", "-c", "kill -9 -1 || true").returncode not in (0, 137):
            return False
        if fault.target in PARTS:
            kubectl.attempt("delete", "pod", *where, "--wait=false", "--grace-period=1")
    return bool(alive)
