from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.timesince import timesince

register = template.Library()
LEVELS = ["", "Default", "TF_VAR in the environment", "Automatic file", "Tenant-wide set", "Set", "tfvars file"]
LEVELS += ["variablesFrom", "Workspace", "Variable file", "This run", "Enforced set"]


@register.filter
def ago(moment: datetime) -> str:
    return "just now" if (timezone.now() - moment).total_seconds() < 60 else f"{timesince(moment, depth=1)} ago"


@register.filter
def words(identifier: str) -> str:
    return identifier.replace("_", " ")


@register.filter
def origin(entry: dict[str, object]) -> str:
    """What kind of place a value came from, by its level."""
    return LEVELS[int(str(entry["level"]))]


@register.filter
def origin_name(entry: dict[str, object]) -> str:
    return str(entry["source"]).partition(":")[2]
