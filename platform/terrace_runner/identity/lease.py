"""A runner's identity in one phase. The server says which phase that is."""

import logging
import shutil
import threading
from pathlib import Path
from typing import cast

from terrace_protocol.identity import Grant
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed
from terrace_runner.identity import clouds
from terrace_runner.identity.sign_in import SignIn
from terrace_runner.identity.vault import VaultSession
from terrace_runner.variables.environment import Environment

logger = logging.getLogger(__name__)


class Lease:
    def __init__(self, work: Work, folders: Folders, server: Server, commands: Commands) -> None:
        self._identity, self._folder, self._server, self._commands = work.identity, folders.identity, server, commands
        self._vault: VaultSession | None = None
        # Set when the phase is over. With the lock, no late answer can replace the next phase's files.
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._issued: list[str] = []

    def begin(self, environment: Environment) -> None:
        """Ends the phase before, if there was one."""
        if not self._identity:
            return
        self.end()
        grant, self._ended = self._ask(insist=False), threading.Event()
        setups = clouds.setups(self._identity, grant, self._folder)
        sign_in = SignIn({kind: setup.variables for kind, setup in setups.items()})
        # Only what the plan hands on goes into the bundle.
        sign_in.tokens = self._issued if grant["phase"] == "plan" else []
        environment.sign_in(sign_in)
        self._folder.mkdir(mode=0o700)
        self._store(grant)
        for name, content in (file for setup in setups.values() for file in setup.files.items()):
            _replace(self._folder / name, content)
        threading.Thread(target=self._keep_fresh, args=(grant, self._ended), daemon=True).start()
        if vault := self._identity.get("vault"):
            self._vault = VaultSession(vault, environment.of(grant["phase"]), self._commands.log)
            role = clouds.of_phase(vault, grant, "role")
            self._vault.log_in(role, grant["tokens"]["vault"], self._commands.control.check)
            sign_in.by_kind["vault"]["VAULT_TOKEN"] = self._vault.token
            self._issued.append(self._vault.token)
        self._commands.log.write(f"Using the workspace's {grant['phase']} identity.\n")

    def end(self) -> None:
        with self._lock:
            self._ended.set()
            if self._issued:
                shutil.rmtree(self._folder, ignore_errors=True)
        if self._vault:
            self._vault.end()
            self._vault = None

    def _ask(self, *, insist: bool) -> Grant:
        return cast(Grant, self._server.call("POST", "identity", insist=insist))

    def _store(self, grant: Grant) -> None:
        """The signature is masked by itself too: it is all that is secret of a token."""
        tokens = grant["tokens"]
        signatures = [token.rpartition(".")[2] for token in tokens.values()]
        self._commands.log.redactor.add_given([*tokens.values(), *signatures])
        self._issued += signatures
        for name, token in tokens.items():
            _replace(clouds.token_file(self._folder, name), token)

    def _keep_fresh(self, first: Grant, ended: threading.Event) -> None:
        while not ended.wait(first["refreshSeconds"]):
            try:
                grant = self._ask(insist=True)
                with self._lock:
                    if not ended.is_set() and grant["phase"] == first["phase"]:
                        self._store(grant)
            except (Failed, OSError) as error:
                logger.warning("The identity's tokens were not refreshed: %s", error)


def _replace(file: Path, content: str) -> None:
    """A reader finds the old content or the new, and never a part."""
    draft = file.with_name(f".{file.name}")
    draft.write_text(content)
    draft.replace(file)
