from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from terrace.accounts.models import User
from terrace.admin.base import link
from terrace.admin.spec_form import OwnedAdmin, SpecForm
from terrace.core.errors import Refusal
from terrace.editing.policy_sets import delete_policy_set
from terrace.policies.models import PolicySet, spec_class
from terrace.policies.specs import ClusterPolicySetSpec
from terrace.policies.status import status_of
from terrace.ui.common.pages import posted
from terrace.ui.policies.links import page_of_set
from terrace.ui.policies.set_form import PolicyForm


class PolicySetForm(SpecForm, PolicyForm):
    page_part = "admin/terrace/policy_form.html"
    spec = ClusterPolicySetSpec

    def __init__(self, request: HttpRequest, row: PolicySet | None) -> None:
        super().__init__(request, row)
        if row:
            self.schema = spec_class(row.tenant)

    def submit(self) -> Any:
        try:
            if self.row:
                return self.update_previewed(self.row)
            return self.create_previewed(self.posted_tenant() if posted(self.request, "tenant") else None)
        except Refusal as refusal:
            self.explain(refusal)
            return None


class PolicySets(OwnedAdmin[PolicySet]):
    shows, noun, plural = PolicySet, "policy set", "Policy sets"
    purpose = "The platform's and every tenant's Rego policies. A change is previewed before it is saved."
    add_form = edit_form = PolicySetForm
    # On SQLite, a transaction would hold up every other write while the set is compiled.
    saves_in_transaction = False
    list_display = ("name", "level", "enforcement", "owner")
    list_filter = ("tenant", "enforcement")
    search_fields = ("name", "tenant__name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[PolicySet]:
        return super().get_queryset(request).select_related("tenant").defer("document")

    @admin.display(description="Tenant", ordering="tenant__name")
    def level(self, row: PolicySet) -> str:
        return str(row.tenant or "The platform")

    def facts(self, row: PolicySet) -> dict[str, object]:
        return {
            "Tenant": link(row.tenant) if row.tenant else self.level(row),
            "Problem": (row.manifest_problem or {}).get("message"),
            "Policies": ", ".join(status_of(row).policies),
            "SHA-256": row.sha256,
            "Its page": format_html('<a href="{}">Open</a>', page_of_set(row)),
        }

    def removal_effect(self, row: PolicySet) -> str:
        return "" if row.is_kept_by_manifest else "It no longer judges any plan, not even one that waits."

    def remove(self, row: PolicySet, user: User) -> None:
        delete_policy_set(row, acting_user=user)
