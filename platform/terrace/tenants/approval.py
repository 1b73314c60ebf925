"""When a plan waits for people, and for whom."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from terrace.core.schema import Schema

People = Annotated[int, Field(ge=0, le=20)]


def selects_workspace(glob: str, namespace: str, bare_name: str) -> bool:
    return any(fnmatchcase(name, glob) for name in (bare_name, f"{namespace}:{bare_name}"))


class ApprovalChange(Schema):
    required: People | None = None
    """How many people must approve a plan. With 0, plans apply without approval."""
    required_to_destroy: People | None = None
    """The fewest approvals for a plan that deletes, replaces or forgets a resource."""
    allow_self: bool | None = None
    """Whether a plan's authors may approve it."""


class ApprovalRule(ApprovalChange):
    workspaces: str = Field(min_length=1, max_length=320)
    """A glob that selects workspaces by name, or by `<namespace>:<name>`."""

    def matches(self, namespace: str, bare_name: str) -> bool:
        return selects_workspace(self.workspaces, namespace, bare_name)


@dataclass(frozen=True)
class RuleInForce:
    required: int
    required_to_destroy: int
    allow_self: bool
    # In words, as in "the tenant's rule for prod-*".
    source: str

    def required_for(self, *, destructive: bool) -> int:
        return max(self.required, self.required_to_destroy if destructive else 0)

    def tightened(self, change: ApprovalChange) -> "RuleInForce":
        stricter = replace(
            self,
            required=max(self.required, change.required or 0),
            required_to_destroy=max(self.required_to_destroy, change.required_to_destroy or 0),
            allow_self=self.allow_self and change.allow_self is not False,
        )
        return self if stricter == self else replace(stricter, source=f"{self.source}, made stricter by the workspace")


class ApprovalPolicy(Schema):
    required: People = 1
    """How many people must approve a plan. With 0, plans apply without approval."""
    required_to_destroy: People = 1
    """The fewest approvals for a plan that deletes, replaces or forgets a resource."""
    # These two are not stored at their defaults, so that a tenant that was stored without them does not look changed.
    allow_self: bool = Field(True, exclude_if=bool)
    """Whether a plan's authors may approve it. The authors are whoever queued the run or changed its inputs since the
    last apply. If false, a change from git or a manifest needs at least two approvals."""
    rules: list[ApprovalRule] = Field([], max_length=200, exclude_if=lambda rules: not rules)
    """Different settings for some workspaces. The first rule that matches wins, and inherits the settings that it
    leaves out."""

    def rule_for(self, namespace: str, bare_name: str) -> RuleInForce:
        return self.in_force(next((rule for rule in self.rules if rule.matches(namespace, bare_name)), None))

    def in_force(self, rule: ApprovalRule | None) -> RuleInForce:
        """Where this rule matches, or none does."""
        default = RuleInForce(self.required, self.required_to_destroy, self.allow_self, "the tenant's default")
        if rule is None:
            return default
        given = rule.model_dump(exclude={"workspaces"}, exclude_none=True)
        return replace(default, **given, source=f"the tenant's rule for {rule.workspaces}")
