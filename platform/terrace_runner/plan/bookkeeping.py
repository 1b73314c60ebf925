"""Finds edits that change no resource, but that the state must record: the engine does that only in an apply.

Without the record, a later destroy would go in the wrong order, or ask for a provider's alias that is gone.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from terrace_hcl.lock_files import REGISTRIES
from terrace_runner.engine.state import parse_state
from terrace_runner.plan.saved_plan import member_of

Resources = dict[tuple[str, str], dict[str, Any]]
INSTANCE_KEY = re.compile(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]')
# A change of engine moves providers between these, which each engine does again by itself.
PUBLIC_REGISTRY = re.compile("|".join(map(re.escape, REGISTRIES.values())))


def unrecorded_changes(state: bytes, plan_file: Path) -> list[str]:
    """The addresses whose provider, dependencies or `create_before_destroy` the plan has and the state lacks."""
    stored, planned = _resources(state), _resources(member_of(plan_file, "tfstate"))
    recorded = _dependencies(stored)
    managed = {_without_keys(key) for key, item in stored.items() if item["mode"] == "managed"}
    differing = {
        _without_keys(key)
        for key, item in planned.items()
        if key in stored and item["mode"] == "managed" and _settings(item) != _settings(stored[key])
    }
    for address, needed in _dependencies(planned).items():
        if address in managed and not _reaches(address, needed & managed, recorded):
            differing.add(address)
    return sorted(differing)


def _resources(data: bytes) -> Resources:
    """By module and name."""
    return {
        (item.get("module", ""), f"{'data.' if item['mode'] == 'data' else ''}{item['type']}.{item['name']}"): item
        for item in (parse_state(data) or {}).get("resources") or []
        if item["instances"]
    }


def _without_keys(key: tuple[str, str]) -> str:
    """The address as dependencies name it."""
    return ".".join(filter(None, (INSTANCE_KEY.sub("", key[0]), key[1])))


def _settings(resource: dict[str, Any]) -> set[tuple[str, bool]]:
    return {
        (PUBLIC_REGISTRY.sub("", each.get("provider") or resource["provider"]), bool(each.get("create_before_destroy")))
        for each in resource["instances"]
    }


def _dependencies(resources: Resources) -> dict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for key, resource in resources.items():
        found[_without_keys(key)].update(*(each.get("dependencies") or [] for each in resource["instances"]))
    return found


def _reaches(start: str, wanted: set[str], dependencies: dict[str, set[str]]) -> bool:
    """An apply may record only the nearest dependencies, where a plan lists theirs too."""
    seen, newest = {start}, {start}
    while newest and not wanted <= seen:
        newest = {further for address in newest for further in dependencies.get(address, ())} - seen
        seen |= newest
    return wanted <= seen
