"""Stops a run whose code may address the state differently from the code that made it, or keep it elsewhere."""

from terrace.core.errors import Conflict
from terrace.runs.artifacts.plans import PlanFacts
from terrace.runs.models import Run
from terrace.state.document import StateDocument
from terrace.state.models import resource_count
from terrace.workspaces.models import Workspace

BACKEND, LINEAGE, NAME = "backend", "backend's state", "value of terraform.workspace"
TERRACE = "Terrace"


def state_identity_of(run: Run) -> dict[str, str]:
    """The backend is known only once the runner has reported its plan."""
    identity = {"kind of source": next(iter(run.inputs["source"])), "workspace": run.inputs["workspace"]}
    if run.backend:
        identity[BACKEND] = TERRACE if run.backend == "local" else run.backend
    # A `cloud` block gives it another value than the spec's.
    if (name := PlanFacts.of(run).workspace) not in ("", identity["workspace"]):
        identity[NAME] = name
    if run.keeps_state_elsewhere:
        identity[LINEAGE] = f"lineage {run.backend_lineage}" if run.backend_lineage else "an empty one"
    return identity


def unconfirmed_change(run: Run) -> Conflict | None:
    before, now = run.workspace.state_identity, state_identity_of(run)
    changed = [what for what in now if what != NAME and before.get(what, now[what]) != now[what]]
    if "workspace" in changed and before.get(NAME) == now["workspace"]:
        changed.remove("workspace")
    if not changed and "workspace" in before and PlanFacts.of(run).reads_workspace_name:
        before, now = ({NAME: identity["workspace"]} | identity for identity in (before, now))
        changed = [NAME] if before[NAME] != now[NAME] else []
    count = resource_count(run.workspace) if changed and not run.plan_only else 0
    if not count or (run.keep_state and not returns_to_terrace(run)):
        return None
    if returns_to_terrace(run):
        remedy = "Change it back; or `state pull` the state from the backend, upload it, and queue a run."
    elif BACKEND in changed and run.workspace.adopted_secret and not run.inputs["backend"].strip():
        remedy = (
            f"Terrace adopted that state from the Secret {run.workspace.adopted_secret}. To go on with it, set "
            '`backend` to `backend "local" {}`. If the code\'s backend has the right one, queue a run with keepState.'
        )
    elif NAME in changed:
        remedy = f"To keep the old value, set `workspace` to {before[NAME]}. Or queue a run with keepState."
    elif BACKEND in changed or LINEAGE in changed:
        remedy = (
            "Change it back; or download the state, `state push` it to the new place, and queue a run with keepState."
        )
    else:
        remedy = "Change it back; or add `moved` blocks for any address that differs, and queue a run with keepState."
    changes = " and the ".join(f"{what} changed from {before[what]} to {now[what]}" for what in changed)
    return Conflict(f"The {changes}, while the state holds {count} resource(s). {remedy}")


def returns_to_terrace(run: Run) -> bool:
    return run.backend == "local" and run.workspace.state_identity.get(BACKEND, TERRACE) != TERRACE


def note_backends(workspace: Workspace, backends: list[str]) -> None:
    workspace.backends_seen = dict.fromkeys(backends, False) | workspace.backends_seen
    workspace.save(update_fields=["backends_seen"])


def review_empty_state(run: Run, external: StateDocument | None) -> None:
    """The resources may be in a backend that the code once had, and this plan would then make them again."""
    workspace = run.workspace
    if external.resource_count if external else resource_count(workspace):
        return
    planned_with = workspace.runs.exclude(backend__in=["", "local"]).values_list("backend", flat=True).distinct()
    seen = dict.fromkeys(planned_with, False) | workspace.backends_seen
    if others := sorted(name for name, is_reviewed in seen.items() if not is_reviewed and name != run.backend):
        named = "a cloud block" if others[0] == "cloud" else f"the {others[0]} backend"
        workspace.review_reason = f"The state is empty, while the code has had {named}, which may hold the real one."
        workspace.backends_seen = seen | dict.fromkeys(others, True)
        workspace.save(update_fields=["review_reason", "backends_seen"])


def adopt_state_identity(run: Run) -> None:
    """From here on, this run's way is the workspace's."""
    workspace = run.workspace
    workspace.state_identity = state_identity_of(run)
    workspace.kept_engine = "" if run.inputs["engine"]["version"] or run.engine != "tofu" else run.engine_version
    if run.keeps_state_elsewhere:
        # Until the runner reports the real count, which it may never do, the state must not pass for empty.
        at_most = max(resource_count(workspace) + (run.summary or {}).get("add", 0), 1)
        known = {
            "serial": 0,
            **(workspace.external_state or {}),
            "backend": run.backend,
            "lineage": run.backend_lineage,
        }
        workspace.external_state = {**known, "resourceCount": at_most}
        # Or it would come back to life if the workspace ever returned.
        workspace.state_versions.filter(set_aside="").update(set_aside=f"the state moved to the {run.backend} backend")
    else:
        workspace.external_state = None
    workspace.save(update_fields=["state_identity", "kept_engine", "external_state"])
