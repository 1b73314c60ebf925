"""The worker process: `python -m terrace.config.worker`."""

import os
import time
from typing import Any

import django
from celery import signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "terrace.config.settings")
# The checks import every view, which the worker never serves.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

from terrace.core.db.session import configure_sessions
from terrace.core.heartbeat import beat
from terrace.core.measures import TASK_DURATION, TASK_FAILURES
from terrace.core.queue import app

BEAT_SECONDS = 10


@signals.setup_logging.connect
def keep_django_logging(**_: object) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


@signals.worker_ready.connect
def start_beating(sender: Any, **_: object) -> None:
    """From the loop that takes messages, so that the beat stops when that hangs."""
    beat()
    sender.timer.call_repeatedly(BEAT_SECONDS, beat)


@signals.task_prerun.connect
def start_clock(task: Any, **_: object) -> None:
    task.request.started = time.monotonic()


@signals.task_postrun.connect
def measure(task: Any, state: str, **_: object) -> None:
    TASK_DURATION.observe(time.monotonic() - task.request.started, task.name)
    if state == "FAILURE":
        TASK_FAILURES.count(task.name)


def main() -> None:
    django.setup()
    from terrace.operations.startup import prepare, spare_the_collector

    prepare()
    configure_sessions()
    app.autodiscover_tasks(force=True)
    spare_the_collector()
    app.worker_main(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"])


if __name__ == "__main__":
    main()
