"""`make chaos` runs this. It installs the chart in the cluster of TERRACE_TEST_KUBECONFIG."""

import argparse
import os
import sys
import time
from urllib.parse import urlsplit

from tests.chaos.faults import TARGETS
from tests.chaos.outages import OUTAGES, offer_small_disk
from tests.chaos.trial import Trial
from tests.support.helm import Release
from tests.support.kubernetes import Cluster
from tests.support.tiers import SEED

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
parser.add_argument("--runs", type=int, default=500)
parser.add_argument("--seed", type=int, default=SEED)
options = parser.parse_args()

kubectl = Cluster(os.environ["TERRACE_TEST_KUBECONFIG"], "localhost/terrace-runner:test")
release = Release(kubectl, "localhost/terrace-server:test")
try:
    release.upgrade(web={"replicas": 2}, worker={"replicas": 2}, **offer_small_disk(kubectl))
    started, address = time.monotonic(), urlsplit(os.environ["TERRACE_TEST_RUNNER_URL"])
    targets = (*TARGETS, *OUTAGES)
    report = Trial(release, address, runs=options.runs, seed=options.seed, longest_gap=16, targets=targets).run()
finally:
    release.disconnect()
print(f"\nSeed {options.seed}, {(time.monotonic() - started) / 60:.0f} minutes\n\n{report}")
if not (report.is_telling and report.places["listed with its id"]):
    sys.exit("This shows nothing: a part was spared, no run applied, or no kill left a resource outside the state.")
sys.exit(any(report.breaches.values()))
