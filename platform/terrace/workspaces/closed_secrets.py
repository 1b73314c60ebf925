"""The Secrets of a run namespace that a runner may not read. Editors choose what a pod reads."""

from collections.abc import Iterator
from typing import NamedTuple

from terrace.variables.limited_sets import is_open, may_reach, why_closed
from terrace.variables.models import VariableSet
from terrace.workspaces.inputs import sets_of
from terrace.workspaces.models import Workspace
from terrace.workspaces.references import Document, references_for

# The fields under which a pod names a Secret.
NAMING_FIELDS = {"secretKeyRef", "secretRef", "nodePublishSecretRef", "secret"}


class SecretPart(NamedTuple):
    name: str
    # None stands for every key.
    key: str | None

    def overlaps(self, other: "SecretPart") -> bool:
        return self.name == other.name and (self.key == other.key or None in (self.key, other.key))


def why_unreadable(workspace: Workspace, references: Document, pod: Document) -> str:
    """Empty unless a run with these references and this pod would read a Secret that is closed to it."""
    if not (asked := list(_secrets_named([references, pod]))):
        return ""
    if workspace.namespace == workspace.tenant.home:
        # Only admins may know a channel's address and signing secret.
        channels = _secrets_named(workspace.tenant.entries.get("notificationChannels"))
        for name in sorted({part.name for part in channels} & {part.name for part in asked}):
            return (
                f"A notification channel uses the Secret {name}, so no run may read it. "
                "Keep the values for runs in another Secret."
            )
    sets = workspace.tenant.variable_sets.filter(document__has_key="workspaces").defer("secrets")
    limited = [item for item in sets if may_reach(item.document, workspace.namespace)]
    for item in limited:
        if not is_open(item.document, workspace.namespace, workspace.name):
            for name in _shared(asked, item.document.get("variables")):
                return f"This run may not read the Secret {name}: {why_closed(item.name, item.document)}, and uses it."
    in_plan = list(_secrets_named([references_for(references, "plan"), pod]))
    holders: list[VariableSet | Workspace] = [*limited, *(item for _, item in sets_of(workspace)), workspace]
    for holder in holders:
        for variable in (item for item in holder.document.get("variables", []) if item.get("phase") == "apply"):
            for name in _shared(in_plan, variable):
                return (
                    f"No plan may read the Secret {name}, which holds {variable['key']} for applies. "
                    "Refer to its other keys one by one, or keep them in another Secret."
                )
    return ""


def _shared(asked: list[SecretPart], holder: object) -> Iterator[str]:
    return (part.name for part in _secrets_named(holder) if any(map(part.overlaps, asked)))


def _secrets_named(part: object) -> Iterator[SecretPart]:
    if isinstance(part, list):
        for item in part:
            yield from _secrets_named(item)
    elif isinstance(part, dict):
        for field, value in part.items():
            if field in NAMING_FIELDS and isinstance(value, dict):
                keys = [item["key"] for item in value.get("items", [])] or [value.get("key")]
                yield from (SecretPart(value.get("name") or value["secretName"], key) for key in keys)
            else:
                yield from _secrets_named(value)
