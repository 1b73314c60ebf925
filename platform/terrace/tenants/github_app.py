"""Trades a GitHub App's key for installation tokens, which last an hour. It calls the host, so hold no lock."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from joserfc import jwt
from joserfc.jwk import RSAKey

from terrace.core.errors import Refusal
from terrace.core.http import outbound

Permissions = tuple[tuple[str, str], ...]
TO_READ: Permissions = (("contents", "read"),)
TO_REPORT: Permissions = (*TO_READ, ("pull_requests", "write"), ("statuses", "write"))
USERNAME = "x-access-token"
REUSE_SECONDS = 1800
PROJECT = re.compile(r"[-\w]+/(?!\.\.?\Z)[-\w.]+", re.ASCII)
ADVICE = {
    401: "Check the appId and the privateKey.",
    404: "Check that the App is installed on the repository.",
    422: "Give the App read access to contents, and write access to commit statuses and pull requests.",
}
_kept: dict[tuple["App", str, Permissions], tuple[float, str]] = {}


def api_of(site: str) -> str:
    host = site.split("/")[2]
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{site}/api/v3"


@dataclass(frozen=True)
class App:
    site: str
    id: str
    key: str = field(repr=False)

    def new_token(self, project: str, permissions: Permissions) -> str:
        """For all the repositories of the installation that has `project`, or else of the App's only installation."""
        path = f"app/installations/{self._installation(project)}/access_tokens"
        minted = self._content(self._call("POST", path, {"permissions": dict(permissions)}), dict)
        token, granted = minted.get("token"), minted.get("permissions")
        if not (isinstance(token, str) and re.fullmatch("[!-~]+", token) and isinstance(granted, dict)):
            raise self._unexpected()
        if any(level != "read" and (name, level) not in permissions for name, level in granted.items()):
            raise Refusal("GitHub gave the App a token that can do more than Terrace asked for.")
        return token

    def kept_token(self, project: str, permissions: Permissions) -> str:
        """For the server's own calls. A runner gets a new one, which has its whole hour left."""
        now = time.time()
        for key, (minted_at, _) in _kept.copy().items():
            if not 0 <= now - minted_at < REUSE_SECONDS:
                _kept.pop(key, None)
        if (kept := _kept.get((self, project, permissions))) is None:
            kept = _kept[self, project, permissions] = now, self.new_token(project, permissions)
        return kept[1]

    def _installation(self, project: str) -> int:
        answer = self._call("GET", f"repos/{project}/installation") if PROJECT.fullmatch(project) else None
        if answer and answer.status_code != httpx.codes.NOT_FOUND:
            found = [self._content(answer, dict)]
        elif len(found := self._content(self._call("GET", "app/installations?per_page=2"), list)) != 1:
            raise Refusal(
                f"The GitHub App {self.id} is not installed on the workspace's repository, "
                f"and has {'several' if found else 'no'} other installations."
            )
        if not isinstance(found[0], dict) or type(number := found[0].get("id")) is not int:
            raise self._unexpected()
        return number

    def _call(self, method: str, path: str, body: object = None) -> httpx.Response:
        # GitHub takes at most ten minutes, and its clock may differ.
        now = int(time.time())
        claims = {"iss": self.id, "iat": now - 60, "exp": now + 480}
        signed = jwt.encode({"alg": "RS256"}, claims, RSAKey.import_key(self.key))
        headers = {"Authorization": f"Bearer {signed}", "Accept": "application/vnd.github+json"}
        headers |= {"Content-Type": "application/json"} if body else {}
        content = json.dumps(body).encode() if body else b""
        return outbound.request(method, f"{api_of(self.site)}/{path}", headers=headers, content=content)

    def _content(self, answer: httpx.Response, kind: type) -> Any:
        if not answer.is_success:
            advice = ADVICE.get(answer.status_code, "")
            raise Refusal(f"GitHub answered {answer.status_code} to the App {self.id}. {advice}".strip())
        with suppress(ValueError, RecursionError):
            if isinstance(content := answer.json(), kind):
                return content
        raise self._unexpected()

    def _unexpected(self) -> Refusal:
        return outbound.NoAnswer(f"The answer of {self.site} is not that of GitHub's API.")
