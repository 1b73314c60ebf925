from django import template
from django.http import QueryDict
from django.template import Context

register = template.Library()


@register.filter
def first_labels(labels: dict[str, str] | None, most: str) -> list[tuple[str, str]]:
    """Keys with a prefix are mostly a tool's, so they come last."""
    return sorted((labels or {}).items(), key=lambda pair: ("/" in pair[0], pair))[: int(most) if most else None]


@register.simple_tag(takes_context=True)
def with_label(context: Context, selector: str, base: str = "") -> str:
    """The address of this list, or of the whole list at `base`, narrowed by a label."""
    query = QueryDict(mutable=True) if base else context["request"].GET.copy()
    return f"{base}?{_with_labels(query, [*query.getlist('label'), selector])}"


@register.simple_tag(takes_context=True)
def without_label(context: Context, selector: str) -> str:
    query = context["request"].GET.copy()
    return f"?{_with_labels(query, [each for each in query.getlist('label') if each != selector])}"


def _with_labels(query: QueryDict, selectors: list[str]) -> str:
    query.pop("page", None)
    query.setlist("label", list(dict.fromkeys(filter(None, selectors))))
    return query.urlencode()
