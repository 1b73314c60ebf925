"""A tenant's secrets for git hosts and registries: its credentials, which never come out, and its git webhook."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.editing.api.credentials import NewCredential
from terrace.tenants.credentials import CredentialSpec, delete_credential, save_credential
from terrace.tenants.models import Role, Tenant
from terrace.tenants.status import entry_condition
from terrace.ui.common.pages import done, page, posted
from terrace.ui.forms.form_views import answer
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.submissions.questions import Question, ask
from terrace.vcs.api import present
from terrace.vcs.models import GitWebhook
from terrace.vcs.providers.payloads import SERVICES
from terrace.vcs.webhooks import delete_webhook, renew_secret

KINDS = {
    "token": "Token for git over HTTPS",
    "sshKey": "SSH key",
    "registryToken": "Registry token",
    "githubApp": "GitHub App",
    "reportToken": "Report token",
}


@page(of=Tenant)
def listing(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    context = {
        "tenant": tenant,
        "credentials": [(item, KINDS.get(item.kind)) for item in tenant.credentials.defer("secret").order_by("name")],
        "listed": entry_condition(tenant, "credentials"),
        "allowed": tenant.allows(user, Role.ADMIN),
    }
    return render(request, "tenant/credentials.html", context)


@page("GET", "POST")
def edit(request: HttpRequest, user: User, tenant: str, name: str = "") -> HttpResponse:
    """Without a name, it adds one."""
    found = Tenant.objects.find(user, tenant)
    found.require(user, Role.ADMIN, "manage credentials")
    credential = found.find_credential(name) if name else None
    if credential:
        credential.require_owner(user)
    form = SchemaForm(request, CredentialSpec, credential.document if credential else {})

    def save() -> HttpResponse:
        spec = form.edit(form.document) if credential else form.read({})
        new = NewCredential.parse({"name": name or posted(request, "name"), "spec": spec})
        save_credential(found, new.name, new.spec, new=not name, acting_user=user)
        return done(request, f"The credential {new.name} is saved.", reverse("credentials", args=[tenant]))

    return answer(form, save, "tenant/credential_form.html", {"tenant": found, "credential": credential})


@page("POST")
def delete(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponse:
    found = Tenant.objects.find(user, tenant)
    found.require(user, Role.ADMIN, "manage credentials")
    delete_credential(found.find_credential(name), acting_user=user)
    return done(request, f"The credential {name} is deleted.", reverse("credentials", args=[tenant]))


@page("GET", "HEAD", "POST", of=Tenant)
def webhook(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    secret = ""
    if request.method == "POST":
        _ask_about_secret(request, user, tenant, "Replace the git webhook's secret?", "Replace the secret")
        secret = renew_secret(tenant, acting_user=user).secret
    shown = present(tenant)
    context = {
        "tenant": tenant,
        "secret": secret,
        "webhook": shown,
        "deliveries": [(item, SERVICES[item.service]) for item in shown.deliveries],
        "allowed": tenant.allows(user, Role.ADMIN),
    }
    return render(request, "tenant/git_webhook.html", context)


@page("POST", of=Tenant)
def delete_git_webhook(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    _ask_about_secret(request, user, tenant, "Turn the git webhook off?", "Turn it off")
    delete_webhook(tenant, acting_user=user)
    return done(request, "The git webhook is turned off.", reverse("git-webhook", args=[tenant.name]))


def _ask_about_secret(request: HttpRequest, user: User, tenant: Tenant, title: str, button: str) -> None:
    tenant.require(user, Role.ADMIN, "manage the git webhook")
    if made := GitWebhook.objects.filter(tenant=tenant).values_list("created_at", flat=True).first():
        consequence = (
            f"The secret that was made on {made:%Y-%m-%d at %H:%M:%S} UTC stops working, and cannot be brought back. "
            "Deliveries are refused until each repository has a new one."
        )
        ask(request, Question(title, consequence, button))
