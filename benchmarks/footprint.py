"""A runner's memory. It ends too soon for the kubelet's statistics, so a shell beside it reads its cgroup."""

import re

from benchmarks.stage import Stage
from tests.support.api import Tenant
from tests.support.waiting import eventually

GATE = [{"for": ["preinit"], "script": {"inline": "until [ -e /tmp/watched ]; do sleep 0.1; done"}}]
# The test cluster has cgroup v1.
WATCH = "touch /tmp/watched; cd /sys/fs/cgroup/memory; while cat memory.usage_in_bytes memory.stat; do sleep 0.01; done"
SAMPLE = re.compile(r"^(\d+)$.*?^total_rss (\d+)$.*?^total_inactive_file (\d+)\n", re.MULTILINE | re.DOTALL)
KILLED = 137


def note_runner(stage: Stage, tenant: Tenant, title: str, code: str) -> None:
    """In a run of its own, since the watching would slow a timed one."""
    word = stage.expect()
    run = tenant.workspace(f"w{word}", inline=code, variables=[{"key": "word", "value": word}], tasks=GATE).run
    run.logs("==> preinit")
    (pod,) = eventually(lambda: stage.kubectl.pods_of(tenant, run))
    watched = stage.kubectl.attempt("exec", "-n", tenant.namespace, pod["metadata"]["name"], "--", "sh", "-c", WATCH)
    run.reaches("applied")
    assert watched.returncode == KILLED, f"The watching ended before the container: {watched.stderr}"
    samples = [[int(size) / 2**20 for size in sizes] for sizes in SAMPLE.findall(watched.stdout)]
    working_set, own = max(used - inactive for used, _, inactive in samples), max(own for _, own, _ in samples)
    stage.notes.append(
        f"The runner of {title}, peak memory of {len(samples)} samples: "
        f"{working_set:.0f} MiB ({own:.0f} without cached files)"
    )
