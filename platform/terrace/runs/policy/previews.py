"""Judges workspaces' latest plans by a set that is not saved."""

import time
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.policies.models import PolicySet, Preview
from terrace.runs.artifacts.json_plans import latest_plans
from terrace.runs.models import SEALED, Run
from terrace.runs.policy.judging import TURN_SECONDS
from terrace.runs.policy.subjects import JudgedRun
from terrace.runs.policy.turns import take_turns

KEPT = timedelta(hours=1)
# A request waits this long for a preview of at most so many plans. Any other goes on in the background.
PATIENCE_SECONDS, MOST_AWAITED = 15, 50
MESSAGES_PER_WORKSPACE = 20


def start_preview(draft: PolicySet, *, wait: bool) -> Preview:
    """Call outside any transaction, or the worker would not see it."""
    selected = [workspace.pk for workspace in draft.workspaces()]
    plans = latest_plans().filter(workspace__tenant=draft.tenant) if draft.tenant else latest_plans()
    latest = dict(plans.values_list("workspace", "pk"))
    runs = [str(latest[pk]) for pk in selected if pk in latest]
    preview = Preview.objects.create(
        tenant=draft.tenant,
        document=draft.document,
        queries=draft.queries,
        runs=runs,
        without_plan=len(selected) - len(runs),
    )
    enqueue_on_commit(Task.PREVIEW_POLICIES, preview.pk)
    deadline = time.monotonic() + (PATIENCE_SECONDS if wait and len(runs) <= MOST_AWAITED else 0)
    while not preview.is_done and time.monotonic() < deadline:
        time.sleep(0.1)
        preview.refresh_from_db(fields=["judged", "without_plan", "would_deny"])
    return preview


def judge_preview(preview_id: UUID | str) -> None:
    for tenant_id in Preview.objects.filter(pk=preview_id).values_list("tenant", flat=True):
        take_turns(str(tenant_id), str(preview_id), partial(_judge_some, preview_id))


def resync_previews() -> None:
    Preview.objects.filter(created_at__lt=timezone.now() - KEPT).delete()
    for preview in Preview.objects.only("runs", "judged"):
        if not preview.is_done:
            enqueue_on_commit(Task.PREVIEW_POLICIES, preview.pk)


def _judge_some(preview_id: UUID | str) -> bool:
    if not (preview := Preview.objects.filter(pk=preview_id).select_related("tenant").first()):
        return False
    start, deadline, spec = preview.judged, time.monotonic() + TURN_SECONDS, preview.spec
    runs = Run.objects.select_related("workspace__tenant").defer(*SEALED)
    while not preview.is_done and time.monotonic() < deadline:
        # A newer plan may have taken the listed one's place.
        listed = Run.objects.filter(pk=preview.runs[preview.judged]).values("workspace")
        run = runs.filter(pk__in=latest_plans().filter(workspace__in=listed).values("pk")).first()
        preview.judged += 1
        if run is None:
            preview.without_plan += 1
        elif objections := [result for result in JudgedRun(run).results(spec, preview.queries) if result.objects]:
            messages = list(dict.fromkeys(message for result in objections for message in result.messages))
            more = len(messages) - MESSAGES_PER_WORKSPACE
            preview.would_deny.append(
                {
                    "tenant": run.workspace.tenant.name,
                    "workspace": run.workspace.name,
                    "run": str(run.id),
                    "result": "deny" if any(result.result == "deny" for result in objections) else "error",
                    "messages": [*messages[:MESSAGES_PER_WORKSPACE], *([f"And {more:,} more."] if more > 0 else [])],
                }
            )
    # Another worker may have been quicker.
    progress = {name: getattr(preview, name) for name in ("judged", "without_plan", "would_deny")}
    return bool(Preview.objects.filter(pk=preview.pk, judged=start).update(**progress)) and not preview.is_done
