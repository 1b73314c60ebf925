"""The short form of a workspace: its most used fields, with one source chosen among four."""

from dataclasses import replace
from typing import Any

from django.http import QueryDict

from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import Shape

SOURCES = {"git": "Git", "module": "Module", "inline": "Inline", "upload": "Upload"}


class WorkspaceForm(SchemaForm):
    layout = {
        "Source": ["git", "module", "inline"],
        "Variables": ["variables"],
        "Shared values and order": ["variableSets", "tfvarsPaths", "dependsOn"],
        "Output Secret": ["outputName", "outputNamespace", "allOutputs", "outputs"],
        "Description and labels": ["description", "labels"],
        "Engine, backend and providers": ["tofuVersion", "terraformVersion", "workspace", "backend", "providersConfig"],
    }
    folded = ("Description and labels", "Engine, backend and providers")
    sources = SOURCES

    @property
    def shape(self) -> Shape:
        """The radio buttons decide whether a source is there, in place of Add and Remove."""
        shape = super().shape
        return replace(
            shape, fields=shape.fields | {key: replace(shape.fields[key], nullable=False) for key in ("git", "module")}
        )

    @property
    def source(self) -> str:
        chosen = self.request.POST.get("source", "")
        return chosen if chosen in SOURCES else next((key for key in SOURCES if self.document.get(key)), "git")

    @property
    def asked(self) -> list[str]:
        """The variables that a failed run lacked."""
        return self.request.GET.getlist("variable")

    def untouched(self) -> QueryDict:
        typed = super().untouched()
        present = {item["key"] for item in self.document.get("variables", []) if not item.get("environmentVariable")}
        for index, key in enumerate(key for key in self.asked if key not in present):
            typed.appendlist("variables", f"n{index}")
            typed[f"variables[n{index}].key"] = key
        return typed

    def read(self, stored: dict[str, Any]) -> dict[str, Any]:
        spec = super().read(stored)
        source = True if self.source == "upload" else spec.get(self.source, "" if self.source == "inline" else {})
        return {key: value for key, value in spec.items() if key not in SOURCES or value is False} | {
            self.source: source
        }
