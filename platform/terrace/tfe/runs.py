"""Configuration versions, runs, plans and applies."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from terrace.accounts.models import User
from terrace.core.conditions import timestamp
from terrace.core.content import blocks_from
from terrace.core.errors import Conflict, Invalid
from terrace.runs import public
from terrace.runs.models import SEALED, Kind, Run, Status
from terrace.tenants.models import Role
from terrace.tfe import commands, workspaces
from terrace.tfe.finding import find_workspace, public_id, row_id
from terrace.tfe.jsonapi import Attributes, Call, Resource, every, link, many, nothing, one, resource
from terrace.tfe.models import ConfigurationVersion
from terrace.tfe.progress import Progress
from terrace.tfe.signatures import signed_address, signer_of


class NewVersion(Attributes):
    speculative: bool = False


class RunVariable(Attributes):
    key: str
    value: str


class GivenRun(Attributes):
    message: str = ""
    is_destroy: bool = False
    refresh: bool = True
    refresh_only: bool = False
    target_addrs: list[str] = []
    replace_addrs: list[str] = []
    variables: list[RunVariable] = []
    auto_apply: bool = False
    save_plan: bool = False
    plan_only: bool = False
    allow_config_generation: bool = False


def create_version(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    version = commands.begin(workspace, is_speculative=call.attributes(NewVersion).speculative, acting_user=call.user)
    return one(_version(version, {"upload-url": signed_address(call, "code", public_id("cv", version.id))}), 201)


def read_version(call: Call, id: str) -> HttpResponse:
    return one(_version(commands.find_version(call.user, id), {}))


def upload_code(call: Call, subject: str, token: str, signature: str) -> HttpResponse:
    user = signer_of("code", subject, token, signature).user
    commands.store_code(commands.find_version(user, subject), blocks_from(call.request), acting_user=user)
    return nothing(200)


def create(call: Call) -> HttpResponse:
    if not (named := call.related("configuration-version")):
        raise Invalid({"configuration-version": "is required; to run the workspace's own source, use /api/v1/"})
    version, given = commands.find_version(call.user, named[0].get("id")), call.attributes(GivenRun)
    if not given.refresh:
        raise Invalid({"": "Terrace does not take -refresh=false. Set the workspace's TF_CLI_ARGS_plan instead."})
    if given.allow_config_generation:
        raise Invalid({"": "Terrace does not take -generate-config-out."})
    if given.plan_only and not version.is_speculative:
        raise Invalid({"plan-only": "needs a speculative configuration version"})
    options: dict[str, object] = {
        "message": given.message,
        "destroy": given.is_destroy,
        "refreshOnly": given.refresh_only,
        "targets": given.target_addrs,
        "replace": given.replace_addrs,
        "variables": [{"key": variable.key, "value": variable.value, "hcl": True} for variable in given.variables],
    }
    run = commands.queue(
        version, options, is_saved=given.save_plan, is_confirmed=given.auto_apply, acting_user=call.user
    )
    return one(_run(Progress(run), can_edit=True), 201)


def list_of_workspace(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    runs = workspace.runs.exclude(kind=Kind.DRIFT_CHECK).select_related("configuration_version").order_by("-number")
    can_edit = workspace.tenant.allows(call.user, Role.EDITOR)
    return many(call, runs.defer(*set(SEALED) - {"plan_facts"}), lambda run: _run(Progress(run), can_edit=can_edit))


def read(call: Call, id: str) -> HttpResponse:
    progress, wanted = _follow(call, "run", id), call.query("include").split(",")
    workspace = progress.run.workspace
    included = [_plan(call, progress)] if "plan" in wanted else []
    if "workspace" in wanted:
        included.append(workspaces.present(workspace, workspaces.permissions_in(call, workspace.tenant)))
    return one(_run(progress, can_edit=workspace.tenant.allows(call.user, Role.EDITOR)), included=included)


def events(call: Call, id: str) -> HttpResponse:
    """The CLI looks here for warnings, and gives up on an error."""
    _find(call, "run", id)
    return every([])


def read_plan(call: Call, id: str) -> HttpResponse:
    return one(_plan(call, Progress(_find(call, "plan", id))))


def read_apply(call: Call, id: str) -> HttpResponse:
    progress = Progress(_find(call, "apply", id))
    if (command := progress.command) and command.is_saved and call.is_from_cli and progress.is_confirmable:
        # With -auto-approve and a saved plan, OpenTofu sends no yes. It comes here only to apply.
        commands.say_yes(command, progress.run, acting_user=call.user)
    progress = _follow(call, "apply", id)
    if (command := progress.command) and command.confirmed_by and command.notice is None and progress.is_planned:
        ConfigurationVersion.objects.filter(pk=command.pk, notice=None).update(notice=_notice(progress.run))
    attributes = {
        "status": _phase_status(call, progress, "apply"),
        "log-read-url": _log_address(call, "apply", progress.run),
    }
    return one(
        resource("applies", id, attributes | _counts(progress.run if progress.run.status == Status.APPLIED else None))
    )


def apply(call: Call, id: str) -> HttpResponse:
    run = _find(call, "run", id)
    run.workspace.tenant.require(call.user, Role.EDITOR, "confirm runs")
    if not (command := Progress(run).command):
        raise Conflict(f"The run did not come from the CLI. Review and approve it at {_page_of(run)}")
    commands.say_yes(command, run, acting_user=call.user)
    _follow(call, "run", id)
    return nothing(202)


def cancel(call: Call, id: str) -> HttpResponse:
    run = _cancel(_find(call, "run", id), call.user)
    if call.is_from_cli and not run.apply_started:
        # After Ctrl-C, the CLI exits with 0 unless this call fails.
        raise Conflict("The run is canceled, and nothing was applied.")
    return nothing(202)


def discard(call: Call, id: str) -> HttpResponse:
    """The answer "no". It must not stop an apply."""
    run = _find(call, "run", id)
    run.workspace.tenant.require(call.user, Role.EDITOR, "cancel runs")
    if run.status not in (Status.NEEDS_APPROVAL, Status.CANCELED):
        raise Conflict(f"The run cannot be discarded: its status is {run.status}.")
    _cancel(run, call.user)
    return nothing(202)


@require_safe
def to_page(request: HttpRequest, id: str) -> HttpResponse:
    """For the address that the CLI prints."""
    return redirect(f"/runs/{row_id('run', id)}/")


def _find(call: Call, prefix: str, id: str) -> Run:
    return public.find_run(call.user, row_id(prefix, id))


def _cancel(run: Run, user: User) -> Run:
    run.workspace.tenant.require(user, Role.EDITOR, "cancel runs")
    return run if run.status == Status.CANCELED else public.cancel(run, "From the CLI", acting_user=user)


def _follow(call: Call, prefix: str, id: str) -> Progress:
    progress = Progress(_find(call, prefix, id))
    return Progress(commands.approve_for(progress.command, progress.run, call.user)) if progress.command else progress


def _notice(run: Run) -> str:
    """Without the policies' messages, which the plan's log has, and which are masked again if a secret turns up."""
    if run.status != Status.NEEDS_APPROVAL:
        return ""
    reason = "Waiting for an admin to override a policy." if run.policy_wait else run.status_message
    return f"{reason} The apply then goes on here.\n{_page_of(run)}\n\n"


def _page_of(run: Run) -> str:
    return f"{settings.PUBLIC_URL}/runs/{run.id}/"


def _version(version: ConfigurationVersion, more: dict[str, str]) -> Resource:
    attributes = {"status": "uploaded" if version.upload_id else "pending", "speculative": version.is_speculative}
    return resource("configuration-versions", public_id("cv", version.id), attributes | more)


def _run(progress: Progress, *, can_edit: bool) -> Resource:
    run = progress.run
    attributes = {
        "status": progress.status,
        "has-changes": progress.has_changes,
        "created-at": timestamp(run.created_at),
        "message": run.message,
        "plan-only": run.plan_only,
        "is-destroy": run.destroy,
        "refresh": True,
        "refresh-only": run.refresh_only,
        "target-addrs": run.targets,
        "replace-addrs": run.replace,
        "terraform-version": run.engine_version,
        "actions": {
            "is-confirmable": progress.is_confirmable,
            "is-discardable": run.status == Status.NEEDS_APPROVAL,
            # At Ctrl-C, the CLI tells people that an apply which has begun goes on.
            "is-cancelable": not (run.is_final or run.apply_started),
            "is-force-cancelable": False,
        },
        "permissions": dict.fromkeys(["can-apply", "can-cancel", "can-discard"], can_edit)
        | dict.fromkeys(["can-force-cancel", "can-force-execute"], False),
    }
    return resource(
        "runs",
        public_id("run", run.id),
        attributes,
        workspace=link("workspaces", public_id("ws", run.workspace_id)),
        plan=link("plans", public_id("plan", run.id)),
        apply=link("applies", public_id("apply", run.id)),
    )


def _plan(call: Call, progress: Progress) -> Resource:
    attributes: dict[str, Any] = {"status": _phase_status(call, progress, "plan"), "has-changes": progress.has_changes}
    attributes["log-read-url"] = _log_address(call, "plan", progress.run)
    return resource("plans", public_id("plan", progress.run.id), attributes | _counts(progress.run))


def _phase_status(call: Call, progress: Progress, phase: str) -> str:
    """The CLI stops reading a log once it sees the phase's end, and could miss the verdicts or the reason."""
    status = progress.plan_status if phase == "plan" else progress.apply_status
    is_behind = call.is_from_cli and progress.command and not getattr(progress.command, f"is_{phase}_log_read")
    return "running" if is_behind and status != "pending" else status


def _counts(run: Run | None) -> dict[str, int]:
    names = {"additions": "add", "changes": "change", "destructions": "destroy", "imports": "import"}
    return {f"resource-{theirs}": ((run and run.summary) or {}).get(ours, 0) for theirs, ours in names.items()}


def _log_address(call: Call, phase: str, run: Run) -> str:
    return signed_address(call, "logs", f"{phase}.{public_id('run', run.id)}")
