import uuid
from collections import Counter
from typing import Any, Self

from django.db import models
from django.db.models import Count, F, Q

from terrace.accounts.models import User
from terrace.core.errors import NotFound
from terrace.fleet.bulk.specs import BulkChange
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace


class Stage(models.TextChoices):
    PREVIEWING = "previewing", "Preparing the preview"
    PREVIEWED = "previewed", "Not started"
    RUNNING = "running", "Under way"
    FINISHED = "finished", "Finished"
    STOPPED = "stopped", "Stopped"


class Result(models.TextChoices):
    UNCHECKED = "unchecked", "Not yet checked"
    PENDING = "pending", "To do"
    DONE = "done", "Done"
    SKIPPED = "skipped", "Skipped"
    FAILED = "failed", "Failed"


# The items that the worker takes up in each stage.
DUE: dict[str, Result] = {Stage.PREVIEWING: Result.UNCHECKED, Stage.RUNNING: Result.PENDING}


class BulkActionQuerySet(models.QuerySet["BulkAction"]):
    def of(self, user: User) -> Self:
        """It can span tenants, so only the person who asked for it sees it."""
        return self.filter(user=user)

    def find(self, user: User, pk: uuid.UUID) -> "BulkAction":
        if found := self.of(user).select_related("user").filter(pk=pk).first():
            return found
        raise NotFound(f"There is no bulk action {pk}.")


class BulkAction(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="bulk_actions")
    document = models.JSONField()
    stage = models.CharField(max_length=16, choices=Stage, default=Stage.PREVIEWING)
    created_at = models.DateTimeField(auto_now_add=True)
    # When the worker last got further, or was last asked to. The resync takes up one that has stalled.
    advanced_at = models.DateTimeField()
    expires_at = models.DateTimeField(db_index=True)

    objects = BulkActionQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["advanced_at"], condition=Q(stage__in=["previewing", "running"]), name="busy_bulk")
        ]

    @property
    def change(self) -> BulkChange:
        return BulkChange.stored(self.document)

    @property
    def is_busy(self) -> bool:
        return self.stage in DUE

    @property
    def visible_items(self) -> models.QuerySet["BulkItem"]:
        """Someone who has left a tenant no longer sees what they did there."""
        return self.items.filter(workspace__tenant__in=Tenant.objects.visible_to(self.user))

    @property
    def named_items(self) -> models.QuerySet[Any]:
        """With `tenant_name` and `workspace_name`, so that a list reads no workspace's whole row."""
        return self.visible_items.annotate(
            tenant_name=F("workspace__tenant__name"), workspace_name=F("workspace__name")
        )

    def effects(self) -> list[tuple[str, int]]:
        """Of the whole preview, however many pages it has: each effect, and of how many workspaces."""
        lists = self.visible_items.filter(result=Result.PENDING).values_list("effects", flat=True)
        return Counter(effect for effects in lists for effect in effects).most_common()

    def counts(self) -> dict[str, int]:
        found = dict(self.visible_items.values_list("result").annotate(Count("pk")))
        return {result: found.get(result, 0) for result in Result.values}


class BulkItem(models.Model):
    """What a bulk action will do to one workspace, and then what it did. Ids are in the order of the work."""

    action = models.ForeignKey(BulkAction, models.CASCADE, related_name="items", db_index=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    result = models.CharField(max_length=16, choices=Result, default=Result.UNCHECKED)
    # Why it is skipped, or failed.
    reason = models.TextField(blank=True)
    # The workspace's generation that the preview saw.
    generation = models.IntegerField(default=0)
    # Each {field, before, after}, and sentences about what follows from them.
    changes = models.JSONField(default=list)
    effects = models.JSONField(default=list)
    # No foreign key, since old drift checks are removed.
    run_id = models.UUIDField(null=True)

    class Meta:
        indexes = [models.Index(fields=["action", "result", "id"])]
