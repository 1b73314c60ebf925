"""Calls below one repository in a service's API: the token, errors, rate limits, pages and conditional requests."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from django.utils import timezone

from terrace.core.errors import Invalid, Refusal
from terrace.core.http import outbound
from terrace.tenants.host_access import Reporter
from terrace.vcs.providers.payloads import Fields

LONGEST_SECONDS = 120
# A hundred pull requests with long descriptions would exceed the largest answer that Terrace takes.
PAGE_SIZE, MOST_PAGES = 50, 100
SHORTEST_LIMIT, USUAL_LIMIT, LONGEST_LIMIT = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=2)
# Makes of one object of an answer what is worth keeping, as JSON. None leaves it out.
Reader = Callable[[Fields], Any]


class Rejected(Refusal):
    """The service will not take this call, though it may take others."""

    def __init__(self, detail: str, answer: httpx.Response) -> None:
        super().__init__(detail)
        self.answer = answer

    @property
    def is_missing(self) -> bool:
        return self.answer.status_code == httpx.codes.NOT_FOUND


class RateLimited(Refusal):
    def __init__(self, service: str, until: datetime) -> None:
        super().__init__(f"The rate limit of {service} is used up.")
        self.until = until


class Connection:
    def __init__(self, name: str, root: str, reporter: Reporter, project: str) -> None:
        self.name, self._root, self._reporter, self._project = name, root, reporter, project
        self._deadline = time.monotonic() + LONGEST_SECONDS
        # Set when an answer says that it was the last one allowed.
        self.limited_until: datetime | None = None
        self.has_written = False
        # By path, the ETag and what was read: as the caller kept them from last time, and as they are now.
        self.earlier: dict[str, Any] = {}
        self.answers: dict[str, Any] = {}

    def call(self, method: str, path: str, body: dict[str, str] | None = None, *, etag: str = "") -> httpx.Response:
        if self.limited_until:
            raise RateLimited(self.name, self.limited_until)
        if time.monotonic() > self._deadline:
            raise outbound.NoAnswer(f"{self.name} took over {LONGEST_SECONDS} s. The rest follows.")
        headers = {"Authorization": f"Bearer {self._reporter.token(self._project)}", "Accept": "application/json"}
        headers |= {"Content-Type": "application/json"} if body else {}
        headers |= {"If-None-Match": etag} if etag else {}
        content = json.dumps(body).encode() if body else b""
        url = f"{self._root}/{path}" if path else self._root
        answer = outbound.request(method, url, headers=headers, content=content)
        self.limited_until = limit_in(answer)
        if answer.is_success or (etag and answer.status_code == httpx.codes.NOT_MODIFIED):
            self.has_written |= body is not None
            return answer
        if self.limited_until:
            raise RateLimited(self.name, self.limited_until)
        what = f"{self.name} answered {answer.status_code} to {method} {path.partition('?')[0] or self._project}."
        if answer.is_server_error:
            raise outbound.NoAnswer(what)
        need = "write commit statuses and comments" if body else "read the repository and its pull requests"
        advice = f" Check that the report token or App for {self._reporter.host} may {need}."
        raise Rejected(what + advice * (answer.status_code in (401, 403, 404)), answer)

    def content(self, answer: httpx.Response, kind: type) -> Any:
        with suppress(ValueError, RecursionError):
            if isinstance(content := answer.json(), kind):
                return content
        raise outbound.NoAnswer(f"The answer of {self._reporter.host} is not that of {self.name}'s API.")

    def one(self, path: str, read: Reader) -> Any:
        return self._get(path, lambda answer: read(Fields(self.content(answer, dict))))

    def many(self, path: str, read: Reader) -> list[Any]:
        """Of a list that comes whole."""
        return list(self._get(path, lambda answer: self._items(answer, read)))

    def pages(self, path: str, read: Reader) -> list[Any]:
        """Pages go by number, so that the token is never sent to an address that an answer names."""

        def read_page(answer: httpx.Response) -> tuple[list[Any], bool]:
            # A full page keeps its ETag when a further page comes to be.
            may_grow = "etag" in answer.headers and len(self.content(answer, list)) == PAGE_SIZE
            return self._items(answer, read), "next" in answer.links or may_grow

        found = []
        for page in range(1, MOST_PAGES + 1):
            items, has_more = self._get(
                f"{path}{'&' if '?' in path else '?'}per_page={PAGE_SIZE}&page={page}", read_page
            )
            found += items
            if not has_more:
                break
        return found

    def _items(self, answer: httpx.Response, read: Reader) -> list[Any]:
        """One odd item, which may be a stranger's, must not hide the others."""
        items = []
        for item in self.content(answer, list):
            with suppress(Invalid):
                items.append(read(Fields(item)))
        return [item for item in items if item is not None]

    def _get(self, path: str, read: Callable[[httpx.Response], Any]) -> Any:
        """GitHub does not count an answer of 304 towards its rate limit."""
        etag, kept = self.earlier.get(path) or ("", None)
        answer = self.call("GET", path, etag=etag)
        if answer.status_code != httpx.codes.NOT_MODIFIED:
            etag, kept = answer.headers.get("etag", ""), read(answer)
        if etag and etag.isascii() and etag.isprintable():
            self.answers[path] = etag, kept
        return kept


def limit_in(answer: httpx.Response) -> datetime | None:
    """When calls may go on, if the answer asks for a pause."""
    headers, now = answer.headers, timezone.now()
    is_used_up = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    asks_pause = not answer.is_success and headers.get("retry-after")
    is_refused = answer.status_code == 429 or (answer.status_code == 403 and "rate limit" in answer.text.lower())
    if not (is_used_up or asks_pause or is_refused):
        return None
    until = now + USUAL_LIMIT
    with suppress(ValueError, OverflowError, OSError):
        if asks_pause and (seconds := outbound.retry_after(answer)) is not None:
            until = now + timedelta(seconds=seconds)
        elif is_used_up and not asks_pause:
            reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
            until = datetime.fromtimestamp(int(reset), UTC)
    return min(max(until, now + SHORTEST_LIMIT), now + LONGEST_LIMIT)
