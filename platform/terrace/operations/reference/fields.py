"""The tables of fields on the pages of the kinds.

A block's subject is `spec` or `status`. Names after it choose the top-level fields of that table, in order.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import BaseModel

from terrace.cluster.client import Object
from terrace.cluster.resources.crds import structural
from terrace.cluster.resources.tenant_manifest import TenantManifestSpec
from terrace.editing.api.credentials import CredentialStatus
from terrace.operations.reference.blocks import fill
from terrace.policies.specs import ClusterPolicySetSpec
from terrace.policies.status import PolicySetStatus
from terrace.tenants.credentials import CredentialSpec
from terrace.tenants.status import TenantStatus
from terrace.variables.specs import VariableSetSpec
from terrace.variables.status import SetStatus
from terrace.workspaces.specs import WorkspaceSpec
from terrace.workspaces.status import WorkspaceStatus

# The workspace comes first, because the later pages link to the fields that they share with it.
PAGES: dict[str, dict[str, type[BaseModel]]] = {
    "terraform.md": {"spec": WorkspaceSpec, "status": WorkspaceStatus},
    "tenant.md": {"spec": TenantManifestSpec, "status": TenantStatus},
    "variable-set.md": {"spec": VariableSetSpec, "status": SetStatus},
    "policy-set.md": {"spec": ClusterPolicySetSpec, "status": PolicySetStatus},
    "credential.md": {"spec": CredentialSpec, "status": CredentialStatus},
}


@dataclass
class FieldTables:
    # The page and path at which each group of nested fields was first listed.
    listed: dict[str, tuple[str, str]] = field(default_factory=dict)

    def fill(self, page: str, text: str) -> str:
        """Raises ValueError unless the page's tables name each top-level field exactly once."""
        schemas = {part: structural(model) for part, model in PAGES[page].items()}
        unlisted = {f"{part}.{name}" for part, schema in schemas.items() for name in schema["properties"]}

        def table(subject: str) -> Iterator[str]:
            part, *names = subject.split()
            yield from ("Field | Type | Meaning", "---|---|---")
            for name in names or schemas[part]["properties"]:
                if f"{part}.{name}" not in unlisted:
                    raise ValueError(f"{part}.{name} is unknown, or is listed twice")
                unlisted.remove(f"{part}.{name}")
                notes = _notes(PAGES[page][part]) if part == "spec" else {}
                yield from self._rows(page, name, schemas[part]["properties"][name], notes)

        filled = fill(text, table)
        if unlisted:
            raise ValueError(f"add {', '.join(sorted(unlisted))} to one of the `<!-- generated: … -->` comments")
        return filled

    def _rows(self, page: str, name: str, schema: Object, notes: dict[str, str]) -> Iterator[str]:
        item = schema.get("items", schema)
        path = f"{name}[]" if "items" in schema else name
        meaning = schema["description"] + notes.get(name.replace("[]", ""), "")
        # Kubernetes' own fields have no description, and are left to Kubernetes' reference.
        children = {key: child for key, child in item.get("properties", {}).items() if "description" in child}
        first_page, first_path = self.listed.setdefault(json.dumps(children), (page, path))
        if len(children) > 1 and (first_page, first_path) != (page, path):
            where = f"`{first_path}`" if first_page == page else f"[a workspace's `{first_path}`]({first_page})"
            meaning, children = f"{meaning} It has the same fields as {where}.", {}
        yield f"`{path}` | {item.get('type', 'number or string')} | {meaning}"
        for key, child in children.items():
            yield from self._rows(page, f"{path}.{key}", child, notes)


def _notes(model: type[BaseModel], prefix: str = "") -> dict[str, str]:
    """By each field's path: that it is required, or its default, unless that is empty, zero or false."""
    notes = {}
    for info in model.model_fields.values():
        path = f"{prefix}{info.alias}"
        if info.is_required():
            notes[path] = " Required."
        elif info.default and isinstance(info.default, int | str):
            shown = info.default if isinstance(info.default, str) else json.dumps(info.default)
            notes[path] = f" Default: `{shown}`."
        for inner in _models(info.annotation):
            notes |= _notes(inner, f"{path}.")
    return notes


def _models(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in getattr(annotation, "__args__", ()):
        yield from _models(argument)
