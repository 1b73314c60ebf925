"""What a run namespace needs before a Job can start in it."""

from uuid import UUID

from django.conf import settings

from terrace.cluster import inventory, manifests
from terrace.cluster.access import Right, bind
from terrace.cluster.client import NAMESPACES, SECRETS, SERVICE_ACCOUNTS, ClusterError
from terrace.cluster.models import Placed
from terrace.tenants.models import Tenant


def prepare_run_namespace(name: str, tenant_id: UUID) -> None:
    """Creates what is missing. A namespace that exists is never relabelled."""
    NAMESPACES.ensure(manifests.namespace(name, tenant_id))
    for right in Right:
        bind(right, name, tenant_id)
    SERVICE_ACCOUNTS.ensure(manifests.runner_account(name))
    for secret in settings.PULL_SECRETS:
        _copy_pull_secret(secret, name, tenant_id)


def remove_stale_pull_secrets(tenant: Tenant) -> None:
    names = [manifests.pull_secret_name(name) for name in settings.PULL_SECRETS]
    copies = Placed.objects.filter(owner_id=tenant.id, kind=SECRETS.name)
    for row in copies.exclude(namespace__in=tenant.spec.run_namespaces, name__in=names):
        inventory.remove(row)


def _copy_pull_secret(name: str, namespace: str, tenant_id: UUID) -> None:
    """A pod can use only the pull secrets of its own namespace."""
    original = SECRETS.get(settings.OWN_NAMESPACE, name)
    if original is None:
        raise ClusterError(404, f"The pull secret {settings.OWN_NAMESPACE}/{name} does not exist.")
    try:
        row, live = inventory.place(manifests.pull_secret(original, namespace, tenant_id), "data", tenant_id, tenant_id)
    except inventory.NotOurs as error:
        raise ClusterError(409, str(error)) from None
    inventory.remember(row, live, "")
