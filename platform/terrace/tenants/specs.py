from pydantic import Field

from terrace.core.names import NamespaceName
from terrace.core.schema import Schema


class ApprovalPolicy(Schema):
    required: int = Field(1, ge=0, le=20)
    """How many people must approve a plan. 0 applies unattended."""
    required_to_destroy: int = Field(1, ge=0, le=20)
    """The floor for a plan that deletes or replaces anything."""

    def required_for(self, *, destructive: bool) -> int:
        return max(self.required, self.required_to_destroy if destructive else 0)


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
    max_concurrent_runs: int = Field(5, ge=1, le=1000)
    """How many runners work at once. One that waits for a decision gives up its place when another run needs it."""
    approval: ApprovalPolicy = ApprovalPolicy()
    """When a plan waits for people."""

    @property
    def granted_namespaces(self) -> list[str]:
        return list(dict.fromkeys(self.run_namespaces + self.output_namespaces))
