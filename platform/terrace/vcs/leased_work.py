"""Calls to tenants' hosts get only a share of the worker's threads, so that slow hosts never hold up runs."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.vcs.models import PullRequest, TrackedRef, WatchedRepository

Row = TypeVar("Row", TrackedRef, WatchedRepository, PullRequest)
THREADS = max(settings.CELERY_WORKER_CONCURRENCY // 4, 1)
# Longer than any call takes. After it, that of a worker that died is due again.
LEASE = timedelta(minutes=4)
SHIFT_SECONDS = 10
LEASED = (Task.POLL_REPOSITORIES, Task.POLL_PULL_REQUESTS, Task.REPORT_PULL_REQUESTS)
_places = {task: threading.Semaphore(THREADS) for task in LEASED}


def process_due_rows(task: Task, due: Callable[[], QuerySet[Row]], do: Callable[[Row], None]) -> None:
    """`do` must set the row's `due_at`. Hosts that answered last time go first."""
    if not _places[task].acquire(blocking=False):
        return
    try:
        until = time.monotonic() + SHIFT_SECONDS
        while time.monotonic() < until and (row := due().order_by("failures", "due_at").first()):
            if type(row).objects.filter(pk=row.pk, due_at=row.due_at).update(due_at=timezone.now() + LEASE):
                do(row)
    finally:
        _places[task].release()
    if due().exists():
        enqueue_on_commit(task, expires=settings.SWEEP_SECONDS)


def is_rate_limited() -> Q:
    """For rows with a `tenant` and a `site`. A limit that a poll or a report has met holds for both."""
    same = {"tenant": OuterRef("tenant"), "site": OuterRef("site"), "limited_until__gt": timezone.now()}
    return Q(Exists(PullRequest.objects.filter(**same))) | Q(Exists(WatchedRepository.objects.filter(**same)))


def pause_after(failures: int, *, first: int, longest: int) -> timedelta:
    return timedelta(seconds=min(first * 2 ** min(failures - 1, 20), max(first, longest)))
