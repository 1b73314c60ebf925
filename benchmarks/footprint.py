"""A runner's memory. It ends too soon for the kubelet's statistics, so a shell beside it reads its cgroup."""

from benchmarks.stage import Stage
from tests.support.api import Tenant
from tests.support.waiting import eventually

GATE = [{"for": ["preinit"], "script": {"inline": "until [ -e /tmp/watched ]; do sleep 0.1; done"}}]
# The working set and the anonymous memory, until the container ends. The test cluster has cgroup v1.
WATCH = """
touch /tmp/watched
cd /sys/fs/cgroup/memory
declare -A stat
while read -r used <memory.usage_in_bytes; do
  while read -r name size; do stat[$name]=$size; done <memory.stat
  echo $((used - stat[total_inactive_file])) "${stat[total_rss]}"
  sleep 0.01
done
"""


def note_runner(stage: Stage, tenant: Tenant, title: str, code: str) -> None:
    """In a run of its own, since the watching would slow a timed one."""
    word = stage.expect()
    run = tenant.workspace(f"w{word}", inline=code, variables=[{"key": "word", "value": word}], tasks=GATE).run
    run.logs("==> preinit")
    (pod,) = eventually(lambda: stage.kubectl.pods_of(tenant, run))
    watched = stage.kubectl.attempt("exec", "-n", tenant.namespace, pod["metadata"]["name"], "--", "bash", "-c", WATCH)
    run.reaches("applied")
    samples = [[int(size) / 2**20 for size in line.split()] for line in watched.stdout.splitlines()]
    assert samples, watched.stderr
    working_set, own = map(max, zip(*samples, strict=True))
    stage.notes.append(
        f"The runner of {title}, peak memory of {len(samples)} samples: "
        f"{working_set:.0f} MiB ({own:.0f} without cached files)"
    )
