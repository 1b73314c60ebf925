"""Turns changes in the cluster into tasks."""

import logging
import threading
import time
from uuid import UUID

from terrace.cluster.client import TENANTS, TERRAFORMS, ClusterError, Kind
from terrace.cluster.manifests import TENANT_LABEL, WORKSPACE_LABEL
from terrace.core.nudges import Task, send

logger = logging.getLogger(__name__)

RETRY_SECONDS = 2
# Not pods: that would take the right to read every pod in the cluster. The sweep of runs looks at those.
WATCHES = [
    (TERRAFORMS, WORKSPACE_LABEL, Task.RECONCILE_WORKSPACE),
    (TENANTS, TENANT_LABEL, Task.RECONCILE_TENANT),
]


def start_watches() -> list[threading.Thread]:
    threads = [threading.Thread(target=_watch_forever, args=watch, daemon=True) for watch in WATCHES]
    for thread in threads:
        thread.start()
    return threads


def _watch_forever(kind: Kind, label: str, task: Task) -> None:
    """Each watch starts afresh, so no resource version can expire. The sweep covers a deletion between two."""
    known: dict[str, str] = {}
    while True:
        seen: dict[str, str] = {}
        try:
            for metadata in kind.watch(label):
                uid, version = metadata["uid"], metadata["resourceVersion"]
                seen[uid] = version
                if known.get(uid) != version and (row := _as_id(metadata.get("labels", {}).get(label, ""))):
                    send(task, row)
        except ClusterError as error:
            logger.warning("The watch on %s starts again: %s", kind.plural, error)
            time.sleep(RETRY_SECONDS)
        known = seen or known


def _as_id(label: str) -> UUID | None:
    try:
        return UUID(label)
    except ValueError:
        return None
