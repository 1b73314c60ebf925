import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import redis
from django.conf import settings
from django.utils import timezone

from terrace.cluster import reconcile
from terrace.cluster.adoption.search import notice_writes
from terrace.cluster.client import ClusterError
from terrace.cluster.inventory import NotOurs
from terrace.cluster.reconcile import unread_tenants
from terrace.cluster.resources import agreement
from terrace.cluster.resources.addresses import Address
from terrace.cluster.resync import unsettled
from terrace.core.queue import Task, begin, enqueue_on_commit, one_at_a_time
from terrace.core.worker_task import worker_task

logger = logging.getLogger(__name__)


@contextmanager
def left_to_the_resync(subject: str) -> Iterator[None]:
    try:
        yield
    except (ClusterError, NotOurs, redis.RedisError) as error:
        # A conflict only means that the object has changed meanwhile.
        level = logging.DEBUG if getattr(error, "status", 0) == 409 else logging.WARNING
        logger.log(level, "%s waits for the next resync: %s", subject, error)


@worker_task(Task.RECONCILE_TENANT)
def reconcile_tenant(tenant_id: str) -> None:
    # Celery lets a delayed task wait for a thread however long, and a backlog of resyncs would hold up the runs.
    if (expires := reconcile_tenant.request.expires) and datetime.fromisoformat(str(expires)) < timezone.now():
        return
    with left_to_the_resync(f"The tenant {tenant_id}"), one_at_a_time(tenant_id):
        reconcile.reconcile_tenant(tenant_id)


@worker_task(Task.RECONCILE_WORKSPACE)
def reconcile_workspace(workspace_id: str) -> None:
    begin(Task.RECONCILE_WORKSPACE, workspace_id)
    with left_to_the_resync(f"The workspace {workspace_id}"), one_at_a_time(workspace_id):
        reconcile.reconcile_workspace(workspace_id)


@worker_task(Task.RECONCILE_RESOURCE)
def reconcile_resource(address: str) -> None:
    with left_to_the_resync(address):
        agreement.reconcile_resource(Address.parse(address))


@worker_task(Task.CHECK_ADOPTED_STATE)
def check_adopted_state(workspace_id: str) -> None:
    with left_to_the_resync(f"The adopted state of workspace {workspace_id}"):
        notice_writes(workspace_id)


@worker_task(Task.RESYNC_CLUSTER)
def resync_cluster() -> None:
    for tenant_id in reconcile.tenants_to_resync():
        # Each has its own moment. All at once, they would take every thread from the runs.
        delay = settings.SWEEP_SECONDS * (tenant_id.int % 1000) / 1000
        enqueue_on_commit(Task.RECONCILE_TENANT, tenant_id, delay=delay, expires=delay + settings.SWEEP_SECONDS)
    with left_to_the_resync("The full comparison"):
        unsettled.compare_next()
    with left_to_the_resync("The list of tenants"):
        for address in unread_tenants():
            enqueue_on_commit(Task.RECONCILE_RESOURCE, str(address), expires=settings.SWEEP_SECONDS)
