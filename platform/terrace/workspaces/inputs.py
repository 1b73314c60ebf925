"""Everything that the engine sees of a workspace, as one JSON document. When it changes, plans are stale."""

from collections.abc import Container, Iterable, Iterator
from enum import IntEnum
from uuid import UUID

from django.db.models import QuerySet

from terrace.core.db.precompiled import precompiled
from terrace.variables.limited_sets import is_open
from terrace.variables.models import VariableSet
from terrace.variables.specs import RunVariable, UpstreamOutput, Variable
from terrace.workspaces.execution_inputs import execution_inputs
from terrace.workspaces.graph import links_of, upstream_name
from terrace.workspaces.models import FanOut, Workspace
from terrace.workspaces.references import Document, References
from terrace.workspaces.sources import PlacedFile, VariableFile
from terrace.workspaces.specs import WorkspaceSpec
from terrace_protocol.work import credential_name


class Level(IntEnum):
    """The server's levels in the order of precedence. The runner numbers those in code, files and the environment."""

    TENANT_SET = 4
    ATTACHED_SET = 5
    WORKSPACE = 8
    RUN = 10
    ENFORCED_SET = 11


def level_of(variable_set: Document, namespace: str, name: str, *, attached: bool) -> Level | None:
    """None if the set does not apply to the workspace of that namespace and name."""
    if not ((attached or variable_set.get("allWorkspaces")) and is_open(variable_set, namespace, name)):
        return None
    return Level.ENFORCED_SET if variable_set.get("enforced") else Level.ATTACHED_SET if attached else Level.TENANT_SET


def attached_sets(namespace: str, listed: Iterable[str], existing: Container[str]) -> list[str]:
    """The full names. A set in the workspace's own namespace hides one of the same name in the tenant's home."""
    return [own if (own := f"{namespace}:{name}") in existing else name for name in listed]


@precompiled
def _sets_in(tenant_id: UUID) -> QuerySet[VariableSet]:
    return VariableSet.objects.filter(tenant=tenant_id).defer("secrets")


def sets_of(workspace: Workspace) -> list[tuple[Level, VariableSet]]:
    """Weakest first."""
    sets = _sets_in(workspace.tenant_id)
    for item in sets:
        item.tenant = workspace.tenant
    attached = attached_sets(
        workspace.namespace, workspace.document.get("variableSets", []), {item.name for item in sets}
    )
    order = {name: index for index, name in enumerate(attached)}
    found = [
        (level, item)
        for item in sets
        if (level := level_of(item.document, workspace.namespace, workspace.name, attached=item.name in order))
    ]
    return sorted(
        found, key=lambda pair: (pair[0], order[pair[1].name] if pair[0] == Level.ATTACHED_SET else 0, pair[1].name)
    )


def closed_sets(workspace: Workspace) -> list[VariableSet]:
    """The tenant's sets that are limited to other workspaces."""
    limited = workspace.tenant.variable_sets.filter(document__has_key="workspaces").defer("secrets").order_by("name")
    return [item for item in limited if not is_open(item.document, workspace.namespace, workspace.name)]


def lost_sets(workspace: Workspace) -> list[VariableSet]:
    """Those that it still lists, though they have been limited to other workspaces."""
    listed = workspace.document.get("variableSets")
    if not (closed := listed and closed_sets(workspace)):
        return []
    existing = set(workspace.tenant.variable_sets.values_list("name", flat=True))
    return [item for item in closed if item.name in attached_sets(workspace.namespace, listed or [], existing)]


def inputs_of(workspace: Workspace, overrides: list[Variable] | None = None) -> Document:
    spec, references = workspace.spec, References()
    layers = sorted([*_layers(workspace), (Level.RUN, "run", overrides or [])], key=lambda layer: layer[0])
    ordered_files = sorted(spec.variable_files, key=lambda file: file.key or file.path or "")
    return {
        "source": _source(workspace, spec),
        "engine": _engine(spec),
        "workspace": spec.workspace,
        "backend": spec.backend,
        "backendConfig": [
            {"key": item.key, **(references.env(item.value_from) if item.value_from else {"value": item.value})}
            for item in spec.backend_config
        ],
        "providersConfig": spec.providers_config,
        "files": [_file(file, references) for file in spec.files],
        "sshKey": references.volume(spec.git_ssh_key.value_from) if spec.git_ssh_key else None,
        "variables": [
            {"level": level.value, "source": source, **entry, **_link(workspace, spec, entry)}
            for level, source, variables in layers
            for entry in entries(variables, references)
        ],
        **({"awaited": awaited} if (awaited := _awaited(layers)) else {}),
        "identity": spec.identity.as_input(),
        "dependsOn": list(links_of(workspace, spec)),
        "destroy": spec.destroy,
        "tfvarsPaths": spec.tfvars_paths,
        "variablesFrom": [references.whole(item) for item in spec.variables_from],
        "variableFiles": [_variable_file(file, references) for file in ordered_files],
        **execution_inputs(spec, references),
        "references": references.by_id,
    }


def lacks_code(workspace: Workspace) -> bool:
    """It takes uploads, and has had none."""
    return bool(workspace.document.get("upload")) and not workspace.uploads.filter(is_current=True).exists()


def credentials_of(workspace: Workspace) -> dict[str, str]:
    """The current values, of both phases."""
    return {
        credential_name(source, variable.key, variable.phase): variable.value
        for _, source, variables in _layers(workspace)
        for variable in variables
        if variable.credential and variable.value is not None
    }


def apply_only_credentials(workspace: Workspace) -> list[Variable]:
    return [item for *_, variables in _layers(workspace) for item in variables if item.phase == "apply"]


def stored_secrets(workspace: Workspace) -> list[str]:
    """The workspace's and its sets', credentials included."""
    return [item.value for *_, variables in _layers(workspace) for item in variables if item.sensitive and item.value]


def secrets_of_set_edits(workspace: Workspace) -> list[str]:
    """Of the edits that it has yet to follow."""
    edits = FanOut.objects.filter(pk__in=list(workspace.set_edits))
    return [secret for secrets in edits.values_list("secrets", flat=True) for secret in secrets]


def secrets_in(inputs: Document) -> list[str]:
    return [item["value"] for item in inputs["variables"] if item["sensitive"] and item.get("value")]


def entries(variables: list[Variable], references: References) -> list[Document]:
    """The last of each slot that has a value, in a stable order, without what only people read."""
    found = {}
    for variable in variables:
        entry = variable.model_dump(
            by_alias=True, include={"key", "environment_variable", "sensitive", "hcl", "credential"}
        )
        if variable.phase:
            entry["phase"] = variable.phase
        if isinstance(variable, RunVariable):
            entry |= variable.engine_rules
        if variable.value_from:
            reference = references.env(variable.value_from, variable.phase)
            found[variable.slot] = entry | reference | {"sensitive": variable.is_secret}
        elif variable.value_from_file:
            found[variable.slot] = entry | {"file": variable.value_from_file, "sensitive": True}
        elif variable.dependency_ref:
            found[variable.slot] = entry | {"dependency": variable.dependency_ref.as_given()}
        elif variable.value is not None:
            found[variable.slot] = entry if variable.credential else entry | {"value": variable.value}
    return [found[slot] for slot in sorted(found)]


def _source(workspace: Workspace, spec: WorkspaceSpec) -> Document:
    if not spec.upload:
        return spec.model_dump(
            include={"inline", "git", "module"},
            exclude={"git": {"pull_requests", "comment_details", "trigger_paths"}},
            exclude_none=True,
        )
    current = workspace.uploads.filter(is_current=True).first()
    return {"upload": current.as_input if current else {}}


def _layers(workspace: Workspace) -> Iterator[tuple[Level, str, list[Variable]]]:
    for level, item in sets_of(workspace):
        yield level, f"set:{item.name}", item.variables
    yield Level.WORKSPACE, "workspace", workspace.variables


def _awaited(layers: Iterable[tuple[Level, str, list[Variable]]]) -> list[Document]:
    """The variables that would win if they had their values. The layers come weakest first."""
    found = {}
    for _, source, variables in layers:
        # A TF_VAR_ from the caller's shell ranks below every set.
        for variable in (item for item in variables if getattr(item, "passed_as", None) != "TF_VAR"):
            if variable.awaits_value:
                found[variable.slot] = {"key": variable.title, "source": source}
            elif variable.value is not None or variable.is_reference:
                found.pop(variable.slot, None)
    return [found[slot] for slot in sorted(found)]


def _link(workspace: Workspace, spec: WorkspaceSpec, entry: Document) -> Document:
    """A run gets the value when it starts, so the inputs only name it."""
    if "dependency" not in entry:
        return {}
    link = UpstreamOutput.stored(entry["dependency"])
    name = upstream_name(workspace, spec, link)
    return {"source": f"dependency:{name}", "dependency": {"workspace": name, "key": link.key}}


def _engine(spec: WorkspaceSpec) -> Document:
    if spec.terraform_version:
        return {"name": "terraform", "version": spec.terraform_version}
    return {"name": "tofu", "version": spec.tofu_version or ""}


def _file(file: PlacedFile, references: References) -> Document:
    given = file.model_dump(exclude={"value_from"}, exclude_none=True)
    return given | references.key(file.value_from) if file.value_from else given


def _variable_file(file: VariableFile, references: References) -> Document:
    return (
        {"key": file.key, **references.volume(file.value_from)}
        if file.value_from
        else {"file": file.path, "sensitive": True}
    )
