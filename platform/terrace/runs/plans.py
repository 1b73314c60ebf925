"""The masked plan: what a runner reports, what is stored, and what the API returns."""

import json
from collections import Counter
from typing import Literal

from pydantic import Field

from terrace.core.errors import NotFound
from terrace.core.schema import Schema
from terrace.runs.models import Run

Action = Literal["delete", "replace", "forget", "update", "create", "import", "move", "read"]


class AttributeChange(Schema):
    path: str
    before: str | None = None
    """JSON text. Null when absent or sensitive."""
    after: str | None = None
    """JSON text. Null when absent, sensitive or unknown."""
    unknown: bool = False
    sensitive: bool = False
    forces_replacement: bool = False


class ResourceChange(Schema):
    address: str
    type: str
    action: Action
    previous_address: str | None = None
    import_id: str | None = None
    reason: str | None = None
    attributes: list[AttributeChange]
    """Only the ones that change."""


class OutputChange(Schema):
    name: str
    action: Literal["create", "update", "delete"]
    before: str | None = None
    after: str | None = None
    unknown: bool = False
    sensitive: bool = False


class Plan(Schema):
    resources: list[ResourceChange]
    outputs: list[OutputChange]

    def summary(self) -> dict[str, int]:
        actions = Counter(resource.action for resource in self.resources)
        replace = actions["replace"]
        return {
            "add": actions["create"] + replace,
            "change": actions["update"],
            "destroy": actions["delete"] + replace,
            "replace": replace,
        }


class PlanReport(Schema):
    has_changes: bool
    plan_sha256: str = Field(pattern="^[0-9a-f]{64}$")
    commit: str = Field(pattern="^([0-9a-f]{40}|[0-9a-f]{64})?$")
    engine_version: str = Field(pattern=r"^[-+.\w]{1,64}$")
    plan: Plan
    backend: str = Field("local", pattern=r"^\w{1,64}$")
    external_state: str = ""
    secrets: list[str] = []
    """Sensitive inputs and their parts, so that the server knows them again in state and outputs."""


def read_plan(run: Run) -> Plan:
    if run.changes is None:
        raise NotFound(f"The run has no plan: its status is {run.status}.")
    return Plan.model_validate(json.loads(run.changes.read()))
