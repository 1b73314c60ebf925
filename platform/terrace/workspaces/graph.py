"""Which workspaces of a tenant depend on which, by name."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from uuid import UUID

from terrace.core.errors import Invalid
from terrace.variables.specs import Upstream, UpstreamOutput
from terrace.workspaces.models import Dependency, Workspace
from terrace.workspaces.specs import WorkspaceSpec

Links = defaultdict[str, list[str]]


class Graph:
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


def _check_namespaces(workspace: Workspace, spec: WorkspaceSpec) -> None:
    links: dict[str, Upstream | None] = {f"dependsOn[{index}]": link for index, link in enumerate(spec.depends_on)}
    links |= {f"variables[{index}].dependencyRef": item.dependency_ref for index, item in enumerate(spec.variables)}
    allowed = (None, *workspace.tenant.spec.run_namespaces)
    for path, link in links.items():
        if link and link.namespace not in allowed:
            cause = f"{link.namespace} is not a run namespace of the tenant {workspace.tenant.name}"
            raise Invalid({f"spec.{path}.namespace": cause})


def _reachable(start: str, links: Links) -> list[str]:
    """Nearest first."""
    found, seen = [start], {start}
    for name in found:
        found += (fresh := [other for other in links.get(name, []) if other not in seen])
        seen.update(fresh)
    return found[1:]
