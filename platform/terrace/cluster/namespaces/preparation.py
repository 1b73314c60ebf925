"""What a run namespace needs before a Job can start in it."""

from contextlib import suppress
from uuid import UUID

from django.conf import settings

from terrace.cluster import inventory, manifests
from terrace.cluster.client import (
    GROUP,
    NAMESPACES,
    QUOTAS,
    SECRETS,
    SERVICE_ACCOUNTS,
    ClusterError,
    Kind,
    Object,
    ignoring,
)
from terrace.cluster.labels import MANAGED
from terrace.cluster.models import Placed
from terrace.cluster.namespaces.access import Right, bind
from terrace.cluster.namespaces.checked import is_checked, note_checked
from terrace.core.kubernetes_types import amount
from terrace.tenants.models import Tenant
from terrace.tenants.specs import TenantSpec
from terrace.workspaces.pod_policy import DEFAULT_ACCOUNT

QUOTA = "terrace"
# Lists the annotations that Terrace put on an account, so that it can remove one and leave those of others.
OWN_ANNOTATIONS = f"{GROUP}/annotations"


def prepare_run_namespace(name: str, tenant_id: UUID) -> None:
    """Creates what is missing. A namespace that exists is never relabelled."""
    tenant = Tenant.objects.filter(pk=tenant_id).first()
    spec, version = tenant.spec if tenant else TenantSpec(), (name, str(tenant and tenant.document))
    # Without anything else a Job fails to start, but without its quota it would run unbounded.
    if is_checked(tenant_id, version) and not spec.quota:
        return
    wanted = manifests.namespace(name, tenant_id)
    namespace = NAMESPACES.get("", name) or NAMESPACES.create_once(wanted) or NAMESPACES.get("", name)
    for right in (Right.RUNS, Right.OUTPUTS):
        bind(right, name, tenant_id)
    accounts: dict[str, dict[str, str]] = {DEFAULT_ACCOUNT: {}}
    for account in spec.service_accounts:
        accounts[account.name] = accounts.get(account.name, {}) | account.annotations
    for account_name, annotations in accounts.items():
        _keep_account(name, account_name, annotations)
    if namespace and manifests.is_managed(namespace):
        _keep_quota(name, spec.quota)
    for secret in settings.PULL_SECRETS:
        _copy_pull_secret(secret, name, tenant_id)
    note_checked(tenant_id, version)


def remove_stale_pull_secrets(tenant: Tenant) -> None:
    names = [manifests.pull_secret_name(name) for name in settings.PULL_SECRETS]
    copies = Placed.objects.filter(owner_id=tenant.id, kind=SECRETS.name)
    for row in copies.exclude(namespace__in=tenant.spec.run_namespaces, name__in=names):
        inventory.remove(row)


def _keep_account(namespace: str, name: str, annotations: dict[str, str]) -> None:
    own = {**annotations, OWN_ANNOTATIONS: ",".join(sorted(annotations))} if annotations else {}
    live = SERVICE_ACCOUNTS.get(namespace, name)
    if live is None:
        account = SERVICE_ACCOUNTS.manifest(namespace, name, MANAGED)
        account["metadata"]["annotations"] = own
        SERVICE_ACCOUNTS.create_once(account)
    elif manifests.is_managed(live):
        found = live["metadata"].get("annotations", {})
        earlier = {OWN_ANNOTATIONS, *found.get(OWN_ANNOTATIONS, "").split(",")}
        wanted = {key: value for key, value in found.items() if key not in earlier} | own
        if wanted != found:
            _replace(SERVICE_ACCOUNTS, {**live, "metadata": {**live["metadata"], "annotations": wanted}})


def _keep_quota(namespace: str, hard: dict[str, int | str]) -> None:
    live = QUOTAS.get(namespace, QUOTA)
    if live is None:
        if hard:
            QUOTAS.create_once(QUOTAS.manifest(namespace, QUOTA, MANAGED, spec={"hard": hard}))
    elif manifests.is_managed(live):
        if not hard:
            QUOTAS.delete(namespace, QUOTA, live["metadata"]["uid"])
        elif not _same_amounts(live["spec"].get("hard", {}), hard):
            _replace(QUOTAS, {**live, "spec": {"hard": hard}})


def _same_amounts(one: Object, other: Object) -> bool:
    """The API server rewrites 0.5 as 500m."""
    with suppress(ValueError):
        return one.keys() == other.keys() and all(amount(one[name]) == amount(other[name]) for name in one)
    return False


def _replace(kind: Kind, changed: Object) -> None:
    # At a conflict, most likely another worker has just done the same. The resync looks again.
    with ignoring(409):
        kind.replace(changed)


def _copy_pull_secret(name: str, namespace: str, tenant_id: UUID) -> None:
    """A pod can use only the pull secrets of its own namespace."""
    original = SECRETS.get(settings.OWN_NAMESPACE, name)
    if original is None:
        raise ClusterError(404, f"The pull secret {settings.OWN_NAMESPACE}/{name} does not exist.")
    try:
        inventory.place(manifests.pull_secret(original, namespace, tenant_id), tenant_id, tenant_id)
    except inventory.NotOurs as error:
        raise ClusterError(409, str(error)) from None
