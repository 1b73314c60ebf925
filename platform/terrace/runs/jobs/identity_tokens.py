"""Which identity a runner has, and in which phase. The runner has no say in either."""

from django.db import transaction

from terrace.core.errors import Conflict, NotFound
from terrace.identity.tokens import issue
from terrace.runs.jobs.supervision import phase_seconds
from terrace.runs.models import Phase, Run, Runner
from terrace.workspaces.identity_spec import Identity
from terrace.workspaces.references import Document
from terrace_protocol.identity import Grant


def identity_of(run: Run) -> Document:
    """A path check only reads git. A run from an earlier release has no such input."""
    return {} if run.is_path_check else run.inputs.get("identity", {})


def grant_for(runner: Runner) -> Grant:
    with transaction.atomic():
        runner = Runner.lock(runner.run_id, runner.pk)
    run = runner.run
    if runner.ended_at:
        raise Conflict(f"This runner gets no more tokens: the run's status is {run.status}.")
    if not (identity := identity_of(run)):
        raise NotFound("This run has no identity.")
    return issue(
        run.workspace,
        Identity.stored(identity),
        phase=(Phase.APPLY if run.applier_id == runner.id else Phase.PLAN).value,
        run_id=run.id,
        trigger=run.trigger,
        phase_seconds=phase_seconds(run),
    )
