from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, Value

from terrace.core.queue import Task, enqueue_on_commit, send, turn_at
from terrace.core.worker_task import worker_task
from terrace.runs.models import Kind, Run, Runner
from terrace.vcs import leased_work, polling, pull_plans, pull_polling, pushes, reporting
from terrace.vcs.models import PullPlan, PullRequest, Subscription

follow_push = worker_task(Task.FOLLOW_PUSH)(pushes.follow_push)
plan_pull_request = worker_task(Task.PLAN_PULL_REQUEST)(pull_plans.plan_pull_request)


@worker_task(Task.FOLLOW_PUSHES)
def follow_pushes(tenant_id: str) -> None:
    with turn_at(Task.FOLLOW_PUSHES, tenant_id):
        if pushes.follow_pushes(tenant_id):
            send(Task.FOLLOW_PUSHES, tenant_id)


@worker_task(Task.RESYNC_TRIGGERS)
def resync_triggers() -> None:
    """One query finds whatever is due."""
    due: list[tuple[Task, QuerySet[Any], str]] = [
        (Task.FOLLOW_PUSH, pushes.ready_subscriptions(), "pk"),
        (Task.PLAN_PULL_REQUEST, PullRequest.objects.filter(unplanned__isnull=False), "pk"),
        (Task.PLAN_PULL_REQUEST, pull_plans.moved_plans(), "pull"),
        (Task.PLAN_PULL_REQUEST, pull_plans.plans_to_revisit(), "pull"),
        (Task.POLL_PULL_REQUESTS, pull_polling.due_repositories(), "pk"),
        (Task.REMOVE_PATH_CHECK, _used_path_checks(), "pk"),
        (Task.REPORT_PULL_REQUESTS, reporting.due_reports(), "pk"),
        (Task.POLL_REPOSITORIES, polling.due_refs(), "pk"),
    ]
    first, *others = (rows.annotate(task=Value(task.value)).values_list(key, "task") for task, rows, key in due)
    found = [(Task(task), pk) for pk, task in first.union(*others)]
    for task, pk in found:
        if task not in leased_work.LEASED:
            enqueue_on_commit(task, pk, expires=settings.SWEEP_SECONDS)
    for task in leased_work.LEASED:
        for _ in range(min(sum(kind == task for kind, _ in found), leased_work.THREADS)):
            enqueue_on_commit(task, expires=settings.SWEEP_SECONDS)


@worker_task(Task.POLL_REPOSITORIES)
def poll_repositories() -> None:
    leased_work.process_due_rows(Task.POLL_REPOSITORIES, polling.due_refs, polling.poll)


@worker_task(Task.POLL_PULL_REQUESTS)
def poll_pull_requests() -> None:
    leased_work.process_due_rows(Task.POLL_PULL_REQUESTS, pull_polling.due_repositories, pull_polling.poll)


@worker_task(Task.REPORT_PULL_REQUESTS)
def report_pull_requests() -> None:
    leased_work.process_due_rows(Task.REPORT_PULL_REQUESTS, reporting.due_reports, reporting.report)


@worker_task(Task.REMOVE_PATH_CHECK)
def remove_path_check(run_id: str) -> None:
    with transaction.atomic():
        if path_check := _used_path_checks().filter(pk=run_id).first():
            Run.objects.lock(path_check.pk).delete()


def _used_path_checks() -> QuerySet[Run]:
    return Run.objects.filter(
        ~Exists(Runner.objects.filter(run=OuterRef("pk"), gone=False)),
        ~Exists(Subscription.objects.filter(path_check=OuterRef("pk"))),
        ~Exists(PullPlan.objects.filter(run=OuterRef("pk"))),
        ~Exists(PullPlan.objects.filter(recheck=OuterRef("pk"))),
        kind=Kind.PATH_CHECK,
        finished_at__isnull=False,
    )
