"""A person's inbox in groups of plans that make the same changes."""

from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from uuid import UUID

from django.db.models import Case, Q, Value, When
from django.utils import timezone

from terrace.accounts.models import User
from terrace.runs.artifacts.changes_key import CHANGES_KEY
from terrace.runs.gates.inbox import WAITING, inbox_of
from terrace.runs.models import Run

# For this long, a plan that differs can still be compared with the group that one has approved.
APPROVED_LATELY = timedelta(days=1)
MOST_APPROVED_LATELY = 1000


@dataclass
class Group:
    """One without a key has one run, which may also be an interrupted one, or wait for an override."""

    key: str
    sketch: set[str]
    # Oldest first.
    waiting: list[UUID] = field(default_factory=list)
    approved: list[UUID] = field(default_factory=list)
    workspaces: set[UUID] = field(default_factory=set)

    @property
    def size(self) -> int:
        return len(self.workspaces)

    def resembles(self, other: "Group") -> bool:
        """Sketches match only within a tenant. A workspace's next plan is no exception to its last one's group."""
        return not self.sketch.isdisjoint(other.sketch) and self.workspaces.isdisjoint(other.workspaces)


class GroupedInbox:
    def __init__(self, user: User) -> None:
        self._user = user

    @cached_property
    def groups(self) -> list[Group]:
        """The one that has waited longest comes first."""
        key = Case(When(WAITING, policy_wait="", then=CHANGES_KEY), default=Value(""))
        runs = inbox_of(self._user).annotate(key=key).order_by("status_changed_at", "pk")
        found: dict[str | UUID, Group] = {}
        for pk, key_of_run, sketch, workspace in runs.values_list("pk", "key", "changes_sketch", "workspace"):
            if (name := key_of_run or pk) not in found:
                found[name] = Group(key_of_run, set(sketch.split() if key_of_run else ()))
            found[name].waiting.append(pk)
            found[name].workspaces.add(workspace)
        return list(found.values())

    def group_of(self, run: Run) -> Group | None:
        """Also for a run that has left its group."""
        own = next((group for group in self.groups if run.pk in group.waiting), None)
        return own or next((group for group in self.groups if group.key and group.key == run.changes_key), None)

    def nearest_to(self, group: Group) -> Group | None:
        """The larger group that changes most of the same addresses."""
        size = self._several.get(group.key, group).size
        similar = [other for other in self._several.values() if other.size > size and other.resembles(group)]
        return max(similar, key=lambda other: (len(other.sketch & group.sketch), other.size), default=None)

    def apart_from(self, key: str) -> list[Group]:
        """The waiting groups to which that one is the nearest."""
        if not (larger := self._several.get(key)):
            return []
        return [group for group in self.groups if group.resembles(larger) and self.nearest_to(group) is larger]

    @cached_property
    def _several(self) -> dict[str, Group]:
        """The groups of several workspaces, counting the plans that the person has lately approved."""
        known = {it.key: Group(it.key, it.sketch, it.waiting, [], set(it.workspaces)) for it in self.groups if it.key}
        for pk, key, sketch, workspace in self._approved_lately():
            group = known.setdefault(key, Group(key, set(sketch.split())))
            if workspace not in group.workspaces:
                group.approved.append(pk)
                group.workspaces.add(workspace)
        return {key: group for key, group in known.items() if group.size > 1}

    def _approved_lately(self) -> list[tuple[UUID, str, str, UUID]]:
        runs = Run.objects.filter(approvals__user=self._user, approvals__at__gt=timezone.now() - APPROVED_LATELY)
        runs = runs.not_hidden().exclude(changes=None).alias(key=CHANGES_KEY).exclude(Q(key=""))
        return list(
            runs.order_by("-created_at").values_list("pk", "changes_key", "changes_sketch", "workspace")[
                :MOST_APPROVED_LATELY
            ]
        )
