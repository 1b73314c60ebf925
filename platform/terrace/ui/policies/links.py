"""The addresses of policy sets' pages. Without a tenant, a set is the platform's."""

from collections.abc import Collection

from django.urls import reverse

from terrace.accounts.models import User
from terrace.policies.models import PolicySet

# A set's tenant and name.
SetName = tuple[str, str]


def address(route: str, tenant: str, *names: str) -> str:
    return reverse(route, args=[tenant, *names] if tenant else names)


def page_of_set(policy_set: PolicySet) -> str:
    return address("policy-set", policy_set.tenant.name if policy_set.tenant else "", policy_set.name)


def pages_of_sets(user: User, named: Collection[SetName]) -> dict[SetName, str]:
    """Only of those that still exist, and that the user may open."""
    if not named:
        return {}
    sets = PolicySet.objects.visible_to(user).filter(name__in={name for _, name in named})
    found = ((tenant or "", name) for tenant, name in sets.values_list("tenant__name", "name"))
    return {pair: address("policy-set", *pair) for pair in found}
