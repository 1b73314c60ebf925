"""GitHub, GitLab and Gitea around a repository of the web host: from their API references.

tests/support/gitea.py has the real Gitea.
"""

import base64
import hashlib
import hmac
import itertools
import json
import re
import time
import uuid
import zlib
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import parse_qsl, unquote

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

REPORT_TOKEN = "marker-report-token"
NOT_FOUND = 404, {"message": "Not Found"}, {}


def push(repository, files, branch="main"):
    """Commits to a branch, which starts from main if it is new."""
    repository.git("checkout", "--quiet", *([] if repository.git("branch", "--list", branch) else ["-b"]), branch)
    commit = repository.commit(files)
    repository.git("checkout", "--quiet", "main")
    return commit


class GitHub:
    states, pulls_path, branch_path, tip_field = {"error", "failure", "pending", "success"}, "pulls", "branches", "sha"
    open_state, usual_page, longest_comment = "open", 30, 65_536
    comments_path, comment_path, edit_method = r"issues/(\d+)/comments", r"issues/comments/(\d+)", "PATCH"

    def __init__(self, host, files):
        self.host, self.name = host, f"private-{uuid.uuid4().hex[:8]}"
        self.repository, self.project = host.repository(self.name, files), f"git/{self.name}"
        self.page, self.ssh_url = f"{host.url}/{self.project}", f"git@ssh.corp.test:{self.project}.git"
        self.statuses, self.comments, self.calls, self.secret = {}, {}, [], ""
        # Pull requests by number, commits that stand in for the tips of branches, and the merge queue's branches.
        self.pulls, self.tips, self.queue, self.app = {}, {}, {}, None
        # By login, the role of each member. Anyone else is a stranger.
        self.roles, self.visibility = {"writer": "write", "reader": "read"}, "private"
        # The base's commits, oldest first.
        self.history = []
        # The status and path of each GET. `calls` has the other requests.
        self.reads, self.read_faults = [], []
        # Answers to give first, and whether the next new comment's answer gets lost.
        self.faults, self.loses_an_answer = [], False
        self._ids = itertools.count(2**33)
        host.apis[self.root] = self

    @property
    def root(self):
        return f"/api/v3/repos/{self.project}/"

    @property
    def credential(self):
        return {"host": self.host.host, "token": self.host.token, "reportToken": REPORT_TOKEN}

    @property
    def said(self):
        return [comment["body"] for comment in self.comments.values() if "Terrace" in comment["body"]]

    def state(self, commit, workspace):
        return next(
            (item["state"] for name, item in self.statuses.get(commit, {}).items() if name.endswith(f"/{workspace}")),
            None,
        )

    def add_comment(self, number, body, user="terrace[bot]"):
        key = next(self._ids)
        self.comments[key] = {"id": key, "body": body, "number": number, **self._author(user)}
        if number in self.pulls:
            self._touch(self.pulls[number])
        return self.comments[key]

    def comment_event(self, body, *, number=7):
        """Says that a writer has commented, whether or not that is so."""
        comment = {"id": next(self._ids), "body": body, **self._author("writer")}
        payload = {"action": "created", "issue": {"number": number}, "comment": comment, "repository": self._about()}
        return self.signed("issue_comment", payload)

    def merge(self, commit, *, number=7):
        """Tells nobody."""
        self.tips["main"] = commit
        self.history.append(commit)
        self.pulls[number] |= self._merged(commit) | {"merged_at": datetime.now(UTC).isoformat()}

    def _merged(self, commit):
        return {"state": "closed", "merged": True, "merge_commit_sha": commit}

    def _author(self, login):
        return {"user": {"id": zlib.crc32(login.encode()), "login": login}}

    def _touch(self, pull):
        pull["updated_at"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    def _contains(self, commit, ancestor):
        return commit in self.history and ancestor in self.history[: self.history.index(commit) + 1]

    def push_event(self, before, after, ref="refs/heads/main"):
        return self.signed("push", {"ref": ref, "before": before, "after": after, "repository": self._about()})

    def propose(self, head, *, number=7, is_open=True, target="main", fork=False, title="A change", days_ago=0):
        """Opens or changes a pull request, and tells nobody."""
        at = datetime.now(UTC) - timedelta(days=days_ago)
        self.pulls[number] = self._pull(head, number, is_open, target, fork, title, at)

    def pull_event(self, head, *, number=7, **more):
        self.propose(head, number=number, **more)
        return self._pull_event(self.pulls[number])

    def forged_event(self, head, *, number=7, is_open=True, target="main"):
        """Of what has not happened."""
        return self._pull_event(self._pull(head, number, is_open, target, False, "Forged", datetime.now(UTC)))

    def queue_event(self, head, *, number=7, is_forged=False):
        base = self._tip("main")
        ref = f"refs/heads/gh-readonly-queue/main/pr-{number}-{base}"
        self.queue |= {} if is_forged else {ref: head}
        group = {"head_sha": head, "head_ref": ref, "base_sha": base, "base_ref": "refs/heads/main"}
        return self.signed(
            "merge_group", {"action": "checks_requested", "merge_group": group, "repository": self._about()}
        )

    def _pull(self, head, number, is_open, target, fork, title, at):
        return {
            "number": number,
            "html_url": f"{self.page}/pull/{number}",
            "title": title,
            "state": "open" if is_open else "closed",
            # Until the merge, that of a trial.
            "merge_commit_sha": "f" * 40,
            "merged": False,
            "updated_at": f"{at:%Y-%m-%dT%H:%M:%SZ}",
            "head": {"sha": head, "ref": "change", "repo": {"id": 2 if fork else 1}},
            # GitHub does not keep this commit up to date.
            "base": {"ref": target, "sha": self.repository.head, "repo": {"id": 1}},
        }

    def _pull_event(self, pull):
        payload = {"action": "edited", "number": pull["number"], "pull_request": pull, "repository": self._about()}
        return self.signed("pull_request", payload | {"sender": {"id": next(self._ids)}})

    def signed(self, event, payload):
        """The headers and the body."""
        body = json.dumps(payload).encode()
        return self.headers(event, body), body

    def headers(self, event, body):
        mac = hmac.new(self.secret.encode(), body, hashlib.sha256).hexdigest()
        return {"X-GitHub-Event": event, "X-GitHub-Delivery": str(uuid.uuid4()), "X-Hub-Signature-256": f"sha256={mac}"}

    def _about(self):
        urls = {"html_url": self.page, "clone_url": self.repository.url, "ssh_url": self.ssh_url}
        return {"id": 1, "full_name": self.project, "default_branch": "main", **urls, **self._visibility()}

    def _visibility(self):
        return {"private": self.visibility != "public", "visibility": self.visibility}

    def answer(self, request, path, query, body):
        method, sent, pairs = request.command, json.loads(body or "{}"), parse_qsl(query)
        query = dict(pairs) | {"refs": [value for name, value in pairs if name == "refs[]"]}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.app and path == "installation":
            return self.app.answer(request, "repository", "", b"")
        if not (token == REPORT_TOKEN or (self.app and self.app.allows(token, method))):
            return 401, {"message": "Bad credentials"}, {}
        if method == "GET":
            answer = (
                self.read_faults.pop(0) if self.read_faults else self._conditional(request, *self._read(path, query))
            )
            self.reads.append((answer[0], path))
            return answer
        self.calls.append(f"{method} {path}")
        if self.faults:
            return self.faults.pop(0)
        if len(sent.get("body", "")) > self.longest_comment or len(sent.get("description", "")) > 140:
            return 422, {"message": "Validation Failed"}, {}
        if method == "POST" and (found := re.fullmatch("statuses/([0-9a-f]{40})", path)):
            return self._set_status(self.statuses.setdefault(found[1], {}), sent)
        if method == "POST" and (found := re.fullmatch(self.comments_path, path)):
            comment, is_lost, self.loses_an_answer = (
                self.add_comment(int(found[1]), sent["body"]),
                self.loses_an_answer,
                False,
            )
            return (502, {}, {}) if is_lost else (201, comment, {})
        found = re.fullmatch(self.comment_path, path)
        comment = found and self.comments.get(int(found[1]))
        if comment and method == "DELETE":
            del self.comments[comment["id"]]
            return 204, None, {}
        if comment and method == self.edit_method:
            # Readers can open a comment's earlier versions.
            comment |= {"body": sent["body"], "earlier": [*comment.get("earlier", []), comment["body"]]}
            return 200, comment, {}
        return NOT_FOUND

    def _read(self, path, query):
        kind, _, number = path.partition("/")
        if not path:
            return 200, self._about(), {}
        if found := re.fullmatch(self.comments_path, path):
            return self._comments([item for item in self.comments.values() if item["number"] == int(found[1])], query)
        if found := re.fullmatch("collaborators/(.+)/permission", path):
            return 200, {"permission": self.roles.get(unquote(found[1]), "none")}, {}
        if found := re.fullmatch(r"compare/(\w+)\.\.\.(\w+)", path):
            return 200, {"total_commits": 0 if self._contains(found[1], found[2]) else 1}, {}
        if path == self.pulls_path:
            found = [self.pulls[key] for key in sorted(self.pulls, reverse=True)]
            return self._page([pull for pull in found if pull["state"] == query["state"] == self.open_state], query)
        if kind == self.pulls_path and int(number) in self.pulls:
            return 200, self.pulls[int(number)], {}
        if path.startswith(f"{self.branch_path}/") and (tip := self._tip(unquote(path[len(self.branch_path) + 1 :]))):
            return 200, {"commit": {self.tip_field: tip}}, {}
        if type(self) is GitHub and (start := re.fullmatch("git/matching-refs/(.*)", path)):
            refs = [ref for ref in self.queue if ref.startswith(f"refs/{start[1]}")]
            return 200, [{"ref": ref, "object": {"type": "commit", "sha": self.queue[ref]}} for ref in refs], {}
        return NOT_FOUND

    def _tip(self, branch):
        return self.tips.get(branch) or self.repository.git("branch", "--list", "--format=%(objectname)", branch)

    def _conditional(self, request, status, content, headers):
        etag = f'W/"{hashlib.sha256(json.dumps(content).encode()).hexdigest()}"'
        is_same = status == 200 and request.headers.get("If-None-Match") == etag
        return (304, None, {"ETag": etag}) if is_same else (status, content, headers | {"ETag": etag})

    def _set_status(self, statuses, sent):
        if sent["state"] not in self.states:
            return 422, {"message": "Validation Failed"}, {}
        statuses[sent.get("name") or sent["context"]] = sent
        return 201, sent, {}

    def _comments(self, found, query):
        return self._page(found, query)

    def _page(self, found, query):
        size, page = min(int(query.get("per_page", self.usual_page)), 100), int(query.get("page", 1))
        link = {"Link": f'<{self.host.url}{self.root}?page={page + 1}>; rel="next"'} if len(found) > page * size else {}
        return 200, found[(page - 1) * size : page * size], link


class Gitea(GitHub):
    tip_field = "id"

    @property
    def root(self):
        return f"/api/v1/repos/{self.project}/"

    def headers(self, event, body):
        theirs = super().headers(event, body)
        return theirs | {"X-Gitea-Event": event, "X-Gitea-Signature": theirs["X-Hub-Signature-256"].partition("=")[2]}

    def _visibility(self):
        return {"private": self.visibility == "private", "internal": self.visibility == "internal"}

    def _conditional(self, request, *answer):
        return answer

    def _comments(self, found, query):
        return 200, found, {"X-Total-Count": len(found)}

    def _page(self, found, query):
        return super()._page(found, query | {"per_page": min(int(query.get("limit", 30)), 50)})


class GitLab(GitHub):
    states = {"pending", "running", "success", "failed", "canceled"}
    longest_comment = 1_000_000
    pulls_path, branch_path, tip_field, open_state, usual_page = (
        "merge_requests",
        "repository/branches",
        "id",
        "opened",
        20,
    )
    comments_path, comment_path, edit_method = r"merge_requests/(\d+)/notes", r"merge_requests/\d+/notes/(\d+)", "PUT"

    @property
    def root(self):
        return f"/api/v4/projects/git%2F{self.name}/"

    def push_event(self, before, after, ref="refs/heads/main"):
        event = "Tag Push Hook" if ref.startswith("refs/tags/") else "Push Hook"
        return self.signed(event, {"ref": ref, "before": before, "after": after, "project": self._about()})

    def _pull(self, head, number, is_open, target, fork, title, at):
        return {
            "iid": number,
            "web_url": f"{self.page}/-/merge_requests/{number}",
            "title": title,
            "state": "opened" if is_open else "closed",
            "updated_at": f"{at:%Y-%m-%dT%H:%M:%S}.000Z",
            "sha": head,
            "source_branch": "change",
            "target_branch": target,
            "source_project_id": 2 if fork else 1,
            "target_project_id": 1,
        }

    def _pull_event(self, pull):
        attributes = pull | {"action": "update", "url": pull["web_url"], "last_commit": {"id": pull["sha"]}}
        return self.signed("Merge Request Hook", {"object_attributes": attributes, "project": self._about()})

    def _read(self, path, query):
        """The API has other names for the addresses than a delivery has."""
        urls = {"web_url": self.page, "http_url_to_repo": self.repository.url, "ssh_url_to_repo": self.ssh_url}
        project = {"id": 1, "path_with_namespace": self.project, "default_branch": "main", **urls}
        if path.startswith("members/all/"):
            levels = {str(zlib.crc32(login.encode())): role for login, role in self.roles.items()}
            role = levels.get(path.removeprefix("members/all/"))
            return (200, {"access_level": {"read": 20, "write": 30}[role]}, {}) if role else NOT_FOUND
        if path == "repository/merge_base":
            first, second = query["refs"]
            return 200, {"id": second if self._contains(first, second) else first}, {}
        if path.startswith(("collaborators/", "compare/")):
            return NOT_FOUND
        return super()._read(path, query) if path else (200, project | {"visibility": self.visibility}, {})

    def comment_event(self, body, *, number=7):
        note = {"id": next(self._ids), "note": body, "noteable_type": "MergeRequest"}
        return self.signed(
            "Note Hook", {"object_attributes": note, "merge_request": {"iid": number}, "project": self._about()}
        )

    def _merged(self, commit):
        """A squash with a fast-forward, which makes no merge commit."""
        return {"state": "merged", "merge_commit_sha": None, "squash_commit_sha": commit}

    def _author(self, login):
        login = login.removesuffix("[bot]")
        return {"author": {"id": zlib.crc32(login.encode()), "username": login}, "system": False}

    def _touch(self, pull):
        if datetime.now(UTC) - datetime.fromisoformat(pull["updated_at"]) > timedelta(minutes=1):
            super()._touch(pull)

    def headers(self, event, body):
        return {"X-Gitlab-Event": event, "X-Gitlab-Token": self.secret, "Idempotency-Key": str(uuid.uuid4())}

    def _about(self):
        urls = {"web_url": self.page, "git_http_url": self.repository.url, "git_ssh_url": self.ssh_url}
        return {"id": 1, "path_with_namespace": self.project, "default_branch": "main", **urls}

    def _set_status(self, statuses, sent):
        if sent["state"] == "pending" == statuses.get(sent["name"], {}).get("state"):
            return 400, {"message": "Cannot transition status via :enqueue from :pending"}, {}
        return super()._set_status(statuses, sent)


@cache
def app_key():
    """In the form in which GitHub hands it out."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


class GitHubApp:
    """Installed on one repository."""

    def __init__(self, forge):
        self.host, self.tokens, self.ignores_permissions = forge.host, {}, False
        self.permissions = {"contents": "read", "metadata": "read", "pull_requests": "write", "statuses": "write"}
        self.credential = {"host": forge.host.host, "githubApp": {"appId": 1234, "privateKey": app_key()}}
        forge.app = forge.host.apis["/api/v3/app/"] = self

    def allows(self, token, method):
        return token in self.tokens and (method == "GET" or self.tokens[token].get("statuses") == "write")

    def answer(self, request, path, query, body):
        public = serialization.load_pem_private_key(
            app_key().encode(), None, unsafe_skip_rsa_key_validation=True
        ).public_key()
        try:
            signed = request.headers["Authorization"].removeprefix("Bearer ")
            claims = jwt.decode(signed, public, ["RS256"], issuer="1234", options={"require": ["iat", "exp"]})
        except jwt.InvalidTokenError:
            claims = None
        if not claims or claims["exp"] > time.time() + 600:
            return 401, {"message": "A JSON web token could not be decoded"}, {}
        if path in ("repository", "installations"):
            return 200, {"id": 42} if path == "repository" else [{"id": 42}], {}
        if (request.command, path) != ("POST", "installations/42/access_tokens"):
            return NOT_FOUND
        asked = json.loads(body or "{}").get("permissions")
        granted = self.permissions if self.ignores_permissions or not asked else asked | {"metadata": "read"}
        if any(self.permissions.get(name) not in (level, "write") for name, level in granted.items()):
            return 422, {"message": "The permissions requested are not granted to this installation."}, {}
        token, expires_at = f"ghs_{uuid.uuid4().hex}", datetime.now(UTC) + timedelta(hours=1)
        self.tokens[token] = granted
        self.host.more_logins.add(f"Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}")
        return 201, {"token": token, "expires_at": f"{expires_at:%Y-%m-%dT%H:%M:%SZ}", "permissions": granted}, {}


FORGES = [GitHub, GitLab, Gitea]
