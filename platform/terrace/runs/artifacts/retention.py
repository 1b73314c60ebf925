"""Removes old logs, bundles, state versions and drift checks. What a run, a deletion or a recovery could need stays."""

from collections.abc import Callable
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from terrace.blobs.models import Blob
from terrace.runs.artifacts.json_plans import drop_json_plan, runs_with_needless_json_plans
from terrace.runs.artifacts.last_applied import IN_USE, is_borrowed, is_outdated
from terrace.runs.models import SEALED, Kind, Run, Status
from terrace.runs.secrets.forgetting import forget_secrets, runs_with_needless_secrets
from terrace.state.models import StateVersion
from terrace.workspaces.models import Workspace

# Of each kind, so that a task is short.
BATCH = 100
KEPT_CHECKS = 24


def prune() -> bool:
    """Returns whether more may be due."""
    kinds: list[tuple[Callable[[], QuerySet[Run] | QuerySet[StateVersion]], Callable[[UUID], None]]] = [
        (_old_logs, _remove_log),
        (_old_bundles, _remove_bundle),
        (runs_with_needless_json_plans, drop_json_plan),
        (runs_with_needless_secrets, forget_secrets),
        (_old_versions, _remove_version),
    ]
    has_more = False
    for find, remove in kinds:
        due = list(find().values_list("pk", "workspace")[:BATCH])
        has_more |= len(due) == BATCH
        for pk, workspace_id in due:
            with transaction.atomic():
                Workspace.objects.lock(workspace_id)
                if find().filter(pk=pk).exists():
                    remove(pk)
    return has_more


def remove_old_checks(workspace: Workspace, *, keep: list[str]) -> None:
    """Call under the workspace's lock. One that people commented on stays, as does one whose runner may be alive."""
    checks = workspace.runs.filter(kind=Kind.DRIFT_CHECK)
    for newest_old in checks.order_by("-number").values_list("number", flat=True)[KEPT_CHECKS : KEPT_CHECKS + 1]:
        old = checks.filter(number__lte=newest_old, comments=None).exclude(pk__in=keep).exclude(runners__gone=False)
        for run in old.defer(*SEALED)[:BATCH]:
            Blob.objects.filter(pk__in=[run.changes_id, run.bundle_id, run.plan_json_id]).delete()
            run.delete()


def _before(days: int) -> datetime:
    return timezone.now() - timedelta(days=min(days, 36_500))


def _ended_runs(days: int) -> QuerySet[Run]:
    return Run.objects.filter(finished_at__lt=_before(days)).exclude(IN_USE) if days else Run.objects.none()


def _old_logs() -> QuerySet[Run]:
    return _ended_runs(settings.KEEP_LOG_DAYS).filter(log_pruned=False, log_size__gt=0)


def _old_bundles() -> QuerySet[Run]:
    return _ended_runs(settings.KEEP_BUNDLE_DAYS).exclude(bundle=None).filter(is_outdated() & ~is_borrowed())


def _old_versions() -> QuerySet[StateVersion]:
    """Age counts from when another took its place. One that was set aside may be a resource's only record."""
    if not (days := settings.KEEP_STATE_DAYS):
        return StateVersion.objects.none()
    history, kept = StateVersion.objects.filter(set_aside=""), settings.KEEP_STATE_VERSIONS
    siblings = history.filter(workspace=OuterRef("workspace"))
    return history.filter(
        Exists(siblings.filter(number__gt=OuterRef("number"), created_at__lt=_before(days))),
        ~Exists(Run.objects.filter(IN_USE, Q(planned_state=OuterRef("pk")) | Q(pk=OuterRef("run_id")))),
        number__lt=Subquery(siblings.order_by("-number").values("number")[kept - 1 : kept]),
    )


def _remove_log(pk: UUID) -> None:
    run = Run.objects.lock(pk)
    notice = f"[The log was removed on {timezone.now():%Y-%m-%d}: logs are kept for {settings.KEEP_LOG_DAYS} days]\n"
    run.log_chunks.all().delete()
    run.log_chunks.create(end=len(notice), data=notice.encode())
    run.log_size, run.log_pruned = len(notice), True
    run.save(update_fields=["log_size", "log_pruned"])


def _remove_bundle(pk: UUID) -> None:
    Blob.objects.filter(pk=Run.objects.values_list("bundle", flat=True).get(pk=pk)).delete()


def _remove_version(pk: UUID) -> None:
    version = StateVersion.objects.select_related("workspace__tenant").get(pk=pk)
    version.workspace.tenant.audit(None, "state.prune", version.workspace.name, version=version.number)
    Blob.objects.filter(pk=version.blob_id).delete()


def drop_needless_bundles(run: Run) -> None:
    """Call as a run ends. One that found no changes has the code that a deletion would now destroy with."""
    if run.status == Status.NO_CHANGES and run.bundle_id:
        earlier = run.workspace.runs.filter(status=Status.NO_CHANGES).exclude(pk=run.pk).exclude(bundle=None)
        # Drift checks need the code of a complete run.
        earlier = earlier.filter(is_partial=True) if run.is_partial else earlier
        Blob.objects.filter(pk__in=list(earlier.values_list("bundle", flat=True))).delete()
    elif not run.apply_started and (bundle := run.bundle):
        run.bundle = None
        bundle.delete()
