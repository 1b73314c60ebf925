"""Learns what changed in a group of objects: from a list if the group is small, and otherwise from a watch.

A watch holds a short lease in Redis. Whenever nobody holds it, for whatever reason, the next resync lists the group.
"""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import redis
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from terrace.cluster.client import MOST_WATCHES, ClusterError, Object, ignoring
from terrace.cluster.resync.groups import Group, Versions
from terrace.cluster.resync.unsettled import REPAIRS
from terrace.core.queue import redis_client, send

logger = logging.getLogger(__name__)

# A list of fewer objects costs no more than a watch.
WORTH_WATCHING = 20
# Then a list is taken again, in case the watch has missed something.
LONGEST_SECONDS = 3600
# How much longer a lease lasts than the round that it covers.
SLACK_SECONDS = 5
# Of its time. A proxy that ends each round at once would otherwise cause a busy loop.
SHORTEST_ROUND = 0.5
# A watch ends once this many resyncs have not asked for it.
UNWANTED_RESYNCS = 4
_places = threading.BoundedSemaphore(MOST_WATCHES)


def keep_in_line(group: Group) -> None:
    """Call in every resync."""
    watch = Watch(group)
    if watch.lease.locked():
        watch.want()
        return
    listed, version = list[Object](), ""
    # One closed namespace, or a missing CRD, must not stall the others. Its rows will report the cause.
    with ignoring(403, 404):
        listed, version = group.kind.survey(group.namespace, **group.query)
    live = {metadata["name"]: _version(metadata) for metadata in listed}
    out_of_line = _repair(group, live, is_whole=True)
    if len(listed) >= WORTH_WATCHING:
        watch.start(version, {**out_of_line, **live})


class Watch:
    """It compares only at the end of each round. By then, most of Terrace's own writes are in the database."""

    def __init__(self, group: Group) -> None:
        self.group, self.version, self.wanted = group, "", f"terrace:wanted:{group}"
        self.suspects: dict[str, Object | None] = {}
        self.seconds = max(settings.SWEEP_SECONDS * 2 // 3, 1)
        timeout = self.seconds + SLACK_SECONDS
        self.lease = redis_client().lock(f"terrace:watched:{group}", timeout=timeout, thread_local=False)

    def want(self) -> None:
        redis_client().set(self.wanted, 1, ex=UNWANTED_RESYNCS * settings.SWEEP_SECONDS)

    def start(self, version: str, suspects: Versions) -> None:
        self.version, self.suspects = version, dict(suspects)
        self.want()
        if _places.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="watch", daemon=True).start()
            except RuntimeError:
                _places.release()
                raise

    def _run(self) -> None:
        # Not all at the same moment, since a restart starts them all together.
        until = time.monotonic() + LONGEST_SECONDS * random.uniform(0.5, 1)
        try:
            is_held = self.lease.acquire(blocking=False)
            while is_held and time.monotonic() < until and redis_client().exists(self.wanted):
                self._round()
                self.lease.reacquire()
        except (ClusterError, DatabaseError, redis.RedisError) as error:
            # 410 only means that the API server no longer remembers the version.
            level = logging.DEBUG if getattr(error, "status", 0) == 410 else logging.WARNING
            logger.log(level, "The watch on %s ends, so the next resync takes a list: %s", self.group, error)
        finally:
            _places.release()
            with suppress(redis.RedisError):
                self.lease.release()

    def _round(self) -> None:
        began = time.monotonic()
        changes = dict(self._changes())
        if time.monotonic() - began < self.seconds * SHORTEST_ROUND:
            raise ClusterError(0, "something has cut it short")
        suspects = self.suspects | changes
        try:
            out_of_line = _repair(self.group, suspects, is_whole=False) if suspects else {}
        finally:
            connection.close()
        # Each change is compared twice, since the row that it concerns may not have been committed yet.
        self.suspects = out_of_line | changes

    def _changes(self) -> Iterator[tuple[str, Object | None]]:
        # Bookmarks keep the version fresh while only other objects change.
        query = {**self.group.query, "resourceVersion": self.version, "allowWatchBookmarks": "true"}
        for event, metadata in self.group.kind.watch(self.group.namespace, self.seconds, **query):
            self.version = metadata["resourceVersion"]
            if event != "BOOKMARK":
                yield metadata["name"], None if event == "DELETED" else _version(metadata)


def _repair(group: Group, live: Versions, *, is_whole: bool) -> dict[str, Object | None]:
    """Returns those that are out of line. Of many, a random few are repaired, so that none can hold up the others."""
    repairs = group.repairs(live, is_whole=is_whole)
    distinct = list(set(repairs.values()))
    for task, subject in random.sample(distinct, min(len(distinct), REPAIRS)):
        send(task, subject, expires=2 * settings.SWEEP_SECONDS)
    return {name: live.get(name) for name in repairs}


def _version(metadata: Object) -> Object:
    return {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}
