"""What a `plan` or an `apply` does, in order: it uploads code, queues a run, and says yes."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from terrace.accounts.models import User
from terrace.core.errors import Conflict, NotFound
from terrace.runs.models import Run, Status, Trigger
from terrace.runs.public import Approve, NewRun, approve, confirm, draft_run, obstacle_to_approval, submit
from terrace.tfe.finding import row_id
from terrace.tfe.models import ConfigurationVersion
from terrace.tfe.workspaces import working_directory
from terrace.uploads.actions import check_may_upload, store_upload
from terrace.workspaces.models import Workspace

KEPT_UNUSED = timedelta(hours=1)


def begin(workspace: Workspace, *, is_speculative: bool, acting_user: User) -> ConfigurationVersion:
    check_may_upload(workspace, acting_user)
    own = ConfigurationVersion.objects.filter(workspace=workspace)
    own.filter(run=None, created_at__lt=timezone.now() - KEPT_UNUSED).delete()
    return own.create(workspace=workspace, created_by=acting_user.username, is_speculative=is_speculative)


def find_version(user: User, id: object) -> ConfigurationVersion:
    visible = ConfigurationVersion.objects.filter(workspace__in=Workspace.objects.visible_to(user))
    if version := visible.select_related("workspace__tenant").filter(pk=row_id("cv", id)).first():
        return version
    raise NotFound("There is no such configuration version.")


def store_code(version: ConfigurationVersion, blocks: Iterable[bytes], *, acting_user: User) -> None:
    """Only the first upload counts."""
    if not version.upload_id:
        upload = store_upload(version.workspace, blocks, working_directory(version.workspace), acting_user=acting_user)
        ConfigurationVersion.objects.filter(pk=version.pk, upload=None).update(upload=upload)


@transaction.atomic
def queue(
    version: ConfigurationVersion, options: dict[str, object], *, is_saved: bool, is_confirmed: bool, acting_user: User
) -> Run:
    """A version has one run, however often the CLI repeats its request."""
    check_may_upload(version.workspace, acting_user)
    workspace = Workspace.objects.lock_live(version.workspace_id)
    version.refresh_from_db()
    if version.run:
        return version.run
    if not version.upload_id:
        raise Conflict("The configuration version has no code yet.")
    # Where uploaded code cannot be applied, `plan -out` is still a plan.
    plan_only = version.is_speculative or (is_saved and not workspace.spec.upload)
    new = NewRun.parse(options | {"planOnly": plan_only, "upload": str(version.upload_id)})
    draft = draft_run(workspace, new, acting_user=acting_user, trigger=Trigger.MANUAL)
    draft.awaits_confirmation = not (plan_only or is_confirmed)
    version.run, version.is_saved = submit(draft, acting_user=acting_user), is_saved
    version.confirmed_by = acting_user.username if is_confirmed and not plan_only else ""
    version.save()
    return version.run


@transaction.atomic
def say_yes(version: ConfigurationVersion, run: Run, *, acting_user: User) -> None:
    run = Run.objects.lock(run.pk)
    version.refresh_from_db()
    if version.confirmed_by != acting_user.username:
        confirm(run, acting_user=acting_user)
        version.confirmed_by = acting_user.username
        version.save(update_fields=["confirmed_by"])


def approve_for(version: ConfigurationVersion, run: Run, user: User) -> Run:
    """A yes is the person's approval, if they may give one. It may come before the plan, or before an override, so it
    is given as their CLI next asks about the run."""
    is_due = version.confirmed_by == user.username and run.status == Status.NEEDS_APPROVAL
    if is_due and not (obstacle_to_approval(run, user) or run.approvals.filter(user=user).exists()):
        with suppress(Conflict):
            return approve(run, Approve.parse({"planDigest": run.plan_digest}), acting_user=user)
    return run
