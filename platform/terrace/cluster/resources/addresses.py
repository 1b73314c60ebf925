from typing import NamedTuple, Self

from terrace.cluster.client import (
    CLUSTER_POLICY_SETS,
    POLICY_SETS,
    RESOURCE_KINDS,
    TENANTS,
    TERRAFORMS,
    VARIABLE_SETS,
    Kind,
    Object,
)
from terrace.policies.models import PolicySet
from terrace.tenants.models import Tenant
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace

Row = Tenant | VariableSet | PolicySet | Workspace


class Address(NamedTuple):
    """Where a custom resource is, or would be. As text, it is the argument of a task."""

    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return self.kind.address(self.namespace, self.name)

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, namespace, name = text.split("/")
        return cls(RESOURCE_KINDS[kind], namespace, name)

    @classmethod
    def of(cls, row: Row) -> Self:
        if isinstance(row, Workspace):
            return cls(TERRAFORMS, row.namespace, row.bare_name)
        if isinstance(row, PolicySet):
            return cls(POLICY_SETS if row.tenant_id else CLUSTER_POLICY_SETS, *row.address)
        return cls(VARIABLE_SETS, *row.address) if isinstance(row, VariableSet) else cls(TENANTS, "", row.name)

    def read(self) -> Object | None:
        return self.kind.get(self.namespace, self.name)

    def tenant(self) -> Tenant | None:
        """The one that it is, or in whose run namespace it lies."""
        if self.kind == CLUSTER_POLICY_SETS:
            return None
        among = {"run_namespaces": self.namespace} if self.namespace else {"name": self.name}
        return Tenant.objects.filter(**among).first()

    def row(self) -> Row | None:
        if self.kind == CLUSTER_POLICY_SETS:
            return PolicySet.objects.filter(tenant=None, name=self.name).first()
        tenant = self.tenant()
        if tenant is None or self.kind == TENANTS:
            return tenant
        name = tenant.name_for(self.namespace, self.name)
        if self.kind == VARIABLE_SETS:
            return tenant.variable_sets.defer("secrets").filter(name=name).first()
        if self.kind == POLICY_SETS:
            return tenant.policy_sets.filter(name=name).first()
        return tenant.workspaces.defer("secrets").filter(name=name, deleted_at=None).first()


def sets_of(tenant: Tenant) -> list[Row]:
    return [*tenant.variable_sets.defer("secrets"), *tenant.policy_sets.all()]


def rows_of(tenant: Tenant) -> list[Row]:
    """Its sets, and then its workspaces."""
    return [*sets_of(tenant), *tenant.workspaces.filter(deleted_at=None).defer("secrets")]
