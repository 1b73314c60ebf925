"""The words and reports of a runner's calls. The server checks each report against limits of its own."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NotRequired, TypedDict

# Rises with any change to the claim. A runner of another version is refused before it does any work.
VERSION = 5
# Of a variable's value, in what a run records about it.
SHOWN_CHARACTERS = 2000
# A plan with more changes is not compared with other workspaces' plans.
MOST_GROUPED_CHANGES = 1000


class Directive(StrEnum):
    CONTINUE = "continue"
    APPLY = "apply"
    STOP = "stop"
    KILL = "kill"


class Outcome(StrEnum):
    APPLIED = "applied"
    FAILED = "failed"
    # The runner did as it was told, or had waited long enough for a decision.
    STOPPED = "stopped"
    # The runner or its engine died, or was evicted.
    INTERRUPTED = "interrupted"


class SourceCall(TypedDict):
    commit: str
    # Of a path check: the commits differ in something that the workspace uses.
    touched: NotRequired[bool]
    # Of a pull request's path check: the files in which it conflicts with its base.
    conflicts: NotRequired[list[str]]


class CodeCall(TypedDict):
    engine: str
    backends: list[str]


class OutputsCall(TypedDict):
    tenant: str
    workspace: str


class VariablesCall(TypedDict):
    variables: dict[str, Any]
    digests: dict[str, str]
    # The variables that the code declares sensitive.
    sensitiveKeys: list[str]


class StepEntry(TypedDict):
    name: str
    status: str
    script: bool
    image: str
    startedAt: float
    seconds: NotRequired[float]


class ProgressEntry(TypedDict):
    address: str
    action: str
    status: str
    id: str
    seconds: NotRequired[float]
    # The id may be a secret that the runner does not know yet. A later report settles that.
    provisional: NotRequired[bool]


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    summary: str
    detail: str
    address: str
    file: str
    line: int | None
    snippet: str


class PlanOptions(TypedDict):
    destroy: bool
    refreshOnly: bool
    targets: list[str]
    excludes: list[str]
    replace: list[str]


class PlanCall(TypedDict):
    hasChanges: bool
    # The plan has targets or exclusions, or is refresh-only, however the engine was told.
    isPartial: bool
    planSha256: str
    commit: str
    engineVersion: str
    plan: dict[str, Any]
    # Of the real changes, secrets included. Empty if the plan is not to be compared.
    changesDigest: str
    secrets: list[str]
    # Without changes: the outputs that hold a secret, whatever the state says of them.
    sensitiveOutputs: list[str]
    # The `digest_of` each `for_each` key that holds a secret.
    maskedKeys: list[str]
    facts: dict[str, Any]
    backend: str
    externalState: str


class FinishCall(TypedDict):
    outcome: Outcome
    message: str
    stateSha256: NotRequired[str]
    externalState: NotRequired[str]
    sensitiveOutputs: NotRequired[list[str]]
    engineExited: NotRequired[bool]
