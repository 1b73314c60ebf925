"""Turns changes in the cluster into tasks."""

import json
import logging
import threading
import time
from collections import deque

from terrace.cluster.client import RESOURCE_KINDS, ClusterError, Kind, Object
from terrace.cluster.labels import TENANT_LABEL
from terrace.core.queue import Task, send

logger = logging.getLogger(__name__)
RETRY_SECONDS = 2
# Not the status: nearly every change of that is Terrace's own, and the resync reverts any other.
HEEDED = ("generation", "labels", "annotations", "finalizers", "deletionTimestamp")
# For each tick of the controller. All at once, the manifests that it finds as it starts would hold up every run.
DEFERRED_AT_ONCE = 30
_deferred = deque[str]()


def start_watches() -> list[threading.Thread]:
    """Not of pods: that would take the right to read every pod in the cluster. The resync of runs looks at those."""
    threads = [threading.Thread(target=_watch_forever, args=[kind], daemon=True) for kind in RESOURCE_KINDS.values()]
    for thread in threads:
        thread.start()
    return threads


def watch_once(kind: Kind, known: dict[str, int]) -> dict[str, int]:
    """Takes and returns, by uid, a hash of what was last heeded.

    Each watch starts afresh, so an expired version only ends it early. The resync covers a deletion between two.
    """
    seen: dict[str, int] = {}
    try:
        for event, metadata in kind.watch():
            uid, address = metadata["uid"], kind.address(metadata.get("namespace", ""), metadata["name"])
            before = seen.get(uid, known.get(uid))
            seen[uid] = hash(json.dumps([metadata.get(field) for field in HEEDED], sort_keys=True))
            if event == "ADDED" and before is None:
                _meet(address, metadata)
            elif event == "DELETED" or seen[uid] != before:
                send(Task.RECONCILE_RESOURCE, address)
    except ClusterError as error:
        logger.warning("The watch on %s starts again: %s", kind.plural, error)
        time.sleep(RETRY_SECONDS)
    return seen or known


def send_deferred() -> None:
    for _ in range(min(len(_deferred), DEFERRED_AT_ONCE)):
        send(Task.RECONCILE_RESOURCE, _deferred.popleft())


def _meet(address: str, metadata: Object) -> None:
    """A new manifest is urgent. Anything else has most likely been dealt with, and if not, the resync finds it."""
    is_copy = TENANT_LABEL in metadata.get("labels", {})
    if "deletionTimestamp" in metadata or not (is_copy or metadata.get("finalizers")):
        send(Task.RECONCILE_RESOURCE, address)
    elif not is_copy:
        # No resync looks outside the tenants' namespaces.
        _deferred.append(address)


def _watch_forever(kind: Kind) -> None:
    known: dict[str, int] = {}
    while True:
        known = watch_once(kind, known)
