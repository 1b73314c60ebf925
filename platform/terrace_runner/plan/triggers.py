"""Names what set off a `replace_triggered_by`. The JSON plan says only that something did, so this reads the code."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from terrace_hcl.declarations import configuration_files
from terrace_hcl.outline import attributes_in, blocks_in
from terrace_hcl.text import json_pairs, load_hcl_json
from terrace_runner.engine.cli import Engine
from terrace_runner.plan.bookkeeping import INSTANCE_KEY
from terrace_runner.plan.document import Plan, Resource, resources_in

ARGUMENT = "replace_triggered_by"
REFERENCE = re.compile(r"#.*|//.*|/\*(?s:.*?)\*/|(?P<whole>(?P<resource>[-\w]+\.[-\w]+)(?:\[[^\]]*\]|\.[-\w]+)*)")


class Triggers:
    def __init__(self, plan: Plan, engine: Engine, root: Path) -> None:
        self._plan, self._engine, self._root = plan, engine, root
        self._of_module = cache(self._read_module)

    def of(self, resource: Resource) -> list[str]:
        """Those of its references whose resource changes."""
        module, name = _place(resource)
        references = [found for found in REFERENCE.finditer(self._of_module(module).get(name, "")) if found["whole"]]
        changing = [found for found in references if (module, found["resource"]) in self._changing]
        return [found["whole"] for found in changing or references]

    @cached_property
    def _changing(self) -> set[tuple[str, str]]:
        return {_place(item) for item in resources_in(self._plan) if item["change"]["actions"] != ["no-op"]}

    @cached_property
    def _folders(self) -> dict[str, str]:
        return {module["Key"]: module["Dir"] for module in self._engine.modules()}

    def _read_module(self, address: str) -> dict[str, str]:
        """The argument's text, by resource. An override file comes last, and wins."""
        folder = self._root / self._folders.get(".".join(INSTANCE_KEY.sub("", address).split(".")[1::2]), ".")
        found: dict[str, str] = {}
        for file in configuration_files(folder, self._engine.program.name):
            with suppress(ValueError):
                text = file.read_text(encoding="utf-8-sig", errors="replace")
                found.update(_in_json(text) if file.suffix == ".json" else _in_hcl(text))
        return found


def _place(resource: Resource) -> tuple[str, str]:
    return resource.get("module_address", ""), f"{resource['type']}.{resource['name']}"


def _in_hcl(text: str) -> Iterator[tuple[str, str]]:
    for resource in blocks_in(text, "resource"):
        for lifecycle in blocks_in(resource.body, "lifecycle"):
            arguments = (item for item in attributes_in(lifecycle.body) if item.name == ARGUMENT)
            yield from ((".".join(resource.labels), item.expression) for item in arguments)


def _in_json(text: str) -> Iterator[tuple[str, str]]:
    blocks = [blocks for key, blocks in json_pairs(load_hcl_json(text)) if key == "resource"]
    for kind, resources in json_pairs(blocks):
        for name, body in json_pairs(resources):
            lifecycle = json_pairs([block for key, block in json_pairs(body) if key == "lifecycle"])
            yield from ((f"{kind}.{name}", " ".join(value)) for key, value in lifecycle if key == ARGUMENT)
