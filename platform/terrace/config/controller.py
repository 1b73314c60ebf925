"""The controller process: `python -m terrace.config.controller`. It turns watch events and the clock into tasks.

A second copy is harmless. It reads no stored data, so it loads no Django app, which would double its memory.
"""

import itertools
import logging.config
import os
import signal
import sys
import time

from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "terrace.config.offline_settings")

from terrace.cluster.resources.watch import send_deferred, start_watches
from terrace.core.heartbeat import beat
from terrace.core.queue import Task, refuse_redis_cluster, send

PRUNE_SECONDS = 3600


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logging.config.dictConfig(settings.LOGGING)
    refuse_redis_cluster()
    watches = start_watches() if settings.IN_CLUSTER_MODE else []
    resyncs = [Task.RESYNC_DRIFT, Task.RESYNC_TRIGGERS, Task.RESYNC_NOTIFICATIONS, Task.RESYNC_POLICIES]
    resyncs += [Task.RESYNC_BULK_ACTIONS, Task.RESYNC_INVENTORY]
    resyncs += [Task.RESYNC_CLUSTER] if settings.IN_CLUSTER_MODE else []
    next_prune = time.monotonic()
    for tick in itertools.count():
        if not all(watch.is_alive() for watch in watches):
            sys.exit("A watch died.")
        send(Task.RESYNC_RUNS, expires=settings.SWEEP_SECONDS)
        for task in resyncs if tick % settings.RUN_RESYNCS_PER_RESYNC == 0 else []:
            send(task, expires=settings.SWEEP_SECONDS)
        send_deferred()
        if time.monotonic() >= next_prune:
            send(Task.PRUNE, expires=PRUNE_SECONDS)
            next_prune = time.monotonic() + PRUNE_SECONDS
        beat()
        time.sleep(settings.SWEEP_SECONDS / settings.RUN_RESYNCS_PER_RESYNC)


if __name__ == "__main__":
    main()
