"""The pages of policy sets. The same views serve the platform's sets and, below a tenant, its own."""

from uuid import UUID

from django.contrib import messages
from django.db.models.fields.json import KT
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from terrace.accounts.models import User
from terrace.editing.policy_sets import delete_policy_set
from terrace.policies.models import (
    PolicySet,
    PolicySetQuerySet,
    Preview,
    is_policy_admin,
    require_policy_admin,
    spec_class,
)
from terrace.policies.status import status_of
from terrace.tenants.models import Tenant
from terrace.ui.common.pages import done, page, paged, posted, refusal_as_message
from terrace.ui.forms.form_views import answer
from terrace.ui.policies.links import address, page_of_set
from terrace.ui.policies.set_form import PolicyForm

SETS_PER_PAGE = 50
PAGE, FRAGMENT = "policies/set.html", "policies/review.html"


@page()
def of_platform(request: HttpRequest, user: User) -> HttpResponse:
    user.require_platform_admin("list the platform's policy sets")
    sets = _described().filter(tenant=None).defer("document").order_by("name")
    return render(request, "policies/of_platform.html", {"sets": paged(request, sets, SETS_PER_PAGE)})


@page(of=Tenant)
def of_tenant(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    sets = paged(request, _described().select_related("tenant").of_tenant(tenant), SETS_PER_PAGE)
    context = {"tenant": tenant, "sets": sets, "can_create": is_policy_admin(user, tenant)}
    return render(request, "policies/of_tenant.html", context)


@page("GET", "POST")
def new_set(request: HttpRequest, user: User, tenant: str = "") -> HttpResponse:
    level = Tenant.objects.find(user, tenant) if tenant else None
    require_policy_admin(level, user)
    form = PolicyForm(request, spec_class(level), {})
    return answer(form, lambda: _saved(request, form.create_previewed(level)), PAGE, {"tenant": level}, FRAGMENT)


@page("GET", "POST")
def edit_set(request: HttpRequest, user: User, name: str, tenant: str = "") -> HttpResponse:
    found = PolicySet.objects.find(user, tenant, name)
    is_admin = is_policy_admin(user, found.tenant)
    document = found.spec_for(user).as_given()
    form = PolicyForm(request, spec_class(found.tenant), document, editable=is_admin and not found.manifest_uid)
    context = {
        "tenant": found.tenant,
        "set": found,
        "status": status_of(found),
        "deletion": is_admin and not found.is_kept_by_manifest and address("delete-policy-set", tenant, name),
    }
    return answer(form, lambda: _saved(request, form.update_previewed(found)), PAGE, context, FRAGMENT)


@page("POST")
def delete(request: HttpRequest, user: User, name: str, tenant: str = "") -> HttpResponse:
    found = PolicySet.objects.find(user, tenant, name)
    require_policy_admin(found.tenant, user)
    if posted(request, "name") != name:
        messages.error(request, f"To delete the set, type its name: {name}")
    else:
        with refusal_as_message(request):
            delete_policy_set(found, acting_user=user)
            return done(request, f"Deleted the policy set {name}.", address("policy-sets", tenant))
    return redirect(page_of_set(found))


@page()
def preview(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    """The form asks for this until the preview is done."""
    return render(request, "policies/preview.html", {"preview": Preview.objects.find(user, id)})


def _described() -> PolicySetQuerySet:
    """A list needs no more of a document, which holds every file."""
    return PolicySet.objects.all().annotate(description=KT("document__description"))


def _saved(request: HttpRequest, saved: PolicySet | None) -> HttpResponse | None:
    return done(request, f"Saved the policy set {saved.name}.", page_of_set(saved)) if saved else None
