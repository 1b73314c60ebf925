"""What an operator alerts on, for each tenant. The fleet page, the inbox and the dispatcher own the rules."""

from collections.abc import Mapping
from uuid import UUID

from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily, Metric

from terrace.runs.models import Run
from terrace.runs.public import APPROVABLE, SHOWN_STATUS, STATUS_WORDS, WAITING, runs_in_need_of_a_runner
from terrace.tenants.models import Tenant
from terrace.workspaces.models import IS_DRIFTED, IS_UNDELIVERED, Workspace


def families() -> list[Metric]:
    """Every tenant has every series, so that a graph or a rule can tell "none" from "unknown"."""
    tenants = dict(Tenant.objects.order_by("name").values_list("pk", "name"))

    def gauge(name: str, meaning: str, values: Mapping[UUID, float]) -> Metric:
        family = GaugeMetricFamily(name, meaning, labels=["tenant"])
        for pk, tenant in tenants.items():
            family.add_metric([tenant], values.get(pk, 0))
        return family

    drifted, undelivered = (
        dict(Workspace.objects.live().filter(trait).values_list("tenant").annotate(Count("pk")))
        for trait in (IS_DRIFTED, IS_UNDELIVERED)
    )
    # The fleet page shows these as queued or running, so a workspace that keeps failing would never count as failed.
    retries = Run.objects.pending().filter(attempt__gt=0).exclude(WAITING)
    retrying, queued = (
        dict(runs.values_list("workspace__tenant").annotate(Count("pk")))
        for runs in (retries, runs_in_need_of_a_runner(timezone.now()))
    )
    return [
        _by_status(tenants),
        gauge("terrace_workspaces_retrying", "Workspaces that are retrying a failed run.", retrying),
        gauge("terrace_workspaces_drifted", "Workspaces whose last drift check found drift.", drifted),
        gauge("terrace_workspaces_undelivered", "Workspaces whose outputs could not be delivered.", undelivered),
        gauge("terrace_queue_length", "Runs that wait for nothing but a runner.", queued),
        gauge("terrace_oldest_waiting_plan_age_seconds", "The longest that a plan has waited for approval.", _waits()),
    ]


def _by_status(tenants: Mapping[UUID, str]) -> Metric:
    workspaces = Workspace.objects.live().annotate(shown_status=SHOWN_STATUS)
    rows = workspaces.values_list("tenant", "shown_status").annotate(Count("pk"))
    counts = {(pk, status): count for pk, status, count in rows}
    family = GaugeMetricFamily("terrace_workspaces", "Workspaces, as on the fleet page.", labels=["tenant", "status"])
    for pk, tenant in tenants.items():
        for status in STATUS_WORDS:
            family.add_metric([tenant, status], counts.get((pk, status), 0))
    return family


def _waits() -> dict[UUID, float]:
    oldest = Run.objects.not_hidden().filter(APPROVABLE).values_list("workspace__tenant")
    now = timezone.now()
    return {pk: max((now - since).total_seconds(), 0) for pk, since in oldest.annotate(Min("status_changed_at"))}
