from django import template

from terrace.runs.public import PolicyResult
from terrace.ui.policies.links import page_of_set

register = template.Library()
OUTCOMES = {"deny": "Denied", "error": "Error", "warn": "Warning"}
EFFECTS = {
    "advisory": "The run goes on",
    "review": "The plan waits for an approval",
    "overridable": "The plan waits for an override",
    "mandatory": "The run fails",
}

register.filter(page_of_set)


@register.filter
def outcome(result: str) -> str:
    return OUTCOMES[result]


@register.filter
def denial_effect(enforcement: str) -> str:
    return EFFECTS[enforcement]


@register.filter
def tone(result: PolicyResult) -> str:
    """A denial that stops nothing has the colour of a warning."""
    return "warn" if result.enforcement == "advisory" or result.overridden_by else result.result
