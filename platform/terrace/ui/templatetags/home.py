"""The top of the home page: what needs a person, and how their tenants are doing."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from django import template
from django.template.defaultfilters import pluralize

from terrace.accounts.models import User
from terrace.core.db.counting import Counted, count_up_to
from terrace.runs.public import SHOWN_STATUS, Figures, figures_by_day, shows_status
from terrace.tenants.models import Tenant
from terrace.workspaces.models import IS_DRIFTED, IS_UNDELIVERED, RunStatus, Workspace

register = template.Library()
# Counting stops here, so that a large fleet in trouble costs no more than a small one.
MOST_COUNTED = 1000
CHART_HEIGHT = 100
# Each has an index, and the filter of the fleet's list that shows the same workspaces.
CONCERNS = [
    ("Waiting for approval", "wait", "status=WaitingForApproval", shows_status(RunStatus.WAITING_FOR_APPROVAL)),
    ("Failing", "bad", "status=Failed", shows_status(RunStatus.FAILED)),
    ("Drifted", "wait", "only=drifted", IS_DRIFTED),
    ("Outputs not delivered", "bad", "only=undelivered", IS_UNDELIVERED),
]


@dataclass(frozen=True)
class Concern:
    label: str
    tone: str
    query: str
    count: Counted


@dataclass(frozen=True)
class Bar:
    day: date
    figures: Figures
    height: float
    failed_height: float


@register.inclusion_tag("parts/home.html")
def overview(user: User, inbox_size: int) -> dict[str, Any]:
    workspaces = Workspace.objects.visible_to(user).alias(shown_status=SHOWN_STATUS).values("tenant")
    concerns = [
        Concern(label, tone, query, count_up_to(MOST_COUNTED, workspaces.filter(found_by)))
        for label, tone, query, found_by in CONCERNS
    ]
    days = figures_by_day(Tenant.objects.visible_to(user))
    busiest = max(figures.runs for figures in days.values())
    total = sum(days.values(), Figures())
    return {
        "inbox_size": inbox_size,
        "concerns": concerns,
        "total": total,
        "failed_share": _share(total.failed, total.runs),
        "time_to_approval": _roughly(total.mean_seconds_to_approval),
        "busiest": busiest,
        "bars": [
            Bar(day, figures, _height(figures.runs, busiest), _height(figures.failed, busiest))
            for day, figures in days.items()
        ],
    }


def _height(runs: int, busiest: int) -> float:
    """One failure among thousands of runs can still be seen."""
    return round(max(runs / busiest * CHART_HEIGHT, 2), 1) if runs else 0


def _share(part: int, whole: int) -> str:
    """Never rounded to none or to all."""
    percent = round(100 * part / whole) if whole else 0
    return "under 1%" if part and not percent else "over 99%" if percent == 100 and part < whole else f"{percent}%"


def _roughly(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600)):
        if seconds >= length:
            amount = round(seconds / length, 1)
            return f"{amount:g} {unit}{pluralize(amount)}"
    return f"{seconds / 60:.0f} min" if seconds >= 60 else f"{seconds:.0f} s"
