import logging
from collections.abc import Callable

import redis
from django.conf import settings

from terrace.cluster import reconcile
from terrace.cluster.client import ClusterError
from terrace.cluster.inventory import NotOurs
from terrace.core.errors import NotFound
from terrace.core.nudges import Task, app, nudge, redis_client

logger = logging.getLogger(__name__)


def one_at_a_time(step: Callable[[str], None], row: str) -> None:
    """Two workers on one row could let the older view win. If the lock is lost, the sweep repairs that."""
    try:
        with redis_client().lock(f"terrace:reconcile:{row}", timeout=30, sleep=0.02, blocking_timeout=10):
            step(row)
    except (ClusterError, NotOurs, NotFound, redis.RedisError) as error:
        logger.warning("%s of %s waits for the next sweep: %s", step.__name__, row, error)


@app.task(name=Task.RECONCILE_TENANT.value)
def reconcile_tenant(tenant_id: str) -> None:
    one_at_a_time(reconcile.reconcile_tenant, tenant_id)


@app.task(name=Task.RECONCILE_WORKSPACE.value)
def reconcile_workspace(workspace_id: str) -> None:
    one_at_a_time(reconcile.reconcile_workspace, workspace_id)


@app.task(name=Task.SWEEP_CLUSTER.value)
def sweep_cluster() -> None:
    for tenant_id in reconcile.tenants_to_sweep():
        nudge(Task.RECONCILE_TENANT, tenant_id, expires=settings.SWEEP_SECONDS)
