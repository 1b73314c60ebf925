from uuid import UUID

from terrace.cluster import manifests
from terrace.cluster.client import NAMESPACES, SERVICE_ACCOUNTS


def prepare_run_namespace(name: str, tenant_id: UUID) -> None:
    """Creates what is missing. A namespace that exists is never relabelled."""
    NAMESPACES.ensure(manifests.namespace(name, tenant_id))
    SERVICE_ACCOUNTS.ensure(manifests.runner_account(name))
