"""What a notification says. A run's note and its cause of failure can quote values, so neither is here."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.utils import timezone

from terrace.core.conditions import timestamp
from terrace.notifications.models import TEST, Channel
from terrace.runs.models import Run
from terrace_protocol.summary import WORDS, counts_in_words

VERSION = 1
TYPES = {"drifted": "workspace.drifted", TEST: "channel.test"}
HEADLINES = {
    "needs_approval": "run {number} needs approval",
    "override": "run {number} needs an override of a policy",
    "failed": "run {number} failed",
    "interrupted": "run {number} was interrupted",
    "applied": "run {number} was applied",
    "drifted": "drift was found",
    "check": "the drift check failed",
}
ADVICE = {
    "interrupted": "Resources may be missing from the state. Unattended applies wait until an approver has looked."
}


def of_run(event: str, run: Run) -> dict[str, Any]:
    facts = {
        "id": str(run.id),
        "number": run.number,
        "status": str(run.status),
        "needsOverride": run.needs_override,
        "planOnly": run.plan_only,
        "destroy": run.destroy,
        "trigger": {"kind": run.trigger, "actor": run.actor, "commit": run.commit},
        "summary": {count: run.summary[count] for count in WORDS if count in run.summary} if run.summary else None,
    }
    return _payload(event, run.workspace.tenant.name, f"runs/{run.id}/", workspace=run.workspace.name, run=facts)


def of_test(channel: Channel) -> dict[str, Any]:
    tenant = channel.tenant.name
    return _payload(TEST, tenant, f"tenants/{tenant}/notifications/", workspace=None, run=None)


def _payload(event: str, tenant: str, path: str, **data: object) -> dict[str, Any]:
    return {
        "type": TYPES.get(event, f"run.{event}"),
        "version": VERSION,
        "timestamp": timestamp(timezone.now()),
        "data": {"tenant": tenant, **data, "url": f"{settings.PUBLIC_URL}/{path}"},
    }


@dataclass(frozen=True)
class Words:
    """A payload for people, as plain text."""

    headline: str
    details: list[str]
    link: str
    url: str


def in_words(event: str, payload: dict[str, Any]) -> Words:
    data = payload["data"]
    if not (run := data["run"]):
        return Words(f"{data['tenant']}: a test from Terrace", ["This channel works."], "Open Terrace", data["url"])
    subject = "override" if event == "needs_approval" and run.get("needsOverride") else event
    headline = HEADLINES["check" if event == "failed" and run["planOnly"] else subject].format_map(run)
    trigger = run["trigger"]
    details = [
        "This run destroys the workspace's resources." if run["destroy"] else "",
        f"Plan: {counts_in_words(run['summary'])}." if run["summary"] else "",
        ADVICE.get(event, ""),
        f"Trigger: {trigger['kind']}, by {trigger['actor']}.",
        f"Commit: {trigger['commit'][:12]}" if trigger["commit"] else "",
    ]
    lines = [" ".join(line.split()) for line in details if line]
    return Words(f"{data['tenant']}/{data['workspace']}: {headline}", lines, f"Open run {run['number']}", data["url"])
