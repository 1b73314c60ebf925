"""Who gets the outputs that a plan changes, by the links, shares and workloads that there are now."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q, QuerySet

from terrace.accounts.models import User
from terrace.core.schema import Reply
from terrace.outputs.consumers import Consumers, consumers_of, list_again
from terrace.outputs.content import content_for, output_named
from terrace.outputs.models import OutputSet
from terrace.outputs.sharing import names_by_tenant
from terrace.runs.artifacts.plan_index import PlanIndex
from terrace.runs.artifacts.plans import OutputChange, PlanFacts
from terrace.runs.models import Run
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Dependency, Workspace
from terrace.workspaces.targets import OutputTarget

MOST_WORKSPACES = 100
Listings = Mapping[tuple[str, str, str], Consumers]


class DownstreamWorkload(Reply):
    kind: str
    name: str


class DownstreamTarget(Reply):
    kind: str
    namespace: str
    name: str
    keys: list[str] | None
    """The keys that change. Null for another workspace's target, since only its own plan can tell."""
    workloads: list[DownstreamWorkload] | None
    """Those that a change restarts, as last listed. Null unless `restartConsumers` has had them listed."""


class DownstreamWorkspace(Reply):
    tenant: str
    name: str
    outputs: list[str]
    """The changed outputs that it takes or may read. Empty if it is further down."""
    via: str
    """The workspace whose outputs it takes, if it is further down. It is planned again only if those change."""
    targets: list[DownstreamTarget]


class DownstreamShare(Reply):
    tenant: str
    """As `shareOutputs` names it, whether or not it exists or reads anything."""
    outputs: list[str]
    """The changed outputs that it may read after the apply."""
    withdrawn: list[str]
    """Those that it loses, because they go or become sensitive."""


class Downstream(Reply):
    outputs: list[str]
    """The outputs that the plan changes."""
    targets: list[DownstreamTarget]
    """The workspace's own Secrets and ConfigMaps that change."""
    shares: list[DownstreamShare]
    workspaces: list[DownstreamWorkspace]
    """Nearest first, and at most 100. Those of another tenant only if you have a role in it."""
    more_workspaces: int


@dataclass(frozen=True)
class Reached:
    workspace_id: UUID
    outputs: frozenset[str] = frozenset()
    via: str = ""


def downstream_of(run: Run, user: User) -> Downstream:
    workspace, changes = run.workspace, PlanIndex(run).outputs()
    if not changes:
        return Downstream(outputs=[], targets=[], shares=[], workspaces=[], more_workspaces=0)
    changed = {change.name for change in changes}
    stored = OutputSet.objects.filter(workspace=workspace).first()
    before = {name: item["sensitive"] for name, item in (stored.outputs if stored else {}).items() if name in changed}
    after = _sensitivity_after(run, changes)
    shares = _shares(workspace, before, after)
    reached = _with_descendants(_direct(workspace, changed, shares, user))
    shown = reached[:MOST_WORKSPACES]
    rows = Workspace.objects.select_related("tenant").defer("secrets").in_bulk([item.workspace_id for item in shown])
    listings = consumers_of([workspace.id, *rows])
    for pk, listing in listings.items():
        list_again(pk, listing.values())
    return Downstream(
        outputs=sorted(changed),
        targets=_own_targets(workspace, [before, after], listings[workspace.id]),
        shares=shares,
        workspaces=[
            _described(rows[item.workspace_id], item, listings[item.workspace_id])
            for item in shown
            if item.workspace_id in rows
        ],
        more_workspaces=len(reached) - len(shown),
    )


def _sensitivity_after(run: Run, changes: list[OutputChange]) -> dict[str, bool]:
    """Of each changed output that still has a value after the apply."""
    marked = PlanFacts.of(run).sensitive_outputs
    return {
        change.name: change.sensitive if marked is None else change.name in marked
        for change in changes
        if change.action != "delete" and (change.after is not None or change.unknown or change.sensitive)
    }


def _shares(workspace: Workspace, before: dict[str, bool], after: dict[str, bool]) -> list[DownstreamShare]:
    """From the producer's own spec alone, so that they tell nothing about those tenants."""
    old, new = (names_by_tenant(workspace.spec.share_outputs, side) for side in (before, after))
    return [
        DownstreamShare(tenant=tenant, outputs=new[tenant], withdrawn=sorted({*old[tenant]} - {*new[tenant]}))
        for tenant in new
        if old[tenant] or new[tenant]
    ]


def _live_links() -> QuerySet[Dependency]:
    links = Dependency.objects.filter(workspace__deleted_at=None, workspace__deleting_at=None)
    return links.order_by("workspace__tenant__name", "workspace__name", "upstream")


def _direct(
    workspace: Workspace, changed: set[str], shares: list[DownstreamShare], user: User
) -> dict[tuple[UUID, str], Reached]:
    """By tenant and name."""
    offered = {share.tenant: {*share.outputs, *share.withdrawn} for share in shares}
    open_to_user = Tenant.objects.visible_to(user).filter(name__in=offered)
    links = _live_links().filter(
        Q(workspace__tenant=workspace.tenant_id, upstream=workspace.name)
        | Q(workspace__tenant__in=open_to_user, upstream__in=workspace.addresses)
    )
    spec, found = workspace.spec, dict[tuple[UUID, str], Reached]()
    columns = ("workspace", "workspace__tenant", "workspace__tenant__name", "workspace__name", "keys")
    for pk, tenant_id, tenant, name, keys in links.values_list(*columns):
        is_own = tenant_id == workspace.tenant_id
        available = changed if is_own else offered[tenant]
        if taken := available & {output_named(spec, key) if is_own else key for key in keys} if keys else available:
            found[tenant_id, name] = Reached(pk, found.get((tenant_id, name), Reached(pk)).outputs | taken)
    return found


def _with_descendants(direct: dict[tuple[UUID, str], Reached]) -> list[Reached]:
    """Each within its own tenant. One query for each step down."""
    found, level = dict(direct), list(direct)
    while level:
        names = defaultdict[UUID, list[str]](list)
        for tenant_id, name in level:
            names[tenant_id].append(name)
        below = Q(*(Q(workspace__tenant=pk, upstream__in=names[pk]) for pk in names), _connector=Q.OR)
        links = _live_links().filter(below).values_list("workspace", "workspace__tenant", "workspace__name", "upstream")
        level = []
        for pk, tenant_id, name, upstream in links:
            if (tenant_id, name) not in found:
                found[tenant_id, name] = Reached(pk, via=upstream)
                level.append((tenant_id, name))
    return list(found.values())


def _own_targets(workspace: Workspace, sides: Iterable[dict[str, bool]], listings: Listings) -> list[DownstreamTarget]:
    spec = workspace.spec
    outputs = [{name: {"value": "", "sensitive": sensitive} for name, sensitive in side.items()} for side in sides]
    return [
        _target(target, sorted(keys), listings)
        for target in _granted_targets(workspace)
        if (keys := {key for side in outputs for key in content_for(target, spec, side).data})
    ]


def _described(workspace: Workspace, reached: Reached, listings: Listings) -> DownstreamWorkspace:
    spec = workspace.spec
    has_default_keys = bool(spec.all_outputs or spec.outputs)
    return DownstreamWorkspace(
        tenant=workspace.tenant.name,
        name=workspace.name,
        outputs=sorted(reached.outputs),
        via=reached.via,
        targets=[
            _target(target, None, listings)
            for target in _granted_targets(workspace)
            if (has_default_keys if target.keys is None else target.keys)
        ],
    )


def _granted_targets(workspace: Workspace) -> list[OutputTarget]:
    granted = workspace.tenant.spec.granted_namespaces
    return [target for target in workspace.output_targets if target.namespace in granted]


def _target(target: OutputTarget, keys: list[str] | None, listings: Listings) -> DownstreamTarget:
    kind, namespace, name = target.address
    listing = listings.get(target.address) if target.restart_consumers else None
    is_listed = listing and listing.listed_at and not listing.is_off
    workloads = (
        [DownstreamWorkload.model_validate(item) for item in listing.workloads] if listing and is_listed else None
    )
    return DownstreamTarget(kind=kind, namespace=namespace, name=name, keys=keys, workloads=workloads)
