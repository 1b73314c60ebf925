"""The Secrets of a run namespace that a runner may not read. Editors choose what a pod reads."""

from collections.abc import Iterator
from typing import NamedTuple

from terrace.variables.limited_sets import is_open, may_reach, why_closed
from terrace.workspaces.models import Workspace
from terrace.workspaces.references import Document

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
    for item in workspace.tenant.variable_sets.filter(document__has_key="workspaces").defer("secrets"):
        if may_reach(item.document, workspace.namespace) and not is_open(
            item.document, workspace.namespace, workspace.name
        ):
            for name in _shared(asked, item.document.get("variables")):
                return f"This run may not read the Secret {name}: {why_closed(item.name, item.document)}, and uses it."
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
