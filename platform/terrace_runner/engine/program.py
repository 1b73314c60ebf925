"""Finds the engine's program: the one that the runner ships, or another version from the server."""

import re
from dataclasses import dataclass

from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.architecture import PLATFORM
from terrace_runner.engine.shipped import ShippedEngine


@dataclass(frozen=True)
class Program:
    path: str
    name: str
    version: str

    def __str__(self) -> str:
        return f"{'OpenTofu' if self.name == 'tofu' else 'Terraform'} {self.version}"

    def since(self, **first: tuple[int, int]) -> bool:
        """Whether it has what came with these versions, as in `since(tofu=(1, 8))`."""
        return self.name in first and tuple(map(int, re.findall(r"\d+", self.version)[:2])) >= first[self.name]


def obtain_program(name: str, wanted: str, folders: Folders, server: Server, shipped: ShippedEngine) -> Program:
    if name == "tofu":
        own = shipped.version
        if wanted in ("", own) or own.startswith(f"{wanted}."):
            return Program(shipped.path, name, own)
    version = server.call("GET", f"engines/{name}/{wanted}/{PLATFORM}/version")["version"]
    path = folders.root / name
    # A setup script may have left the earlier one running, which could then not be written.
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        server.download(f"engines/{name}/{version}/{PLATFORM}/program", file)
    path.chmod(0o700)
    return Program(str(path), name, version)
