"""What Terrace asks of, and writes to, the APIs of GitHub, GitLab and Gitea. A failure is a Refusal."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any
from urllib.parse import quote

from terrace.core.http import outbound
from terrace.tenants.github_app import api_of
from terrace.tenants.host_access import Reporter, reporters_of
from terrace.vcs.models import WAITING, PullRequest, Verdict
from terrace.vcs.providers.connection import Connection, Reader, Rejected
from terrace.vcs.providers.payloads import (
    SERVICES,
    SHA,
    Author,
    Fields,
    Merge,
    Proposal,
    Remark,
    Repository,
    merge_in,
    merge_request_in,
    pull_request_in,
    queue_entry_in,
    remark_in,
    repository_in,
)

LONGEST_DESCRIPTION = 140
# GitLab's lowest access level that can push.
DEVELOPER = 30


class GitHub:
    """One repository at the service. The other services say where they differ."""

    key = "github"
    # The states of a commit whose plan failed, and of one whose plan was canceled or never made.
    failed, stopped = "failure", "error"
    pulls_path, open_pulls, read_pull = "pulls", "state=open", staticmethod(pull_request_in)
    branch_path, tip_field = "branches", "commit.sha"
    comments_path, comment_path = "issues/{number}/comments", "issues/comments/{id}"
    edit_method, order = "PATCH", ""

    def __init__(self, reporter: Reporter, project: str) -> None:
        self.site, self.project = reporter.site, project
        self.connection = Connection(SERVICES[self.key], self.root, reporter, project)

    @property
    def root(self) -> str:
        return f"{api_of(self.site)}/repos/{self.project}"

    def repository(self) -> Repository:
        return Repository(**self.connection.one("", lambda fields: asdict(repository_in(self.key, fields))))

    def proposals(self) -> list[Proposal]:
        """A list that changes between its pages can lack one."""
        listed = self.connection.pages(f"{self.pulls_path}?{self.open_pulls}", _as_json(self.read_pull))
        return [Proposal(**item) for item in listed]

    def proposal(self, number: int) -> Proposal | Merge | None:
        """None if it was closed without a merge."""
        read = _as_json(lambda fields: merge_in(self.key, fields) or self.read_pull(fields))
        found = self._if_there(f"{self.pulls_path}/{number}", read)
        return (Merge if "commit" in found else Proposal)(**found) if found else None

    def contains(self, commit: str, ancestor: str) -> bool:
        """In this order, the answer lists no commit and no file if it does."""
        return bool(self._if_there(f"compare/{commit}...{ancestor}", lambda fields: fields.get("total_commits") == 0))

    def remarks(self, number: int) -> list[Remark]:
        found = self.connection.pages(self._comments_of(number), _as_json(partial(remark_in, self.key)))
        return [Remark(item["id"], item["words"], item["author"] and Author(**item["author"])) for item in found]

    def can_write(self, author: Author) -> bool | None:
        """None if the service will not say."""
        try:
            return self._can_write(author)
        except Rejected as error:
            return False if error.is_missing else None

    def queued(self, repository: Repository) -> list[Proposal]:
        read = _as_json(partial(queue_entry_in, repository_page=repository.page))
        return [Proposal(**item) for item in self.connection.many("git/matching-refs/heads/gh-readonly-queue", read)]

    def tip_of(self, branch: str) -> str | None:
        """A pull request's own `base.sha` lags behind its branch."""
        path = f"{self.branch_path}/{quote(branch, safe='' if self.key == 'gitlab' else '/')}"
        return self._if_there(path, lambda fields: fields.text(self.tip_field, SHA)) or None

    def set_status(self, commit: str, verdict: str, *, name: str, description: str, link: str, branch: str) -> None:
        if len(description) > LONGEST_DESCRIPTION:
            description = f"{description[: LONGEST_DESCRIPTION - 1]}…"
        # GitHub refuses characters of four bytes here.
        description = "".join(letter if letter.isprintable() and letter <= "\uffff" else "?" for letter in description)
        status = {"state": self._state_of(verdict), "description": description, "target_url": link}
        self._post_status(commit, name, branch, status)

    def find_comment(self, number: int, marker: str) -> int | None:
        def read(comment: Fields) -> int | None:
            return comment.number("id") if comment.text("body").startswith(marker) else None

        return next(iter(self.connection.pages(self._comments_of(number), read)), None)

    def add_comment(self, number: int, text: str) -> int:
        answer = self.connection.call("POST", self.comments_path.format(number=number), {"body": text})
        return Fields(self.connection.content(answer, dict)).number("id")

    def edit_comment(self, number: int, comment_id: int, text: str) -> bool:
        """False if it was deleted."""
        try:
            self.connection.call(
                self.edit_method, self.comment_path.format(number=number, id=comment_id), {"body": text}
            )
        except Rejected as error:
            if error.is_missing:
                return False
            raise
        return True

    def delete_comment(self, number: int, comment_id: int) -> None:
        self.connection.call("DELETE", self.comment_path.format(number=number, id=comment_id))

    def _comments_of(self, number: int) -> str:
        return self.comments_path.format(number=number) + self.order

    def _can_write(self, author: Author) -> bool:
        """GitHub gives a maintainer as `write`."""
        path = f"collaborators/{quote(author.login)}/permission"
        return self.connection.one(path, lambda fields: fields.get("permission")) in ("write", "admin", "owner")

    def _if_there(self, path: str, read: Reader) -> Any:
        try:
            return self.connection.one(path, read)
        except Rejected as error:
            if error.is_missing:
                return None
            raise

    def _state_of(self, verdict: str) -> str:
        if verdict in (Verdict.PLANNED, Verdict.UNAFFECTED):
            return "success"
        if verdict in WAITING:
            return "pending"
        return self.failed if verdict in (Verdict.FAILED, Verdict.DENIED, Verdict.CONFLICT) else self.stopped

    def _post_status(self, commit: str, name: str, branch: str, status: dict[str, str]) -> None:
        self.connection.call("POST", f"statuses/{commit}", {**status, "context": name})


class Gitea(GitHub):
    """It names the size of a page `limit`, and gives all of a pull request's comments on one."""

    key, open_pulls, tip_field = "gitea", "state=open&limit=50", "commit.id"

    @property
    def root(self) -> str:
        return f"{self.site}/api/v1/repos/{self.project}"

    def queued(self, repository: Repository) -> list[Proposal]:
        return []


class GitLab(GitHub):
    key, failed, stopped = "gitlab", "failed", "canceled"
    pulls_path, open_pulls, read_pull = "merge_requests", "state=opened", staticmethod(merge_request_in)
    branch_path, tip_field = "repository/branches", "commit.id"
    comments_path, comment_path = "merge_requests/{number}/notes", "merge_requests/{number}/notes/{id}"
    edit_method, order = "PUT", "?sort=asc"

    @property
    def root(self) -> str:
        return f"{self.site}/api/v4/projects/{quote(self.project, safe='')}"

    def queued(self, repository: Repository) -> list[Proposal]:
        return []

    def contains(self, commit: str, ancestor: str) -> bool:
        try:
            path = f"repository/merge_base?refs%5B%5D={commit}&refs%5B%5D={ancestor}"
            return bool(self.connection.one(path, lambda fields: fields.get("id") == ancestor))
        except Rejected as error:
            # Its answers for a commit that is gone, and for two without a common ancestor.
            if error.answer.status_code in (400, 404):
                return False
            raise

    def _can_write(self, author: Author) -> bool:
        level = self.connection.one(f"members/all/{author.id}", lambda fields: fields.get("access_level"))
        return isinstance(level, int) and level >= DEVELOPER

    def _post_status(self, commit: str, name: str, branch: str, status: dict[str, str]) -> None:
        try:
            self.connection.call("POST", f"statuses/{commit}", {**status, "name": name, "ref": branch})
        except Rejected as error:
            # Its answer when the status is in that state already.
            if "Cannot transition status" not in error.answer.text:
                raise


CLIENTS = {client.key: client for client in (Gitea, GitLab, GitHub)}


def service_for(pull: PullRequest) -> GitHub:
    for reporter in reporters_of(pull.tenant):
        if reporter.site == pull.site:
            return CLIENTS[pull.service](reporter, pull.project)
    raise lacks_reporter(pull.site.split("/")[2])


def lacks_reporter(host: str) -> outbound.Blocked:
    return outbound.Blocked(
        f"A tenant's admin must give the credential for {host} a reportToken or a githubApp. "
        "Runs receive its token, so that one should only be able to read."
    )


def _as_json(read: Callable[[Fields], Proposal | Merge | Remark | None]) -> Reader:
    return lambda fields: asdict(found) if (found := read(fields)) else None
