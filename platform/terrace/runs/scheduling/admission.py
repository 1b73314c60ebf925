"""What a run asks of its runner, and what keeps it from getting one."""

from collections.abc import Collection
from dataclasses import replace

from django.conf import settings

from terrace.core.errors import Conflict
from terrace.executors.base import Launch
from terrace.runs.models import Phase, Run, Runner
from terrace.runs.phases import credentials_for, needs_fresh_runner
from terrace.variables.limited_sets import why_closed
from terrace.workspaces.closed_secrets import why_unreadable
from terrace.workspaces.inputs import closed_sets, lost_sets
from terrace.workspaces.pod_policy import not_allowed
from terrace.workspaces.references import Document, references_for
from terrace_protocol.identity import RIVALS, SWITCHED_OFF, conflict
from terrace_protocol.tasks import TASKS, TASKS_OF_SECOND_RUNNER, entries_for, scripts_for
from terrace_protocol.work import FRESH_APPLY, credential_name, for_phase


def check_runner_possible(run: Run) -> None:
    """Refuses unless this installation can give the run the runner that it asks for."""
    # In place, so that an error gives the entry's index in the spec.
    reached = tasks_for(run, TASKS)
    tasks: list[Document] = [task if task in reached else {} for task in run.pod.get("tasks", [])]
    pod = {**run.pod, "tasks": tasks}
    if refused := not_allowed(run.workspace, pod):
        raise Conflict(" ".join(f"spec.{field}: {cause}." for field, cause in refused.items()))
    _check_sets(run)
    _check_values(run)
    if cause := why_unreadable(run.workspace, run.references, pod):
        raise Conflict(cause)
    if needs_fresh_runner(run):
        _check_out_of_plans_reach(run)
        _check_no_key_beside_identity(run)
    if settings.IN_CLUSTER_MODE:
        return
    if fields := _in_need_of_a_pod(pod):
        raise Conflict(f"A pod is needed for {', '.join(fields)}, and this Terrace has no cluster.")
    if run.references:
        raise Conflict("valueFrom, variablesFrom and gitSSHKey are resolved in a pod, and this Terrace has no cluster.")


def launch_of(runner: Runner) -> Launch:
    """With only the tasks that this runner can come to, so that it waits for no other's image or Secret."""
    run, launch = runner.run, runner.launch
    names = TASKS_OF_SECOND_RUNNER if runner.phase == Phase.APPLY else TASKS[: -3 if run.plan_only else None]
    tasks = tasks_for(run, ["setup"] if run.is_path_check else names)
    references = {name: definition for task in tasks for name, definition in task["references"].items()}
    references |= references_for(launch.references, runner.phase)
    return replace(launch, references=references, pod={**launch.pod, "tasks": tasks})


def tasks_for(run: Run, names: Collection[str]) -> list[Document]:
    return entries_for(run.pod.get("tasks", []), names, deleting=run.deleting)


def _check_sets(run: Run) -> None:
    """Without a set that it lists, a workspace could plan with the code's defaults. A deletion has its values."""
    for item in [] if run.deleting else lost_sets(run.workspace):
        raise Conflict(
            f"Remove {item.name} from variableSets, or ask an admin: {why_closed(item.name, item.document)}."
        )
    for item in closed_sets(run.workspace):
        if any(entry["source"] == f"set:{item.name}" for entry in run.inputs["variables"]):
            raise Conflict(f"Queue the run again: {why_closed(item.name, item.document)}.")


def _check_values(run: Run) -> None:
    """The engine would take a default, or a weaker set's value, and say nothing."""
    if (awaited := run.inputs.get("awaited")) and not run.is_path_check:
        names = ", ".join(f"{item['key']} ({item['source']})" for item in awaited)
        raise Conflict(f"These variables still await a value: {names}. Enter each value, or remove the variable.")


def _check_out_of_plans_reach(run: Run) -> None:
    """The fresh runner must get nothing that a plan can write, apart from the bundle, which it checks."""
    for volume in [*run.pod.get("volumes", []), *(item.get("volume", {}) for item in run.references.values())]:
        # Even a claim that this workspace only reads can be written by another's plan.
        if "persistentVolumeClaim" in volume or not volume.get("csi", {"readOnly": True}).get("readOnly"):
            raise Conflict(
                f"{FRESH_APPLY}, so it cannot mount a volume that a plan could write. "
                "Use emptyDir or ephemeral instead of a persistentVolumeClaim, and make a csi volume readOnly."
            )
    for entry in scripts_for(run.inputs["tasks"], TASKS_OF_SECOND_RUNNER, deleting=run.deleting):
        if "path" in entry["script"] and "sha256" not in entry["script"]:
            raise Conflict(
                f"{FRESH_APPLY}, and a plan could rewrite {entry['script']['path']}. Give that script a sha256."
            )


def _check_no_key_beside_identity(run: Run) -> None:
    """A runner would meet an apply's credential only after the approval. It checks all other variables itself."""
    rivals = {name: kind for kind in run.inputs.get("identity", {}) for name in RIVALS.get(kind, "").split()}
    entries = [entry for entry in for_phase(run.inputs["variables"], "apply") if entry["environmentVariable"]]
    for key, entry in {entry["key"]: entry for entry in [*entries, *run.inputs.get("env", [])]}.items():
        if key in rivals and "phase" in entry:
            value = credentials_for(run, Phase.APPLY).get(credential_name(entry["source"], key, "apply"))
            if value not in SWITCHED_OFF:
                raise Conflict(conflict(key, entry["source"], rivals[key]))


def _in_need_of_a_pod(pod: Document) -> list[str]:
    fields = [
        field if field.startswith(("runner", "env")) else f"runner.{field}"
        for field in pod
        if field not in ("tasks", "env")
    ]
    for index, task in enumerate(pod["tasks"]):
        if task.get("image") or task.get("references"):
            fields.append(f"tasks[{index}].image" if task["image"] else f"the references of tasks[{index}]")
    return fields
