"""Every change to a tenant's modules happens under the tenant's lock."""

import tempfile
from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from terrace.accounts.models import User
from terrace.audit.models import Change
from terrace.blobs.models import Blob
from terrace.core.errors import Conflict
from terrace.registry import archives
from terrace.registry.addresses import check_address, without_build
from terrace.registry.contents import contents_of
from terrace.registry.models import Module, ModuleVersion, no_such_module, remove_archives
from terrace.tenants.models import Role, Tenant


def check_may_publish(tenant: Tenant, user: User) -> None:
    tenant.require(user, Role.EDITOR, "publish modules")


def publish(
    tenant: Tenant, name: str, system: str, version: str, blocks: Iterable[bytes], *, acting_user: User
) -> tuple[ModuleVersion, bool]:
    """Also returns whether the version is new. The same files again change nothing."""
    check_may_publish(tenant, acting_user)
    name, system = name.lower(), system.lower()
    check_address(name=name, system=system, version=version)
    with archives.opened(blocks) as archive, tempfile.TemporaryFile() as packed:
        sha256, contents = archive.sha256(), contents_of(archive)
        archive.pack(packed)
        with transaction.atomic():
            # Before the lock, which the tenant's runs wait for.
            blob = Blob.store(packed)
            module, _ = Tenant.objects.lock(tenant.pk).modules.get_or_create(name=name, system=system)
            row = _row_for(module, version, sha256)
            if row.blob_id:
                blob.delete()
                return row, False
            row.blob, row.size, row.contents = blob, blob.size, contents.as_json()
            row.published_by, row.published_at = acting_user.username, timezone.now()
            row.save()
            tenant.audit(acting_user, "module.publish", module.name_in_tenant, version=version, sha256=sha256)
            return row, True


@transaction.atomic
def share(module: Module, globs: list[str], *, acting_user: User) -> Module:
    module.tenant.require(acting_user, Role.ADMIN, "share modules")
    module = _locked(module)
    if (globs := list(dict.fromkeys(globs))) != module.shared_with:
        change = Change.of("sharedWith", module.shared_with or None, globs or None)
        module.shared_with = globs
        module.save(update_fields=["shared_with"])
        module.tenant.audit(acting_user, "module.update", module.name_in_tenant, changes=[change])
    return module


@transaction.atomic
def delete_version(module: Module, version: str, *, acting_user: User) -> None:
    module.tenant.require(acting_user, Role.ADMIN, "delete modules")
    module = _locked(module)
    remove_archives(module.versions.filter(pk=module.find_version(version).pk))
    module.tenant.audit(acting_user, "module.delete_version", module.name_in_tenant, version=version)
    if len(module.kept) == 1:
        _retire(module, acting_user)


@transaction.atomic
def delete_module(module: Module, *, acting_user: User) -> None:
    module.tenant.require(acting_user, Role.ADMIN, "delete modules")
    _retire(_locked(module), acting_user)


def _retire(module: Module, acting_user: User) -> None:
    """The sharing ends too, or an editor's next module of this name would be shared without an admin."""
    remove_archives(module.versions.all())
    module.shared_with = []
    module.save(update_fields=["shared_with"])
    versions = [each.version for each in module.newest_first]
    module.tenant.audit(acting_user, "module.delete", module.name_in_tenant, versions=versions)


def _locked(module: Module) -> Module:
    Tenant.objects.lock(module.tenant_id)
    if current := Module.objects.filter(pk=module.pk).published().first():
        return current
    raise no_such_module(module.tenant.name, module.name, module.system)


def _row_for(module: Module, version: str, sha256: str) -> ModuleVersion:
    number = without_build(version)
    alike = module.versions.filter(version__startswith=number).defer("contents")
    if (row := next((each for each in alike if without_build(each.version) == number), None)) is None:
        return ModuleVersion(module=module, version=version, sha256=sha256)
    if row.version != version:
        raise Conflict(f"{row} has been published, and the engines take {version} for the same version.")
    if row.sha256 != sha256:
        history = "is already published" if row.blob_id else "was once published"
        raise Conflict(f"{row} {history} with other files. A version never changes, so publish a new one.")
    return row
