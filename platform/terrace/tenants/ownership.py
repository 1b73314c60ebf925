"""Each tenant, set, workspace, member, credential and channel has one owner: a manifest, or the API and the pages."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from django.db import models

from terrace.accounts.models import User
from terrace.audit.models import KUBERNETES, Change
from terrace.core.conditions import Condition, condition
from terrace.core.errors import Conflict
from terrace.core.schema import Reply

MISSING, DELETION_HELD = "ManifestMissing", "DeletionHeld"


class Owned(models.Model):
    # Of the custom resource that owns it. Without one, the custom resource is a copy of this row.
    manifest_uid = models.CharField(max_length=64, blank=True, default="", db_default="")
    # The newest generation that was accepted.
    manifest_generation = models.BigIntegerField(default=0, db_default=0)
    # {reason, message}, while the manifest is refused, missing, or held back from deletion.
    manifest_problem = models.JSONField(null=True)
    # Why the copy could not be written.
    projection_problem = models.TextField(blank=True, default="", db_default="")
    # Fingerprints of its custom resource and of the row when they last agreed. The resync compares them.
    resource_seen = models.CharField(max_length=64, blank=True, default="", db_default="")

    class Meta:
        abstract = True

    @property
    def managed_by(self) -> Literal["api", "manifest"]:
        return "manifest" if self.manifest_uid else "api"

    @property
    def is_kept_by_manifest(self) -> bool:
        """Whether only Kubernetes may delete it. Once its manifest is missing, people may."""
        return bool(self.manifest_uid) and not (self.manifest_problem and self.manifest_problem["reason"] == MISSING)

    @property
    def follows_manifest(self) -> bool:
        """Whether edits to its manifest arrive. They do not once the manifest is missing, or is being deleted."""
        return self.is_kept_by_manifest and (self.manifest_problem or {}).get("reason") != DELETION_HELD

    @property
    def manifest_condition(self) -> Condition | None:
        """It takes the place of `Ready`."""
        problem = self.manifest_problem
        return condition("Ready", False, problem["reason"], problem["message"]) if problem else None

    @property
    def projection_conditions(self) -> list[Condition]:
        return [condition("Projected", False, "Refused", self.projection_problem)] if self.projection_problem else []

    def require_owner(self, acting_user: User, *, to_delete: bool = False) -> None:
        if (self.is_kept_by_manifest if to_delete else self.manifest_uid) and acting_user.username != KUBERNETES:
            raise Conflict(f"A manifest owns this {self._meta.verbose_name}. Change it there, or with kubectl.")


class Listed(models.Model):
    """A part of a tenant that its manifest may list."""

    noun: ClassVar[str]
    if TYPE_CHECKING:
        tenant: Any

    from_manifest = models.BooleanField(default=False, db_default=False)

    class Meta:
        abstract = True

    @property
    def is_read_only(self) -> bool:
        """People take over while no manifest could revoke it."""
        return self.from_manifest and self.tenant.follows_manifest

    @property
    def managed_by(self) -> Literal["api", "manifest"]:
        return "manifest" if self.is_read_only else "api"

    @property
    def owner_in_words(self) -> str:
        return f"The tenant's manifest owns this {self.noun}. Change it there, or with kubectl."

    def require_owner(self, acting_user: User) -> None:
        if self.is_read_only and acting_user.username != KUBERNETES:
            raise Conflict(self.owner_in_words)

    def pass_to(self, acting_user: User) -> list[Change]:
        """Call before a change is saved. Whoever may make the change owns the result."""
        self.require_owner(acting_user)
        before, self.from_manifest = self.from_manifest, acting_user.username == KUBERNETES
        if self.pk is None or before == self.from_manifest:
            return []
        return [Change.of("managedBy", *(("manifest", "api") if before else ("api", "manifest")))]


class ListedWithSecrets(Listed):
    # A fingerprint of the manifest's entry, and of the versions of the Secrets, that it was last made from.
    manifest_version = models.CharField(max_length=64, blank=True, default="", db_default="")

    class Meta:
        abstract = True


class ListedStatus(Reply):
    managed_by: Literal["api", "manifest"]
    """`manifest` if the tenant's manifest lists it, which makes it read-only in the web UI and the API."""


class OwnedStatus(Reply):
    managed_by: Literal["api", "manifest"]
    """`manifest` if you created the object in Kubernetes, which makes it read-only in the web UI and the API. `api` if
    you created it there, which makes the custom resource a read-only copy."""
