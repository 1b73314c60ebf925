"""What a large fleet costs while nothing happens."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from benchmarks.figures import Ratio, row, spread, verdict
from benchmarks.fleet import COPY, SCALE, TENANTS, Fleet
from benchmarks.stage import Stage
from tests.support.waiting import eventually

SMALL, LARGE = (max(round(size * SCALE), TENANTS) for size in (1000, 10_000))
# Whole resyncs, so that each size gets as many.
SECONDS = max(round(8 * SCALE), 4) * 15
MOST_MIB, MOST_REPAIR_SECONDS, REPAIRS = 400, 30, 5
# What Kubernetes writes by itself in a quiet cluster, and the check of this benchmark's own calls to the kubelet.
NOT_TERRACES = re.compile(
    r'resource="(leases|nodes|endpoints|endpointslices|subjectaccessreviews)"|subresource="token"'
)


class Rest(NamedTuple):
    writes: int
    mib: float
    worker_millicores: float


def at_rest(stage: Stage) -> Iterator[object]:
    assert stage.sql("SELECT count(*) FROM workspaces_workspace").strip() == "0", "This needs a new installation."
    fleet = Fleet(stage)
    small, large = (rest(fleet, size) for size in (SMALL, LARGE))
    title = f"The idle worker's processor time at {LARGE:,} workspaces; against {SMALL:,}"
    yield Ratio(title, [large.worker_millicores], [small.worker_millicores], 2, unit="millicores")
    for size, found in ((SMALL, small), (LARGE, large)):
        title = f"Idle with {size:,} workspaces"
        yield row(
            f"{title}: writes to the Kubernetes API", str(found.writes), "", "", verdict("none", not found.writes)
        )
        target = verdict(f"under {MOST_MIB} MiB", found.mib < MOST_MIB)
        yield row(f"{title}: memory of web, worker and controller", f"{found.mib:.0f} MiB", "", "", target)
    seconds = [repair(fleet, number) for number in range(REPAIRS)]
    target = verdict(f"each within {MOST_REPAIR_SECONDS} s", max(seconds) <= MOST_REPAIR_SECONDS)
    yield row(f"Repair of an edited Secret at {LARGE:,} workspaces", spread(seconds, "s"), "", "", target)


def rest(fleet: Fleet, size: int) -> Rest:
    stage = fleet.stage
    fleet.grow(size)
    fleet.place()

    def writes_in(seconds: float) -> int:
        before = writes(stage)
        time.sleep(seconds)
        return writes(stage) - before

    # If it never comes to rest, the figure shows that.
    with suppress(AssertionError):
        eventually(lambda: not writes_in(20), seconds=300)
    before, samples = writes(stage), [stage.usage()]
    for _ in range(10):
        time.sleep(SECONDS / 10)
        samples.append(stage.usage())
    stage.note_usage(f"Idle with {size:,} workspaces", samples, SECONDS)
    memory = max(sum(sample[name].mib for name in ("web", "worker", "controller")) for sample in samples)
    busy = samples[-1]["worker"].cpu_seconds - samples[0]["worker"].cpu_seconds
    return Rest(writes(stage) - before, memory, busy / SECONDS * 1000)


def repair(fleet: Fleet, number: int) -> float:
    """Each is another tenant's, so that the edits meet the resync at different moments."""
    kubectl, namespace, name = fleet.stage.kubectl, fleet.tenants[number].namespace, f"{COPY}{number}-outputs"
    right, edit = kubectl.secret(namespace, name), '{"stringData": {"word": "edited"}}'
    started = time.monotonic()
    kubectl("patch", "secret", name, "-n", namespace, "--type=merge", "-p", edit)
    eventually(lambda: time.sleep(0.2) or kubectl.secret(namespace, name) == right, seconds=600)
    return time.monotonic() - started


def writes(stage: Stage) -> int:
    """By anyone, as the API server counts them."""
    lines = stage.kubectl("get", "--raw", "/metrics").splitlines()
    counted = (
        line for line in lines if re.match(r'apiserver_request_total.*verb="(POST|PUT|PATCH|APPLY|DELETE)', line)
    )
    total = sum(int(float(line.split()[-1])) for line in counted if not NOT_TERRACES.search(line))
    assert total, "The API server's metrics have another form."
    return total
