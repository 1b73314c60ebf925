"""The comment `terrace plan [WORKSPACE]`. Only the service's API says what was written, by whom, and who may write."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.vcs.models import MOST_RECHECKS, Answer, Command, PullPlan, PullRequest
from terrace.vcs.providers.payloads import Author, Proposal, Remark
from terrace.vcs.providers.services import GitHub
from terrace.vcs.pull_requests import concerned, make_report_due

# For each pull request. The first counts each kind of answer apart, so that strangers cannot use up the writers'.
MOST_IN_AN_HOUR, MOST_IN_A_POLL = 10, 10
# GitLab moves a merge request's `updated_at` once a minute at most, and the others give it in whole seconds.
SETTLING = timedelta(minutes=2)
TARGET = re.compile(r"((?P<tenant>[a-z0-9][-a-z0-9]{0,62})/)?(?P<workspace>[a-z0-9][-a-z0-9.]{0,244})")


def read_commands(pull: PullRequest, proposal: Proposal, service: GitHub) -> None:
    """The first reading only notes which comments were there before."""
    now, last, updated_at = timezone.now(), pull.last_comment_id, datetime.fromisoformat(proposal.updated_at)
    is_unchanged = pull.comments_updated_at == updated_at and pull.comments_read_at > updated_at + SETTLING
    if last is not None and is_unchanged:
        return
    remarks = sorted(service.remarks(pull.number), key=lambda remark: remark.id)
    row = PullRequest.objects.filter(pk=pull.pk)
    new = [remark for remark in remarks if last is not None and remark.id > last and remark.words]
    for remark in new[:MOST_IN_A_POLL]:
        _take(pull, remark, service.can_write)
        row.update(last_comment_id=remark.id)
    if len(new) <= MOST_IN_A_POLL:
        newest = max([last or 0, *(remark.id for remark in remarks)])
        row.update(last_comment_id=newest, comments_read_at=now, comments_updated_at=updated_at)


def reply_marker(command: Command) -> str:
    return f"<!-- terrace {command.pull_id} answers {command.comment_id} -->"


def reply_to(command: Command) -> str:
    """The login and the workspace's name have matched patterns that leave no room for Markdown."""
    subject = f"`{command.workspace}`" if command.workspace else "this pull request"
    answer = Answer(command.answer).label.format(
        subject=subject, tenant=f"`{command.pull.tenant.name}`", most=MOST_IN_AN_HOUR
    )
    return f"{reply_marker(command)}\nTo `{command.author}`: {answer}\n"


def _take(pull: PullRequest, remark: Remark, can_write: Callable[[Author], bool | None]) -> None:
    verb, *arguments = remark.words
    target = TARGET.fullmatch(" ".join(arguments))
    if not remark.author or (target and target["tenant"] not in (None, pull.tenant.name)):
        return
    name = target["workspace"] if target else ""
    plans = pull.plans.filter(round=pull.round, workspace__in=concerned(pull))
    plans = plans.filter(workspace__name=name) if name else plans
    recent = pull.commands.filter(at__gt=timezone.now() - timedelta(hours=1))
    if not (is_writer := can_write(remark.author)):
        answer = Answer.UNSURE if is_writer is None else Answer.NO_WRITER
    elif verb != "plan":
        answer = Answer.NO_APPLY
    elif arguments and not target:
        answer = Answer.USAGE
    elif name and not pull.tenant.workspaces.filter(pk__in=concerned(pull), name=name).exists():
        answer = Answer.UNKNOWN
    elif recent.filter(answer=Answer.TAKEN).count() >= MOST_IN_AN_HOUR:
        answer = Answer.TOO_MANY
    elif plans and not plans.filter(rechecks__lt=MOST_RECHECKS):
        answer = Answer.EXHAUSTED
    else:
        answer = Answer.TAKEN
    if recent.filter(answer=answer).count() >= MOST_IN_AN_HOUR:
        return
    with transaction.atomic():
        facts = {"author": remark.author.login, "workspace": name, "answer": answer}
        if not Command.objects.get_or_create(pull=pull, comment_id=remark.id, defaults=facts)[1]:
            return
        if answer == Answer.TAKEN:
            asked = PullPlan.Asked.BY_NAME if name else PullPlan.Asked.WITH_ALL
            plans.filter(rechecks__lt=MOST_RECHECKS).update(asked=asked)
            enqueue_on_commit(Task.PLAN_PULL_REQUEST, pull.pk)
        make_report_due(pull.pk)
