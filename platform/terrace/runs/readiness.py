"""Whether a workspace's resources are what its spec asks for. `Ready`, the fleet and dependants all read the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from django.db.models import Case, QuerySet, Value, When

from terrace.outputs.models import OutputSet
from terrace.runs.artifacts.provenance import variables_of
from terrace.runs.models import IS_COMPLETE, SUCCEEDED, Run, Status
from terrace.workspaces.models import Readiness, Workspace

# Sources of a variable's value that are the code's own, and no part of the spec.
FROM_CODE = ("default", "auto", "environment")


@dataclass(frozen=True)
class RunEffect:
    """What a run that has ended did to its workspace."""

    is_complete: bool = False
    has_current_inputs: bool = True
    # Resources may exist that no run has fully applied, or a newer commit has changes that none has applied.
    left_work: bool = False
    # It left the state empty, though the spec does not ask for that.
    destroyed: bool = False
    overrode: bool = False
    # It touched a destroyed workspace, or failed in an attempt to rebuild it.
    rebuilds: bool = False

    @classmethod
    def of(cls, run: Run) -> Self:
        has_acted = run.apply_started or run.status == Status.NO_CHANGES
        is_empty = has_acted and run.status in SUCCEEDED and is_destroyed(run.workspace)
        tried_in_full = not (run.destroy or run.is_partial)
        return cls(
            is_complete=run.is_complete,
            has_current_inputs=run.inputs_revision == run.workspace.inputs_revision,
            left_work=_departed(run) if run.apply_started else _has_unapplied_commit(run),
            destroyed=is_empty and not (run.inputs["destroy"] and run.is_complete),
            overrode=has_acted and any(overridden_keys(run)),
            rebuilds=not run.destroy and (run.apply_started or (tried_in_full and run.status == Status.FAILED)),
        )


def after_run(before: str, effect: RunEffect) -> str:
    if effect.destroyed:
        return Readiness.DESTROYED
    if effect.is_complete:
        result = Readiness.OVERRIDDEN if effect.overrode else Readiness.CURRENT
        return result if effect.has_current_inputs else Readiness.NOT_APPLIED
    if before == Readiness.DESTROYED:
        return Readiness.NOT_APPLIED if effect.rebuilds else before
    if effect.left_work:
        return Readiness.NOT_APPLIED
    return Readiness.OVERRIDDEN if effect.overrode and before == Readiness.CURRENT else before


def after_new_inputs(before: str, *, spec_destroys: bool) -> str:
    return before if before == Readiness.DESTROYED and not spec_destroys else Readiness.NOT_APPLIED


# The same rule, for many workspaces in one statement.
AFTER_NEW_INPUTS = Case(
    When(readiness=Readiness.DESTROYED, document__destroy=True, then=Value(Readiness.NOT_APPLIED.value)),
    When(readiness=Readiness.DESTROYED, then=Value(Readiness.DESTROYED.value)),
    default=Value(Readiness.NOT_APPLIED.value),
)


def after_state_write(before: str, *, is_empty: bool) -> str:
    """Only a run can tell whether a state that a person wrote is what the spec asks for."""
    return before if before == Readiness.DESTROYED and is_empty else Readiness.NOT_APPLIED


def is_destroyed(workspace: Workspace) -> bool:
    """Whether by a person's run or by the spec's `destroy`."""
    return OutputSet.objects.filter(workspace=workspace, destroyed=True).exists()


def _departed(run: Run) -> bool:
    """Whether an apply stopped halfway, or removed resources for good."""
    summary = run.summary or {}
    return run.status != Status.APPLIED or run.destroy or summary.get("destroy", 0) > summary.get("replace", 0)


def _has_unapplied_commit(run: Run) -> bool:
    """A run can fetch a commit before any poll has seen it, and then no push tells of that commit."""
    if not (run.commit and run.summary) or run.destroy or run.status in SUCCEEDED:
        return False
    return run.commit != last_complete_commit(run.workspace.runs.all())


def last_complete_commit(runs: QuerySet[Run]) -> str | None:
    return runs.filter(IS_COMPLETE).order_by("-number").values_list("commit", flat=True).first()


def overridden_keys(run: Run) -> Iterator[str]:
    """The variables given for this run that beat a different value from the spec or a set."""
    if not run.variable_keys:
        return
    # The provenance hides sensitive values, and cuts long ones.
    exact = {
        (f"env:{entry['key']}" if entry["environmentVariable"] else entry["key"], entry["source"]): entry.get("value")
        for entry in run.inputs["variables"]
    }
    for key, winner in variables_of(run).items():
        beaten = next((origin for origin in winner["overridden"] if origin["source"] != "run"), None)
        if winner["source"] == "run" and not winner["unused"] and beaten and not beaten["source"].startswith(FROM_CODE):
            given, own = (exact.get((key, origin["source"]), origin["value"]) for origin in (winner, beaten))
            if given is None or given != own:
                yield key
