"""Makes a bulk action's change to one workspace, through the actions that its own page uses.

A refusal says why the workspace is skipped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from terrace.accounts.models import User
from terrace.core.errors import Conflict
from terrace.drift import actions as drift
from terrace.editing.workspaces import update_workspace
from terrace.fleet.bulk.module_versions import Address, wanted_address, with_version
from terrace.fleet.bulk.specs import ENGINES, BulkChange
from terrace.registry.addresses import GENERIC_HOST, RULES, is_prerelease, without_build
from terrace.registry.public import usable_module
from terrace.runs.models import NOT_STARTED, SEALED, Approval, Kind, Run, Status
from terrace.runs.public import NewRun, applied_runs, queue_run
from terrace.workspaces.models import Readiness, Workspace
from terrace_hcl.versions import allows

Spec = dict[str, Any]
# A field, with its value before and after. None stands for unset.
Change = tuple[str, str | None, str | None]
Edited = tuple[Spec, list[Change]]


@dataclass(frozen=True)
class Outcome:
    changes: list[dict[str, str | None]]
    effects: list[str]
    run_id: UUID | None


def carry_out(change: BulkChange, workspace: Workspace, acting_user: User) -> Outcome:
    """Call with the tenant and the workspace locked. It looks at what the action did, so the rules stay with that."""
    if workspace.deleting_at:
        raise Conflict(drift.DELETING)
    pending = list(workspace.runs.pending().values_list("pk", flat=True))
    last = workspace.runs.order_by("-number").values_list("number", flat=True).first() or 0
    changes = list[Change]()
    if change.action in EDITS:
        update_workspace(workspace, partial(_edit, change, workspace, changes), acting_user=acting_user)
    elif change.action == "checkDrift":
        if (check := drift.check(workspace, acting_user=acting_user)).number <= last:
            raise Conflict(f"Run {check.number} is checking it already.")
    else:
        if change.action == "run":
            _refuse_to_destroy_or_rebuild(workspace)
        queue_run(workspace, NewRun.parse({"planOnly": change.action == "plan"}), acting_user=acting_user)
    run = workspace.runs.filter(number__gt=last).defer(*SEALED).order_by("number").last()
    lost = Approval.objects.filter(run__in=pending, run__status=Status.SUPERSEDED).order_by("user__username")
    effects = [f"Queues {_run_in_words(run, workspace)}."] if run else []
    if change.action == "resume" and not run and (run := _held_run(workspace)):
        effects = [f"Releases {_run_in_words(run, workspace)}."]
    effects += [
        f"Discards {name}'s approval of the waiting plan." for name in lost.values_list("user__username", flat=True)
    ]
    shown = [{"field": field, "before": before, "after": after} for field, before, after in changes]
    return Outcome(shown, effects, run.id if run else None)


def _refuse_to_destroy_or_rebuild(workspace: Workspace) -> None:
    if workspace.spec.destroy or workspace.runs.pending().filter(destroy=True).exists():
        raise Conflict("Its resources are to be destroyed. Queue its run on its own page.")
    if workspace.readiness == Readiness.DESTROYED:
        raise Conflict("Its resources were destroyed, and a run would rebuild them. Queue that on its own page.")


def _held_run(workspace: Workspace) -> Run | None:
    """One that was queued before the workspace was suspended, and could not start."""
    held = workspace.runs.pending().filter(status__in=NOT_STARTED)
    return held.defer(*SEALED).order_by("number").last()


def _run_in_words(run: Run, workspace: Workspace) -> str:
    if run.plan_only:
        return "a drift check" if run.kind == Kind.DRIFT_CHECK else "a plan, which never applies"
    rule = workspace.approval_rule
    if rule.required_for(destructive=run.destroy) or run.review_reason or workspace.review_reason:
        fate = "waits for approval"
    else:
        fate = "applies without approval" + (" unless it destroys something" if rule.required_to_destroy else "")
    return f"a {'destroy ' if run.destroy else ''}run, which {fate}"


def _edit(change: BulkChange, workspace: Workspace, changes: list[Change], spec: Spec) -> Spec:
    edited, places = EDITS[change.action](change, workspace, spec)
    changes += [(field, before, after) for field, before, after in places if before != after]
    if not changes:
        raise Conflict(f"Nothing to change: {UNCHANGED[change.action]}.")
    return edited


def _set_suspend(change: BulkChange, workspace: Workspace, spec: Spec) -> Edited:
    suspend = change.action == "suspend"
    edited = {key: value for key, value in spec.items() if key != "suspend"} | ({"suspend": True} if suspend else {})
    return edited, [("suspend", str(workspace.is_suspended).lower(), str(suspend).lower())]


def _set_label(change: BulkChange, workspace: Workspace, spec: Spec) -> Edited:
    old = spec.get("labels", {})
    labels = {key: value for key, value in (old | {change.key: change.value}).items() if value is not None}
    return spec | {"labels": labels}, [(f"labels.{change.key}", old.get(change.key), change.value)]


def _set_module(change: BulkChange, workspace: Workspace, spec: Spec) -> Edited:
    version = change.version or ""
    wanted = wanted_address(change.module or "", version)
    if workspace.spec.has_setup_script:
        raise Conflict("A setup script fetches its code, so the version is pinned in code that Terrace does not hold.")
    edited, places = with_version(spec, wanted, version)
    if not places:
        if "inline" in spec:
            raise Conflict("Its code does not call this module. If another module does, the version is pinned there.")
        where = (
            "the repository" if "git" in spec else "the module it calls" if "module" in spec else "the uploaded code"
        )
        raise Conflict(f"This is not its source. If it uses the module, the version is pinned in {where}.")
    _require_published(workspace, wanted, version)
    return edited, [(field, before or None, after) for field, before, after in places]


def _require_published(workspace: Workspace, wanted: Address, version: str) -> None:
    """Of Terrace's own registry, so that a slip of the pen does not fail every plan."""
    if wanted.host != GENERIC_HOST:
        return
    module = usable_module(workspace.tenant, *wanted.name.split("/"))
    published = [without_build(each.version) for each in module.kept]
    if RULES["version"].holds(exact := version.lstrip("= v")):
        if without_build(exact) not in published:
            raise Conflict(f"The module {module} has no version {exact}.")
    # A range takes no pre-release.
    elif not any(allows(list(map(without_build, version.split(","))), it) for it in published if not is_prerelease(it)):
        raise Conflict(f"The module {module} has no version that matches {version}.")


def _set_engine(change: BulkChange, workspace: Workspace, spec: Spec) -> Edited:
    field = f"{change.engine}Version"
    engine, ran = next(((name, "") for name in ENGINES if spec.get(f"{name}Version")), None) or _last_engine(workspace)
    if engine != change.engine:
        raise Conflict(f"It runs {ENGINES[engine]}. Move it to another engine on its own page.")
    return spec | {field: change.version}, [(field, spec.get(field) or f"unset, ran {ran}", change.version)]


def _last_engine(workspace: Workspace) -> tuple[str, str]:
    for runs in (applied_runs(workspace), workspace.runs.filter(kind=Kind.APPLY).order_by("-number")):
        if found := runs.exclude(engine_version="").values_list("engine", "engine_version").first():
            return found
    # A version in the spec would turn off the runner's checks that the state and the lock file are this engine's.
    raise Conflict("It names no engine, and no run has shown which one it uses. Set the version on its own page.")


EDITS: dict[str, Callable[[BulkChange, Workspace, Spec], Edited]] = {
    "suspend": _set_suspend,
    "resume": _set_suspend,
    "setLabel": _set_label,
    "removeLabel": _set_label,
    "setModule": _set_module,
    "setEngine": _set_engine,
}
UNCHANGED = {
    "suspend": "it is suspended already",
    "resume": "it is not suspended",
    "setLabel": "it has this label already",
    "removeLabel": "it does not have this label",
    "setModule": "it has this version already",
    "setEngine": "it has this version already",
}
