"""A run's timeline, as its runners report it."""

from datetime import UTC, datetime
from typing import Literal

from django.db import transaction
from pydantic import Field

from terrace.core.schema import Reply, Schema
from terrace.runs.models import Run, Runner
from terrace_protocol.tasks import TASKS

StepStatus = Literal["running", "succeeded", "failed", "stopped"]
LATEST_START = 2**33


class ReportedStep(Schema):
    name: str = Field(pattern=f"^(restore|check|({'|'.join(TASKS)})(-delete)?)$")
    status: StepStatus
    script: bool
    image: str = Field(max_length=500)
    started_at: float = Field(ge=0, le=LATEST_START)
    seconds: float | None = Field(None, ge=0, le=10_000_000)


class StepsReport(Schema):
    steps: list[ReportedStep] = Field(max_length=500)


class Step(Reply):
    name: str
    """A task, or `restore` or `check` in a second runner. The log has a section `==> NAME` for it."""
    status: StepStatus
    script: bool
    """A script of the workspace, rather than a built-in step."""
    image: str
    """Empty in the runner's own image."""
    started_at: datetime
    seconds: float | None
    """Null while it runs, and if its runner did not report its end."""


class Steps(Reply):
    results: list[Step]
    next: None
    """They always fit on one page."""


@transaction.atomic
def record_steps(runner: Runner, report: StepsReport) -> None:
    """Each report has all of that runner's steps, so a repeat changes nothing. It cannot touch another runner's."""
    Run.objects.take_lock(runner.run_id)
    run = Run.objects.only("steps", "revision").filter(runners=runner, runners__ended_at=None).first()
    if run is None:
        return
    own = [{**step.model_dump(by_alias=True), "phase": runner.phase} for step in report.steps]
    run.steps = [*(step for step in run.steps if step["phase"] != runner.phase), *own]
    run.note_change("steps")


def steps_of(run: Run) -> list[Step]:
    return [
        Step(
            name=step["name"],
            status="stopped" if step["status"] == "running" and run.is_final else step["status"],
            script=step["script"],
            image=step["image"],
            started_at=datetime.fromtimestamp(step["startedAt"], UTC),
            seconds=step["seconds"],
        )
        for step in run.steps
    ]
