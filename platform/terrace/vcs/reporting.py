"""Brings a pull request's statuses and comment up to what the database holds. It can stop and start anywhere."""

import hashlib
from contextlib import suppress
from uuid import UUID

from django.db.models import Case, Q, QuerySet, Value, When
from django.utils import timezone

from terrace.core.errors import Invalid, Refusal
from terrace.runs.models import SEALED_IN_RUN
from terrace.runs.public import notice_set_secrets
from terrace.vcs.commands import reply_marker, reply_to
from terrace.vcs.comment import comment_on, is_worth_a_row, marker_of
from terrace.vcs.leased_work import is_rate_limited, pause_after
from terrace.vcs.merged_runs import follow_merge
from terrace.vcs.models import WAITING, PullPlan, PullRequest
from terrace.vcs.providers.connection import RateLimited, Rejected
from terrace.vcs.providers.services import GitHub, service_for
from terrace.vcs.pull_requests import asking
from terrace.vcs.results import link_of, status_of
from terrace.workspaces.models import Workspace

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 15, 1800
# About two days. A new commit or credential tries again.
MOST_FAILURES = 100
LONGEST_NAME = 255


def due_reports() -> QuerySet[PullRequest]:
    news = PullPlan.objects.filter(has_news=True)
    withdrawn = PullPlan.objects.filter(shows_details=True).exclude(workspace__in=_wanting_details())
    is_behind = Q(pk__in=news.values("pull")) | Q(pk__in=withdrawn.values("pull"))
    is_due = Q(due_at__lte=timezone.now()) | (Q(due_at=None, failures=0) & is_behind)
    return PullRequest.objects.filter(~is_rate_limited(), is_due)


def report(pull: PullRequest) -> None:
    row, service = PullRequest.objects.filter(pk=pull.pk), None
    # Row by row, so that this never holds one while it waits for another.
    for pk in list(pull.plans.filter(has_news=True).values_list("pk", flat=True)):
        PullPlan.objects.filter(pk=pk).update(has_news=False)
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
    current = [plan for plan in plans if plan.round == pull.round]
    if pull.merge_commit and not pull.unplanned:
        try:
            follow_merge(pull, current, service)
        except Rejected as refusal:
            refusals.append(refusal)
    if not pull.queue_branch:
        _keep_comment(pull, service, current)
        _answer_commands(pull, service)
    if refusals:
        raise refusals[0]


def _keep_comment(pull: PullRequest, service: GitHub, plans: list[PullPlan]) -> None:
    has_any = pull.comment_id or pull.merged_runs.exists() or pull.plans.filter(shows_details=True).exists()
    if not (has_any or any(map(is_worth_a_row, plans))):
        return
    row, detailed = PullRequest.objects.filter(pk=pull.pk), _settle_details(pull, service, plans)
    text = comment_on(pull, plans, detailed)
    if (sha256 := _sha256(text)) == pull.comment_sha256:
        return
    if not (pull.comment_id and service.edit_comment(pull.number, pull.comment_id, text)):
        # It may exist though its id never arrived.
        found = service.find_comment(pull.number, marker_of(pull))
        is_edited = found and service.edit_comment(pull.number, found, text)
        row.update(comment_id=found if is_edited else service.add_comment(pull.number, text))
    row.update(comment_sha256=sha256)


def _wanting_details() -> QuerySet[Workspace]:
    return asking().filter(document__git__commentDetails=True)


def _settle_details(pull: PullRequest, service: GitHub, plans: list[PullPlan]) -> set[UUID]:
    """Returns the workspaces whose details the comment may have now, and takes away those of any other."""
    allowed = set(_wanting_details().filter(pk__in=pull.plans.values("workspace")).values_list("pk", flat=True))
    if allowed and not _is_private(service):
        allowed = set()
    shown = pull.plans.filter(shows_details=True)
    if shown.exclude(workspace__in=allowed).exists():
        # An edit would leave them in the comment's history. Only if the token may not delete does that have to do.
        with suppress(Rejected):
            if found := pull.comment_id or service.find_comment(pull.number, marker_of(pull)):
                service.delete_comment(pull.number, found)
        pull.comment_sha256 = ""
        PullRequest.objects.filter(pk=pull.pk).update(comment_sha256="")
        shown.update(shows_details=False)
    # Secrets that have only now become known are still to be masked in a workspace's runs.
    for plan in plans:
        notice_set_secrets(plan.workspace)
    detailed = [plan for plan in plans if plan.workspace_id in allowed and not plan.workspace.exposed_secrets]
    for plan in detailed:
        if is_worth_a_row(plan) or (pull.merge_commit and plan.head != pull.merged_head):
            PullPlan.objects.filter(pk=plan.pk, shows_details=False).update(shows_details=True)
    return {plan.workspace_id for plan in detailed}


def _is_private(service: GitHub) -> bool:
    try:
        return service.repository().is_private
    except (Rejected, Invalid):
        return False


def _answer_commands(pull: PullRequest, service: GitHub) -> None:
    for command in pull.commands.filter(is_answered=False).order_by("comment_id"):
        # It may exist though that was never noted.
        if not service.find_comment(pull.number, reply_marker(command)):
            service.add_comment(pull.number, reply_to(command))
        pull.commands.filter(pk=command.pk).update(is_answered=True)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _name_of(plan: PullPlan) -> str:
    name = f"terrace/{plan.workspace.tenant.name}/{plan.workspace.name}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}-{plan.workspace_id.hex[:8]}"
