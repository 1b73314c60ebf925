"""How many workspaces use each version."""

import re
from collections import defaultdict
from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet

from terrace.inventory.models import Component
from terrace.registry.addresses import GENERIC_HOST, with_public_host
from terrace.registry.models import Module

NUMBERED = re.compile(r"v?([0-9]{1,18}(?:\.[0-9]{1,18})+)(-[^+]*)?(?:\+.*)?")
WORKSPACES = Count("workspace", distinct=True)


@dataclass(frozen=True)
class Share:
    version: str
    workspaces: int


@dataclass(frozen=True)
class Spread:
    source: str
    workspaces: int
    # The newest first.
    shares: list[Share]
    # How many rarer versions have no share.
    left_out: int

    @property
    def most(self) -> int:
        return max(share.workspaces for share in self.shares)


def spreads_of(components: QuerySet[Component], sources: int, versions: int) -> list[Spread]:
    """For the most used sources, and their most used versions."""
    known = components.exclude(version="")
    totals = dict(known.values_list("source").annotate(used=WORKSPACES).order_by("-used", "source")[:sources])
    shares = defaultdict[str, list[Share]](list)
    counts = known.filter(source__in=totals).values_list("source", "version").annotate(used=WORKSPACES)
    for source, version, used in counts.order_by("-used", "version"):
        shares[source].append(Share(version, used))
    return [
        Spread(
            source,
            used,
            sorted(shares[source][:versions], key=lambda share: age_order(share.version), reverse=True),
            len(shares[source][versions:]),
        )
        for source, used in totals.items()
        if shares[source]
    ]


def users_of(module: Module, components: QuerySet[Component]) -> dict[str, list[tuple[str, str]]]:
    """For each version of a private module, the newest first, the names of its users' tenants and of those users."""
    source = with_public_host(f"{GENERIC_HOST}/{module}")
    is_it = Q(source=source) | Q(source__startswith=f"{source}//")
    users = defaultdict[str, dict[tuple[str, str], None]](dict)
    for component in components.filter(is_it).only("position", "version"):
        users[component.version][component.names] = None
    return {version: list(users[version]) for version in sorted(users, key=age_order, reverse=True)}


def age_order(version: str) -> tuple[list[int], bool, str]:
    """Branches and commits come before every number."""
    found = NUMBERED.fullmatch(version)
    return ([int(part) for part in found[1].split(".")], not found[2], version) if found else ([], False, version)
