"""The answer to a runner's call for identity tokens."""

from typing import TypedDict


class Grant(TypedDict):
    phase: str
    runId: str
    # Under `aws`, `gcp`, `azure`, `vault`, or the name that `extra_token` gives.
    tokens: dict[str, str]
    # When to ask again.
    refreshSeconds: float


def extra_token(name: str) -> str:
    return f"extra-{name.lower()}"


def gcp_audience(provider: str) -> str:
    return f"//iam.googleapis.com/{provider}"
