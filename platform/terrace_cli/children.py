"""The processes of `terrace up`."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from terrace_cli.errors import Problem

PR_SET_PDEATHSIG = 1
STOP_SECONDS = 15


class Children:
    def __init__(self, logs: Path, environment: dict[str, str]) -> None:
        self._logs, self._environment = logs, environment
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._log_starts: dict[str, int] = {}

    def start(self, name: str, argv: Sequence[str | Path], pass_fds: Sequence[int] = ()) -> None:
        with self._log(name).open("ab") as log:
            self._log_starts[name] = log.tell()
            # A session of its own keeps Ctrl-C away from it: the order of stopping matters.
            self._running[name] = subprocess.Popen(
                argv,
                cwd=self._logs,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=pass_fds,
                start_new_session=True,
                preexec_fn=_end_with_parent,
            )

    def has_finished(self, name: str) -> bool:
        """For a child that is meant to end. Its failure is the command's."""
        if self._running[name].poll() is None:
            return False
        if self._running.pop(name).returncode:
            raise Problem(self._last_words(name).rpartition("CommandError: ")[2])
        return True

    def check(self, *names: str) -> None:
        for name in names or self._running:
            if (code := self._running[name].poll()) is not None:
                raise Problem(
                    f"The {name} process ended with code {code}. From {self._log(name)}:\n{self._last_words(name)}"
                )

    def stop(self, *names: str) -> None:
        processes = [self._running.pop(name) for name in names or list(self._running) if name in self._running]
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _last_words(self, name: str) -> str:
        with self._log(name).open("rb") as log:
            log.seek(self._log_starts[name])
            return "\n".join(log.read().decode(errors="replace").splitlines()[-10:])


def _end_with_parent() -> None:
    """Covers a parent that is killed outright. Only Linux offers it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
