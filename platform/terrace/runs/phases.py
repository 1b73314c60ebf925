"""What each phase of a run gets. A plan runs code that nobody has approved, so its runner is never trusted."""

from terrace.runs.models import Run
from terrace.workspaces.inputs import credentials_of
from terrace_protocol.work import credential_name, for_phase


def needs_fresh_runner(run: Run) -> bool:
    """Whether its apply has a credential or an identity that its plan lacks.

    It goes by the frozen inputs, as all that is handed out does. One that is added later makes the plan stale.
    """
    if run.plan_only:
        return False
    return bool(run.inputs.get("identity")) or any(entry.get("phase") == "apply" for entry in run.inputs["variables"])


def credentials_for(run: Run, *phases: str) -> dict[str, str]:
    """The current values of those among its inputs that are for all of these phases."""
    entries = run.inputs["variables"]
    for phase in phases:
        entries = for_phase(entries, phase)
    names = {credential_name(entry["source"], entry["key"], entry.get("phase")) for entry in entries}
    return {name: value for name, value in credentials_of(run.workspace).items() if name in names}
