from enum import StrEnum

from django.conf import settings
from pydantic import Field

from terrace.core.conditions import Condition, condition
from terrace.core.schema import Reply
from terrace.tenants.ownership import OwnedStatus
from terrace.workspaces.models import Readiness, RunStatus, Workspace


class Summary(Reply):
    """The counts of a plan. A replacement counts under both `add` and `destroy`, as the engine counts it."""

    add: int = 0
    """Resources to create."""
    change: int = 0
    """Resources to update in place."""
    destroy: int = 0
    """Resources to delete."""
    replace: int = 0
    """Resources to delete and create again."""
    import_: int = Field(0, alias="import")
    """Resources to import."""
    move: int = 0
    """Resources that get another address."""
    forget: int = 0
    """Resources that leave the state, and are not destroyed."""
    invoke: int = 0
    """Invocations of `action` blocks."""
    unknown: int = 0
    """Parts of the plan that Terrace does not know. Absent when there are none."""


class ExternalState(Reply):
    backend: str
    """The backend's type."""
    lineage: str
    """The state's lineage."""
    serial: int
    """The state's serial."""
    resource_count: int
    """The number of resources in the state. During an apply, or after one that did not report back, it is an upper
    bound."""


class Delivery(Reply):
    kind: str
    """`Secret` or `ConfigMap`."""
    namespace: str
    """The object's namespace."""
    name: str
    """The object's name."""
    reason: str
    """`Delivered`, or the reason why not."""
    message: str
    """The reason, as a sentence."""


class DriftResult(StrEnum):
    CLEAN = "clean"
    DRIFTED = "drifted"
    UNHEALTHY = "unhealthy"
    FAILED = "failed"


class FailedCheck(Reply):
    address: str
    """The address of the `check` block."""
    message: str
    """Its error message."""


class DriftStatus(Reply):
    result: str
    """`clean`, `drifted`, `unhealthy` (no drift, but a `check` block fails) or `failed` (the check could not
    finish)."""
    message: str
    """What differs, or why the check failed."""
    at: str
    """When this was found."""
    run_id: str
    """The check that found this, or the run that resolved the drift. Empty if no check could start."""
    summary: Summary | None = None
    """The changes that would undo the drift."""
    failed_checks: list[FailedCheck] = []
    """The `check` blocks of the code that fail."""


NOT_READY: dict[str, str] = {
    Readiness.NOT_APPLIED: "The source, variables or state have changed since the last complete run. Queue a run.",
    Readiness.OVERRIDDEN: "The last apply was given a variable that differs from the spec's. A plain run undoes that.",
    Readiness.DESTROYED: "A run destroyed the resources. Nothing rebuilds them until someone queues a run.",
}
RESTARTS_OFF = (
    "No workload is restarted, so running pods keep their old values: this installation has restarts turned off. "
    "Its operator turns them on with `restartConsumers.enabled` in the chart."
)
DRIFT_CONDITIONS = {
    DriftResult.CLEAN.value: (False, "Clean"),
    DriftResult.DRIFTED.value: (True, "Drifted"),
    DriftResult.UNHEALTHY.value: (False, "Unhealthy"),
    DriftResult.FAILED.value: (None, "CheckFailed"),
}


class WorkspaceStatus(OwnedStatus):
    run_status: str = ""
    """`Started`, `WaitingForDependency`, `Running`, `WaitingForApproval`, `Completed`, `Failed` or `Deleted`.
    Empty before the first run."""
    message: str = ""
    """Why the run is in that status."""
    current_run_id: str = ""
    """The run that this status describes."""
    previous_run_id: str = ""
    """The run before that one."""
    run_url: str = ""
    """The run's page."""
    start_time: str = ""
    """When the run started."""
    completion_time: str = ""
    """When the run ended."""
    summary: Summary | None = None
    """The counts of the run's plan."""
    external_state: ExternalState | None = None
    """The state in the workspace's own backend, as the last run saw it."""
    kept_tofu_version: str = ""
    """The OpenTofu version of the last apply. The workspace stays on it while the spec names no version."""
    observed_generation: int
    """The generation of the spec that this status describes."""
    output_secret_name: str
    """The name of the output Secret."""
    output_secret_namespace: str
    """The namespace of the output Secret."""
    deliveries: list[Delivery] = []
    """The result of the last write to the output Secret and to each of `outputTargets`."""
    drift: DriftStatus | None = None
    """The latest result of the drift checks."""
    conditions: list[Condition]
    """`Ready` is True while the resources match the spec. `OutputsDelivered` is True while every target holds the
    current outputs. `Drifted` follows `drift`, and is Unknown without a successful check. `Suspended` and `Deleting`
    appear only while True. `Projected` is False if Terrace cannot write the custom resource of a workspace that the API
    owns. `StateAdopted` appears if another operator may have left a state. `ConsumersRestarted` appears with
    `restartConsumers`, and is True while no restart is due."""


def status_of(workspace: Workspace) -> WorkspaceStatus:
    report = workspace.run_report
    namespace, name = workspace.output_target
    run_status, ready = _readiness(workspace)
    conditions = [ready, delivery_condition(workspace), _drift_condition(workspace)]
    conditions += [*workspace.projection_conditions, *workspace.adoption_conditions]
    if workspace.restarts_consumers:
        conditions.append(_restart_condition(workspace))
    if workspace.is_suspended:
        conditions.append(condition("Suspended", True, "Suspended", "No run starts until `suspend` is removed."))
    if workspace.deleting_at:
        conditions.append(condition("Deleting", True, "Deleting", "The workspace goes once its destroy run succeeds."))
    optional = {
        "externalState": workspace.external_state,
        "deliveries": workspace.current_delivery.get("targets"),
        "drift": drift_of(workspace),
    }
    return WorkspaceStatus.model_validate(
        {
            **report,
            **({"message": ready.message} if run_status != workspace.run_status or workspace.manifest_problem else {}),
            **{field: value for field, value in optional.items() if value},
            "managedBy": workspace.managed_by,
            "runStatus": run_status,
            "runUrl": f"{settings.PUBLIC_URL}/runs/{report['currentRunId']}/" if report else "",
            "keptTofuVersion": workspace.kept_engine,
            "observedGeneration": workspace.generation,
            "outputSecretName": name,
            "outputSecretNamespace": namespace,
            "conditions": conditions,
        }
    )


def _readiness(workspace: Workspace) -> tuple[str, Condition]:
    if workspace.deleted_at:
        return "Deleted", condition("Ready", None, "Deleted", "The workspace is deleted.")
    if refused := workspace.manifest_condition:
        return RunStatus.FAILED.value, refused
    hint = " Send the code with `terrace apply`." if workspace.document.get("upload") else ""
    status = workspace.run_status
    message = workspace.run_report.get("message", f"No run has given a result yet.{hint}")
    if workspace.shows_readiness:
        return status, condition("Ready", False, workspace.readiness, NOT_READY[workspace.readiness])
    holds = {RunStatus.COMPLETED.value: True, RunStatus.FAILED.value: False}.get(status)
    return status, condition("Ready", holds, status or "NoRun", message)


def drift_of(workspace: Workspace) -> DriftStatus | None:
    return DriftStatus.model_validate(workspace.drift_report) if workspace.drift_report else None


def _drift_condition(workspace: Workspace) -> Condition:
    if report := workspace.drift_report:
        return condition("Drifted", *DRIFT_CONDITIONS[report["result"]], report["message"])
    return condition("Drifted", None, "NotChecked", "No drift check has given a result.")


def _restart_condition(workspace: Workspace) -> Condition:
    if settings.IN_CLUSTER_MODE and not settings.RESTART_CONSUMERS:
        return condition("ConsumersRestarted", False, "TurnedOff", RESTARTS_OFF)
    if found := workspace.current_delivery.get("restarts"):
        return condition("ConsumersRestarted", found["holds"], found["reason"], found["message"])
    return condition(
        "ConsumersRestarted", None, "NotDelivered", "Workloads are restarted once the outputs are delivered."
    )


def delivery_condition(workspace: Workspace) -> Condition:
    if not settings.IN_CLUSTER_MODE:
        return condition("OutputsDelivered", None, "NoCluster", "There is no cluster to write a Secret to.")
    if not workspace.delivery_report:
        return condition("OutputsDelivered", None, "NoOutputs", "The Secret appears after the first apply.")
    if not (report := workspace.current_delivery):
        return condition("OutputsDelivered", None, "Pending", "The Secret is being brought up to date.")
    return condition("OutputsDelivered", report["delivered"], report["reason"], report["message"])
