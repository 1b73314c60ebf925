from terrace.core.conditions import Condition, condition
from terrace.policies.models import PolicySet
from terrace.tenants.ownership import OwnedStatus


class PolicySetStatus(OwnedStatus):
    observed_generation: int
    """The generation of the spec that this status describes."""
    sha256: str
    """Of the spec without its description and globs. A run's evidence names the set by it."""
    policies: list[str]
    """The Rego packages that have rules, or the names in `policies.hcl`."""
    conditions: list[Condition]
    """`Ready` is True once the set judges plans as it is written."""


def status_of(policy_set: PolicySet) -> PolicySetStatus:
    ready = policy_set.manifest_condition or condition("Ready", True, "Accepted", "The set judges plans.")
    return PolicySetStatus(
        managed_by=policy_set.managed_by,
        observed_generation=policy_set.generation,
        sha256=policy_set.sha256,
        policies=list(dict.fromkeys(query["policy"] for query in policy_set.queries)),
        conditions=[ready, *policy_set.projection_conditions],
    )
