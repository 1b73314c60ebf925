"""Checks a delivery from GitHub, GitLab or Gitea. Its sender may know only the secret, so it is only a hint."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs

from terrace.vcs.providers.payloads import COMMAND, REF, SHA, Fields, Repository, repository_in

SUBJECTS = {"merge_group": "The merge queue", "public": "The visibility"}


@dataclass(frozen=True)
class Push:
    repository: Repository
    ref: str
    # Each is empty if the ref did not exist.
    before: str
    after: str


@dataclass(frozen=True)
class Hint:
    """Something has happened to a pull request. Only the service's API can say what."""

    repository: Repository
    subject: str


def sender_of(headers: Mapping[str, str]) -> tuple[str, str]:
    """The service and its name for the event. Gitea also sends GitHub's headers."""
    for service in ("gitea", "gitlab", "github"):
        if event := headers.get(f"x-{service}-event"):
            return service, event
    return "", ""


def payload_in(body: bytes) -> bytes:
    """GitHub and Gitea can send it as a form."""
    return parse_qs(body.decode("latin-1"))["payload"][0].encode() if re.match(rb"payload=[^&]", body) else body


def is_signed(service: str, headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    def mac(content: bytes) -> str:
        return hmac.new(secret.encode(), content, hashlib.sha256).hexdigest()

    if service == "gitlab":
        given, expected = headers.get("x-gitlab-token", ""), secret
    elif service == "gitea":
        given, expected = headers.get("x-gitea-signature", ""), mac(payload_in(body))
    else:
        given, expected = headers.get("x-hub-signature-256", ""), f"sha256={mac(body)}"
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def fingerprint(service: str, headers: Mapping[str, str], payload: bytes) -> str:
    """The same for a redelivery. GitLab's pushes have no clock, so only its key tells two equal ones apart."""
    key = headers.get("idempotency-key", "") if service == "gitlab" else ""
    return hashlib.sha256(payload + key.encode(errors="replace")).hexdigest()


def read_event(service: str, event: str, payload: object) -> Push | Hint | None:
    """None for an event of another kind."""
    fields = Fields(payload)
    about = fields.below("project" if service == "gitlab" else "repository")
    if event in ("push", "Push Hook", "Tag Push Hook"):
        before, after = (sha if (sha := fields.text(name, SHA)).strip("0") else "" for name in ("before", "after"))
        ref, tagged = fields.text("ref", REF), "checkout_sha" if service == "gitlab" else "head_commit.id"
        if after and ref.startswith("refs/tags/") and fields.get(tagged):
            # Of an annotated tag, `after` names the tag itself and not its commit.
            after = fields.text(tagged, SHA)
        return Push(repository_in(service, about), ref, before, after)
    if event in ("issue_comment", "Note Hook"):
        # Terrace's own edits of its comment come back as deliveries, and are not worth a poll.
        text = fields.get("object_attributes.note" if service == "gitlab" else "comment.body")
        return Hint(repository_in(service, about), "A comment") if COMMAND.match(str(text)) else None
    if number := {"pull_request": "pull_request.number", "Merge Request Hook": "object_attributes.iid"}.get(event):
        return Hint(repository_in(service, about), f"Pull request {fields.number(number)}")
    return Hint(repository_in(service, about), SUBJECTS[event]) if event in SUBJECTS else None
