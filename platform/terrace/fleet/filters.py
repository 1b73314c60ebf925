"""Which workspaces a person means. The fleet's page, the API and bulk actions all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import QueryDict

from terrace.accounts.models import User
from terrace.core.errors import Invalid
from terrace.core.schema import storable
from terrace.runs.public import SHOWN_STATUS, STATUS_WORDS, shows_status
from terrace.tenants.models import Tenant
from terrace.workspaces.labels import selected_by
from terrace.workspaces.models import IS_DRIFTED, IS_UNDELIVERED, Readiness, RunStatus, Workspace
from terrace.workspaces.status import DriftResult

MOST_WORDS = MOST_LABELS = 10
DRIFT = {
    "drifted": ("Drifted", IS_DRIFTED),
    "unhealthy": ("A check block fails", Q(drift_report__has_key="failedChecks")),
    "check-failed": ("Drift check failed", Q(drift_report__result=DriftResult.FAILED.value)),
}
TRAITS = {
    **DRIFT,
    "destructive": (
        "Waits to destroy something",
        Q(run_status=RunStatus.WAITING_FOR_APPROVAL, run_report__summary__destroy__gt=0),
    ),
    "not-ready": ("Not up to date", ~Q(readiness=Readiness.CURRENT)),
    "undelivered": ("Outputs not delivered", IS_UNDELIVERED),
    "suspended": ("Suspended", Q(document__suspend=True)),
    "deleting": ("Being deleted", Q(deleting_at__isnull=False)),
    "manifest": ("Owned by a manifest", ~Q(manifest_uid="")),
}


@dataclass(frozen=True)
class VisibleTenant:
    id: UUID
    name: str
    display_name: str | None

    def is_named(self, word: str) -> bool:
        return word.casefold() in f"{self.name} {self.display_name or ''}".casefold()


def tenants_of(user: User) -> list[VisibleTenant]:
    rows = Tenant.objects.visible_to(user).order_by("name").values_list("pk", "name", "document__displayName")
    return [VisibleTenant(*row) for row in rows]


@dataclass(frozen=True)
class Filter:
    search: str = ""
    tenant: str = ""
    status: str = ""
    trait: str = ""
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, chosen, choices in (("status", self.status, STATUS_WORDS), ("only", self.trait, TRAITS)):
            if chosen and chosen not in choices:
                raise Invalid({name: f"must be one of {', '.join(choices)}"})
        if len(self.labels) > MOST_LABELS:
            raise Invalid({"label": f"can be given at most {MOST_LABELS} times"})

    @classmethod
    def of(cls, query: QueryDict) -> Self:
        search, tenant, status, trait = (
            storable(query.get(name, "")).strip() for name in ("q", "tenant", "status", "only")
        )
        labels = [storable(label) for label in dict.fromkeys(query.getlist("label")) if label.strip()]
        return cls(search, tenant, status, trait, tuple(labels))

    def workspaces(self, user: User) -> QuerySet[Any]:
        """Annotated with `shown_status`. A tenant that the user cannot see is like one that does not exist."""
        return self.among(tenants_of(user))

    def among(self, tenants: Sequence[VisibleTenant]) -> QuerySet[Any]:
        """With the ids in the query, PostgreSQL knows how large these tenants are, and scans no other's rows."""
        ids = [tenant.id for tenant in tenants if self.tenant in ("", tenant.name)]
        found = Workspace.objects.live().filter(tenant__in=ids).select_related("tenant")
        found = found.annotate(shown_status=SHOWN_STATUS)
        for word in self.search.split()[:MOST_WORDS]:
            named = [] if self.tenant else [tenant.id for tenant in tenants if tenant.is_named(word)]
            found = found.filter(Q(name__icontains=word) | Q(description__icontains=word) | Q(tenant__in=named))
        if self.status:
            found = found.filter(shows_status(self.status))
        if self.trait:
            found = found.filter(TRAITS[self.trait][1])
        return found.filter(*map(selected_by, self.labels))
