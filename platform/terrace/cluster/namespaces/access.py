"""The worker's rights inside a namespace. It holds none until it binds one of its narrow ClusterRoles there."""

from enum import StrEnum
from uuid import UUID

from django.conf import settings

from terrace.cluster import manifests
from terrace.cluster.client import ROLE_BINDINGS, ClusterError
from terrace.cluster.models import Placed
from terrace.cluster.namespaces.checked import check_again, is_checked, note_checked
from terrace.outputs.models import ConsumedObject


class Right(StrEnum):
    RUNS = "runs"
    OUTPUTS = "outputs"
    # Bound only where a target has `restartConsumers`.
    RESTARTS = "restarts"

    @property
    def role(self) -> str:
        return f"{settings.WORKER_ACCOUNT}-{self}"


class NamespaceMissing(ClusterError):
    pass


def bind(right: Right, namespace: str, tenant_id: UUID) -> None:
    """Does nothing with a kubeconfig, which brings its own rights."""
    if not settings.WORKER_ACCOUNT or is_checked(tenant_id, (right, namespace)):
        return
    Placed.objects.get_or_create(
        owner_id=tenant_id, tenant_id=tenant_id, kind=ROLE_BINDINGS.name, namespace=namespace, name=right.role
    )
    wanted, live = manifests.role_binding(namespace, right.role), ROLE_BINDINGS.get(namespace, right.role)
    if live and (live["roleRef"], live.get("subjects")) != (wanted["roleRef"], wanted["subjects"]):
        ROLE_BINDINGS.delete(namespace, right.role, live["metadata"]["uid"])
        live = None
    if not live:
        try:
            ROLE_BINDINGS.create_once(wanted)
        except ClusterError as error:
            raise NamespaceMissing(404, str(error)) if error.status == 404 else error from None
    note_checked(tenant_id, (right, namespace))


def unbind_unused(tenant_id: UUID | str, run_namespaces: list[str], granted: list[str]) -> None:
    """A binding goes once the tenant's last object there has, unless another tenant needs it."""
    rows = Placed.objects.filter(tenant_id=tenant_id)
    occupied = set(rows.exclude(kind=ROLE_BINDINGS.name).values_list("namespace", flat=True).distinct())
    needed = {Right.RUNS.role: run_namespaces, Right.OUTPUTS.role: granted}
    for row in rows.filter(kind=ROLE_BINDINGS.name):
        if row.name == Right.RESTARTS.role:
            # Removing an object takes no restart, so this one need not wait for that.
            consumed = ConsumedObject.objects.filter(tenant_id=tenant_id, namespace=row.namespace)
            if settings.RESTART_CONSUMERS and row.namespace in granted and consumed.exists():
                continue
        elif row.namespace in occupied or row.namespace in needed.get(row.name, []):
            continue
        sharers = Placed.objects.filter(kind=row.kind, namespace=row.namespace, name=row.name).exclude(pk=row.pk)
        # A row from an install under another name is forgotten: this worker has no right to that binding.
        if row.name in (right.role for right in Right) and not sharers.exists():
            ROLE_BINDINGS.delete(row.namespace, row.name)
        row.delete()
        check_again(tenant_id)
