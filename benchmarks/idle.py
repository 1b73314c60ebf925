"""What a large fleet costs while nothing happens."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress

from benchmarks.figures import row, verdict
from benchmarks.fleet import Fleet
from benchmarks.stage import Stage
from tests.support.waiting import eventually

WORKSPACES, SECONDS, MOST_MIB = 1000, 300, 600
# What Kubernetes writes by itself in a quiet cluster, and the check of this benchmark's own calls to the kubelet.
NOT_TERRACES = re.compile(
    r'resource="(leases|nodes|endpoints|endpointslices|subjectaccessreviews)"|subresource="token"'
)


def five_minutes(stage: Stage) -> Iterator[object]:
    assert stage.sql("SELECT count(*) FROM workspaces_workspace").strip() == "0", "This needs a new installation."
    Fleet(stage).grow(WORKSPACES)
    placed = """
        SELECT count(*) FROM cluster_placed WHERE name LIKE 'copy-%' AND kind IN ('Terraform', 'Secret') AND uid != ''
    """
    eventually(lambda: time.sleep(10) or int(stage.sql(placed)) == 2 * WORKSPACES, seconds=1800)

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
    count = writes(stage) - before
    memory = max(sum(sample[name].mib for name in ("web", "worker", "controller")) for sample in samples)
    stage.note_usage("Idle with 1,000 workspaces", samples, SECONDS)
    title = "Five idle minutes with 1,000 workspaces"
    yield row(f"{title}: writes to the Kubernetes API", str(count), "", "", verdict("none", not count))
    target = verdict(f"under {MOST_MIB} MiB", memory < MOST_MIB)
    yield row(f"{title}: memory of web, worker and controller", f"{memory:.0f} MiB", "", "", target)


def writes(stage: Stage) -> int:
    """By anyone, as the API server counts them."""
    lines = stage.kubectl("get", "--raw", "/metrics").splitlines()
    counted = (
        line for line in lines if re.match(r'apiserver_request_total.*verb="(POST|PUT|PATCH|APPLY|DELETE)', line)
    )
    total = sum(int(float(line.split()[-1])) for line in counted if not NOT_TERRACES.search(line))
    assert total, "The API server's metrics have another form."
    return total
