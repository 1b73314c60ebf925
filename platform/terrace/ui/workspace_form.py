"""Translates between the workspace form and a spec. The spec does all the validating."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

from django.http import QueryDict

from terrace.core.errors import Refusal
from terrace.workspaces.specs import WorkspaceSpec

LABELS = {
    "name": "Name",
    "spec": "Workspace",
    "spec.inline": "HCL",
    "spec.git.url": "Repository",
    "spec.git.ref": "Branch, tag or commit",
    "spec.git.path": "Folder",
    "spec.outputs": "Keys",
    "spec.outputName": "Secret name",
    "spec.outputNamespace": "Namespace",
}
ROW = re.compile(r"spec\.(variables|outputs)\[(\d+)\]\.?(\w*)")
SOURCE_AND_DELIVERY = ("inline", "git", "variables", "outputs", "allOutputs", "outputName", "outputNamespace")


@dataclass(frozen=True)
class VariableRow:
    key: str = ""
    value: str = ""
    kind: str = "text"
    sensitive: bool = False


@dataclass(frozen=True)
class WorkspaceForm:
    source: str = "git"
    inline: str = ""
    url: str = ""
    ref: str = ""
    path: str = ""
    variables: list[VariableRow] = field(default_factory=list)
    all_outputs: bool = True
    outputs: str = ""
    output_name: str = ""
    output_namespace: str = ""

    @classmethod
    def from_post(cls, post: QueryDict) -> Self:
        columns = [post.getlist(f"variable_{name}") for name in ("key", "value", "kind", "secrecy")]
        rows = [
            VariableRow(key.strip(), _lines(value), kind, secrecy == "sensitive")
            for key, value, kind, secrecy in zip(*columns, strict=False)
            if key.strip() or value
        ]
        return cls(
            **{name: post.get(name, "").strip() for name in ("source", "url", "ref", "path", "outputs")},
            inline=_lines(post.get("inline", "")),
            variables=rows,
            all_outputs="all_outputs" in post,
            output_name=post.get("output_name", "").strip(),
            output_namespace=post.get("output_namespace", "").strip(),
        )

    @classmethod
    def from_spec(cls, spec: WorkspaceSpec) -> Self:
        rows = [
            VariableRow(
                item.key,
                item.value or "",
                "env" if item.environment_variable else "hcl" if item.hcl else "text",
                item.sensitive,
            )
            for item in spec.variables
        ]
        keys = [
            item.secret_key if item.secret_key == item.output_name else f"{item.secret_key} = {item.output_name}"
            for item in spec.outputs
        ]
        return cls(
            source="git" if spec.git else "inline",
            inline=spec.inline or "",
            **(spec.git.model_dump() if spec.git else {}),
            variables=rows,
            all_outputs=spec.all_outputs,
            outputs="\n".join(keys),
            output_name=spec.output_name or "",
            output_namespace=spec.output_namespace or "",
        )

    def without_secrets(self) -> Self:
        return replace(self, variables=[replace(row, value="") if row.sensitive else row for row in self.variables])

    def applied_to(self, current: dict[str, Any]) -> dict[str, Any]:
        """Fields that the form does not show are kept."""
        stored = {(item["key"], bool(item.get("environmentVariable"))): item for item in current.get("variables", [])}
        keys = [line.partition("=") for line in self.outputs.splitlines() if line.strip()]
        shown = {
            "variables": [_variable(row, stored.get((row.key, row.kind == "env"), {})) for row in self.variables],
            "outputs": [_given({"key": key.strip(), "moduleOutputName": name.strip()}) for key, _, name in keys],
            "allOutputs": self.all_outputs,
            "outputName": self.output_name,
            "outputNamespace": self.output_namespace,
        }
        source: dict[str, Any] = {"git": {"url": self.url, **_given({"ref": self.ref, "path": self.path})}}
        if self.source == "inline":
            source = {"inline": _unless_unchanged(self.inline, current.get("inline"))}
        return {name: current[name] for name in current if name not in SOURCE_AND_DELIVERY} | source | _given(shown)


def explained(refusal: Refusal) -> list[str]:
    """The causes, under the names that the form uses."""
    if refusal.status != 400 or not refusal.fields:
        return [refusal.detail]
    return [f"{_label(path)}: {cause}" for path, cause in refusal.fields.items()]


def _label(path: str) -> str:
    if row := ROW.fullmatch(path):
        return f"{'Variable' if row[1] == 'variables' else 'Keys, line'} {int(row[2]) + 1} {row[3]}".strip()
    return LABELS.get(path, path)


def _variable(row: VariableRow, stored: dict[str, Any]) -> dict[str, Any]:
    flags = {"hcl": row.kind == "hcl", "environmentVariable": row.kind == "env", "sensitive": row.sensitive}
    variable = {"key": row.key, **_given({**flags, "description": stored.get("description")})}
    # An empty box leaves a hidden or absent value as it is.
    if row.value or not (row.sensitive or (stored and "value" not in stored)):
        variable["value"] = _unless_unchanged(row.value, stored.get("value"))
    return variable


def _unless_unchanged(typed: str, stored: str | None) -> str:
    """A browser rewrites line endings, which is no edit."""
    return stored if stored is not None and _lines(stored) == typed else typed


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
