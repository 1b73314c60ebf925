"""Adds the provisioners of `removed` blocks to the JSON plan. The engine runs them, but does not list them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from terrace_hcl.declarations import configuration_files
from terrace_hcl.outline import attributes_in, blocks_in, unescaped
from terrace_hcl.text import json_pairs, load_hcl_json
from terrace_runner.engine.cli import Engine
from terrace_runner.plan.document import Plan, declaring_module

Found = Iterator[tuple[str, list[str]]]


def add_removed_blocks(plan: Plan, engine: Engine, root: Path) -> None:
    folders = {module["Key"]: module["Dir"] for module in engine.modules()} | {"": "."}
    modules = [("", declaring_module(plan, None))]
    while modules:
        key, module = modules.pop()
        calls = module.get("module_calls") or {}
        modules += [(f"{key}.{name}".removeprefix("."), call.get("module", {})) for name, call in calls.items()]
        if key in folders and (folder := root / folders[key]).is_dir():
            files = configuration_files(folder, engine.program.name)
            if blocks := [block for file in files for block in removed_in(file)]:
                module["removed"] = blocks


def removed_in(file: Path) -> list[dict[str, Any]]:
    """Those with provisioners, in the form that the plan gives a resource."""
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    try:
        found = list(_in_json(text) if file.suffix == ".json" else _in_hcl(text))
    except ValueError:
        # The engine could read it, so it may hold one.
        found = [(file.name, ["unknown"])]
    return [{"address": name, "provisioners": [{"type": kind} for kind in kinds]} for name, kinds in found if kinds]


def _in_hcl(text: str) -> Found:
    for block in blocks_in(text, "removed") if "removed" in text else ():
        address = "".join(item.expression for item in attributes_in(block.body) if item.name == "from")
        yield address, [unescaped("".join(each.labels)) for each in blocks_in(block.body, "provisioner")]


def _in_json(text: str) -> Found:
    for blocks in (blocks for key, blocks in json_pairs(load_hcl_json(text)) if key == "removed"):
        for block in blocks if isinstance(blocks, list) else [blocks]:
            address = "".join(str(value) for key, value in json_pairs(block) if key == "from")
            provisioners = [value for key, value in json_pairs(block) if key == "provisioner"]
            yield address, [kind for kind, _ in json_pairs(provisioners)]
