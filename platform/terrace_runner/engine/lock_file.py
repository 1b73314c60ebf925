"""The engine's dependency lock file."""

import json
import re
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from terrace_hcl.lock_files import NAME, engine_of_lock_file
from terrace_hcl.outline import Attribute, Block, outline
from terrace_hcl.text import Unreadable, decode
from terrace_runner.source.files import write_new

HASH = re.compile(r'"((?:h1|zh):[+/=0-9A-Za-z]+)"')


@dataclass(frozen=True)
class LockFile:
    """As it was when it was read. What is wrong with one is left for the engine to report."""

    path: Path
    content: bytes

    @classmethod
    def of(cls, module: Path) -> Self:
        path = module / NAME
        return cls(path, path.read_bytes() if path.is_file() else b"")

    @property
    def versions(self) -> dict[str, str | None]:
        """By the provider's full address."""
        return {provider: item.string for provider, _, item in self._attributes("version")}

    @property
    def hashes(self) -> dict[str, set[str]]:
        return {provider: set(HASH.findall(item.expression)) for provider, _, item in self._attributes("hashes")}

    @property
    def is_terraforms(self) -> bool:
        return engine_of_lock_file(self.content) == "terraform"

    def put_back(self) -> None:
        if self.content:
            write_new(self.path, self.content)

    def add_hashes(self, more: dict[str, list[str]]) -> None:
        """Writes the file with these hashes too, by provider."""
        text = before = decode(self.content) if more else ""
        for provider, body, item in self._attributes("hashes"):
            known = set(HASH.findall(item.expression))
            if new := set(HASH.findall(json.dumps(more.get(provider, [])))) - known:
                listed = "".join(f'    "{one}",\n' for one in sorted(known | new))
                text = text.replace(body, body.replace(item.expression, f"[\n{listed}  ]"))
        if text != before:
            write_new(self.path, text.encode())

    def pass_to_plan(self, plan_file: Path) -> None:
        """An engine applies a saved plan only if the lock file in it is equal to this one.

        On another architecture, init checks each package against the planned hashes, and then adds that package's
        `h1:`, without which the engine will not start it. The plan gets those hashes, and no other change.
        """
        with suppress(zipfile.BadZipFile, KeyError, FileNotFoundError), zipfile.ZipFile(plan_file) as plan:
            planned, hashes = type(self)(self.path, plan.read(NAME)), self.hashes
            has_grown = all(known <= hashes.get(provider, set()) for provider, known in planned.hashes.items())
            if planned.versions != self.versions or planned.hashes == hashes or not has_grown:
                return
            plan_file.unlink()
            with zipfile.ZipFile(plan_file, "w", zipfile.ZIP_DEFLATED) as copy:
                copy.writestr(NAME, self.content)
                for name in (name for name in plan.namelist() if name != NAME):
                    with plan.open(name) as source, copy.open(name, "w") as target:
                        shutil.copyfileobj(source, target)

    def _attributes(self, name: str) -> list[tuple[str, str, Attribute]]:
        """Each with its provider and the body of that provider's block."""
        with suppress(Unreadable):
            return [
                (block.labels[0].lower(), block.body, item)
                for block in outline(decode(self.content))
                if isinstance(block, Block) and block.labels
                for item in outline(block.body)
                if isinstance(item, Attribute) and item.name == name
            ]
        return []
