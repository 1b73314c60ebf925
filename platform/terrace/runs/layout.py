"""Stops a run whose code may address the state differently from the code that made it."""

from terrace.runs.models import Run
from terrace.state.models import current_state


def layout_of(run: Run) -> dict[str, str]:
    return {"kind of source": next(iter(run.inputs["source"]))}


def unconfirmed_change(run: Run) -> str:
    """Empty if the run may go on."""
    before = run.workspace.state_layout
    if run.keep_state or run.plan_only or not before:
        return ""
    changes = [
        f"{what} changed from {before[what]} to {now}"
        for what, now in layout_of(run).items()
        if before.get(what, now) != now
    ]
    state = current_state(run.workspace) if changes else None
    if not (state and state.resource_count):
        return ""
    return (
        f"The {' and the '.join(changes)}, while the state holds {state.resource_count} resource(s). Change it back; "
        "or add `moved` blocks for any address that differs, and queue a run with keepState."
    )


def adopt_layout(run: Run) -> None:
    run.workspace.state_layout = layout_of(run)
    run.workspace.save(update_fields=["state_layout"])
