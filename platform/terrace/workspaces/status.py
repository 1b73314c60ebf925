from django.conf import settings

from terrace.core.conditions import Condition, condition
from terrace.core.schema import Reply
from terrace.workspaces.models import RunStatus, Workspace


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


class ExternalState(Reply):
    backend: str
    """The backend's type."""
    lineage: str
    """Of its state."""
    serial: int
    """Of its state."""
    resource_count: int
    """The resources in its state. An upper bound during an apply, and after one that did not report back."""


class WorkspaceStatus(Reply):
    run_status: str = ""
    """`Started`, `Running`, `WaitingForApproval`, `Completed` or `Failed`. Empty before the first run."""
    message: str = ""
    """Why the run is in that status."""
    current_run_id: str = ""
    """The run that this status describes."""
    previous_run_id: str = ""
    """The run that it described before."""
    run_url: str = ""
    """The run's page."""
    start_time: str = ""
    """When the run started."""
    completion_time: str = ""
    """When it ended."""
    summary: Summary | None = None
    """The counts of its plan."""
    external_state: ExternalState | None = None
    """With a backend of the workspace's own: its state, as the last run saw it."""
    kept_tofu_version: str = ""
    """While the spec names no version: the one that the workspace was first applied with, and keeps."""
    observed_generation: int
    """The generation of the spec that this status describes."""
    output_secret_name: str
    """The name of the output Secret."""
    output_secret_namespace: str
    """The namespace of the output Secret."""
    conditions: list[Condition]
    """`Ready` follows `runStatus`. `OutputsDelivered` says whether the Secret holds the current outputs.
    `Projected` appears, as False, when the custom resource cannot be written."""


def status_of(workspace: Workspace) -> WorkspaceStatus:
    report = workspace.run_report
    namespace, name = workspace.output_target
    holds = {RunStatus.COMPLETED.value: True, RunStatus.FAILED.value: False}.get(workspace.run_status)
    ready = condition("Ready", holds, workspace.run_status or "NoRun", report.get("message", "Nothing has run yet."))
    conditions = [ready, delivery_condition(workspace)]
    if workspace.projection_problem:
        conditions.append(condition("Projected", False, "Refused", workspace.projection_problem))
    return WorkspaceStatus.model_validate(
        {
            **report,
            "runStatus": workspace.run_status,
            "runUrl": f"{settings.PUBLIC_URL}/runs/{report['currentRunId']}/" if report else "",
            **({"externalState": workspace.external_state} if workspace.external_state else {}),
            "keptTofuVersion": workspace.kept_engine,
            "observedGeneration": workspace.generation,
            "outputSecretName": name,
            "outputSecretNamespace": namespace,
            "conditions": conditions,
        }
    )


def delivery_condition(workspace: Workspace) -> Condition:
    report = workspace.delivery_report
    if not settings.IN_CLUSTER_MODE:
        return condition("OutputsDelivered", None, "NoCluster", "There is no cluster to write a Secret to.")
    if not report:
        return condition("OutputsDelivered", None, "NoOutputs", "The Secret appears after the first apply.")
    if report.get("generation") != workspace.generation:
        return condition("OutputsDelivered", None, "Pending", "The Secret is being brought up to date.")
    return condition("OutputsDelivered", report["delivered"], report["reason"], report["message"])
