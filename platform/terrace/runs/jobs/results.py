"""Takes outputs from wherever the state is kept."""

from collections.abc import Collection

from terrace.core.errors import Refusal
from terrace.outputs.actions import record_outputs
from terrace.outputs.content import under_module_names
from terrace.runs.gates.state_identity import LINEAGE, state_identity_of
from terrace.runs.models import Run
from terrace.runs.readiness import is_destroyed
from terrace.runs.signals import backend_read
from terrace.state.document import NO_STATE, NotAState, StateDocument, parse_state
from terrace.state.models import VersionOrigin, current_state


def read_external(text: str) -> StateDocument:
    """A state file without its resources' attributes. Empty text stands for no state."""
    try:
        return parse_state(text.encode()) if text else NO_STATE
    except NotAState as error:
        raise Refusal(f"The backend's state cannot be used: {error}.") from None


def note_external(run: Run, state: StateDocument) -> None:
    workspace, run.backend_lineage = run.workspace, state.lineage
    workspace.state_identity = {**workspace.state_identity, LINEAGE: state_identity_of(run)[LINEAGE]}
    workspace.external_state = {
        "backend": run.backend,
        "lineage": state.lineage,
        "serial": state.serial,
        "resourceCount": state.resource_count,
    }
    workspace.save(update_fields=["state_identity", "external_state"])
    backend_read.send(Run, run=run, state=state)


def record_results(run: Run, external: StateDocument | None, sensitive_outputs: Collection[str]) -> None:
    state, secrets = external or NO_STATE, run.secret_values
    if version := None if run.keeps_state_elsewhere else current_state(run.workspace):
        state, secrets = version.read(), secrets + version.secrets
    outputs = state.outputs | {
        name: state.outputs[name] | {"sensitive": True} for name in sensitive_outputs if name in state.outputs
    }
    if version and version.origin == VersionOrigin.ADOPTION:
        outputs = under_module_names(run.workspace.spec, outputs)
    # A partial run may be a destroy by the engine's own option, or leave a destroyed workspace as it is.
    is_destroy = run.destroy or (run.is_partial and not outputs and (run.is_destructive or is_destroyed(run.workspace)))
    destroyed = is_destroy and not state.resource_count
    record_outputs(run.workspace, outputs, destroyed=destroyed, secrets=secrets)
