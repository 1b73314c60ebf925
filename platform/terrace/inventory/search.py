"""Searches the inventories that a person may see. Results come by tenant, then by workspace."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import NamedTuple, Self, TypeVar
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.lookups import LessThan

from terrace.accounts.models import User
from terrace.core.errors import Invalid
from terrace.core.schema import Reply, storable
from terrace.inventory.models import Component, Inventory, Kind, Listed, Sheet, Term
from terrace.inventory.schemas import InventoryComponent, InventoryModule, InventoryResource
from terrace.inventory.terms import lookups_for, matcher, words_of
from terrace.tenants.models import Tenant

RESOURCES = "resources"
ROWS: dict[str, type[Reply]] = {
    RESOURCES: InventoryResource,
    Kind.MODULES: InventoryModule,
    Kind.PROVIDERS: InventoryComponent,
    Kind.ENGINES: InventoryComponent,
}
# A term with more entries is on so many sheets that going through them in order soon fills a page.
COMMON = 3000
LONGEST_SEARCH = 1000
# A row's position, and for a resource its line on the sheet.
CURSOR = re.compile(r"([!-~]{1,64} [!-~]{1,320} [0-9]{5})(?: ([0-9]{1,3}))?")
NO_BYTE = b"\xff"

Row = TypeVar("Row", bound=Listed)


class Match(NamedTuple):
    row: Reply
    workspace_id: UUID
    cursor: str


@dataclass(frozen=True)
class Found:
    matches: list[Match]
    # Where the next page begins. Empty on the last.
    cursor: str


@dataclass(frozen=True)
class Search:
    # None stands for all.
    tenants: list[UUID] | None
    words: list[str]
    # A component's `source` and `version`, exactly.
    exact: dict[str, str]

    @classmethod
    def of(cls, user: User, query: Mapping[str, object]) -> Self:
        """A tenant that the user may not see has nothing, like one that does not exist."""
        given = {name: storable(str(query.get(name, ""))).strip() for name in ("q", "tenant", "source", "version")}
        visible = Tenant.objects.visible_to(user)
        visible = visible.filter(name=given["tenant"]) if given["tenant"] else visible
        # With the ids in hand, the database knows how few rows a small tenant has.
        tenants = None if user.is_superuser and not given["tenant"] else list(visible.values_list("pk", flat=True))
        exact = {name: given[name] for name in ("source", "version") if given[name]}
        return cls(tenants, words_of(given["q"][:LONGEST_SEARCH]), exact)

    def page(self, kind: str, cursor: str, size: int) -> Found:
        if cursor and not (place := CURSOR.fullmatch(cursor)):
            raise Invalid({"cursor": "is not one that this list gave out"})
        position, line = (place[1].encode(), int(place[2] or 0)) if cursor and place else (b"", 0)
        if kind == RESOURCES:
            found = list(islice(self._resources(position, line, size + 1), size + 1))
        else:
            rows = self.components(kind).filter(position__gte=position)[: size + 1]
            present = InventoryModule.of if kind == Kind.MODULES else InventoryComponent.of
            found = [Match(present(row), row.workspace_id, bytes(row.position).decode()) for row in rows]
        return Found(found[:size], found[size].cursor if len(found) > size else "")

    def workspace_ids(self, kind: str, most: int) -> list[UUID]:
        if kind != RESOURCES:
            return list(self.components(kind).order_by().values_list("workspace", flat=True).distinct()[:most])
        by_workspace = groupby(match.workspace_id for match in self._resources(b"", 0, most))
        return [pk for pk, _ in islice(by_workspace, most)]

    def components(self, kind: str) -> QuerySet[Component]:
        rows = self._visible(Component.objects.filter(kind=kind, **self.exact))
        for word in self.words:
            rows = rows.filter(words__contains=word)
        return rows

    def kinds_with_matches(self) -> list[str]:
        search = replace(self, exact={})
        return [kind for kind in ROWS if search.page(kind, "", 0).cursor]

    def cut_workspaces(self) -> QuerySet[Inventory]:
        cut = Inventory.objects.filter(is_cut=True).select_related("workspace__tenant")
        cut = cut.only("workspace__name", "workspace__tenant__name").order_by("workspace__name")
        return cut if self.tenants is None else cut.filter(workspace__tenant__in=self.tenants)

    def _visible(self, rows: QuerySet[Row]) -> QuerySet[Row]:
        return (rows if self.tenants is None else rows.filter(tenant__in=self.tenants)).order_by("position")

    def _resources(self, position: bytes, first_line: int, wanted: int) -> Iterator[Match]:
        """One batch is enough, unless a sheet has all the words but in different addresses."""
        sheets, matches = self._sheets(), matcher(self.words)
        # The first sheet may have no more after `first_line`.
        size, start = wanted + 1, position
        while True:
            batch = list(sheets.filter(position__gte=start)[:size])
            for sheet in batch:
                skipped, (tenant, name) = first_line if bytes(sheet.position) == position else 0, sheet.names
                for number, line in enumerate(sheet.text.split("\n")[skipped:], skipped):
                    address, kind, provider = line.split("\t")
                    if matches(address):
                        row = InventoryResource(
                            tenant=tenant, workspace=name, address=address, type=kind, provider=provider
                        )
                        yield Match(row, sheet.workspace_id, f"{bytes(sheet.position).decode()} {number}")
            if len(batch) < size:
                return
            size, start = max(size, 500), bytes(batch[-1].position) + NO_BYTE

    def _sheets(self) -> QuerySet[Sheet]:
        """Those that may have a match. The database's own estimate for a range of terms is too rough to go by."""
        sheets, lookups = self._visible(Sheet.objects.only("workspace", "position", "text")), lookups_for(self.words)
        if self.words and not lookups:
            return sheets.none()
        for start in lookups:
            onward = Term.objects.filter(text__gte=start).order_by("text")
            entries = onward.filter(text__lt=start + NO_BYTE)
            if entries.values("text")[COMMON : COMMON + 1]:
                nearest = onward.filter(sheet=OuterRef("pk")).values("text")[:1]
                sheets = sheets.filter(LessThan(Subquery(nearest), start + NO_BYTE))
            else:
                sheets = sheets.filter(pk__in=entries.values("sheet")[: COMMON + 1])
        return sheets
