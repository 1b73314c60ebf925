"""The code and values that made a workspace's resources, for its deletion and its drift checks."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from terrace.runs.models import UNACKNOWLEDGED, Run, Status
from terrace.runs.models.run import IS_COMPLETE
from terrace.workspaces.execution_inputs import execution_inputs
from terrace.workspaces.inputs import Level, closed_sets, inputs_of
from terrace.workspaces.models import Workspace
from terrace.workspaces.references import Document, References

# Or found nothing to apply.
BEGAN_TO_APPLY = Q(applier_id__isnull=False) | Q(status=Status.NO_CHANGES)
IN_USE = Q(finished_at=None) | UNACKNOWLEDGED
CLAIMS = {"persistentVolumeClaim", "ephemeral"}
CAN_BE_OPTIONAL = {"secret", "configMap", "secretKeyRef", "configMapKeyRef"}


def applied_runs(workspace: Workspace) -> QuerySet[Run]:
    """Those that began to apply, or found nothing to. Newest first."""
    # A workspace that was made again gets none of its predecessor's secrets.
    own = workspace.runs.filter(created_at__gte=workspace.created_at)
    return own.filter(BEGAN_TO_APPLY).order_by("-number")


def last_applied(workspace: Workspace) -> Run | None:
    """A failed apply counts: it may have made resources that only its code can destroy."""
    return applied_runs(workspace).exclude(bundle=None).first()


def is_outdated() -> Q:
    """A run that is neither the last applied, whose code a deletion destroys with, nor the one that checks plan."""
    later = Run.objects.filter(BEGAN_TO_APPLY, workspace=OuterRef("workspace"), number__gt=OuterRef("number"))
    return Q(Exists(later.exclude(bundle=None))) & (~IS_COMPLETE | Q(Exists(later.filter(IS_COMPLETE))))


def is_borrowed() -> Q:
    return Q(Exists(Run.objects.filter(workspace=OuterRef("workspace"), finished_at=None, code_from=OuterRef("pk"))))


def take_code_of(applied: Run, run: Run) -> None:
    """Tasks, the pod, credentials, the identity and enforced sets stay current, so that people can repair a destroy."""
    current, fresh = inputs_of(run.workspace), References()
    added = [entry for entry in current["variables"] if entry["credential"] or entry["level"] == Level.ENFORCED_SET]
    replaced = {_slot(entry) for entry in added}
    earlier = [entry for entry in _still_allowed(applied) if _slot(entry) not in replaced]
    kept = [entry for entry in earlier if not entry["credential"]]
    # Their set may have been deleted along with the workspace.
    lost = [entry for entry in earlier if entry["credential"] and "reference" in entry]
    enforced = {_slot(entry) for entry in kept + added if entry["level"] == Level.ENFORCED_SET}
    added += [item for item in run.inputs["variables"] if item["level"] == Level.RUN and _slot(item) not in enforced]
    inputs = {
        **applied.inputs,
        **execution_inputs(run.workspace.spec, fresh),
        "variables": sorted(lost + kept + added, key=lambda entry: entry["level"]),
        "identity": current["identity"],
        # The bundle has what these were for.
        "files": [],
        "sshKey": None,
    }
    known = applied.inputs["references"] | current["references"] | run.inputs["references"]
    needed = [*added, *inputs["backendConfig"], *(entry for entry in kept if entry["environmentVariable"])]
    # What fed an input variable was often deleted with the workspace. Only an ephemeral one is read again.
    planned = references_used_by([*lost, *kept, *inputs["variablesFrom"], *inputs["variableFiles"]], known)
    inputs["references"] = _if_present(planned) | references_used_by(needed, known) | fresh.by_id
    _adopt(applied, run, inputs)


def take_all_of(applied: Run, run: Run) -> None:
    """Only credentials and the identity stay those of `run`: any other change waits to be applied, and is no drift."""
    earlier, current = applied.inputs, run.inputs
    credentials = [entry for entry in current["variables"] if entry["credential"]]
    # Its earlier value may be the one that is now kept from plans.
    phased = {_slot(entry) for entry in credentials if "phase" in entry}
    kept = [entry for entry in _still_allowed(applied) if not (entry["credential"] or _slot(entry) in phased)]
    # The bundle has the code. Only a script could want the key.
    ssh_key = earlier["sshKey"] if any(task["script"] for task in earlier.get("tasks", [])) else None
    needed = [*credentials, *earlier["backendConfig"], *earlier.get("env", []), *earlier.get("envFrom", [])]
    needed += [ssh_key or {}, *(entry for entry in kept if entry["environmentVariable"])]
    known = earlier["references"] | current["references"]
    planned = references_used_by([*kept, *earlier["variablesFrom"], *earlier["variableFiles"]], known)
    inputs = {
        **earlier,
        "variables": sorted(kept + credentials, key=lambda entry: entry["level"]),
        "identity": current["identity"],
        "sshKey": ssh_key,
        "references": _if_present(planned) | references_used_by(needed, known),
        "pod": earlier.get("pod", {}),
    }
    _adopt(applied, run, inputs)
    run.destroy, run.inputs_revision = False, applied.inputs_revision


def _still_allowed(applied: Run) -> list[Document]:
    """Its variables, without those of sets that have since been limited to other workspaces."""
    closed = {f"set:{item.name}" for item in closed_sets(applied.workspace)}
    return [entry for entry in applied.inputs["variables"] if entry["source"] not in closed]


def _adopt(applied: Run, run: Run, inputs: Document) -> None:
    run.inputs, run.references, run.pod = inputs, inputs["references"], inputs["pod"]
    run.code_from, run.commit = applied, applied.commit
    run.engine, run.engine_version = applied.engine, applied.engine_version


def _slot(entry: Document) -> tuple[str, bool]:
    return entry["key"], entry["environmentVariable"]


def references_used_by(entries: list[Document], known: Document) -> Document:
    return {entry["reference"]: known[entry["reference"]] for entry in entries if entry.get("reference") in known}


def _if_present(references: Document) -> Document:
    return {name: _optional(item) for name, item in references.items() if not CLAIMS & item.get("volume", {}).keys()}


def _optional(node: Any) -> Any:
    if isinstance(node, list):
        return [_optional(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        field: {**item, "optional": True} if field in CAN_BE_OPTIONAL and isinstance(item, dict) else _optional(item)
        for field, item in node.items()
    }
