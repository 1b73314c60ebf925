from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.timesince import timesince

from terrace.core.db.counting import Counted
from terrace.runs.models import PolicyWait, Run
from terrace.runs.public import STATUS_WORDS, AttributeChange, OutputChange, shown_status
from terrace.state.comparison import ValueDifference
from terrace.ui.common.differences import Difference, difference_in
from terrace.workspaces.status import Summary
from terrace_protocol.summary import ALWAYS, WORDS

register = template.Library()
LEVELS = ["", "Default", "TF_VAR in the environment", "Automatic file", "Tenant-wide set", "Set", "tfvars file"]
LEVELS += ["variablesFrom", "Workspace", "Variable file", "This run", "Enforced set"]
# These share a level with another kind of place.
SOURCES = {
    "envFrom": "envFrom",
    "env": "env",
    "task": "Task",
    "TERRACE_ENV": "TERRACE_ENV",
    "planned": "As planned in run",
}
ACTORS = {"(kubernetes)": "a change in Kubernetes", "(terrace)": "Terrace"}
REASONS = {
    "replace_because_cannot_update": "",
    "replace_because_tainted": "it is tainted",
    "replace_by_request": "this run asked for it",
    "replace_by_triggers": "replace_triggered_by",
    "invoke_by_request": "this run asked for it",
    "changed_outside": "it was changed outside the engine",
    "gone_outside": "it was deleted outside the engine",
    "delete_because_no_resource_config": "no longer in the code",
    "delete_because_no_module": "its module is no longer in the code",
    "delete_because_wrong_repetition": "count or for_each was added or removed",
    "delete_because_count_index": "beyond the new count",
    "delete_because_each_key": "its key is no longer in for_each",
    "delete_because_no_move_target": "moved to an address that is not in the code",
    "read_because_config_unknown": "its arguments are known only during the apply",
    "read_because_dependency_pending": "it depends on a change",
}


@register.filter
def ago(moment: datetime) -> str:
    return "just now" if (timezone.now() - moment).total_seconds() < 60 else f"{timesince(moment, depth=1)} ago"


@register.filter
def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s" if seconds >= 0.1 else "< 0.1 s"


@register.filter
def cause(run: Run) -> str:
    """Why the run exists, and who is behind it."""
    person = "" if run.actor in ACTORS else run.actor
    if run.deleting:
        place = " in Kubernetes" if run.actor == "(kubernetes)" else f" by {person}" if person else ""
        retry = f", retry {run.attempt}" if run.trigger == "retry" else ""
        return f"Caused by the workspace's deletion{place}{retry},"
    if run.trigger in ("push", "pull_request"):
        return f"Caused by a {words(run.trigger)}"
    if run.trigger == "drift" and not person:
        return "Started by the schedule"
    if run.trigger == "dependency":
        return "An output that it depends on changed"
    if run.trigger == "state":
        return f"Queued by {person or ACTORS[run.actor]}, and planned again after the state changed,"
    if run.trigger == "remainder":
        return "Queued after a partial run,"
    if run.trigger == "retry":
        return f"Retry {run.attempt} after a failure,"
    if run.trigger == "change" and run.actor != "(terrace)":
        return f"{person} changed the workspace" if person else "Its manifest, or a set's, changed in Kubernetes"
    return f"Queued by {person or ACTORS[run.actor]}"


register.filter(shown_status)


@register.filter
def in_digits(count: int | Counted) -> str:
    return str(count if isinstance(count, Counted) else Counted(count))


@register.filter
def run_status(run: Run) -> str:
    if run.policy_wait == PolicyWait.VERDICT and not run.is_final:
        return "Being judged"
    return "Needs an override" if run.needs_override else run.get_status_display()


@register.filter
def status_words(status: str) -> str:
    return STATUS_WORDS[status]


@register.filter
def words(identifier: str) -> str:
    return identifier.replace("_", " ")


@register.filter
def further_counts(summary: Summary | dict[str, int] | None) -> list[tuple[str, int, str]]:
    """Those beside add, change and destroy that are not 0, each with its name and its words."""
    counts = summary.as_json() if isinstance(summary, Summary) else summary or {}
    return [(name, counts[name], WORDS[name][0]) for name in WORDS if name not in ALWAYS and counts.get(name)]


@register.filter
def reason(code: str | None) -> str:
    """Why the engine chose an action."""
    return REASONS.get(code, words(code)) if code else ""


@register.filter
def line_by_line(change: AttributeChange | OutputChange | ValueDifference) -> Difference | None:
    return None if getattr(change, "unknown", False) else difference_in(change.before, change.after)


@register.filter
def origin(entry: dict[str, object]) -> str:
    """What kind of place a value came from."""
    return SOURCES.get(str(entry["source"]).partition(":")[0]) or LEVELS[int(str(entry["level"]))]


@register.filter
def origin_name(entry: dict[str, object]) -> str:
    return str(entry["source"]).partition(":")[2]
