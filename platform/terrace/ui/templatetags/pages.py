import re
from datetime import datetime

from django import template
from django.template import Context
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from terrace.accounts.models import User
from terrace.runs.public import inbox_of
from terrace.tenants.models import Role, Tenant

register = template.Library()
SECTIONS = {
    "inbox": "/inbox/|/runs/[^/]+/group/",
    "workspaces": "/$|/runs/|/new/workspace/|/new/bulk-action/|/bulk-actions/|/tenants/[^/]+/workspaces/",
    "inventory": "/inventory/",
    "sets": "/variable-sets/|/new/variable-set/|/tenants/[^/]+/variable-sets/.",
    "modules": "/modules/|/tenants/[^/]+/modules/",
    "tenants": "/tenants/|/new/tenant/",
}


@register.simple_tag(takes_context=True)
def section(context: Context) -> str:
    """The entry of the main navigation that this page lies under."""
    return next((name for name, paths in SECTIONS.items() if re.match(paths, context["request"].path)), "")


@register.simple_tag
def administers(user: User, tenant: Tenant) -> bool:
    return tenant.allows(user, Role.ADMIN)


@register.simple_tag(takes_context=True)
def inbox_count(context: Context) -> int:
    if "inbox_size" in context:
        return int(context["inbox_size"])
    user = context.get("user")
    return inbox_of(user).count() if isinstance(user, User) else 0


@register.filter
def with_code(text: str) -> SafeString:
    """A field's description, with its `quoted` names set as code."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def moment(timestamp: str) -> datetime | None:
    return datetime.fromisoformat(timestamp) if timestamp else None
