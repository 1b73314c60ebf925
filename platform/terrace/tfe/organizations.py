"""An organization is a tenant."""

from django.http import HttpResponse

from terrace.tenants.models import Tenant
from terrace.tfe.finding import find_tenant
from terrace.tfe.jsonapi import Call, Resource, every, many, nothing, one, resource


def ping(call: Call) -> HttpResponse:
    return nothing()


def account(call: Call) -> HttpResponse:
    user = call.user
    return one(
        resource("users", f"user-{user.pk}", {"username": user.username, "is-service-account": user.is_service_account})
    )


def present(tenant: Tenant) -> Resource:
    return resource("organizations", tenant.name, {"name": tenant.name})


def list_all(call: Call) -> HttpResponse:
    return many(call, Tenant.objects.visible_to(call.user).order_by("name"), present)


def read(call: Call, organization: str) -> HttpResponse:
    return one(present(find_tenant(call.user, organization)))


def entitlements(call: Call, organization: str) -> HttpResponse:
    features = dict.fromkeys(["operations", "state-storage", "private-module-registry"], True)
    return one(resource("entitlement-sets", find_tenant(call.user, organization).name, features))


def queue(call: Call, organization: str) -> HttpResponse:
    """A run has no fixed place in its tenant's queue, so the CLI only says that it waits."""
    find_tenant(call.user, organization)
    return every([])


def projects(call: Call, organization: str) -> HttpResponse:
    """Terrace has no projects. Any that a `cloud` block names is taken to exist, and to hold every workspace."""
    tenant, name = find_tenant(call.user, organization), call.query("filter[names]")
    return every([resource("projects", f"prj-{tenant.id.hex}", {"name": name})] if name else [])
