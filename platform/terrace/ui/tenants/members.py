"""Who has which role in a tenant, by name or by sign-on group, and which plans need their approval."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from terrace.accounts.models import SignOnGroup, User
from terrace.core.errors import Conflict, Invalid, NotFound
from terrace.editing.api.tenants import NewMember
from terrace.editing.tenants import remove_member, set_member
from terrace.tenants.approval import RuleInForce
from terrace.tenants.models import Role, Tenant
from terrace.tenants.status import entry_condition
from terrace.ui.common.pages import done, go_to, is_htmx, page, paged, posted
from terrace.ui.forms.problems import explained
from terrace.ui.submissions.questions import Question, ask
from terrace.ui.tenants.role_changes import NO_ADMIN, asking_about_last_admin, has_admin, require_role_as_shown
from terrace.ui.tenants.tenant_pages import spec_page
from terrace.workspaces.models import Workspace

MEMBERS_PER_PAGE = 100
ROLES = {
    Role.VIEWER.value: "Reads everything but sensitive values.",
    Role.EDITOR.value: "Also changes workspaces and variable sets, and queues runs.",
    Role.APPROVER.value: "Also approves and rejects plans.",
    Role.ADMIN.value: "Also manages members, approval rules and credentials, and reads state and sensitive outputs.",
}


@page("GET", "HEAD", "POST", of=Tenant)
def show(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    """A POST saves the groups."""
    members = tenant.human_members.order_by("user__username")
    context = {
        "members": paged(request, members, MEMBERS_PER_PAGE),
        "by_group": _people_by_group(tenant),
        "listed": entry_condition(tenant, "members"),
        "roles": list(ROLES.items()),
    }
    allowed = tenant.allows(user, Role.ADMIN)
    return spec_page(request, user, tenant, ["groups"], "tenant/members.html", context, allowed=allowed)


def _people_by_group(tenant: Tenant) -> list[tuple[str, str, list[str]]]:
    """Each person's name, the highest role that their groups give, and those groups."""
    roles = dict(tenant.group_roles.values_list("name", "role"))
    held = SignOnGroup.objects.current().filter(name__in=roles, user__is_active=True)
    groups: dict[str, list[str]] = {}
    for username, group in held.order_by("user__username", "name").values_list("user__username", "name"):
        groups.setdefault(username, []).append(group)
    return [(name, max((roles[each] for each in its), key=Role.values.index), its) for name, its in groups.items()]


@page("POST", of=Tenant)
def save(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    """Adds a member, or changes the role of one from that which the page has `shown`."""
    tenant.require(user, Role.ADMIN, "manage members")
    try:
        new = NewMember.parse({"username": posted(request, "username"), "role": posted(request, "role")})
        with asking_about_last_admin(request, tenant):
            require_role_as_shown(tenant, new.username, posted(request, "shown"))
            set_member(tenant, new.username, new.role, acting_user=user)
    except Conflict as refusal:
        messages.error(request, refusal.detail)
        return go_to(request, reverse("members", args=[tenant.name]))
    except Invalid as refusal:
        if not is_htmx(request):
            raise
        return render(request, "parts/errors.html", {"errors": explained(refusal)})
    return done(request, f"{new.username} now has the {new.role} role.", reverse("members", args=[tenant.name]))


@page("POST", of=Tenant)
def remove(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    tenant.require(user, Role.ADMIN, "manage members")
    username = posted(request, "username")
    with transaction.atomic():
        had_admin = has_admin(Tenant.objects.lock(tenant.pk))
        member = tenant.members.filter(user__username=username).first()
        if member is None:
            raise NotFound(f"{username} is not a member of {tenant.name}.")
        remove_member(member, acting_user=user)
        loss = f"They lose the {member.role} role, and keep only a role that a sign-on group gives them."
        warning = f" {NO_ADMIN}" if had_admin and not has_admin(tenant) else ""
        ask(request, Question(f"Remove {username} from {tenant.name}?", loss + warning, f"Remove {username}"))
    address = reverse("members", args=[tenant.name]) if tenant.allows(user, Role.VIEWER) else reverse("tenants")
    return done(request, f"{username} is no longer a member of {tenant.name}.", address)


@page("GET", "HEAD", "POST", of=Tenant)
def approval_rules(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    """In words, with the workspaces that each one decides."""
    policy = tenant.spec.approval
    left = dict(Workspace.objects.live().filter(tenant=tenant).order_by("name").values_list("name", "namespace"))
    rules = []
    for rule in (*policy.rules, None):
        taken = [name for name in left if rule is None or rule.matches(left[name], name.rpartition(":")[2])]
        for name in taken:
            del left[name]
        rules.append((rule and rule.workspaces, _in_words(policy.in_force(rule)), taken))
    allowed = tenant.allows(user, Role.ADMIN)
    return spec_page(request, user, tenant, ["approval"], "tenant/approval.html", {"rules": rules}, allowed=allowed)


def approval_in_words(workspace: Workspace) -> str:
    rule = workspace.approval_rule
    return f"{_in_words(rule)} This is {rule.source}."


def _in_words(rule: RuleInForce) -> str:
    usual, destructive = rule.required_for(destructive=False), rule.required_for(destructive=True)
    sentences = [f"A plan needs {_people(usual)}." if usual else "A plan applies unattended."]
    if destructive > usual:
        sentences.append(f"One that deletes, replaces or forgets anything needs {_people(destructive)}.")
    elif not destructive:
        sentences.append("So does one that deletes, replaces or forgets resources.")
    if destructive:
        sentences.append("Its authors may approve it." if rule.allow_self else "Its authors cannot approve it.")
    return " ".join(sentences)


def _people(count: int) -> str:
    return "1 approval" if count == 1 else f"{count} approvals from different people"
