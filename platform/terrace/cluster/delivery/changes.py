"""Notes each change of the data in an object with `restartConsumers`, wherever the worker may crash.

A change is one of what Terrace delivers. Repairing an object that someone edited or deleted is none, or a fight over
the object would restart its workloads at every resync.
"""

from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from terrace.cluster.client import Object
from terrace.core.schema import fingerprint
from terrace.outputs.models import ConsumedObject, Restarts
from terrace.workspaces.models import Workspace


@dataclass(frozen=True)
class ChangeRecorder:
    workspace: Workspace
    manifest: Object

    @transaction.atomic
    def before_write(self, live: Object | None) -> None:
        """Afterwards nothing would tell what the object held."""
        held = _digest(live)
        row = self._lock(first_digest=held)
        if row.digests.get("writing") == held:
            # An earlier worker wrote that and crashed. Pods may have started with it.
            _note_delivered(row, held)
        row.digests["writing"], row.restarts = _digest(self.manifest), Restarts.DUE
        row.save()

    @transaction.atomic
    def after_delivery(self) -> None:
        """The object holds the manifest's data, whether or not that took a write."""
        held = _digest(self.manifest)
        row = self._lock(first_digest=held)
        if row.digests != {"delivered": held}:
            _note_delivered(row, held)
            row.save()

    def _lock(self, first_digest: str) -> ConsumedObject:
        metadata = self.manifest["metadata"]
        return ConsumedObject.objects.select_for_update().get_or_create(
            workspace=self.workspace,
            kind=self.manifest["kind"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            defaults={"tenant_id": self.workspace.tenant_id, "digests": {"delivered": first_digest}},
        )[0]


def _note_delivered(row: ConsumedObject, digest: str) -> None:
    if digest != row.digests["delivered"]:
        row.changed_at, row.owes_all, row.restarts = timezone.now(), True, Restarts.DUE
    row.digests = {"delivered": digest}


def _digest(held: Object | None) -> str:
    return "" if held is None else fingerprint(held.get("data", {}))
