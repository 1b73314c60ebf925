"""What the pickers offer. A name that is not offered can still be typed, and the spec's rules decide."""

from terrace.outputs.sharing import offers_to
from terrace.tenants.models import Tenant
from terrace.ui.forms.shapes import Offer
from terrace.workspaces.graph import Graph
from terrace.workspaces.inputs import closed_sets
from terrace.workspaces.models import Workspace


def offered(offer: Offer, tenant: Tenant | None, workspace: Workspace | None) -> list[str]:
    if offer == "known-namespaces":
        grants = Tenant.objects.values_list("document__outputNamespaces", flat=True)
        return sorted({name for granted in grants for name in granted or []})
    if tenant is None:
        return []
    if offer == "namespaces":
        return tenant.spec.granted_namespaces
    if offer == "sets":
        closed = [item.pk for item in closed_sets(workspace)] if workspace else []
        return list(tenant.variable_sets.exclude(pk__in=closed).order_by("name").values_list("name", flat=True))
    if offer == "workspaces":
        return _upstreams(tenant, workspace)
    return _from_shares(offer, tenant, workspace)


def _from_shares(offer: Offer, tenant: Tenant, workspace: Workspace | None) -> list[str]:
    """What other tenants share with this one: whole for a variable's row, and in parts for a `dependencyRef`."""
    shared = offers_to(tenant.pk)
    if offer == "shared-outputs":
        return [f"{address}/{name}" for address, names in shared.items() for name in names]
    if offer == "sharing-tenants":
        return sorted({address.partition("/")[0] for address in shared})
    if offer == "shared-keys":
        return sorted({name for names in shared.values() for name in names})
    producers = [*_upstreams(tenant, workspace), *(address.partition("/")[2] for address in shared)]
    return sorted({name.rpartition(":")[2] for name in producers})


def _upstreams(tenant: Tenant, workspace: Workspace | None) -> list[str]:
    """Those that close no cycle, as seen from the workspace's namespace."""
    below = {workspace.name, *Graph(tenant.pk).descendants(workspace.name)} if workspace else set()
    here = workspace.namespace if workspace else tenant.home
    rows = Workspace.objects.live().filter(tenant=tenant).order_by("name").values_list("name", "namespace")
    return [
        ("" if namespace == here else f"{namespace}:") + name.rpartition(":")[2]
        for name, namespace in rows
        if name not in below
    ]
