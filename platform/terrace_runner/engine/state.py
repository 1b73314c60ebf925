"""The engine's local state file: fetched before it starts, and uploaded whenever it changes."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from terrace_hcl.lock_files import BUILT_IN, provider_named_in
from terrace_hcl.outline import unescaped
from terrace_hcl.text import load_exact
from terrace_masking.redactor import MASK, Redactor
from terrace_masking.values import STRING_KEY, to_json
from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.printed_state import PrintedState
from terrace_runner.errors import Failed, Interrupted

WATCH_SECONDS = 0.5
LOST = "The engine could not write its last state, and left no whole copy of it. The runner's disk may be full."


class StateFile:
    def __init__(self, path: Path, server: Server, limit: int) -> None:
        self.path = path
        # Of the file that the apply left, for the server to compare with what it has.
        self.final_sha256 = ""
        self.holds_unsaved_state = False
        # Its last version came from the rescue file or the engine's output, so the usual file is out of date.
        self.was_rescued = False
        self._server, self._limit = server, limit
        self.saved = b""

    def fetch(self, *, exists: bool) -> bytes:
        """Replace whatever the source had at this path."""
        if not exists and holds_resources(self.path):
            raise Failed(
                f"The source holds {self.path.name}, with resources that this workspace's empty state lacks. "
                "A plan would create them again. Remove the file if that is what you want."
            )
        self.path.unlink(missing_ok=True)
        if exists:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("wb") as file:
                self._server.download("state", file)
            self.saved = self._read()
        return self.saved

    def check_untouched(self) -> None:
        if self._read() != self.saved:
            raise Failed(
                "A script changed the state before approval, and that change is not kept. "
                "Use import, moved or removed blocks, which the plan shows."
            )

    @contextmanager
    def kept_saved(self, folders: Folders, printed: PrintedState) -> Iterator[None]:
        """Upload each version during the block, and the last one however the block ends."""
        rescue_file, root = folders.main.resolve() / "errored.tfstate", folders.root.resolve()
        folders.unsaved_state.write_text("".join(f"{os.path.relpath(it, root)}\n" for it in (self.path, rescue_file)))
        self.holds_unsaved_state = True
        done = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(done,), daemon=True)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # If a provisioner deletes the file, the engine goes on writing to it, and only this handle can read it.
        with self.path.open("a+b") as handle:
            watcher.start()
            try:
                yield
            finally:
                done.set()
                watcher.join()
                handle.seek(0)
                self._save_last(self._read() or handle.read(), rescue_file, printed)
                folders.unsaved_state.unlink(missing_ok=True)

    def _watch(self, done: threading.Event) -> None:
        seen = self._stamp()
        while not done.wait(WATCH_SECONDS):
            if (stamp := self._stamp()) != seen:
                seen, data = stamp, self._read()
                # The file can be half-written. A refusal is reported with the last version.
                if parse_state(data):
                    with suppress(Failed):
                        self._save(data)

    def _save_last(self, usual: bytes, rescue_file: Path, printed: PrintedState) -> None:
        """An engine that cannot write the usual file writes the rescue file, and failing that prints the state."""
        if printed.is_only_copy or rescue_file.exists():
            copies = [printed.data if printed.is_only_copy else b"", _read(rescue_file)]
            last = next(filter(parse_state, copies), b"")
            self.was_rescued, is_lost = bool(last), not last
        else:
            last, is_lost = usual, bool(self.saved and not usual.strip())
        try:
            # When the last version is lost, an earlier one may still have more than the server.
            if (data := last or usual).strip():
                self.final_sha256 = hashlib.sha256(data).hexdigest()
                self._save(data)
        except Failed as error:
            raise Interrupted(f"{LOST if is_lost else ''} {error}".strip()) from None
        if is_lost:
            raise Interrupted(LOST)
        self.holds_unsaved_state = False

    def _save(self, data: bytes) -> None:
        if len(data) > self._limit:
            raise Failed(f"The state's size in bytes is over the limit of {self._limit:,} (TERRACE_MAX_STATE_BYTES).")
        if data != self.saved:
            self._server.call("PUT", "state", data, insist=True)
            self.saved = data

    def _read(self) -> bytes:
        return _read(self.path)

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size
        return None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def providers_in(data: bytes) -> set[str]:
    """The full addresses of those that init must install for this state."""
    named = {provider_named_in(item.get("provider", "")) for item in (parse_state(data) or {}).get("resources") or []}
    return {name for name in named if name and not name.startswith(BUILT_IN)}


def holds_resources(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() and bool((parse_state(path.read_bytes()) or {}).get("resources"))
    return False


def outline(data: bytes, redactor: Redactor) -> str:
    """What the server learns of a backend's state: all but the resources' contents. Empty if there is no state."""
    if not data.strip():
        return ""

    def masked(key: object) -> object:
        return MASK if isinstance(key, str) and redactor.finds(key) else key

    def masked_in_module(key: re.Match[str]) -> str:
        return f'["{MASK}"]' if redactor.finds(unescaped(key[1])) else key[0]

    state = load_exact(data)
    resources = [
        {
            **{name: item.get(name, "") for name in ("mode", "type", "name")},
            # Without the module and the alias, which can have keys too.
            "provider": f'provider["{provider_named_in(item.get("provider", ""))}"]',
            "module": STRING_KEY.sub(masked_in_module, item.get("module", "")),
            "instances": [
                {name: masked(instance[name]) for name in ("index_key", "deposed") if name in instance}
                for instance in item["instances"]
            ],
        }
        for item in state.get("resources") or []
    ]
    return to_json(
        {name: state.get(name) for name in ("version", "serial", "lineage", "outputs")} | {"resources": resources}
    )


def parse_state(data: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        state = load_exact(data)
        return state if isinstance(state, dict) else None
    return None
