import itertools
import signal
import sys
import time
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from terrace.cluster.resources.watch import start_watches
from terrace.core.http.middleware import beat
from terrace.core.queue import Task, refuse_redis_cluster, send

PRUNE_SECONDS = 3600


class Command(BaseCommand):
    help = "Turn Kubernetes watch events and the clock into tasks. A second copy is harmless."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        refuse_redis_cluster()
        watches = start_watches() if settings.IN_CLUSTER_MODE else []
        resyncs = [Task.RESYNC_DRIFT, Task.RESYNC_TRIGGERS, Task.RESYNC_NOTIFICATIONS, Task.RESYNC_POLICIES]
        resyncs += [Task.RESYNC_BULK_ACTIONS, Task.RESYNC_INVENTORY]
        resyncs += [Task.RESYNC_CLUSTER] if settings.IN_CLUSTER_MODE else []
        next_prune = time.monotonic()
        for tick in itertools.count():
            if not all(watch.is_alive() for watch in watches):
                raise CommandError("A watch died.")
            send(Task.RESYNC_RUNS, expires=settings.SWEEP_SECONDS)
            for task in resyncs if tick % settings.RUN_RESYNCS_PER_RESYNC == 0 else []:
                send(task, expires=settings.SWEEP_SECONDS)
            if time.monotonic() >= next_prune:
                send(Task.PRUNE, expires=PRUNE_SECONDS)
                next_prune = time.monotonic() + PRUNE_SECONDS
            beat()
            time.sleep(settings.SWEEP_SECONDS / settings.RUN_RESYNCS_PER_RESYNC)
