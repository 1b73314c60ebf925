"""Which workspaces of a tenant depend on which, by name. One of another tenant is `<tenant>/<name>`."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from uuid import UUID

from terrace.core.errors import Invalid
from terrace.variables.specs import Upstream, UpstreamOutput
from terrace.workspaces.models import Dependency, Share, Workspace
from terrace.workspaces.specs import WorkspaceSpec

Links = defaultdict[str, list[str]]


def is_foreign(upstream: str) -> bool:
    return "/" in upstream


class Graph:
    """It knows nothing of what lies behind another tenant's workspace."""

    def __init__(self, tenant_id: UUID | str) -> None:
        self.upstreams: Links = defaultdict(list)
        self.dependants: Links = defaultdict(list)
        # The upstreams that a spec names. Runs wait only for those: it takes a run to learn that code stopped reading.
        self.declared: Links = defaultdict(list)
        links = Dependency.objects.filter(workspace__tenant__pk=tenant_id, workspace__deleted_at=None)
        for name, upstream, is_read in sorted(links.values_list("workspace__name", "upstream", "is_read")):
            if not is_read:
                self.declared[name].append(upstream)
            if upstream not in self.upstreams[name]:
                self.upstreams[name].append(upstream)
                self.dependants[upstream].append(name)

    def closes_cycle(self, name: str, upstream: str) -> bool:
        return name in (upstream, *self.ancestors(upstream))

    def ancestors(self, name: str) -> list[str]:
        return _reachable(name, self.upstreams)

    def descendants(self, name: str) -> list[str]:
        return _reachable(name, self.dependants)


def upstream_name(workspace: Workspace, spec: WorkspaceSpec, link: Upstream) -> str:
    namespace = link.namespace
    if tenant := _other_tenant(workspace, link):
        # As it was written: even the name of that tenant's home is none of this one's business.
        return f"{tenant}/{namespace}:{link.name}" if namespace else f"{tenant}/{link.name}"
    if namespace is None and isinstance(link, UpstreamOutput):
        listed = [item.namespace or workspace.namespace for item in spec.depends_on if item.name == link.name]
        namespace = listed[0] if listed and workspace.namespace not in listed else None
    return workspace.tenant.name_for(namespace or workspace.namespace, link.name)


def links_of(workspace: Workspace, spec: WorkspaceSpec) -> dict[str, list[str]]:
    """The keys that it takes from each upstream."""
    keys: dict[str, set[str]] = {upstream_name(workspace, spec, link): set() for link in spec.depends_on}
    for link in filter(None, (variable.dependency_ref for variable in spec.variables)):
        keys.setdefault(upstream_name(workspace, spec, link), set()).add(link.key)
    return {name: sorted(keys[name]) for name in sorted(keys)}


def store_links(workspace: Workspace, spec: WorkspaceSpec) -> None:
    """Call under the tenant's lock, which keeps two edits from closing a cycle together."""
    _check_namespaces(workspace, spec)
    links = links_of(workspace, spec)
    if links:
        try:
            TopologicalSorter({**Graph(workspace.tenant_id).upstreams, workspace.name: list(links)}).prepare()
        except CycleError as error:
            raise Invalid({"spec.dependsOn": f"closes a cycle: {' -> '.join(reversed(error.args[1]))}"}) from None
    for row in workspace.dependencies.defer("seen_digest"):
        if row.is_read:
            # Others may have come to depend on it while it was deleted.
            if Graph(workspace.tenant_id).closes_cycle(workspace.name, row.upstream):
                row.delete()
        elif links.get(row.upstream) == row.keys:
            del links[row.upstream]
        else:
            row.delete()
    Dependency.objects.bulk_create(Dependency(workspace=workspace, upstream=name, keys=links[name]) for name in links)


def check_no_cycle_across(workspace: Workspace, spec: WorkspaceSpec, previous: WorkspaceSpec | None) -> None:
    """Call once the links and the shares are stored. An edit that adds neither is never refused.

    No lock spans two tenants, so two edits at one moment can both pass. Their runs then fail on the same check.
    """
    new_consumers = spec.consumer_tenants - (previous.consumer_tenants if previous else set())
    if previous is None or new_consumers:
        upstreams = set(workspace.dependencies.values_list("upstream", flat=True))
    else:
        upstreams = links_of(workspace, spec).keys() - links_of(workspace, previous).keys()
    if upstream := leading_back(workspace, upstreams):
        field = "shareOutputs" if new_consumers else "variables" if is_foreign(upstream) else "dependsOn"
        raise Invalid({f"spec.{field}": cycle_in_words(upstream)})


def cycle_in_words(upstream: str) -> str:
    """It names only the workspace's own link, since the rest of the cycle is other tenants' business."""
    return f"closes a cycle across tenants: {upstream} depends on this workspace"


def leading_back(workspace: Workspace, upstreams: Iterable[str]) -> str:
    """The one of these that depends on the workspace by way of other tenants. It takes no lock.

    Only a link that a share answers is followed, so the result tells nothing about a workspace that shares nothing.
    """
    if not (upstreams := sorted(upstreams)) or not Share.objects.filter(workspace__tenant=workspace.tenant_id).exists():
        return ""
    seen: set[tuple[UUID, str]] = set()
    for upstream in upstreams:
        level = {(workspace.tenant_id, upstream)}
        while level := level - seen:
            if (workspace.tenant_id, workspace.name) in level:
                return upstream
            seen |= level
            level = _one_step_up(level)
    return ""


def _one_step_up(level: set[tuple[UUID, str]]) -> set[tuple[UUID, str]]:
    """From an address to the workspace that it stands for, and from a workspace to its upstreams."""
    by_tenant = defaultdict[UUID, list[str]](list)
    for tenant_id, name in level:
        by_tenant[tenant_id].append(name)
    found: set[tuple[UUID, str]] = set()
    for tenant_id, names in by_tenant.items():
        if addresses := list(filter(is_foreign, names)):
            shares = Share.objects.offered_to(tenant_id).at_any(addresses)
            found.update(shares.values_list("workspace__tenant", "workspace__name"))
        if own := set(names).difference(addresses):
            links = Dependency.objects.filter(workspace__tenant=tenant_id, workspace__deleted_at=None)
            found.update(links.filter(workspace__name__in=own).values_list("workspace__tenant", "upstream"))
    return found


def _other_tenant(workspace: Workspace, link: Upstream) -> str | None:
    return link.tenant if isinstance(link, UpstreamOutput) and link.tenant != workspace.tenant.name else None


def _check_namespaces(workspace: Workspace, spec: WorkspaceSpec) -> None:
    links: dict[str, Upstream | None] = {f"dependsOn[{index}]": link for index, link in enumerate(spec.depends_on)}
    links |= {f"variables[{index}].dependencyRef": item.dependency_ref for index, item in enumerate(spec.variables)}
    allowed = (None, *workspace.tenant.spec.run_namespaces)
    for path, link in links.items():
        if link and link.namespace not in allowed and not _other_tenant(workspace, link):
            cause = f"{link.namespace} is not a run namespace of the tenant {workspace.tenant.name}"
            raise Invalid({f"spec.{path}.namespace": cause})


def _reachable(start: str, links: Links) -> list[str]:
    """Nearest first."""
    found, seen = [start], {start}
    for name in found:
        found += (fresh := [other for other in links.get(name, []) if other not in seen])
        seen.update(fresh)
    return found[1:]
