"""The pages of variable sets."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.editing import variable_sets as set_actions
from terrace.editing.api.variable_sets import NewVariableSet
from terrace.editing.variable_sets import SetChange
from terrace.tenants.models import Role, Tenant
from terrace.ui.common.pages import go_to, page, paged, posted
from terrace.ui.forms.form_views import answer, chosen_tenant
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.workspaces.fleet import editable_tenants
from terrace.variables.models import VariableSet
from terrace.variables.specs import VariableSetSpec

SETS_PER_PAGE = 50


@page()
def listing(request: HttpRequest, user: User, tenant: str = "") -> HttpResponse:
    sets = VariableSet.objects.visible_to(user).defer("secrets").order_by("tenant__name", "name")
    found = Tenant.objects.find(user, tenant) if tenant else None
    context = {
        "tenant": found,
        "sets": paged(request, sets.filter(tenant=found) if found else sets, SETS_PER_PAGE),
        "can_create": found.allows(user, Role.EDITOR) if found else editable_tenants(user).exists(),
    }
    return render(request, "tenant/sets.html" if found else "sets.html", context)


@page("GET", "POST")
def new_set(request: HttpRequest, user: User) -> HttpResponse:
    tenants = editable_tenants(user)
    fields = _fields(for_admin=Tenant.objects.visible_to(user, Role.ADMIN).exists())
    form = SchemaForm(request, VariableSetSpec, {}, fields, owner=chosen_tenant(request, tenants))

    def create(dry_run: bool) -> SetChange:
        tenant = Tenant.objects.find(user, posted(request, "tenant"))
        tenant.require(user, Role.EDITOR, "create variable sets")
        new = NewVariableSet.parse({"name": posted(request, "name"), "spec": form.read({})})
        return set_actions.create_set(tenant, new.name, new.spec, acting_user=user, dry_run=dry_run)

    return answer(form, lambda: save_reviewed(form, create), "set_form.html", {"tenants": tenants})


@page("GET", "POST")
def edit_set(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponse:
    found = VariableSet.objects.find(user, tenant, name)
    fields = _fields(for_admin=found.spec.needs_admin or found.tenant.allows(user, Role.ADMIN))
    can_edit = not found.manifest_uid and found.tenant.allows(user, role_to_change(found))
    form = SchemaForm(request, VariableSetSpec, found.document, fields, can_edit, found)

    def update(dry_run: bool) -> SetChange:
        return set_actions.update_set(found, form.edit, acting_user=user, dry_run=dry_run)

    context = {"set": found, "users": set_actions.users_of(found)}
    return answer(form, lambda: save_reviewed(form, update), "set_form.html", context)


@page("POST")
def delete(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponse:
    found = VariableSet.objects.find(user, tenant, name)
    found.tenant.require(user, role_to_change(found), "delete this set")
    if posted(request, "name") != name:
        messages.error(request, f"To delete the set, type its name: {name}")
        return redirect("set", tenant, name)
    set_actions.delete_set(found, acting_user=user)
    return redirect("sets")


def role_to_change(variable_set: VariableSet) -> Role:
    return Role.ADMIN if variable_set.spec.needs_admin else Role.EDITOR


def save_reviewed(form: SchemaForm, change: Callable[[bool], SetChange]) -> HttpResponse | None:
    """`change` takes `dry_run`."""
    return saved(form.request, change(False)) if form.is_confirmed(change(True).affected) else None


def saved(request: HttpRequest, change: SetChange) -> HttpResponse:
    count = len(change.affected)
    messages.success(request, f"Saved. The inputs of {count:,} workspace{'s' if count != 1 else ''} changed.")
    return go_to(request, reverse("set", args=[change.variable_set.tenant.name, change.variable_set.name]))


def _fields(*, for_admin: bool) -> list[str]:
    return ["description", "allWorkspaces", *(["workspaces", "enforced"] if for_admin else []), "variables"]
