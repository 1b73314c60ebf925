from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import URLPattern, URLResolver, include, path, reverse
from django.views.decorators.http import require_safe

from terrace.accounts.models import User
from terrace.admin import accounts, modules, policies, records, tenants, workspaces
from terrace.admin.base import ActionAdmin
from terrace.core.errors import Invalid
from terrace.core.schema import UNSTORABLE
from terrace.ui.common.pages import page

SECTIONS: list[type[ActionAdmin[Any]]] = [
    accounts.Users,
    accounts.Tokens,
    tenants.Tenants,
    tenants.Namespaces,
    tenants.Members,
    workspaces.Sets,
    policies.PolicySets,
    modules.Modules,
    workspaces.Workspaces,
    records.Runs,
    records.Events,
]


class Site(AdminSite):
    """Without Django's own login, password, history and autocomplete pages."""

    def __init__(self) -> None:
        super().__init__()
        for section in SECTIONS:
            self.register(section.shows, section)
        self.sections = [section for section in self._registry.values() if isinstance(section, ActionAdmin)]

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        @page("GET", "HEAD", "POST")
        def guarded(request: HttpRequest, user: User, **parameters: str) -> HttpResponseBase:
            user.require_platform_admin("use the admin")
            if UNSTORABLE.search(f"{request.path}{''.join(''.join(values) for _, values in request.GET.lists())}"):
                raise Invalid({"": "The address holds a NUL character."})
            response: HttpResponseBase = view(request, **parameters)
            return response

        return guarded

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return {"sections": self.sections}

    def get_urls(self) -> list[URLResolver | URLPattern]:
        return [
            path("", self.admin_view(self.overview), name="index"),
            path("login/", to_the_one_login, name="login"),
            *(path(f"{each.opts.app_label}/{each.opts.model_name}/", include(each.urls)) for each in self.sections),
        ]

    def overview(self, request: HttpRequest) -> HttpResponseBase:
        counted = [(section, section.get_queryset(request).count()) for section in self.sections]
        return render(request, "admin/terrace/index.html", {"counted": counted, **self.each_context(request)})


@require_safe
def to_the_one_login(request: HttpRequest) -> HttpResponseRedirect:
    return redirect_to_login(reverse("admin:index"))


site = Site()
