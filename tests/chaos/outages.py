"""Faults that last a while, and in which nothing dies by the trial's hand. They act from the cluster's node."""

import json
import subprocess
from contextlib import contextmanager

from tests.support.local import ROOT
from tests.support.tiers import setting

DISK, DISK_CLASS = "/run/terrace-chaos", "terrace-chaos"
RUNNERS_PORT = 8443


def on_node(script):
    argv = [*setting("chaos", "TERRACE_TEST_CLUSTER").split(), "node", "sh", "-ec", script]
    return subprocess.check_output(argv, cwd=ROOT, text=True)


def offer_small_disk(kubectl):
    """Returns the chart's values that put PostgreSQL on it."""
    on_node(f"mkdir -p {DISK} && mount -t tmpfs -o size=768m,mode=1777 tmpfs {DISK}")
    size = "768Mi"
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": DISK}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": DISK_CLASS}}
    kubectl("create", "-f", "-", stdin=json.dumps(volume | {"spec": spec | {"storageClassName": DISK_CLASS}}))
    return {"postgresql": {"storage": {"className": DISK_CLASS, "size": size}}}


@contextmanager
def partition(kubectl, runner_namespace):
    """Packets between the running runners and web vanish. The worker still reaches web, so it blames the runners."""
    pods = [pod["status"] for pod in kubectl.find("pods", runner_namespace)]
    rules = [
        f"FORWARD -p tcp {direction} -j DROP"
        for address in {pod["podIP"] for pod in pods if pod["phase"] == "Running"}
        for direction in (f"-s {address} --dport {RUNNERS_PORT}", f"-d {address} --sport {RUNNERS_PORT}")
    ]
    on_node("\n".join(f"iptables -w -I {rule}" for rule in rules))
    try:
        # The first column counts the packets that a rule has dropped.
        yield lambda: bool(on_node(f"iptables -w -nvxL FORWARD | awk '/pt:{RUNNERS_PORT}/ && $1 > 0'"))
    finally:
        on_node("\n".join(f"iptables -w -D {rule}" for rule in rules))


@contextmanager
def paused_database(*_):
    """Twice, in case it started a process in between. The node sees no other PostgreSQL than the cluster's."""
    on_node("pkill -STOP -x postgres || true; pkill -STOP -x postgres || true")
    try:
        yield lambda: "T" in on_node("ps -o state= -C postgres || true")
    finally:
        on_node("pkill -CONT -x postgres || true")


@contextmanager
def full_disk(*_):
    """The database's. Each look fills it again, since PostgreSQL frees room now and then."""
    fill = f"mountpoint -q {DISK}; cat /dev/zero >>{DISK}/filler 2>/dev/null || true"
    on_node(fill)
    try:
        yield lambda: on_node(f"{fill}; df --output=avail {DISK}").split()[-1] == "0"
    finally:
        on_node(f"rm {DISK}/filler")


# Each gives a function that tells whether it has taken hold.
OUTAGES = {"partition": partition, "paused database": paused_database, "full disk": full_disk}
