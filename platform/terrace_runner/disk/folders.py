"""The runner's work folder, and the place of each thing in it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from terrace_protocol.work_folder import remove_work_folder
from terrace_runner.errors import Failed


class Folders:
    def __init__(self, root: Path) -> None:
        self.root = root

        # What the plan bundle holds.
        self.generation = root / "generation"
        self.source = self.generation / "source"
        self.variables = self.generation / "variables"
        # A link to the root module.
        self.main = self.generation / "main"
        self.plan_file = self.main / "tfplan"
        # Marks variables and outputs sensitive. Of all override files, the last wins.
        self.marks = self.main / "zzz_terrace_sensitive_override.tf.json"
        # A link to the module that declares the variables: the root module, or the one that it wraps.
        self.module = self.generation / "module"
        # A link to the source's root: the repository, or the wrapped module's download.
        self.package = self.generation / "package"
        # Holds the `source` under which the engine fetched the wrapped module. Under another it would fetch again.
        self.fetched_source = self.generation / "fetched-source"
        # The file that TERRACE_ENV names.
        self.handed_on = self.generation / "environment"
        # The scripts that run after the approval, as they were fetched before it.
        self.pinned_scripts = self.generation / "scripts.json"

        # The plan's JSON holds every secret in clear, so it stays out of the bundle. A second runner writes it again.
        self.plan_json = root / "plan.json"
        # The variables of the run whose code this one plans.
        self.planned_variables = root / "planned"
        # The values of ephemeral variables, which no bundle may hold.
        self.ephemeral = root / "ephemeral"
        # The identity's tokens. No bundle holds them, and every container of the pod can read them.
        self.identity = root / "identity"
        # Large providers, unpacked, as in a filesystem mirror. The engine links to them.
        self.providers = root / "providers"
        self.scripts = root / "scripts"
        # First on a script's PATH.
        self.programs = root / "bin"
        self.access = root / "access"
        self.cli_config = root / "engine.tfrc"
        # The blocks of that file for Terrace's own names, and a copy of the workspace's own file that has them too.
        self.own_hosts = root / "own-hosts.json"
        self.extended_cli_config = root / "extended.tfrc"
        self.home = root / "home"
        # Exists while the server may lack some state. Each line names a file, from the root, that may hold it.
        self.unsaved_state = root / "unsaved-state"

    @property
    def is_wrapped(self) -> bool:
        return self.module.resolve() != self.main.resolve()

    def is_apart(self, path: str) -> bool:
        """Whether it leads to no file of the run, from whichever folder it is read."""
        is_fixed = Path(path).is_absolute() and not os.path.normpath(path).lstrip("/").startswith("proc/")
        return is_fixed and not Path(os.path.realpath(path)).is_relative_to(self.root.resolve())

    def create(self) -> None:
        with self._locked() as owner:
            if self.unsaved_state.exists():
                raise Failed(f"An earlier runner left state in {self.root} that the server may lack.")
            remove_work_folder(self.root)
            for folder in (self.generation, self.home, self.scripts, self.programs):
                folder.mkdir(parents=True, exist_ok=True)
            owner.write_text(str(os.getpid()))

    def remove(self) -> None:
        """Unless a second runner on this machine has taken the path over."""
        with self._locked() as owner, suppress(FileNotFoundError):
            if owner.read_text() == str(os.getpid()):
                remove_work_folder(self.root)

    @contextmanager
    def _locked(self) -> Iterator[Path]:
        self.root.parent.mkdir(parents=True, exist_ok=True)
        with flocked(self.root.parent, fcntl.LOCK_EX):
            yield self.root / "owner"


@contextmanager
def flocked(folder: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
