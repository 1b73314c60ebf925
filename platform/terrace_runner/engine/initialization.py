"""The engine's `init`: the backend, the workspace, the state, and the providers that both code and state need."""

import re
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

from terrace_hcl.declarations import read_declarations
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.architecture import PLATFORM
from terrace_runner.engine.cli import Engine, EngineFailed
from terrace_runner.engine.front import Front
from terrace_runner.engine.lock_file import LockFile
from terrace_runner.engine.mirror import provider_mirror
from terrace_runner.engine.state import providers_in
from terrace_runner.engine.unpacked import Unpacked
from terrace_runner.errors import Failed
from terrace_runner.source.backends import BLOCKS, set_aside_adopted, set_aside_cloud
from terrace_runner.variables import references

# Options on the command line beat the same ones in TF_CLI_ARGS.
NO_UPGRADE = "-upgrade=false"
# A bundle has the modules, and its lock file pins the providers that made its plan.
FROM_BUNDLE = ("-get=false", NO_UPGRADE, "-reconfigure", "-migrate-state=false", "-force-copy=false")
PROVIDERS_ONLY = ("-backend=false", "-get=false")
# With `-lockfile=readonly`, of a pinned provider that init took for unused because it could not see the state yet.
LOCK_WOULD_CHANGE = "Error: Provider dependency changes detected"
NO_SUCH_VERSION = re.compile(r"no available releases match|previously-selected version \S+ is no longer available")
NODE_PLATFORMS = {"linux_amd64", "linux_arm64"}
BRING_THE_STATE = (
    "The code keeps its state in HCP Terraform or a service like it. To bring it here, run "
    "`terraform state pull > state.json` on your machine, upload that with `terrace state push`, "
    "and then remove the {} from the code."
)


class Scripts(Protocol):
    def __call__(self, task: str, options: list[str], extra: dict[str, str], /) -> bool:
        """Runs the scripts that replace the step, and returns whether there are any."""


class Initialization:
    def __init__(self, work: Work, folders: Folders, server: Server, engine: Engine, commands: Commands) -> None:
        self._work, self._folders, self._server, self._engine = work, folders, server, engine
        self._module, self._commands, self._log = folders.main.resolve(), commands, commands.log

    def run(
        self, scripts: Scripts, fetch_state: Callable[[], bytes], cloud_hostname: str, *, from_bundle: bool
    ) -> None:
        """Only init can tell where the state belongs, so a provider that the state alone needs takes a second one."""
        engine, given = self._engine, LockFile.of(self._module)
        # An upgrade would fetch a wrapped module again, without the files that were placed in it.
        upgrade = [NO_UPGRADE] if from_bundle or self._folders.is_wrapped else []
        config, is_set_aside = self._backend_config(), self._set_aside(cloud_hostname)
        options = engine.init_options({} if is_set_aside else config, *(FROM_BUNDLE if from_bundle else upgrade))
        unpacked = Unpacked(self._work, self._folders, self._server, engine, self._module)
        # A script cannot be run again when it misses a version, so it gets current lists at once.
        front = Front(self._server, self._folders, self._log, unpacked, fresh=bool(self._work.scripts("init")))
        with front, provider_mirror(self._work, self._folders, front) as environment:
            with unpacked.without_false_warning(self._commands):
                is_scripted = scripts("init", options, environment)
            is_complete = is_scripted or self._init(front, options, environment)
            self._check_backend(cloud_hostname, is_set_aside=is_set_aside)
            engine.select_workspace()
            needed, locked = providers_in(fetch_state()), LockFile.of(self._module).versions
            if not is_complete or needed - locked.keys() or (from_bundle and locked != given.versions):
                self._log.write("\nRunning init again, for the providers of the state and the lock file.\n")
                # The first init has dropped the pins that it took for unused.
                given.put_back()
                front.complete_lock()
                self._init_with_current_lists(front, engine.init_options({}, *PROVIDERS_ONLY, *upgrade), environment)
            if self._work.phase == "plan":
                self._lock_other_platforms(front, given)
            elif not zipfile.is_zipfile(self._folders.plan_file):
                # An encrypted plan cannot be given the hashes that init has added.
                given.put_back()
        shutil.rmtree(self._folders.access)

    def _init(self, front: Front, options: list[str], environment: dict[str, str]) -> bool:
        """Returns whether it got as far as the providers."""
        try:
            self._init_with_current_lists(front, options, environment)
        except EngineFailed as error:
            if LOCK_WOULD_CHANGE in error.output:
                return False
            declared = read_declarations(self._module, self._engine.program.name).backend
            if declared in BLOCKS and self._engine.backend != declared:
                raise EngineFailed(f"{BRING_THE_STATE.format(BLOCKS[declared])} {error}", error.output) from None
            raise
        return True

    def _init_with_current_lists(self, front: Front, options: list[str], environment: dict[str, str]) -> None:
        """The engine does not tell a mirror which version it wants, so only its error shows that a list was old."""
        try:
            with front.unpacked.without_false_warning(self._commands):
                self._engine.init(options, environment)
        except EngineFailed as error:
            if not NO_SUCH_VERSION.search(" ".join(error.output.split())):
                raise
            if not front.look_again():
                self._log.write("".join(f"{outage}\n" for outage in front.outages))
                raise EngineFailed(" ".join([str(error), *front.outages]), error.output) from None
            self._log.write("\nRunning init again, since the mirror has found newer versions.\n")
            self._init_with_current_lists(front, options, environment)

    def _lock_other_platforms(self, front: Front, given: LockFile) -> None:
        """For a later runner on another architecture. What the repository pins is never widened."""
        if not front.hashes:
            return
        locked, more = LockFile.of(self._module), dict[str, list[str]]()
        may_encrypt = read_declarations(self._module, self._engine.program.name).has_encryption
        for (provider, version), hashes in front.hashes.items():
            if locked.versions.get(provider) != version:
                continue
            more[provider] = [] if given.versions.get(provider) == version else list(hashes)
            # An encrypted plan cannot be given another platform's `h1:` later, so that package is hashed at once.
            for platform in NODE_PLATFORMS - {PLATFORM} if may_encrypt and not self._work.plan_only else ():
                with suppress(Failed):
                    other = front.description(provider, version, platform)
                    if f"zh:{other['sha256']}" in {*more[provider], *locked.hashes.get(provider, ())}:
                        more[provider].append(other["contentHash"])
        locked.add_hashes(more)

    def _backend_config(self) -> dict[str, str]:
        config = {}
        for setting in self._work.backend_config:
            if (value := references.value_of(setting)) is not None:
                config[setting["key"]] = value
                self._log.redactor.add_given([value] if setting.get("sensitive") else [])
                self._log.redactor.add_given([password_in(value)])
        return config

    def _set_aside(self, cloud_hostname: str) -> bool:
        """Returns whether Terrace takes the place of the code's backend."""
        work, engine = self._work, self._engine
        if set_aside_adopted(work, self._module, engine.program.name):
            self._log.write("Terrace has adopted the state, so the kubernetes backend is ignored.\n")
            return True
        if not set_aside_cloud(work, self._module, engine.program.name, cloud_hostname):
            return False
        # HCP Terraform gives older versions no name either.
        if engine.program.since(tofu=(1, 1), terraform=(1, 1)):
            engine.workspace = work.cloud_workspace
        self._log.write(f"The code's backend is this Terrace. terraform.workspace is {engine.workspace}.\n")
        return True

    def _check_backend(self, cloud_hostname: str, *, is_set_aside: bool) -> None:
        """Otherwise the engine would plan from another state than the workspace's."""
        kind = self._engine.backend
        if is_set_aside and kind != "local":
            raise Failed(f"Terrace keeps this workspace's state, but init has set up the {kind} backend.")
        if kind in BLOCKS and self._work.is_own_host(self._engine.backend_host or cloud_hostname):
            raise Failed(f"The {BLOCKS[kind]} names this Terrace. Write its hostname as a plain string in the code.")


def password_in(address: str) -> str:
    try:
        return urlsplit(address).password or ""
    except ValueError:
        return ""
