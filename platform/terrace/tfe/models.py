import uuid

from django.db import models

from terrace.runs.models import Run
from terrace.uploads.models import Upload
from terrace.workspaces.models import Workspace


class ConfigurationVersion(models.Model):
    """One command of the CLI: its code, and then its one run."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    created_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(auto_now_add=True)
    is_speculative = models.BooleanField()
    upload = models.ForeignKey(Upload, models.CASCADE, null=True, related_name="+")
    run = models.OneToOneField(Run, models.CASCADE, null=True, related_name="configuration_version")
    # By `plan -out`.
    is_saved = models.BooleanField(default=False)
    # Who has said yes, at the prompt or with -auto-approve.
    confirmed_by = models.CharField(max_length=150, blank=True)
    # What the apply's log begins with. It is stored, because the CLI reads that log by offsets.
    notice = models.TextField(null=True)  # noqa: DJ001
    # Whether each log has been sent to its end.
    is_plan_log_read = models.BooleanField(default=False)
    is_apply_log_read = models.BooleanField(default=False)


class UsedCode(models.Model):
    """A login's code that has been exchanged for a token."""

    id = models.UUIDField(primary_key=True)
    used_at = models.DateTimeField(auto_now_add=True)
