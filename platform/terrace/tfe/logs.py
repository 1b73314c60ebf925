"""A run's one log as the CLI's two. Each only grows, since the CLI reads it by offsets."""

from dataclasses import dataclass

from django.http import HttpResponse

from terrace.core.http.api import count
from terrace.runs.models import Status
from terrace.runs.public import find_run, policy_results, read_log
from terrace.tfe.finding import row_id
from terrace.tfe.jsonapi import Call
from terrace.tfe.models import ConfigurationVersion
from terrace.tfe.progress import Progress
from terrace.tfe.signatures import signer_of
from terrace_protocol.verdicts import policy_lines

START, END = b"\x02", b"\x03"
# The CLI drops the first three lines of an apply's log.
DROPPED = b"\n\n\n"
LARGEST_READ = 1024 * 1024


@dataclass(frozen=True)
class Log:
    head: bytes
    # Of the run's own log.
    part: range
    tail: bytes


def read(call: Call, subject: str, token: str, signature: str) -> HttpResponse:
    user, (phase, _, id) = signer_of("logs", subject, token, signature).user, subject.partition(".")
    progress = Progress(find_run(user, row_id("run", id)))
    log = _of_plan(progress) if phase == "plan" else _of_apply(progress)
    offset = count(call.query("offset") or "0", "offset")
    limit = min(count(call.query("limit") or "0", "limit") or LARGEST_READ, LARGEST_READ)
    data = log.head[offset:][:limit]
    rest = log.part[max(offset - len(log.head), 0) :][: limit - len(data)]
    middle = read_log(progress.run.id, rest.start, rest.stop) if rest else b""
    if len(middle) == len(rest):
        middle += log.tail[max(offset - len(log.head) - len(log.part), 0) :]
    data = (data + middle)[:limit]
    if progress.command and log.tail and offset + len(data) >= len(log.head) + len(log.part) + len(log.tail):
        ConfigurationVersion.objects.filter(pk=progress.command.pk).update(**{f"is_{phase}_log_read": True})
    return HttpResponse(data, "text/plain; charset=utf-8")


def _of_plan(progress: Progress) -> Log:
    run = progress.run
    part = range(_end_of_plan(progress))
    if not progress.is_planned:
        return Log(START, part, b"")
    lines = policy_lines([result.as_json() for result in policy_results(run)])
    if run.is_final and not (run.apply_started or (progress.command and progress.command.notice is not None)):
        lines += ["", run.status_message]
    return Log(START, part, _text(lines) + END)


def _of_apply(progress: Progress) -> Log:
    run, notice = progress.run, (progress.command and progress.command.notice) or ""
    ending = [] if run.status == Status.APPLIED else ["", run.status_message]
    tail = _text(ending) + END if run.is_final else b""
    return Log(START + DROPPED + _text(notice.splitlines()), range(_end_of_plan(progress), run.log_size), tail)


def _end_of_plan(progress: Progress) -> int:
    run = progress.run
    return run.log_size if run.plan_log_size is None else min(run.plan_log_size, run.log_size)


def _text(lines: list[str]) -> bytes:
    """A message is other people's text, and must not steer the terminal."""
    return "".join("".join(c if c.isprintable() else " " for c in line) + "\n" for line in lines).encode()
