"""What the runs' side of the registry needs."""

from terrace.registry.addresses import own_hosts
from terrace.registry.models import Module, ModuleVersion, no_such_module
from terrace.registry.protocol import archive_address, versions_document
from terrace.tenants.models import Tenant

__all__ = ["Module", "ModuleVersion", "archive_address", "own_hosts", "usable_module", "versions_document"]


def usable_module(user_tenant: Tenant, tenant: str, name: str, system: str) -> Module:
    """The module TENANT/NAME/SYSTEM, if `user_tenant` owns it or has it shared. Otherwise raises NotFound.

    It has `newest_first`, and `find_version(number)`, whose `blob` is the tar.gz.
    """
    if module := Module.objects.at(tenant, name, system).usable_by([user_tenant.name]).first():
        return module
    raise no_such_module(tenant, name, system)
