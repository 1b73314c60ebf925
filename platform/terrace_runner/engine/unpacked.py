"""Large providers, which the runner unpacks itself because the engine takes several times as long.

The engine searches a filesystem mirror once, before it has chosen any version. So each package on offer gets an empty
folder there, which is filled only when the engine asks for that package.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.disk.room import naming_the_disk
from terrace_runner.engine.architecture import PLATFORM
from terrace_runner.engine.cli import Engine
from terrace_runner.engine.lock_file import LockFile
from terrace_runner.source.bundle import unpack

# With one of these, the engine is stricter about signatures than the server was, so it must see them itself.
STRICTER = "OPENTOFU_ENFORCE_GPG_"
INCOMPLETE = re.compile("Warning: Incomplete lock file")
WHOLE_WARNING = re.compile(rf"{INCOMPLETE.pattern}.*? is the platform to generate\)\n+", re.DOTALL)


class Unpacked:
    def __init__(self, work: Work, folders: Folders, server: Server, engine: Engine, module: Path) -> None:
        self._folders, self._server, self._module = folders, server, module
        is_stricter = any(name.startswith(STRICTER) for name in engine.environment)
        offered = [] if is_stricter else work.mirror["repacked"]
        self._offered = {(provider, version) for provider, version, platform in offered if platform == PLATFORM}
        self._given: set[str] = set()

    def reserve(self) -> list[str]:
        """Returns the providers that the engine is to seek here too."""
        for package in self._offered:
            self._folder(*package).mkdir(parents=True, exist_ok=True)
        return sorted({provider for provider, _ in self._offered})

    def pinned(self) -> list[tuple[str, str]]:
        """The packages on offer that the lock file names."""
        return sorted(self._offered & LockFile.of(self._module).versions.items()) if self._offered else []

    def complete_lock(self, provider: str, description: dict[str, Any]) -> None:
        """An engine checks a folder only by its `h1:`. It would add that too, once the zip file had passed."""
        lock = LockFile.of(self._module)
        if f"zh:{description['sha256']}" in lock.hashes.get(provider, ()):
            lock.add_hashes({provider: [description["contentHash"]]})

    def give(self, provider: str, version: str, description: dict[str, Any]) -> bool:
        """Returns whether the package is in its folder. Otherwise the engine gets the zip file, and judges that."""
        if (provider, version) not in self._offered:
            return False
        is_locked = description["contentHash"] in LockFile.of(self._module).hashes.get(provider, ())
        if (provider, version) in self.pinned() and not is_locked:
            return False
        if not any((folder := self._folder(provider, version)).iterdir()):
            self._fill(folder, f"providers/{provider}/{version}/{PLATFORM}.tar.zst", f"The provider {provider}")
        self._given.add(provider)
        return True

    @contextmanager
    def without_false_warning(self, commands: Commands) -> Iterator[None]:
        """The engine warns that it has locked a folder for one platform only. The runner then locks the others."""

        def unless_false(warning: re.Match[str]) -> str:
            named = re.findall(r"^  - (\S+)$", warning[0], re.MULTILINE)
            is_false = all(any(f"/{given}".endswith(f"/{name}") for given in self._given) for name in named)
            return "" if is_false else warning[0]

        with commands.holding_back(INCOMPLETE) as held:
            try:
                yield
            finally:
                held.lines = [WHOLE_WARNING.sub(unless_false, "".join(held.lines))]
                held.endings = [(WHOLE_WARNING.sub(unless_false, text), failed) for text, failed in held.endings]

    def _folder(self, provider: str, version: str) -> Path:
        return self._folders.providers / provider / version / PLATFORM

    def _fill(self, folder: Path, path: str, what: str) -> None:
        # Here, so that a run without a large provider does not spend the time to load it.
        import zstandard

        with naming_the_disk(), tempfile.TemporaryFile(dir=self._folders.root) as archive:
            self._server.download(path, archive)
            draft = Path(tempfile.mkdtemp(dir=self._folders.root))
            with zstandard.open(archive, "rb", closefd=False) as tar:
                unpack(tar, draft, limit=sys.maxsize, what=what, mode="r:")
            draft.rename(folder)
