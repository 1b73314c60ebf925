from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import Field, field_validator

from terrace.core.names import Rule
from terrace.core.schema import Reply, Schema
from terrace.runs.models import Status, WaitingFor
from terrace.runs.recovery.leftovers import Leftovers
from terrace.uploads.api import UploadInfo
from terrace.variables.specs import OneRunVariable
from terrace.workspaces.status import Summary

Address = Annotated[str, Rule(r"[^-\s][^\n]*", 1000, "characters on one line, as in aws_instance.web[0]")]

ID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
UploadId = Annotated[str, Rule(ID, 36, "characters of an upload's id")]
RunId = Annotated[str, Rule(ID, 36, "characters of a run's id")]
MOST_APPROVALS = 100


class NewRun(Schema):
    message: str = Field("", max_length=2000)
    """A note for those who review the run."""
    plan_only: bool = False
    """Never applies, and runs beside other runs."""
    destroy: bool = False
    """Plan to destroy every resource."""
    refresh_only: bool = False
    """Only bring the state and outputs in line with the real resources."""
    targets: list[Address] = Field([], max_length=500)
    """Limit the plan to these addresses."""
    replace: list[Address] = Field([], max_length=500)
    """Replace the resources at these addresses."""
    variables: list[OneRunVariable] = []
    """For this run only. They beat the workspace's."""
    keep_state: bool = False
    """Plan against the existing state although the kind of source, `workspace` or the backend has changed.
    The plan waits for a person."""
    upload: UploadId | None = None
    """Plan this uploaded code. Unless the run is plan-only, it becomes the code of an `upload: true` workspace."""


class Approve(Schema):
    plan_digest: str = Field(max_length=200)
    """The digest of the plan that you read."""
    comment: str = Field("", max_length=2000)


class ReadPlan(Schema):
    id: RunId
    plan_digest: str = Field(max_length=200)
    """The digest of the plan that you read."""


class ApproveMany(Schema):
    runs: list[ReadPlan] = Field(min_length=1, max_length=MOST_APPROVALS)
    comment: str = Field("", max_length=2000)
    """It goes with each approval."""

    @field_validator("runs")
    @classmethod
    def _each_once(cls, runs: list[ReadPlan]) -> list[ReadPlan]:
        if len({run.id for run in runs}) < len(runs):
            raise ValueError("must name each run only once")
        return runs


class Reason(Schema):
    comment: str = Field("", max_length=2000)


class Cancel(Reason):
    force: bool = False
    """Kill an engine that has had time to stop after an earlier cancel. The run ends as `interrupted`."""


class Trigger(Reply):
    kind: str
    """`manual`; `change` for an edit of the workspace; `dependency` for a changed output; `retry`;
    `push`; `pull_request`; `deletion`; `drift` for a drift check; `state`, after a person's write superseded a
    plan; or `remainder`, for what a partial run left out."""
    actor: str
    commit: str
    base_commit: str = ""
    """Of a pull request: the commit of its base. The plan is of that commit's merge with `commit`."""
    url: str = ""
    """The page of the pushed commit or the pull request, if it is known."""


class ApprovalInfo(Reply):
    user: str
    at: datetime
    comment: str


class VoteInfo(ApprovalInfo):
    void_because: str
    """Empty while the approval counts."""


class RuleInfo(Reply):
    required: int
    required_to_destroy: int
    allow_self: bool
    source: str
    """Where the rule comes from, in words."""


class ApprovalStanding(Reply):
    rule: RuleInfo
    required: int
    """How many people this plan needs."""
    because: str
    """What raises that above the rule's `required`."""
    authors: list[str]
    """Who queued the run, or changed its inputs since the last apply."""
    approvals: list[VoteInfo]


class OpenBallot(ApprovalStanding):
    missing: int
    can_approve: list[str]
    """The tenant's people who still can."""
    why_you_cannot: str
    """Empty if you can."""


class RunInfo(Reply):
    id: UUID
    tenant: str
    workspace: str
    number: int
    url: str
    status: Status
    message: str
    """The cause for a run that failed or was interrupted; otherwise `note`, or `statusMessage` if there is none."""
    note: str
    """The `message` that the run was queued with."""
    status_message: str
    """Why the run is in this status."""
    waiting_for: WaitingFor | None
    plan_only: bool
    destroy: bool
    refresh_only: bool
    targets: list[str]
    replace: list[str]
    variable_keys: list[str]
    """The variables that were given for this run alone."""
    keep_state: bool
    deleting: bool
    """The workspace goes when this run succeeds. The run stays readable."""
    attempt: int
    """Which retry it is; 0 for none."""
    trigger: Trigger
    upload: UploadInfo | None
    """The code that it plans, if that was uploaded."""
    engine: str
    """`tofu` or `terraform`."""
    engine_version: str
    plan_digest: str | None
    summary: Summary | None
    approvals: list[ApprovalInfo]
    acknowledged_by: str
    forcible_at: datetime | None
    """After a cancel during the apply: from when `force` is taken."""
    leftovers: Leftovers | None
    """Of an interrupted run: what it did, or may have done, that the state lacks."""
    log_size: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class InboxEntry(RunInfo):
    changes_key: str | None
    """Equal for the plans of one tenant that make the same changes, sensitive values included. Null for a plan that
    stands alone, and for an interrupted run."""


class ApprovalResult(Reply):
    id: UUID
    approved: bool
    """Your approval was recorded. The plan may need more."""
    code: int
    """The HTTP status that approving this run alone would have answered."""
    detail: str
    """Why it was refused, or what the run does now."""
    status: Status | None
    """The run's, after your approval. Null if that was refused."""


class ApprovalResults(Reply):
    results: list[ApprovalResult]
    """In the order of the request."""
