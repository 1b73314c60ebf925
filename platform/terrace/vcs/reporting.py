"""Brings a pull request's statuses and comment up to what the database holds. It can stop and start anywhere."""

import hashlib

from django.db.models import Case, QuerySet, Value, When
from django.utils import timezone

from terrace.core.errors import Refusal
from terrace.runs.models import SEALED_IN_RUN
from terrace.vcs.comment import comment_on, is_worth_a_row, link_of, marker_of, status_of
from terrace.vcs.leased_work import is_rate_limited, pause_after
from terrace.vcs.models import WAITING, PullPlan, PullRequest
from terrace.vcs.providers.connection import RateLimited, Rejected
from terrace.vcs.providers.services import GitHub, service_for

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 15, 1800
# About two days. A new commit or credential tries again.
MOST_FAILURES = 100
LONGEST_NAME = 255


def due_reports() -> QuerySet[PullRequest]:
    return PullRequest.objects.filter(~is_rate_limited(), due_at__lte=timezone.now())


def report(pull: PullRequest) -> None:
    row, service = PullRequest.objects.filter(pk=pull.pk), None
    try:
        service = service_for(pull)
        _send(pull, service)
    except Refusal as refusal:
        # A long report may need many turns.
        failures = 1 if service and service.connection.has_written else pull.failures + 1
        due_at = timezone.now() + pause_after(failures, first=FIRST_PAUSE_SECONDS, longest=LONGEST_PAUSE_SECONDS)
        limited_until = None
        if isinstance(refusal, RateLimited):
            # GitHub asks for a pause that grows while its limit holds.
            due_at = limited_until = max(refusal.until, due_at)
        next_try = due_at if failures < MOST_FAILURES else None
        row.update(due_at=next_try, limited_until=limited_until, failures=failures, problem=refusal.detail)
    else:
        again = Case(When(revision=pull.revision, then=None), default=Value(timezone.now()))
        row.update(due_at=again, failures=0, problem="", limited_until=service.connection.limited_until)


def _send(pull: PullRequest, service: GitHub) -> None:
    """A token that may write only statuses, or only comments, still writes those."""
    rows = pull.plans.select_related("workspace__tenant", "run").defer(*SEALED_IN_RUN, "workspace__secrets")
    plans, refusals = list(rows.order_by("round", "workspace__name")), []
    for plan in plans:
        is_current, description, link = plan.round == pull.round, status_of(plan), link_of(plan)
        # While it waits, a new link is not worth a call.
        sha256 = _sha256(plan.shown if plan.shown in WAITING else f"{description} {link}")
        # An earlier commit's status matters only if it would stay pending.
        if plan.reported_sha256 != sha256 and (is_current or plan.reported in WAITING):
            try:
                service.set_status(
                    plan.head, plan.shown, name=_name_of(plan), description=description, link=link, branch=pull.branch
                )
            except Rejected as refusal:
                if is_current:
                    refusals.append(refusal)
                    break
            PullPlan.objects.filter(pk=plan.pk).update(reported=plan.shown, reported_sha256=sha256)
    if not pull.queue_branch:
        _keep_comment(pull, service, [plan for plan in plans if plan.round == pull.round])
    if refusals:
        raise refusals[0]


def _keep_comment(pull: PullRequest, service: GitHub, plans: list[PullPlan]) -> None:
    row, text = PullRequest.objects.filter(pk=pull.pk), comment_on(pull, plans)
    sha256 = _sha256(text)
    if sha256 == pull.comment_sha256 or not (pull.comment_id or any(map(is_worth_a_row, plans))):
        return
    if not (pull.comment_id and service.edit_comment(pull.number, pull.comment_id, text)):
        # It may exist though its id never arrived.
        found = service.find_comment(pull.number, marker_of(pull))
        is_edited = found and service.edit_comment(pull.number, found, text)
        row.update(comment_id=found if is_edited else service.add_comment(pull.number, text))
    row.update(comment_sha256=sha256)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _name_of(plan: PullPlan) -> str:
    name = f"terrace/{plan.workspace.tenant.name}/{plan.workspace.name}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}-{plan.workspace_id.hex[:8]}"
