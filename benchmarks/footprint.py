"""Memory and CPU of a default release, idle and under a burst of runs: `python -m benchmarks.footprint`.

It installs the chart in the cluster of TERRACE_TEST_KUBECONFIG, as the cluster tests do.
"""

import json
import os
import time

from tests.support.api import AT_WORK, UNATTENDED
from tests.support.helm import NAMESPACE, Release
from tests.support.kubernetes import Cluster
from tests.support.local import ROOT

IDLE_SECONDS, TENANTS, WORKSPACES = 60, 4, 10
COMPONENTS = ("web", "worker", "controller", "postgresql", "redis")


def usage(kubectl: Cluster) -> dict[str, tuple[float, float]]:
    """The kubelet's working set in MiB, and CPU seconds so far, by container."""
    node = kubectl.find("nodes", NAMESPACE)[0]["metadata"]["name"]
    pods = json.loads(kubectl("get", "--raw", f"/api/v1/nodes/{node}/proxy/stats/summary"))["pods"]
    return {
        item["name"]: (item["memory"]["workingSetBytes"] / 2**20, item["cpu"]["usageCoreNanoSeconds"] / 1e9)
        for pod in pods
        if pod["podRef"]["namespace"] == NAMESPACE
        for item in pod["containers"]
        if item["name"] in COMPONENTS
    }


def main() -> None:
    kubectl = Cluster(os.environ["TERRACE_TEST_KUBECONFIG"], "localhost/terrace-runner:test")
    release, started = Release(kubectl, "localhost/terrace-server:test"), time.monotonic()
    release.upgrade()
    print(f"Installed in {time.monotonic() - started:.0f} s")
    try:
        time.sleep(20)
        before = usage(kubectl)
        time.sleep(IDLE_SECONDS)
        idle, started = usage(kubectl), time.monotonic()
        code, variables = (ROOT / "examples/network/main.tf").read_text(), {"name": "n", "cidr": "10.0.0.0/16"}
        spec = {"inline": code, "allOutputs": True, "variables": [{"key": k, "value": v} for k, v in variables.items()]}
        for _ in range(TENANTS):
            tenant = release.api.tenant(approval=UNATTENDED)
            for number in range(WORKSPACES):
                tenant.workspace(f"w{number}", **spec)
        samples = [usage(kubectl)]
        while AT_WORK & set(statuses := [run["status"] for run in release.api.get("runs/")["results"]]):
            time.sleep(2)
            samples.append(usage(kubectl))
        seconds = time.monotonic() - started
    finally:
        release.disconnect()
    print(f"{statuses.count('applied')} of {TENANTS * WORKSPACES} runs applied in {seconds:.0f} s")
    print("| Pod | Idle memory | Peak memory | Idle CPU | CPU in the burst |\n|---|---|---|---|---|")
    for name in COMPONENTS:
        peak = max(sample[name][0] for sample in samples)
        resting, busy = (
            (idle[name][1] - before[name][1]) / IDLE_SECONDS,
            (samples[-1][name][1] - idle[name][1]) / seconds,
        )
        print(f"| {name} | {idle[name][0]:.0f} MiB | {peak:.0f} MiB | {resting * 1000:.0f}m | {busy * 1000:.0f}m |")


if __name__ == "__main__":
    main()
