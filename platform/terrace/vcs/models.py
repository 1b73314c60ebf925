import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from terrace.core.db.fields import SealedJSONField
from terrace.runs.models import Run
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace


class TrackedRef(models.Model):
    """A ref of a repository, shared by the tenant's workspaces. Made and removed only under the tenant's lock."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="tracked_refs")
    url = models.TextField()
    ref = models.TextField(blank=True)
    # The same for every spelling of the address.
    repository = models.TextField()

    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    failures = models.IntegerField(default=0)
    problem = models.TextField(blank=True)
    polled_at = models.DateTimeField(null=True)
    head = models.CharField(max_length=64, blank=True)
    # The commit of each full name that the ref can stand for, as polls and webhooks last told.
    refs = models.JSONField(default=dict, db_default={})
    # The repository's page, once a webhook has named it.
    page = models.TextField(blank=True)


class Subscription(models.Model):
    """How far a workspace has followed its ref."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="subscription")
    # Null for a source that cannot move.
    tracked_ref = models.ForeignKey(TrackedRef, models.SET_NULL, null=True, related_name="subscriptions")
    # The last commit that a run fetched or a path check cleared. Empty if there was none; null until it is known.
    seen = models.CharField(max_length=64, null=True)  # noqa: DJ001
    # Every push before this is accounted for.
    seen_at = models.DateTimeField(default=timezone.now)
    # Another commit, which a poll or a webhook has named since.
    pending_commit = models.CharField(max_length=64, blank=True)
    pending_since = models.DateTimeField(default=timezone.now)
    path_check = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    # When it last moved on to a commit that no path check had cleared.
    changed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["pending_since"], condition=~Q(pending_commit=""), name="pending_commits")]


class GitWebhook(models.Model):
    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="git_webhook")
    secret = SealedJSONField()
    created_at = models.DateTimeField(default=timezone.now)


class Receipt(models.Model):
    """Of a delivery that was signed correctly."""

    webhook = models.ForeignKey(GitWebhook, models.CASCADE, related_name="receipts", db_index=False)
    # Of the payload. A delivery's id is not signed, and Gitea gives a replay a new one.
    sha256 = models.CharField(max_length=64)
    service = models.CharField(max_length=16)
    outcome = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["webhook", "sha256"], name="one_receipt_per_payload")]
        indexes = [models.Index(fields=["webhook", "at"], name="receipts_in_order")]


class WatchedRepository(models.Model):
    """One whose pull requests a tenant's workspaces want. Made and removed only under the tenant's lock."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="watched_repositories", db_index=False)
    # As in `TrackedRef.repository`.
    address = models.TextField()

    # Where its API was found, and what that calls it.
    service = models.CharField(max_length=16, blank=True)
    site = models.CharField(max_length=500, blank=True)
    project = models.CharField(max_length=500, blank=True)
    page = models.TextField(blank=True)
    spellings = models.JSONField(default=list)

    # Null while polling is off and no delivery has come.
    due_at = models.DateTimeField(default=timezone.now, null=True, db_index=True)
    hinted_at = models.DateTimeField(default=timezone.now)
    is_being_polled = models.BooleanField(default=False)
    polled_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)
    problem = models.TextField(blank=True)
    limited_until = models.DateTimeField(null=True)
    # For conditional requests.
    answers = models.JSONField(default=dict)
    # Whether the host would take a push with the token that runs receive, and when it was last asked.
    token_can_push = models.BooleanField(default=False)
    token_tried_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "address"], name="one_watch_per_repository")]


class PullRequest(models.Model):
    """Its id marks Terrace's comment. Nobody takes a workspace's lock while holding this row's."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="pull_requests")
    service = models.CharField(max_length=16)
    # The service's address, and the repository's name below it.
    site = models.CharField(max_length=500)
    project = models.CharField(max_length=500)
    number = models.BigIntegerField()
    # Set for an entry of a merge queue, which has a row of its own and gets no comment.
    queue_branch = models.CharField(max_length=500, blank=True, default="")

    repositories = models.JSONField(default=list)
    page = models.TextField()
    title = models.TextField()
    head = models.CharField(max_length=64)
    branch = models.TextField()
    target = models.TextField()
    # The newest commit of `target`. Empty until the service itself has confirmed the pull request.
    base = models.CharField(max_length=64, blank=True, default="")
    targets_default = models.BooleanField(default=False)
    is_open = models.BooleanField(default=False)
    # When the poll began that last found it open, or found it closed.
    updated_at = models.DateTimeField()
    # Rises when every plan must be made again.
    round = models.IntegerField(default=0)
    # Rises with a new round or a closing, and is null once the plans have followed.
    unplanned = models.IntegerField(null=True)

    # Rises whenever there is something new to report, which is then due.
    revision = models.IntegerField(default=0)
    due_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)
    problem = models.TextField(blank=True)
    # A rate limit, which holds for all the tenant's pull requests on that site.
    limited_until = models.DateTimeField(null=True)
    comment_id = models.BigIntegerField(null=True)
    comment_sha256 = models.CharField(max_length=64, blank=True)

    # No comment up to this one is a command any more. Null until the comments have first been read.
    last_comment_id = models.BigIntegerField(null=True)
    # When they were last read, and when the service then said that the pull request had last changed.
    comments_read_at = models.DateTimeField(default=timezone.now)
    comments_updated_at = models.DateTimeField(null=True)

    # The commit that the merge left the base at, and the pull request's own last commit.
    merge_commit = models.CharField(max_length=64, blank=True, default="")
    merged_head = models.CharField(max_length=64, blank=True, default="")
    merged_at = models.DateTimeField(null=True)
    # For each commit that the service was asked about, whether it contains the merge.
    ancestry = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "site", "project", "number", "queue_branch"], name="one_row_per_pull_request"
            )
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="pull_requests_to_report"),
            models.Index(fields=["unplanned"], condition=Q(unplanned__isnull=False), name="pull_requests_to_plan"),
        ]


class Verdict(models.TextChoices):
    PENDING = "pending", "Planning"
    UNAFFECTED = "unaffected", "Not affected"
    PLANNED = "planned", "Planned"
    FAILED = "failed", "The plan failed"
    DENIED = "denied", "Denied by a policy"
    CONFLICT = "conflict", "Conflicts with the base branch"
    CANCELED = "canceled", "The plan was canceled"
    SUSPENDED = "suspended", "Not planned: the workspace is suspended"
    UNFIT = "unfit", "Not planned: a setup script fetches the code. git.triggerPaths can say which files it uses"
    # These two are only shown, in place of the verdict of a plan that `is_outdated`.
    OUTDATED = "outdated", "The base branch has moved. Waiting for a new check"
    EXHAUSTED = "exhausted", "The base branch has moved too often. Push a commit to plan again"


WAITING = (Verdict.PENDING, Verdict.OUTDATED)
# With the plans that comments ask for. Each costs up to three statuses.
# GitHub takes 1,000 for a commit and a name, and the last must not stay green.
MOST_RECHECKS = 300


class PullPlan(models.Model):
    """What one round of a pull request means for one workspace. Its run and verdict change only under its lock."""

    class Asked(models.TextChoices):
        WITH_ALL = "with_all"
        BY_NAME = "by_name"

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="plans", db_index=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="pull_plans")
    round = models.IntegerField()
    head = models.CharField(max_length=64)
    # First a path check, then the plan.
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    verdict = models.CharField(max_length=16, choices=Verdict, default=Verdict.PENDING)

    # The commit of the base that the verdict holds for, and when that was still the newest.
    base = models.CharField(max_length=64, blank=True, default="")
    base_at = models.DateTimeField(default=timezone.now)
    # The base has moved since, and that may matter.
    is_outdated = models.BooleanField(default=False)
    # A path check of whether it does, how many there have been, and when the next may start.
    recheck = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    rechecks = models.IntegerField(default=0)
    not_before = models.DateTimeField(default=timezone.now)
    conflicts = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    # A comment has asked for a new plan, which has yet to start.
    asked = models.CharField(max_length=16, choices=Asked, blank=True, default="")
    # That comment named the workspace, so it is planned although no path check has found it affected.
    is_forced = models.BooleanField(default=False)
    # After the merge: no further run will be linked to the pull request.
    is_settled = models.BooleanField(default=False)
    # There is something to report. It is noted here, because a dispatch may not lock the pull request's row.
    has_news = models.BooleanField(default=False)
    # The comment, or an earlier version that the service keeps, may hold the workspace's values and messages.
    shows_details = models.BooleanField(default=False)

    # The last verdict that the service took as the commit's status, and a fingerprint of that status.
    reported = models.CharField(max_length=16, blank=True)
    reported_sha256 = models.CharField(max_length=64, blank=True, default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pull", "workspace", "round"], name="one_plan_per_round")]
        indexes = [
            models.Index(fields=["pull"], condition=Q(verdict="pending"), name="pending_pull_plans"),
            models.Index(fields=["pull"], condition=Q(has_news=True), name="pull_plans_with_news"),
            models.Index(fields=["pull"], condition=Q(shows_details=True), name="pull_plans_with_details"),
        ]

    @property
    def shown(self) -> Verdict:
        if not self.is_outdated:
            return Verdict(self.verdict)
        return Verdict.OUTDATED if self.recheck_id or self.rechecks < MOST_RECHECKS else Verdict.EXHAUSTED


class Answer(models.TextChoices):
    TAKEN = "taken", "Terrace is planning {subject} again for {tenant}. The result will be in its comment above."
    NO_WRITER = "no_writer", "Only someone who can write to the repository can ask for a plan."
    UNSURE = (
        "unsure",
        "The service would not tell Terrace whether you can write to the repository, so nothing was planned. "
        "On Gitea, the account of the `reportToken` must be an admin of the repository.",
    )
    NO_APPLY = "no_apply", "No comment applies a plan. Merge the pull request, then approve its run in Terrace."
    USAGE = "usage", "Write `terrace plan`, or `terrace plan` and the name of one workspace."
    UNKNOWN = "unknown", "The tenant {tenant} has no workspace {subject} that plans pull requests into this branch."
    TOO_MANY = "too_many", "Terrace takes {most} such comments an hour on a pull request. Try again later."
    EXHAUSTED = "exhausted", "This commit has been planned too often. Push another to plan again."


class Command(models.Model):
    """A comment that asked Terrace for something."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="commands", db_index=False)
    comment_id = models.BigIntegerField()
    author = models.CharField(max_length=255)
    workspace = models.CharField(max_length=253, blank=True)
    answer = models.CharField(max_length=16, choices=Answer)
    is_answered = models.BooleanField(default=False)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pull", "comment_id"], name="one_command_per_comment")]


class MergedRun(models.Model):
    """A run that carries a merged pull request. It changes only under the workspace's lock."""

    pull = models.ForeignKey(PullRequest, models.CASCADE, related_name="merged_runs", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="merges")
    # The pull request's last plan, and whether a commit came after it.
    reviewed = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    is_stale = models.BooleanField(default=False)
    # A Comparison with the reviewed plans of all the run's pull requests, so it is the same in each of their rows.
    comparison = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pull", "run"], name="one_link_per_merged_run")]
