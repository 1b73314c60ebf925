"""Reads the engine's state file (format version 4)."""

from dataclasses import dataclass
from typing import Any

from terrace.core import exact_json
from terrace.core.schema import storable


class NotAState(ValueError):
    pass


@dataclass(frozen=True)
class StateDocument:
    serial: int
    lineage: str
    resource_count: int
    outputs: dict[str, dict[str, Any]]


def parse_state(data: bytes) -> StateDocument:
    try:
        document = exact_json.loads(data)
    except (ValueError, RecursionError):
        raise NotAState("it is not valid JSON") from None
    match document:
        case {"version": 4, "serial": int(serial), "lineage": str(lineage)} if 0 <= serial < 2**63:
            outputs, resources = document.get("outputs") or {}, document.get("resources") or []
        case _:
            raise NotAState("it is not a state file of format version 4, with a serial and a lineage")
    try:
        count = sum(len(resource["instances"]) for resource in resources if resource["mode"] == "managed")
        outputs = {storable(name): {**output, "value": output["value"]} for name, output in outputs.items()}
    except (TypeError, KeyError, AttributeError):
        raise NotAState("its resources or outputs are malformed") from None
    return StateDocument(serial, storable(lineage)[:200], count, outputs)
