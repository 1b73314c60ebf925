"""Runs, failures and time to approval, by day. They are counted as they happen, so reading them reads no run."""

from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, timedelta

from django.db import transaction
from django.db.models import Count, Sum
from django.utils import timezone

from terrace.runs.models import SUCCEEDED, Kind, Run, Status, Tally
from terrace.tenants.models import TenantQuerySet

DAYS = 30
# A superseded run is left out: the run that took its place counts.
OUTCOMES: dict[str, str] = {
    **dict.fromkeys(SUCCEEDED, "succeeded"),
    **dict.fromkeys([Status.FAILED, Status.INTERRUPTED], "failed"),
    **dict.fromkeys([Status.REJECTED, Status.CANCELED], "stopped"),
}
# Of days to merge, and of rows in each, so that a task is short.
BATCH = 500


@dataclass(frozen=True)
class Figures:
    """The sums of some tallies."""

    succeeded: int = 0
    failed: int = 0
    stopped: int = 0
    approved: int = 0
    approved_in_an_hour: int = 0
    seconds_to_approval: int = 0

    @property
    def runs(self) -> int:
        return self.succeeded + self.failed + self.stopped

    @property
    def mean_seconds_to_approval(self) -> float:
        return self.seconds_to_approval / self.approved if self.approved else 0

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*(getattr(self, name) + getattr(other, name) for name in COUNTS))


COUNTS = [field.name for field in fields(Figures)]


def count_move(run: Run, status: Status, now: datetime) -> None:
    """Call before the run takes its new status. Plan-only runs, pull requests and drift checks count for nothing."""
    if run.kind != Kind.APPLY:
        return
    if status in OUTCOMES:
        counts = {OUTCOMES[status]: 1}
    # A yes in the stock CLI, or an override, can also end the wait in an unattended tenant.
    elif (run.status, status) == (Status.NEEDS_APPROVAL, Status.APPLYING) and run.approvals.exists():
        seconds = max(round((now - run.status_changed_at).total_seconds()), 0)
        counts = {"approved": 1, "approved_in_an_hour": int(seconds <= 3600), "seconds_to_approval": seconds}
    else:
        return
    Tally.objects.create(tenant_id=run.workspace.tenant_id, day=now.astimezone(UTC).date(), **counts)


def figures_by_day(tenants: TenantQuerySet) -> dict[date, Figures]:
    """Each of the last DAYS days, which end with today, in one query."""
    days = _shown_days()
    tallies = Tally.objects.filter(tenant__in=tenants, day__range=(days[0], days[-1]))
    sums = tallies.values_list("day").annotate(*map(Sum, COUNTS))
    return dict.fromkeys(days, Figures()) | {day: Figures(*map(int, counts)) for day, *counts in sums}


def merge_tallies() -> bool:
    """Leaves one row for each tenant and day, and none for days long past. Returns whether more may be due."""
    # With a margin, so that a clock that jumps ahead for a while erases nothing that is still to be shown.
    Tally.objects.filter(day__lt=_shown_days()[0] - timedelta(days=365)).delete()
    split = list(Tally.objects.values("tenant", "day").annotate(rows=Count("pk")).filter(rows__gt=1)[:BATCH])
    for group in split:
        with transaction.atomic():
            of_day = Tally.objects.filter(tenant=group["tenant"], day=group["day"]).order_by("pk")
            if rows := list(of_day.select_for_update(skip_locked=True)[:BATCH]):
                of_day.filter(pk=rows[0].pk).update(
                    **{name: sum(getattr(row, name) for row in rows) for name in COUNTS}
                )
                of_day.filter(pk__in=[row.pk for row in rows[1:]]).delete()
    return len(split) == BATCH or any(group["rows"] > BATCH for group in split)


def _shown_days() -> list[date]:
    today = timezone.now().astimezone(UTC).date()
    return [today - timedelta(days=ago) for ago in reversed(range(DAYS))]
