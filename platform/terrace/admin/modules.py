from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from terrace.accounts.models import User
from terrace.admin.base import ActionAdmin, link
from terrace.registry.actions import delete_module
from terrace.registry.models import Module
from terrace.ui.modules.module_pages import page_of_module


class Modules(ActionAdmin[Module]):
    shows, noun, plural = Module, "module", "Modules"
    purpose = "Every tenant's private modules. Share one, or delete a single version, on its own page."
    list_display = ("__str__", "newest", "sharing")
    list_filter = ("tenant",)
    search_fields = ("name", "system", "tenant__name")
    ordering = ("tenant__name", "name", "system")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Module]:
        return Module.objects.published()

    def newest(self, row: Module) -> str:
        return row.newest_first[0].version

    def sharing(self, row: Module) -> str:
        return ", ".join(row.shared_with) or "Not shared"

    def facts(self, row: Module) -> dict[str, object]:
        return {
            "Tenant": link(row.tenant),
            "Versions": ", ".join(each.version for each in row.newest_first),
            "Shared with": self.sharing(row),
            "Its page": format_html('<a href="{}">Open</a>', page_of_module(row)),
        }

    def removal_effect(self, row: Module) -> str:
        return "Every version is deleted. Code that uses the module fails at its next init."

    def remove(self, row: Module, user: User) -> None:
        delete_module(row, acting_user=user)
