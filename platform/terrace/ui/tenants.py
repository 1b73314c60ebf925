from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Refusal
from terrace.tenants.actions import create_tenant
from terrace.tenants.api import NewTenant
from terrace.ui.pages import form_page, go_to, page
from terrace.ui.workspace_form import explained


@page("GET", "POST")
def new_tenant(request: HttpRequest, user: User) -> HttpResponse:
    user.require_platform_admin("create tenants")
    errors = []
    if request.method == "POST":
        spec = {
            "displayName": request.POST.get("display_name", "").strip(),
            "outputNamespaces": request.POST.get("output_namespaces", "").replace(",", " ").split(),
        }
        try:
            new = NewTenant.parse({"name": request.POST.get("name", "").strip(), "spec": spec})
            create_tenant(new.name, new.spec, acting_user=user)
            return go_to(request, f"{reverse('new-workspace')}?tenant={new.name}")
        except Refusal as refusal:
            errors = explained(refusal)
    return form_page(request, "tenant_form.html", {"errors": errors})
