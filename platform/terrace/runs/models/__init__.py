"""The tables of runs."""

from terrace.runs.models.approval import Approval, Evidence
from terrace.runs.models.artifacts import Comment, LogChunk, Operation, PlanPart
from terrace.runs.models.job import WINDING_DOWN, Phase, Runner, Stage
from terrace.runs.models.policy import Verdict
from terrace.runs.models.restores import InstallationIdentity, Unwitnessed
from terrace.runs.models.run import (
    HOLDS_WORKSPACE,
    IS_COMPLETE,
    NEXT,
    NOT_STARTED,
    SEALED,
    SEALED_IN_RUN,
    SUCCEEDED,
    UNACKNOWLEDGED,
    Kind,
    PolicyWait,
    Run,
    RunnerStatus,
    Status,
    Trigger,
    WaitingFor,
)
from terrace.runs.models.tally import Tally
