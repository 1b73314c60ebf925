"""The workloads that `restartConsumers` restarts, as the worker last saw them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from terrace.core.queue import Task, enqueue_on_commit
from terrace.outputs.models import ConsumedObject

# Workloads are listed on demand, and at most this often while no restart is due.
FRESH_FOR = timedelta(seconds=10)


@dataclass(frozen=True)
class Workload:
    """A Deployment, StatefulSet or DaemonSet, in the namespace of the object that it uses."""

    kind: str
    name: str
    uid: str
    # Of `env`, `envFrom` and `volume`.
    uses: list[str]
    # Why a restart would not replace all of its pods at once, as a sentence.
    caveat: str = ""
    # The change that it was last restarted for, as a timestamp.
    restarted_for: str = ""
    # Why the restart that it is owed has failed.
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Consumers:
    workloads: list[Workload]
    listed_at: datetime | None
    # The installation restarts nothing, and may not list workloads.
    is_off: bool
    # Why the workloads could not be listed.
    problem: str

    @property
    def is_stale(self) -> bool:
        return not self.is_off and not (self.listed_at and timedelta() <= timezone.now() - self.listed_at < FRESH_FOR)

    @classmethod
    def of(cls, row: ConsumedObject) -> "Consumers":
        workloads = [Workload(**stored) for stored in row.workloads]
        return cls(workloads, row.listed_at, not settings.RESTART_CONSUMERS, row.problem)


def consumers_of(workspace_ids: Iterable[UUID]) -> dict[UUID, dict[tuple[str, str, str], Consumers]]:
    """By workspace, then by `OutputTarget.address`, in one query. The caller decides who may see them.

    A target is absent unless it has `restartConsumers` and has been delivered.
    """
    found: dict[UUID, dict[tuple[str, str, str], Consumers]] = {pk: {} for pk in workspace_ids}
    for row in ConsumedObject.objects.filter(workspace__in=list(found)).defer("digests"):
        found[row.workspace_id][row.address] = Consumers.of(row)
    return found


def list_again(workspace_id: UUID, consumers: Iterable[Consumers]) -> None:
    """Nothing lists workloads periodically, so whoever shows them asks the worker for a newer list."""
    if any(item.is_stale for item in consumers):
        enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace_id)
