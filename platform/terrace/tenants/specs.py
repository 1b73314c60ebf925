from typing import Annotated, Literal

from pydantic import Field

from terrace.core.kubernetes_types import Annotations, Quantity
from terrace.core.names import NamespaceName, ObjectName
from terrace.core.schema import Schema
from terrace.tenants.approval import ApprovalPolicy

DEFAULT_CONCURRENT_RUNS = 5


class RunnerAccount(Schema):
    name: ObjectName
    """The ServiceAccount. Terrace creates it in each run namespace that lacks it."""
    annotations: Annotations = {}
    """Kept on an account that Terrace created, such as the one that gives it a cloud identity."""
    workspaces: str = Field("*", min_length=1, max_length=400)
    """Who may use it: a glob, matched against a workspace's bare name and against `<namespace>:<name>`."""


class GroupGrant(Schema):
    name: str = Field(min_length=1, max_length=255)
    """The group, exactly as the sign-on provider names it."""
    role: Literal["viewer", "editor", "approver", "admin"]
    """What its people may do in this tenant."""


class TenantSpec(Schema):
    """A team, and the boundary of trust: whoever can plan in a tenant can use its credentials."""

    display_name: str = Field("", max_length=200)
    """The name that pages show."""
    run_namespaces: list[NamespaceName] = Field([], max_length=100)
    """Where its resources and Jobs live. Each belongs to one tenant. The first is its home, and cannot change.
    Default: `[terrace-<name>]`."""
    output_namespaces: list[NamespaceName] = Field([], max_length=1000)
    """Further namespaces that it may deliver outputs to."""
    default_output_namespace: NamespaceName | None = None
    """One of the run or output namespaces. Default: each workspace's own namespace."""
    max_concurrent_runs: int = Field(DEFAULT_CONCURRENT_RUNS, ge=1, le=1000)
    """How many runners work at once. One that waits for a decision gives up its place when another run needs it."""
    approval: ApprovalPolicy = ApprovalPolicy()
    """When a plan waits for people."""
    quota: dict[str, Quantity] = {}
    """The `hard` map of a ResourceQuota, for each run namespace that Terrace created."""
    allowed_images: list[Annotated[str, Field(min_length=1, max_length=500)]] = Field([], max_length=200)
    """Globs of the images that a workspace may choose, matched as written. Terrace's own is always allowed."""
    service_accounts: list[RunnerAccount] = Field([], max_length=100)
    """The accounts that runners may use. The default, `terrace-runner`, is open to every workspace unless listed."""
    groups: list[GroupGrant] = Field([], max_length=200)
    """Sign-on groups that get a role. It lapses a day after the last sign-in, unless the operator sets another time."""

    @property
    def granted_namespaces(self) -> list[str]:
        return list(dict.fromkeys(self.run_namespaces + self.output_namespaces))
