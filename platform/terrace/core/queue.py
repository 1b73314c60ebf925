"""Tells other processes that a row changed. The database is the truth, so a lost message only costs time."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import StrEnum
from functools import partial
from uuid import UUID

import celery
import redis
from django.conf import settings
from django.db import transaction
from kombu.exceptions import KombuError
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError
from redis.retry import Retry

from terrace.core.once import once

logger = logging.getLogger(__name__)

app = celery.Celery("terrace")
app.config_from_object("django.conf:settings", namespace="CELERY")

RUN_CHANGES = "terrace:run-changes"
FOR_PAGES = " for pages"


class Task(StrEnum):
    """Tasks go by name, so that a lower layer can enqueue one of a higher layer."""

    DISPATCH_RUNS = "runs.dispatch"
    FAN_OUT = "runs.fan_out"
    RECONCILE_RUNNER = "runs.reconcile_runner"
    RESYNC_RUNS = "runs.resync"
    PRUNE = "runs.prune"
    HIDE_SECRETS = "runs.hide_secrets"
    JUDGE_PLANS = "policies.judge"
    PREVIEW_POLICIES = "policies.preview"
    RESYNC_POLICIES = "policies.resync"
    RESYNC_DRIFT = "drift.resync"
    RECORD_INVENTORY = "inventory.record"
    RESYNC_INVENTORY = "inventory.resync"
    RESYNC_TRIGGERS = "triggers.resync"
    POLL_REPOSITORIES = "triggers.poll"
    FOLLOW_PUSH = "triggers.follow_push"
    FOLLOW_PUSHES = "triggers.follow_pushes"
    POLL_PULL_REQUESTS = "triggers.poll_pull_requests"
    PLAN_PULL_REQUEST = "triggers.plan_pull_request"
    REPORT_PULL_REQUESTS = "triggers.report"
    REMOVE_PATH_CHECK = "triggers.remove_path_check"
    RESYNC_NOTIFICATIONS = "notifications.resync"
    ADVANCE_BULK_ACTION = "fleet.advance_bulk_action"
    RESYNC_BULK_ACTIONS = "fleet.resync_bulk_actions"
    RECONCILE_TENANT = "cluster.reconcile_tenant"
    RECONCILE_WORKSPACE = "cluster.reconcile_workspace"
    RECONCILE_RESOURCE = "cluster.reconcile_resource"
    CHECK_ADOPTED_STATE = "cluster.check_adopted_state"
    RESYNC_CLUSTER = "cluster.resync"


# A run asks for these many times, and one that has yet to begin does for all.
MERGED = (Task.DISPATCH_RUNS, Task.FAN_OUT, Task.FOLLOW_PUSHES, Task.RECONCILE_WORKSPACE)
# If the message is lost, those of this many seconds are left to the resync.
MERGE_SECONDS = 5
# A task does its work for this many of a tenant's workspaces or runs, and then queues again behind other tenants'.
BATCH = 20
# A request does work for each workspace itself only if they are no more than this.
FEW = 5

_turns = defaultdict[tuple[Task, str], threading.Lock](threading.Lock)


def enqueue_on_commit(
    task: Task, row: UUID | str | None = None, *, expires: float | None = None, delay: float | None = None
) -> None:
    """Enqueue a task once the current transaction commits."""
    if settings.IN_CLUSTER_MODE or not task.startswith("cluster."):
        transaction.on_commit(partial(send, task, row, expires=expires, delay=delay))


def send(
    task: Task, row: UUID | str | None = None, *, expires: float | None = None, delay: float | None = None
) -> None:
    try:
        may_merge = task in MERGED and not expires
        if may_merge and not redis_client().set(_waiting(task, row, bool(delay)), 1, nx=True, ex=MERGE_SECONDS):
            return
        app.send_task(task.value, args=[] if row is None else [str(row)], expires=expires, countdown=delay)
    except (KombuError, redis.RedisError, OSError) as error:
        logger.warning("Could not enqueue %s, so it waits for the resync: %s", task, error)


def begin(task: Task, row: str) -> None:
    """A merged task calls this before it reads anything, so that any later change gets a task of its own."""
    with suppress(redis.RedisError):
        redis_client().delete(_waiting(task, row, False), _waiting(task, row, True))


@contextmanager
def turn_at(task: Task, row: str) -> Iterator[None]:
    """Begins a merged task once its last one has ended. Until then it stands for all later requests.

    Otherwise each would keep a thread waiting for the same locks.
    """
    with _turns[task, row]:
        begin(task, row)
        yield


def _waiting(task: Task, row: UUID | str | None, is_delayed: bool) -> str:
    return f"terrace:waiting:{task}:{row}:{is_delayed}"


def notify_waiters(run_id: UUID, *, only_to_pages: bool = False) -> None:
    """Wake the runner and the pages that wait on this run, once the current transaction commits."""
    transaction.on_commit(partial(_publish, f"{run_id}{FOR_PAGES if only_to_pages else ''}"))


def _publish(topic: str) -> None:
    try:
        redis_client().publish(RUN_CHANGES, topic)
    except redis.RedisError as error:
        logger.warning("Could not announce a change of run %s: %s", topic, error)


def redis_url() -> str:
    """The broker's address as redis-py spells it."""
    return str(settings.REDIS_URL).replace("redis+socket://", "unix://", 1)


@once
def redis_client() -> redis.Redis:
    return redis.Redis.from_url(redis_url(), socket_connect_timeout=1, socket_timeout=2, retry=Retry(NoBackoff(), 1))


def refuse_redis_cluster() -> None:
    """Ends the process, since Celery needs commands on several keys. A Redis that is down is no reason not to start."""
    try:
        # These keys are in different slots. INFO would miss a cluster behind a proxy, and is often forbidden.
        redis_client().sunion(["terrace:probe:a", "terrace:probe:b"])
    except redis.RedisError as error:
        # A cluster refuses any database but 0 before it gets to the keys.
        if isinstance(error, ClusterCrossSlotError | ClusterDownError) or "in cluster mode" in str(error):
            raise SystemExit(
                "Terrace cannot start: Redis is in cluster mode, which Terrace's task queue does not support. "
                "Set TERRACE_REDIS_URL to a Redis with cluster mode turned off."
            ) from None


def one_at_a_time(subject: object) -> AbstractContextManager[object]:
    """Two workers on one subject could let the older view win. If the lock is lost, the resync repairs that."""
    lock: AbstractContextManager[object] = redis_client().lock(
        f"terrace:reconcile:{subject}", timeout=30, sleep=0.02, blocking_timeout=10
    )
    return lock
