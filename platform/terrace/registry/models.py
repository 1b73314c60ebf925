import uuid
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Prefetch, Q
from django.dispatch import receiver

from terrace.accounts.models import User
from terrace.blobs.models import Blob
from terrace.core.db.fields import SealedJSONField
from terrace.core.errors import NotFound
from terrace.registry.addresses import is_prerelease, precedence
from terrace.tenants.models import Tenant, tenant_deleting


def no_such_module(tenant: str, name: str, system: str) -> NotFound:
    """The one answer for a module that does not exist and for one that is not shared."""
    return NotFound(f"There is no module {tenant}/{name}/{system}, or it is not shared with you.")


class ModuleQuerySet(models.QuerySet["Module"]):
    def published(self) -> Self:
        kept = ModuleVersion.objects.exclude(blob=None)
        return (
            self.filter(Exists(kept.filter(module=OuterRef("pk"))))
            .select_related("tenant")
            .prefetch_related(Prefetch("versions", kept.defer("contents"), to_attr="kept"))
        )

    def at(self, tenant: str, name: str, system: str) -> Self:
        """The engines pass an address on in whatever case the code has it."""
        return self.filter(tenant__name=tenant.lower(), name=name.lower(), system=system.lower())

    def usable_by(self, tenants: Iterable[str]) -> Self:
        names = list(tenants)
        shared = self.exclude(shared_with=[]).values_list("pk", "shared_with")
        matching = [pk for pk, globs in shared if any(fnmatchcase(name, glob) for glob in globs for name in names)]
        return self.filter(Q(tenant__name__in=names) | Q(pk__in=matching)).published()

    def visible_to(self, user: User) -> Self:
        if user.is_superuser:
            return self.published()
        return self.usable_by(Tenant.objects.visible_to(user).values_list("name", flat=True))

    def find(self, user: User, tenant: str, name: str, system: str) -> "Module":
        if module := self.at(tenant, name, system).visible_to(user).first():
            return module
        raise no_such_module(tenant, name, system)


class Module(models.Model):
    """It is there for people only while it has a version that is not deleted."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="modules")
    name = models.CharField(max_length=64)
    system = models.CharField(max_length=64)
    # Globs of the other tenants that may use it.
    shared_with = models.JSONField(default=list)

    objects = ModuleQuerySet.as_manager()
    # Set by `published`.
    kept: list["ModuleVersion"]

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name", "system"], name="one_module_per_address")]

    def __str__(self) -> str:
        return f"{self.tenant.name}/{self.name_in_tenant}"

    @property
    def name_in_tenant(self) -> str:
        return f"{self.name}/{self.system}"

    @property
    def newest_first(self) -> list["ModuleVersion"]:
        return sorted(self.kept, key=lambda each: precedence(each.version), reverse=True)

    @property
    def latest(self) -> "ModuleVersion":
        """The newest release, or the newest pre-release if there is none."""
        return min(self.newest_first, key=lambda each: is_prerelease(each.version))

    def find_version(self, version: str) -> "ModuleVersion":
        if found := next((each for each in self.kept if each.version == version), None):
            return found
        raise NotFound(f"The module {self} has no version {version}.")


class ModuleVersion(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    module = models.ForeignKey(Module, models.CASCADE, related_name="versions")
    version = models.CharField(max_length=128)
    # A tar.gz of plain files. Null once the version is deleted: the row stays, so that no other code takes its number.
    blob = models.OneToOneField(Blob, models.SET_NULL, null=True, related_name="+")
    # Of the files' names, modes and content, so it does not depend on how they were packed.
    sha256 = models.CharField(max_length=64)
    size = models.BigIntegerField()
    # A `Contents` of contents.py.
    contents = SealedJSONField(null=True)
    published_by = models.CharField(max_length=150)
    published_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["module", "version"], name="one_row_per_module_version")]

    def __str__(self) -> str:
        return f"{self.module} {self.version}"


def remove_archives(versions: models.QuerySet[ModuleVersion]) -> None:
    blobs = list(versions.exclude(blob=None).values_list("blob", flat=True))
    versions.update(blob=None, contents=None)
    Blob.objects.filter(pk__in=blobs).delete()


@receiver(tenant_deleting)
def remove_archives_of_tenant(tenant: Tenant, **_: object) -> None:
    remove_archives(ModuleVersion.objects.filter(module__tenant=tenant))
