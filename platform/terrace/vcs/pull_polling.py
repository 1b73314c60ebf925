"""Asks the service for a repository's pull requests. Nothing else opens, moves or closes one."""

from base64 import b64encode
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from django.conf import settings
from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.utils import timezone

from terrace.core.errors import Refusal
from terrace.core.http import outbound
from terrace.core.queue import Task, enqueue_on_commit
from terrace.tenants.host_access import for_runner
from terrace.tenants.models import Tenant
from terrace.vcs.commands import read_commands
from terrace.vcs.leased_work import is_rate_limited, pause_after
from terrace.vcs.models import WatchedRepository
from terrace.vcs.providers.connection import RateLimited, Rejected
from terrace.vcs.providers.locating import locate
from terrace.vcs.providers.payloads import Merge, Proposal, Repository
from terrace.vcs.providers.services import GitHub
from terrace.vcs.pull_requests import (
    asking,
    followers,
    forget_old_plans,
    make_report_due,
    note_closed,
    note_open,
    pulls_of,
)
from terrace.workspaces.remotes import Address

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 15, 900
# A service can send a delivery before its API shows the change, so another poll follows.
API_LAG = timedelta(seconds=20)
# One that has lain untouched for longer is planned once someone touches it.
FORGOTTEN_AFTER = timedelta(days=30)
TRY_TOKEN_EVERY = timedelta(days=1)


def due_repositories() -> QuerySet[WatchedRepository]:
    due = WatchedRepository.objects.select_related("tenant").filter(due_at__lte=timezone.now())
    return due.filter(_is_wanted(), ~is_rate_limited())


def take_hint(tenant: Tenant, named: Repository) -> bool:
    """Returns whether any workspace wants that repository's pull requests."""
    rows, spellings = tenant.watched_repositories.filter(_is_wanted()), set(named.spellings)
    known = rows.values_list("pk", "address", "spellings")
    found = [pk for pk, address, others in known if spellings.intersection([address, *others])]
    poll_soon(rows.filter(pk__in=found))
    return bool(found)


def poll_soon(rows: QuerySet[WatchedRepository]) -> None:
    """A poll that is under way keeps its lease, and is followed by another."""
    now = timezone.now()
    if rows.update(hinted_at=now, due_at=Case(When(is_being_polled=True, then=F("due_at")), default=Value(now))):
        enqueue_on_commit(Task.POLL_PULL_REQUESTS)


def poll(watched: WatchedRepository) -> None:
    began, row = timezone.now(), WatchedRepository.objects.filter(pk=watched.pk)
    row.update(is_being_polled=True)
    is_hinted_again = ~Q(hinted_at=watched.hinted_at)
    try:
        service = _catch_up(watched, began)
    except Refusal as refusal:
        pause = pause_after(watched.failures + 1, first=FIRST_PAUSE_SECONDS, longest=LONGEST_PAUSE_SECONDS)
        retry_at = timezone.now() + pause
        row.update(
            due_at=Case(When(is_hinted_again, then=Value(timezone.now())), default=Value(retry_at)),
            limited_until=max(refusal.until, retry_at) if isinstance(refusal, RateLimited) else None,
            site=watched.site,
            is_being_polled=False,
            failures=watched.failures + 1,
            problem=refusal.detail,
        )
        return
    found = {field: getattr(watched, field) for field in ("service", "site", "project", "page", "spellings")}
    found |= {"polled_at": began, "failures": 0, "problem": "", "limited_until": service.connection.limited_until}
    if not watched.token_tried_at or began - watched.token_tried_at > TRY_TOKEN_EVERY:
        # A credential that was saved meanwhile is tried by the next poll.
        tried_at = Case(When(is_hinted_again, then=None), default=Value(began))
        found |= {"token_can_push": _token_can_push(watched), "token_tried_at": tried_at}
    due_at = _next_poll(watched, began)
    again = Case(When(is_hinted_again, then=Value(timezone.now())), default=due_at)
    row.update(**found, due_at=again, is_being_polled=False, answers=service.connection.answers)
    # This poll has also served the repository's other addresses.
    others = watched.tenant.watched_repositories.filter(address__in=watched.spellings, hinted_at__lte=began)
    found = {field: value for field, value in found.items() if field != "token_tried_at"}
    others.exclude(pk=watched.pk).filter(is_being_polled=False).update(**found, due_at=due_at)


def _is_wanted() -> Exists:
    """For rows of watched repositories."""
    same = {"tenant": OuterRef("tenant"), "subscription__tracked_ref__repository": OuterRef("address")}
    return Exists(asking().filter(**same))


def _next_poll(watched: WatchedRepository, began: datetime) -> datetime | None:
    times = [timezone.now() + timedelta(seconds=settings.GIT_POLL_SECONDS)] if settings.GIT_POLL_SECONDS else []
    times += [began + API_LAG] if began - watched.hinted_at < API_LAG else []
    return min(times, default=None)


def _catch_up(watched: WatchedRepository, began: datetime) -> GitHub:
    """Also leaves on `watched` what the service says of the repository."""
    tracked_ref = watched.tenant.tracked_refs.filter(repository=watched.address).earliest("url")
    service, repository = locate(watched, Address.parse(tracked_ref.url))
    watched.service, watched.site, watched.project = service.key, service.site, repository.name
    same = watched.tenant.watched_repositories.filter(site=watched.site, project=watched.project)
    watched.page, watched.spellings = (
        repository.page,
        sorted({*repository.spellings, *same.values_list("address", flat=True)}),
    )

    @cache
    def base_of(target: str) -> str | None:
        is_followed = followers(
            watched.tenant_id, watched.spellings, target, is_default=target == repository.default_branch
        )
        return service.tip_of(target) if is_followed else None

    known = {(pull.number, pull.queue_branch): pull for pull in pulls_of(watched).filter(is_open=True)}
    proposals = {
        (item.number, ""): item for item in service.proposals() if (item.number, "") in known or _is_recent(item)
    }
    proposals |= {(item.number, item.branch): item for item in service.queued(repository)}
    merges, opened = {}, []
    for number, queue_branch in known.keys() - proposals.keys():
        match None if queue_branch else service.proposal(number):
            case Proposal() as overlooked:
                proposals[number, ""] = overlooked
            case Merge() as merge:
                merges[number, ""] = merge
    queued = {number for number, queue_branch in proposals if queue_branch}
    for key, proposal in proposals.items():
        if base := base_of(proposal.target):
            # A queue's commit already holds all that is merged before it, and is what the pull request is judged by.
            is_held = proposal.number in queued and key in known and known[key].head == proposal.head
            base = (is_held and known[key].base) or base
            pull = note_open(watched, proposal, base, is_default=proposal.target == repository.default_branch, at=began)
            opened += [(pull, proposal)] if pull.is_open and not proposal.is_queued else []
            known.pop(key, None)
    for key, pull in known.items():
        note_closed(pull, merges.get(key), at=began)
    if not repository.is_private:
        for pull_id in set(pulls_of(watched).filter(plans__shows_details=True).values_list("pk", flat=True)):
            make_report_due(pull_id)
    forget_old_plans(watched)
    for pull, proposal in opened:
        # A token that may not read comments still gets its plans, and the report says what it lacks.
        with suppress(Rejected):
            read_commands(pull, proposal, service)
    return service


def _is_recent(proposal: Proposal) -> bool:
    return timezone.now() - datetime.fromisoformat(proposal.updated_at) < FORGOTTEN_AFTER


def _token_can_push(watched: WatchedRepository) -> bool:
    """A push begins with this request, which changes nothing. An API tells the account's rights, not the token's."""
    host = watched.site.split("/")[2]
    for item in for_runner(watched.tenant):
        if item["host"] == host and item["token"]:
            login = b64encode(f"{item['username']}:{item['token']}".encode()).decode()
            url = f"{watched.site}/{watched.project}.git/info/refs?service=git-receive-pack"
            try:
                answer = outbound.request("GET", url, headers={"Authorization": f"Basic {login}"})
            except outbound.Failure:
                return watched.token_can_push
            return answer.is_success and "git-receive-pack" in answer.headers.get("content-type", "")
    return False
