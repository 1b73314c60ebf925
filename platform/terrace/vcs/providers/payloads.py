"""Reads the JSON of GitHub, GitLab and Gitea into one form. Raises Invalid for what they do not document."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from terrace.core.errors import Invalid
from terrace.core.schema import storable
from terrace.workspaces.remotes import Address

SERVICES = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea"}
SHA = "[0-9a-f]{40}|[0-9a-f]{64}"
# Any name that git allows. GitLab turns off a webhook that refuses four deliveries, even those about a stranger's fork.
REF = r"[^\x00-\x20\x7f~^:?*\[\\]+"
PAGE = r"(?=.{0,480}\Z)https?://[-\w.:\[\]]+(/[-\w.~%+/]*)?"
PROJECT = r"(?=.{0,400}\Z)(?!(.*/)?\.\.?(/|\Z))[-\w.+]+(/[-\w.+]+)+"
# In a delivery, and in the API.
GITLAB_URLS = ("git_http_url", "git_ssh_url", "http_url_to_repo", "ssh_url_to_repo")
LOGIN = r"\w[-\w.]{0,240}(\[bot\])?"
COMMAND = re.compile(r"\s*terrace[ \t]+((plan|apply)(?!\S)[^\n]{0,400})", re.IGNORECASE | re.ASCII)
QUEUE_BRANCH = re.compile(rf"gh-readonly-queue/(?P<target>{REF})/pr-(?P<number>[1-9][0-9]{{0,17}})-[0-9a-f]{{1,64}}")


@dataclass(frozen=True)
class Repository:
    page: str
    name: str
    # As `Address.repository` gives them. SSH may have a host of its own.
    spellings: list[str]
    default_branch: str
    # Not public, and not open to everyone with an account either.
    is_private: bool = False


@dataclass(frozen=True)
class Proposal:
    """An open pull request from a branch of the repository itself, or an entry of GitHub's merge queue."""

    number: int
    page: str
    title: str
    head: str
    branch: str
    target: str
    updated_at: str
    is_queued: bool = False


@dataclass(frozen=True)
class Merge:
    # What the base became, whether by a merge commit, a squash, a rebase or a fast-forward.
    commit: str
    head: str
    target: str
    at: str


@dataclass(frozen=True)
class Author:
    id: int
    login: str


@dataclass(frozen=True)
class Remark:
    """A comment. Of one that is a command: the words after `terrace`, and who wrote it."""

    id: int
    words: list[str]
    author: Author | None


class Fields:
    def __init__(self, payload: object, at: str = "") -> None:
        self._payload, self._at = payload, at

    def below(self, name: str) -> "Fields":
        return Fields(self.get(name), f"{self._at}{name}.")

    def get(self, path: str) -> Any:
        value = self._payload
        for step in path.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        return value

    def text(self, path: str, pattern: str = "(?s).*") -> str:
        if not (isinstance(value := self.get(path), str) and re.fullmatch(pattern, value, re.ASCII)):
            raise self._unexpected(path)
        return storable(value)

    def number(self, path: str) -> int:
        if type(value := self.get(path)) is not int or not 0 < value < 2**63:
            raise self._unexpected(path)
        return value

    def moment(self, path: str) -> datetime:
        try:
            moment = datetime.fromisoformat(self.text(path))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            raise self._unexpected(path) from None

    def _unexpected(self, path: str) -> Invalid:
        return Invalid({self._at + path: "is missing, or is not what the service documents"})


def repository_in(service: str, fields: Fields) -> Repository:
    page, name, urls = "html_url", "full_name", ["clone_url", "ssh_url"]
    if service == "gitlab":
        page, name, urls = "web_url", "path_with_namespace", [*GITLAB_URLS]
    spellings = set()
    for field in (page, *urls):
        # No workspace can have an address that is missing or cannot be read.
        with suppress(Invalid, ValueError):
            spellings.add(storable(Address.parse(fields.text(field)).repository))
    return Repository(
        page=fields.text(page, PAGE).rstrip("/"),
        name=fields.text(name, PROJECT),
        spellings=sorted(spellings),
        default_branch=str(fields.get("default_branch") or ""),
        is_private=fields.get("visibility") == "private" if fields.get("visibility") else fields.get("private") is True,
    )


def pull_request_in(fields: Fields) -> Proposal | None:
    """Of GitHub or Gitea. None if it is closed, or comes from a fork."""
    if fields.text("state") != "open" or fields.get("head.repo.id") != fields.number("base.repo.id"):
        return None
    # With Gitea's AGit flow, anyone who can read a repository proposes commits to it without a fork.
    if (branch := fields.text("head.ref", REF)).startswith("refs/") or not fields.get("head.sha"):
        return None
    return Proposal(
        number=fields.number("number"),
        page=fields.text("html_url", PAGE),
        title=fields.text("title")[:200],
        head=fields.text("head.sha", SHA),
        branch=branch,
        target=fields.text("base.ref", REF),
        updated_at=fields.moment("updated_at").isoformat(),
    )


def merge_request_in(fields: Fields) -> Proposal | None:
    """The same, of GitLab."""
    is_from_fork = fields.get("source_project_id") != fields.number("target_project_id")
    # It is locked for the moment that its merge takes.
    if fields.text("state") not in ("opened", "locked") or is_from_fork or not fields.get("sha"):
        return None
    return Proposal(
        number=fields.number("iid"),
        page=fields.text("web_url", PAGE),
        title=fields.text("title")[:200],
        head=fields.text("sha", SHA),
        branch=fields.text("source_branch", REF),
        target=fields.text("target_branch", REF),
        updated_at=fields.moment("updated_at").isoformat(),
    )


def merge_in(service: str, fields: Fields) -> Merge | None:
    """Until the merge, GitHub's `merge_commit_sha` is that of a trial. GitLab has none for a fast-forward."""
    if not (fields.get("state") == "merged" if service == "gitlab" else fields.get("merged") is True):
        return None
    head, target = ("sha", "target_branch") if service == "gitlab" else ("head.sha", "base.ref")
    if not (commit := next(filter(fields.get, ("merge_commit_sha", "squash_commit_sha", head)), None)):
        return None
    return Merge(
        commit=fields.text(commit, SHA),
        head=fields.text(head, SHA) if fields.get(head) else "",
        target=fields.text(target, REF),
        at=fields.moment("merged_at" if fields.get("merged_at") else "updated_at").isoformat(),
    )


def remark_in(service: str, fields: Fields) -> Remark:
    """Terrace's own comments start with a marker, so none of them is a command."""
    if fields.get("system") or not (command := COMMAND.match(fields.text("body"))):
        return Remark(fields.number("id"), [], None)
    who, login = ("author", "username") if service == "gitlab" else ("user", "login")
    author = Author(fields.number(f"{who}.id"), fields.text(f"{who}.{login}", LOGIN))
    return Remark(fields.number("id"), command[1].lower().split(), author)


def queue_entry_in(fields: Fields, repository_page: str) -> Proposal | None:
    """GitHub keeps a branch for each entry of a merge queue, and names it after the pull request."""
    if not (named := QUEUE_BRANCH.fullmatch(fields.text("ref").removeprefix("refs/heads/"))):
        return None
    return Proposal(
        number=int(named["number"]),
        page=f"{repository_page}/pull/{named['number']}",
        title="in the merge queue",
        head=fields.text("object.sha", SHA),
        branch=named[0],
        target=named["target"],
        updated_at="",
        is_queued=True,
    )
