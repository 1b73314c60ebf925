"""Which value of each variable wins. The server knows the sets and the spec; only a run has read the code."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from terrace.accounts.models import User
from terrace.runs.models import Kind, Run
from terrace.runs.public import variables_of
from terrace.ui.common.pages import page, paged, query
from terrace.ui.forms.variable_rows import described_reference
from terrace.ui.workspaces.workspace_tabs import tab_context
from terrace.variables.models import VariableSet
from terrace.variables.values import input_key, is_readable_secret
from terrace.workspaces.inputs import Level, lost_sets, sets_of
from terrace.workspaces.models import Workspace
from terrace_protocol.work import title_of

KEYS_PER_PAGE = 100
PHASES = ("plan", "apply")
# A run's record of these is out of date, or was only ever for that run.
KNOWN_HERE = ("", "set", "workspace", "dependency", "run", "planned")
Origin = dict[str, Any]


@page()
def show(request: HttpRequest, user: User, tenant: str, name: str) -> HttpResponse:
    workspace, search = Workspace.objects.find(user, tenant, name), query(request, "q")
    run, sets = _last_plan(workspace), sets_of(workspace)
    stacks, recorded = _stacks(workspace, sets, run), variables_of(run) if run else {}
    merged = [
        _merged(key, stacks[key], recorded.get(key, {}))
        for key in sorted(stacks, key=lambda key: (key.startswith("env:"), bool(stacks[key]), key))
        if search.lower() in key.removeprefix("env:").lower()
    ]
    context = {
        "variables": paged(request, merged, KEYS_PER_PAGE),
        "search": search,
        "sets": [item for _, item in reversed(sets)],
        "lost_sets": lost_sets(workspace),
        "run": run,
    }
    return render(request, "workspace/variables.html", tab_context(workspace, user) | context)


def overriding(workspace: Workspace, key: str, *, is_environment: bool, phase: str) -> dict[str, Any]:
    """A variable without a value, of the same kind as the one that it is to beat, and as secret as any below it."""
    name = f"env:{title_of(key, phase)}" if is_environment else key
    stack = _stacks(workspace, sets_of(workspace), _last_plan(workspace))[name]
    origins = _merged(name, stack, {})["origins"]
    winner = origins[0] if origins else {}
    return {
        "key": key,
        "environmentVariable": is_environment,
        "hcl": bool(winner.get("hcl")) and not is_environment,
        "credential": bool(winner.get("credential") or phase),
        **({"phase": phase} if phase in PHASES else {}),
        "sensitive": any(origin.get("sensitive") for origin in origins)
        or input_key(key, is_environment=is_environment) in workspace.sensitive_keys,
    }


def _last_plan(workspace: Workspace) -> Run | None:
    runs = workspace.runs.filter(kind__in=[Kind.APPLY, Kind.PLAN]).defer("inputs", "reported_secrets")
    return runs.filter(provenance__isnull=False).order_by("number").last()


def _stacks(workspace: Workspace, sets: list[tuple[Level, VariableSet]], run: Run | None) -> dict[str, list[Origin]]:
    recorded = variables_of(run) if run else {}
    stacks: dict[str, list[Origin]] = defaultdict(list, {key: [] for key in recorded if recorded[key]["missing"]})
    layers: list[tuple[Level, Workspace | VariableSet]] = [*sets, (Level.WORKSPACE, workspace)]
    for key, origin in (
        *_recorded(run),
        *(pair for layer in layers for pair in _given(*layer, workspace.sensitive_keys)),
    ):
        stacks[key].append(origin)
    # Once a key has a phase anywhere, each phase has a winner of its own.
    for key in [key for key in stacks if any(origin.get("phase") for origin in stacks[key])]:
        origins = stacks.pop(key)
        for phase in PHASES:
            if stack := [origin | {"for": phase} for origin in origins if origin.get("phase") in (None, phase)]:
                stacks[title_of(key, phase)] = stack
    return stacks


def _merged(key: str, weakest_first: list[Origin], recorded: dict[str, Any]) -> dict[str, Any]:
    """One that only declares its key competes with nothing."""
    origins = sorted(weakest_first, key=lambda origin: (not origin.get("only_declares"), origin["level"]))[::-1]
    phase = origins[0].get("for") if origins else None
    return {
        "key": key.removeprefix("env:").partition(" (")[0] if phase else key.removeprefix("env:"),
        "phase": phase,
        "is_environment": key.startswith("env:"),
        "unused": recorded.get("unused"),
        "origins": origins,
    }


def _recorded(run: Run | None) -> Iterator[tuple[str, Origin]]:
    for key, entry in (variables_of(run) if run else {}).items():
        for origin in reversed([entry, *entry["overridden"]]):
            if origin["source"].partition(":")[0] not in KNOWN_HERE:
                yield key.removesuffix(" (plan)"), origin | {"recorded": True}


def _given(level: Level, owner: Workspace | VariableSet, sensitive_keys: list[str]) -> Iterator[tuple[str, Origin]]:
    is_set = isinstance(owner, VariableSet)
    for variable in owner.spec.variables:
        has_value = variable.is_reference or variable.value is not None or variable.slot in owner.secrets
        origin = {
            "level": level.value,
            "source": f"set:{owner.name}" if is_set else "workspace",
            "set": owner.name if is_set else "",
            "slot": "" if is_set else variable.slot,
            "value": variable.value,
            "credential": variable.credential,
            "phase": variable.phase,
            "sensitive": variable.is_secret or is_readable_secret(variable, sensitive_keys),
            "hcl": variable.hcl,
            "reference": described_reference(variable),
            "description": variable.description,
            "only_declares": not (has_value or variable.awaits_value),
            "awaits_value": variable.awaits_value,
        }
        yield f"env:{variable.key}" if variable.environment_variable else variable.key, origin
