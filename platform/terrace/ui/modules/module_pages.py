import re

from django.contrib import messages
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Refusal
from terrace.core.schema import fingerprint
from terrace.inventory.models import Kind
from terrace.inventory.search import Search
from terrace.inventory.spread import users_of
from terrace.registry import actions
from terrace.registry.api import ModuleVersionInfo, Sharing, present_version
from terrace.registry.models import Module
from terrace.tenants.models import Role, Tenant
from terrace.ui.common.pages import done, form_page, page, paged, posted, query
from terrace.ui.modules.readme import readme_html
from terrace_hcl.outline import NAME

MODULES_PER_PAGE = 50


def page_of_module(module: Module) -> str:
    return reverse("module", args=[module.tenant.name, module.name, module.system])


@page()
def listing(request: HttpRequest, user: User) -> HttpResponse:
    modules, words = Module.objects.visible_to(user).order_by("tenant__name", "name", "system"), query(request, "q")
    for word in words.lower().replace("/", " ").split()[:10]:
        modules = modules.filter(Q(tenant__name__contains=word) | Q(name__contains=word) | Q(system__contains=word))
    own = set(Tenant.objects.visible_to(user).values_list("pk", flat=True))
    context = {"modules": paged(request, modules, MODULES_PER_PAGE), "own": own, "words": words}
    return render(request, "modules/listing.html", context)


@page()
def show(request: HttpRequest, user: User, version: str = "", **address: str) -> HttpResponse:
    module = Module.objects.find(user, **address)
    is_own = module.tenant.allows(user, Role.VIEWER)
    shown = present_version(module.find_version(version) if version else module.latest, is_own=is_own)
    context = {
        "module": module,
        "home": page_of_module(module),
        "shown": shown,
        "inputs": sorted(shown.inputs, key=lambda each: not each.required),
        "usage": _usage(module, shown),
        "readme": readme_html(shown.readme),
        "users": users_of(module, Search.of(user, {}).components(Kind.MODULES)),
        "is_own": is_own,
        "is_admin": module.tenant.allows(user, Role.ADMIN),
        "seen": fingerprint(module.shared_with),
    }
    return render(request, "modules/module.html", context)


@page("POST")
def share(request: HttpRequest, user: User, **address: str) -> HttpResponse:
    module = _administered(user, address, "share modules")
    try:
        globs = Sharing.parse({"sharedWith": re.findall(r"[^\s,]+", posted(request, "shared_with"))}).shared_with
        with transaction.atomic():
            Tenant.objects.lock(module.tenant_id)
            if posted(request, "seen") != fingerprint(Module.objects.find(user, **address).shared_with):
                raise Conflict("Somebody changed the sharing since you opened this page. Reload it, and try again.")
            actions.share(module, globs, acting_user=user)
    except Refusal as refusal:
        errors = [f"Each tenant {cause}." for cause in dict.fromkeys(refusal.fields.values())] or [refusal.detail]
        return form_page(request, "refused.html", {"refusal": refusal, "errors": errors}, status=refusal.status)
    return done(request, f"Saved who may use {module}.", page_of_module(module))


@page("POST")
def delete(request: HttpRequest, user: User, **address: str) -> HttpResponse:
    module = _administered(user, address, "delete modules")
    if posted(request, "name") != module.name:
        messages.error(request, f"To delete the module, type its name: {module.name}")
        return redirect(page_of_module(module))
    actions.delete_module(module, acting_user=user)
    return done(request, f"Deleted the module {module}.", reverse("modules"))


@page("POST")
def delete_version(request: HttpRequest, user: User, version: str, **address: str) -> HttpResponse:
    module = _administered(user, address, "delete modules")
    found = module.find_version(version)
    if posted(request, "version") != version:
        messages.error(request, f"To delete the version, type its number: {version}")
        return redirect(f"{page_of_module(module)}{version}/")
    actions.delete_version(module, version, acting_user=user)
    return done(request, f"Deleted {found}.", page_of_module(module) if len(module.kept) > 1 else reverse("modules"))


def _administered(user: User, address: dict[str, str], to: str) -> Module:
    module = Module.objects.find(user, **address)
    module.tenant.require(user, Role.ADMIN, to)
    return module


def _usage(module: Module, shown: ModuleVersionInfo) -> str:
    label = module.name if NAME.fullmatch(module.name) else f"_{module.name}"
    lines = [f'module "{label}" {{', f'  source  = "{shown.source}"', f'  version = "{shown.version}"']
    if required := [each.name for each in shown.inputs if each.required and NAME.fullmatch(each.name)]:
        lines += ["", "  # Required:", *(f"  # {name} =" for name in required)]
    return "\n".join([*lines, "}"])
