"""A tenant's objects of one kind in one namespace, and how to tell from their versions that someone changed one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Model, QuerySet

from terrace.cluster import inventory
from terrace.cluster.client import SECRETS, TERRAFORMS, Kind, Object
from terrace.cluster.labels import TENANT_LABEL
from terrace.cluster.models import Placed
from terrace.cluster.resources.addresses import Address
from terrace.cluster.resources.projection import resource_half
from terrace.cluster.resync.unsettled import Repair
from terrace.core.queue import Task
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace

# By name, the `uid` and `resourceVersion` of an object, or None if it is gone.
Versions = Mapping[str, Object | None]
Row = TypeVar("Row", bound=Model)
# Beyond this, reading the whole group is cheaper than naming each.
MOST_NAMED = 500


@dataclass(frozen=True)
class Group(ABC):
    tenant: Tenant
    kind: Kind
    namespace: str

    def __str__(self) -> str:
        return f"{type(self).__name__}/{self.tenant.id}/{self.kind.plural}/{self.namespace}"

    @property
    def query(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def repairs(self, live: Versions, *, is_whole: bool) -> dict[str, Repair]:
        """By name, for those that are not as Terrace last saw them. What a whole list lacks is gone."""


class Outputs(Group):
    @property
    def query(self) -> dict[str, str]:
        return {"labelSelector": f"{TENANT_LABEL}={self.tenant.id}"}

    def repairs(self, live: Versions, *, is_whole: bool) -> dict[str, Repair]:
        placed = Placed.objects.filter(tenant_id=self.tenant.id, kind=self.kind.name, namespace=self.namespace)
        rows = _narrowed(placed, "name", live, is_whole).values_list("name", "owner_id", "uid", "resource_version")
        changed = [
            (name, owner_id)
            for name, owner_id, uid, version in rows
            if (is_whole or name in live) and live.get(name) != {"uid": uid, "resourceVersion": version}
        ]
        # What a deleted workspace left behind is no longer kept in line.
        owners = _narrowed(self.tenant.workspaces.filter(deleted_at=None), "pk", [pk for _, pk in changed], False)
        kept = set(owners.values_list("pk", flat=True))
        return {name: (Task.RECONCILE_WORKSPACE, str(pk)) for name, pk in changed if pk in kept}


class Resources(Group):
    def repairs(self, live: Versions, *, is_whole: bool) -> dict[str, Repair]:
        """One without a row is always among them: it is a manifest that is new or refused."""
        prefix = self.tenant.name_for(self.namespace, "")
        workspaces = self.tenant.workspaces.filter(namespace=self.namespace, deleted_at=None)
        rows = _narrowed(workspaces, "name", [prefix + name for name in live], is_whole)
        seen = {name.removeprefix(prefix): agreed for name, agreed in rows.values_list("name", "resource_seen")}
        return {
            name: (Task.RECONCILE_RESOURCE, str(Address(self.kind, self.namespace, name)))
            for name in (seen.keys() | live.keys() if is_whole else live)
            if _differs(live.get(name), seen.get(name))
        }


class AdoptedStates(Group):
    """An old operator may still be writing one."""

    @property
    def query(self) -> dict[str, str]:
        return {"labelSelector": "tfstate"}

    def repairs(self, live: Versions, *, is_whole: bool) -> dict[str, Repair]:
        prefix = f"{self.namespace}/"
        adopters = _adopters(self.tenant).filter(adopted_secret__startswith=prefix)
        adopters = _narrowed(adopters, "adopted_secret", [prefix + name for name in live], is_whole)
        repairs: dict[str, Repair] = {}
        for pk, address, mark in adopters.values_list("pk", "adopted_secret", "adoption_report__mark"):
            name = str(address).removeprefix(prefix)
            if (is_whole or name in live) and (live.get(name) or {}).get("resourceVersion") != mark["version"]:
                repairs[name] = Task.CHECK_ADOPTED_STATE, str(pk)
        return repairs


def output_places(tenant: Tenant) -> set[tuple[str, str]]:
    """The kinds and namespaces in which its workspaces have outputs."""
    placed = Placed.objects.filter(tenant_id=tenant.id, kind__in=inventory.OUTPUT_KINDS)
    return set(placed.values_list("kind", "namespace").distinct())


def groups_of(tenant: Tenant, places: set[tuple[str, str]]) -> Iterator[Group]:
    spec, has_adopted = tenant.spec, _adopters(tenant).exists()
    for kind, namespace in places:
        if namespace in spec.granted_namespaces:
            yield Outputs(tenant, inventory.KINDS[kind], namespace)
    for namespace in spec.run_namespaces:
        yield Resources(tenant, TERRAFORMS, namespace)
        if has_adopted:
            yield AdoptedStates(tenant, SECRETS, namespace)


def _differs(version: Object | None, agreed: str | None) -> bool:
    if agreed is None:
        return version is not None
    # A workspace that has never agreed with its resource is still unsettled, and gets its turn as such.
    return bool(agreed) and not (version and agreed.startswith(resource_half(version)))


def _adopters(tenant: Tenant) -> QuerySet[Workspace]:
    adopted = tenant.workspaces.filter(deleted_at=None, adopted_secret__isnull=False)
    return adopted.filter(adoption_report__has_key="mark", external_state__isnull=True)


def _narrowed(rows: QuerySet[Row], field: str, values: Collection[object], is_whole: bool) -> QuerySet[Row]:
    """At least the rows with these values."""
    return rows if is_whole or len(values) > MOST_NAMED else rows.filter(**{f"{field}__in": list(values)})
