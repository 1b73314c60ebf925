"""The list of tenants, and what platform administrators do to one."""

from collections.abc import Collection
from typing import Any

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Conflict
from terrace.editing.api.tenants import NewTenant
from terrace.editing.tenants import TENANT_ADMIN_FIELDS, create_tenant, delete_tenant, update_tenant
from terrace.runs.public import SHOWN_STATUS, shows_status
from terrace.tenants.models import Role, Tenant
from terrace.tenants.specs import TenantSpec
from terrace.tenants.status import status_of
from terrace.ui.common.pages import done, go_to, page, paged, posted, query
from terrace.ui.forms.form_views import answer
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import shape_of
from terrace.ui.tenants.role_changes import asking_about_last_admin
from terrace.workspaces.models import RunStatus, Workspace

TENANTS_PER_PAGE = 50


@page()
def listing(request: HttpRequest, user: User) -> HttpResponse:
    search = query(request, "q")
    matching = Tenant.objects.visible_to(user).filter(
        Q(name__icontains=search) | Q(document__displayName__icontains=search)
    )
    tenants = paged(request, matching.order_by("name"), TENANTS_PER_PAGE)
    ids = [tenant.pk for tenant in tenants]
    counted = Workspace.objects.live().filter(tenant__in=ids).alias(shown_status=SHOWN_STATUS).values("tenant")
    counts = {
        row["tenant"]: row
        for row in counted.annotate(
            total=Count("pk"),
            waiting=Count("pk", shows_status(RunStatus.WAITING_FOR_APPROVAL)),
            failed=Count("pk", shows_status(RunStatus.FAILED)),
        )
    }
    roles = {
        pk: role
        for role in Role
        for pk in Tenant.objects.visible_to(user, role).filter(pk__in=ids).values_list("pk", flat=True)
    }
    rows = [
        (tenant, roles.get(tenant.pk), counts.get(tenant.pk), status_of(tenant).conditions[0]) for tenant in tenants
    ]
    return render(request, "tenants.html", {"tenants": tenants, "rows": rows, "search": search})


@page("GET", "POST")
def new_tenant(request: HttpRequest, user: User) -> HttpResponse:
    user.require_platform_admin("create tenants")
    form = SchemaForm(request, TenantSpec, {}, ["displayName", "runNamespaces", "outputNamespaces"])

    def save() -> HttpResponse:
        new = NewTenant.parse({"name": posted(request, "name"), "spec": form.read({})})
        create_tenant(new.name, new.spec, acting_user=user)
        return go_to(request, reverse("tenant", args=[new.name]))

    return answer(form, save, "tenant_form.html", {})


@page("GET", "HEAD", "POST", of=Tenant)
def settings(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    if request.method == "POST":
        user.require_platform_admin("change these settings")
    fields = [name for name in shape_of(TenantSpec).fields if name not in TENANT_ADMIN_FIELDS]
    context = {
        "ready": status_of(tenant).conditions[0],
        "can_delete": user.is_superuser and not tenant.is_kept_by_manifest,
    }
    return spec_page(request, user, tenant, fields, "tenant/settings.html", context, allowed=user.is_superuser)


@page("POST", of=Tenant)
def delete(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    user.require_platform_admin("delete tenants")
    try:
        if posted(request, "name") != tenant.name:
            raise Conflict(f"To delete the tenant, type its name: {tenant.name}")
        delete_tenant(tenant, acting_user=user)
    except Conflict as refusal:
        messages.error(request, refusal.detail)
        return redirect("tenant-settings", tenant.name)
    return done(request, f"The tenant {tenant.name} is deleted.", reverse("tenants"))


def spec_page(
    request: HttpRequest,
    user: User,
    tenant: Tenant,
    fields: Collection[str],
    template: str,
    context: dict[str, Any],
    *,
    allowed: bool,
) -> HttpResponse:
    """A page with a form for some fields of the tenant's spec."""
    if request.method == "POST":
        tenant.require(user, Role.ADMIN, "change it")
    form = SchemaForm(request, TenantSpec, tenant.document, fields, allowed and not tenant.manifest_uid, tenant)

    def save() -> HttpResponse:
        with asking_about_last_admin(request, tenant):
            update_tenant(tenant, form.edit, acting_user=user)
        return done(request, "Saved.")

    return answer(form, save, template, context | {"tenant": tenant, "allowed": allowed})
