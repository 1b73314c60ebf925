"""Gives an id to each thing that a pod must resolve."""

import hashlib
import json
from typing import Any

from terrace.variables.references import EnvFromSource, EnvVarSource, KeySource, VolumeSource

Document = dict[str, Any]


def references_for(references: Document, phase: str) -> Document:
    return {name: item for name, item in references.items() if item.get("phase", phase) == phase}


class References:
    """Collects what the pod must resolve. The runner finds each by its id."""

    def __init__(self) -> None:
        self.by_id: dict[str, Document] = {}

    def env(self, source: EnvVarSource, phase: str | None = None) -> Document:
        """The phase is part of the id, so that no other use of the same source can pass for this one."""
        definition = {"env": source.as_given(), **({"phase": phase} if phase else {})}
        return self._add(definition, sensitive=source.secret_key_ref is not None)

    def volume(self, source: VolumeSource) -> Document:
        return self._add({"volume": source.as_given()}, sensitive=source.is_secret)

    def whole(self, source: EnvFromSource) -> Document:
        ((field, target),) = (pair for pair in source.as_given().items() if pair[0] != "prefix")
        kind = field.removesuffix("Ref")
        return {**self._projected(kind, target), "source": f"{kind}:{target['name']}"}

    def key(self, source: KeySource) -> Document:
        """As a file named `content`: an environment variable could hold neither bytes nor 128 KiB."""
        ((field, target),) = source.as_given().items()
        items = [{"key": target.pop("key"), "path": "content"}]
        return self._projected(field.removesuffix("KeyRef"), {**target, "items": items})

    def _projected(self, kind: str, target: Document) -> Document:
        return self._add({"volume": {"projected": {"sources": [{kind: target}]}}}, sensitive=kind == "secret")

    def _add(self, definition: Document, *, sensitive: bool) -> Document:
        name = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]
        self.by_id[name] = definition
        return {"reference": name, "sensitive": sensitive}
