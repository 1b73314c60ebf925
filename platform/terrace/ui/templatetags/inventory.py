from django import template

from terrace.accounts.models import User
from terrace.inventory.search import Search

register = template.Library()


@register.simple_tag
def kinds_with_matches(user: User, search: str, tenant: str) -> list[str]:
    return Search.of(user, {"q": search, "tenant": tenant}).kinds_with_matches()
