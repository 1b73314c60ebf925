"""Runs a script through FIFOs, which work alike here and in a task's own container, where there is only sh."""

import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from terrace_runner.errors import Failed
from terrace_runner.hooks.shim import Shims

START_SECONDS = 60
POLL_SECONDS = 0.02
# How long a program that changes nothing gets to stop. An engine that applies is killed only when a person says so.
PATIENCE_SECONDS = 10
# After a stopped engine has ended: for the rest of its pipe to pass on its last words.
DRAIN_SECONDS = 0.5
EXPORTABLE = re.compile("[A-Za-z_][A-Za-z0-9_]*")
# A listener carries out the runner's orders, and kills every process of the script once the runner is gone.
# Each of them inherits descriptor 8, so its end of file tells that none is left.
# The listener knows that FIFO by its own descriptor 6, since the runner may remove the folder before a kill is done.
# A stray is an engine that was started past the shims. Those are sh, and bear the engine's name too.
LAUNCHER = """
exec >{folder}/output 2>&1 7<{folder}/signals 8>{folder}/status 6<{folder}/status </dev/null
trap : INT TERM
(
  trap '' INT TERM
  read -r _ _ _ _ own _ </proc/self/stat
  signal_shimmed() {{
    for file in {folder}/engine.*; do
      read -r pid group <"$file" || continue
      found=1
      [ "$1" != INT ] && [ "$group" -gt 1 ] && [ "$group" != "$own" ] && pid=-$group
      kill "-$1" "$pid"
    done
  }}
  signal_strays() {{
    for process in /proc/[0-9]*; do
      read -r pid name state _ group _ <"$process/stat" || continue
      case $state$name in Z*) continue ;; ?"(tofu)" | ?"(terraform)") ;; *) continue ;; esac
      [ "$group" = "$own" ] || [ "$process/fd/8" -ef /proc/self/fd/6 ] || continue
      [ "$process/exe" -ef /bin/sh ] && continue
      found=1
      true >{folder}/stray
      [ "$1" = KILL ] && [ "$group" -gt 1 ] && [ "$group" != "$own" ] && pid=-$group
      kill "-$1" "$pid"
    done
  }}
  ended=
  while read -r order; do
    found=
    case $order in
      interrupt) signal_shimmed INT; [ "$found" ] || signal_strays INT ;;
      end-after-engines)
        signal_strays 0
        [ "$found$ended" ] || {{ ended=1; true >{folder}/ending; kill -TERM {everyone}; signal_shimmed TERM; }} ;;
      end) kill -TERM {everyone} ;;
      kill) break ;;
    esac
  done
  signal_shimmed KILL
  signal_strays KILL
  kill -9 {everyone}
) <&7 >/dev/null 2>&1 8>&- &
echo started >&8
(
{exports}
{shims}
cd {cwd} && exec {command}
) 6<&- 7<&-
echo "exit $?" >&8
"""


class Shell:
    """A started script, with as much of Popen's interface as `Commands` needs."""

    def __init__(self, scratch: Path, *, changes_things: bool) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self.shims = Shims(self._folder) if changes_things else None
        for name in ("output", "signals", "status"):
            os.mkfifo(self._folder / name, 0o600)
        self.output, self._status = (self._open(name, os.O_RDONLY) for name in ("output", "status"))
        # Open for the runner's life: what a script leaves in the background, such as a tunnel, serves later steps.
        self._signals = self._open("signals", os.O_RDWR)
        self._said, self._all_gone, self._signalled, self._killed = b"", False, False, False
        self._next_order_at: float | None = None
        self._kill_at: float | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, argv: Sequence[str], cwd: Path, env: dict[str, str], container: Path | None) -> None:
        """`container` is the FIFO on which another container takes launchers."""
        exported = {name: value for name, value in env.items() if EXPORTABLE.fullmatch(name)} if container else {}
        launcher = self._folder / "launcher"
        text = LAUNCHER.format(
            folder=shlex.quote(str(self._folder)),
            # -1 would reach the runner too, if an injector had made the pod share one process namespace.
            everyone="$([ $$ = 1 ] && echo -1 || echo 0)" if container else "0",
            exports="\n".join(f"export {name}={shlex.quote(value)}" for name, value in exported.items()),
            shims=self.shims.installation if self.shims else "",
            cwd=shlex.quote(str(cwd)),
            command=shlex.join(argv),
        )
        launcher.write_text(text, "utf-8", "surrogateescape")
        # Until the launcher has them open, a read would find their end.
        held = [self._open(name, os.O_WRONLY) for name in ("output", "status")]
        deadline = time.monotonic() + START_SECONDS
        try:
            if container:
                _hand_over(launcher, container, deadline)
            else:
                self._child = subprocess.Popen(["/bin/sh", launcher], env=env, process_group=0)
            self._listen(deadline - time.monotonic())
        except OSError as error:
            raise Failed(f"The script could not be started: {error.strerror}.") from None
        finally:
            for descriptor in held:
                os.close(descriptor)
            launcher.unlink()
        if not self._said:
            raise Failed(f"The script's shell did not start in {START_SECONDS} s.")

    @property
    def had_stray(self) -> bool:
        """Whether a stop found an engine whose exit status is unknown."""
        return (self._folder / "stray").exists()

    def poll(self) -> int | None:
        self._listen(0)
        if self.shims and self._signalled and not self._killed:
            self._end_the_rest(self.shims)
        if self._killed:
            return -signal.SIGKILL
        status = re.search(rb"^exit (\d{1,3})$", self._said, re.MULTILINE)
        # At a signal the shell may end at once, while what it started still cleans up.
        if not self._all_gone and (self._signalled or not status):
            return None
        if self.shims:
            self.shims.refuse_more(stopping=False)
            if self.shims.engine_runs:
                return None
        return int(status[1]) if status else -signal.SIGKILL

    def wait(self, timeout: float | None = None) -> int:
        deadline = None if timeout is None else time.monotonic() + timeout
        while (code := self.poll()) is None:
            if deadline and time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("sh", timeout or 0)
            self._listen(POLL_SECONDS)
        return code

    def send_signal(self, _: int, /) -> None:
        """An engine that applies is signalled alone: it needs its providers, and whatever reads its output."""
        self._signalled = True
        if self.shims:
            self.shims.refuse_more(stopping=True)
        self._order("interrupt" if self.shims else "end")

    def kill(self) -> None:
        self._order("kill")
        # A process that has left the group may be out of reach, and is not waited for.
        self._killed = True

    def close(self) -> None:
        if self.shims:
            self.shims.close()
        os.close(self.output)
        os.close(self._status)
        if self._child:
            self._child.poll()

    def _end_the_rest(self, shims: Shims) -> None:
        now = time.monotonic()
        if shims.engine_runs:
            self._next_order_at = now + DRAIN_SECONDS
        elif (self._folder / "ending").exists():
            self._kill_at = self._kill_at or now + PATIENCE_SECONDS
            if now > self._kill_at:
                self.kill()
        elif now > (self._next_order_at or 0):
            # Again and again, since only the listener can see whether a stray still runs.
            self._order("end-after-engines")
            self._next_order_at = now + DRAIN_SECONDS

    def _order(self, order: str) -> None:
        with suppress(BlockingIOError):
            os.write(self._signals, f"{order}\n".encode())

    def _open(self, name: str, mode: int) -> int:
        return os.open(self._folder / name, mode | os.O_NONBLOCK)

    def _listen(self, seconds: float) -> None:
        if self._all_gone:
            time.sleep(max(seconds, 0))
        elif select.select([self._status], [], [], max(seconds, 0))[0]:
            data = os.read(self._status, 4096)
            self._said, self._all_gone = (self._said + data)[-4096:], not data


def _hand_over(launcher: Path, container: Path, deadline: float) -> None:
    while True:
        try:
            requests = os.open(container, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            if time.monotonic() > deadline:
                raise Failed("The task's container does not answer. Its image needs sh and mkfifo.") from None
            time.sleep(POLL_SECONDS)
        else:
            os.write(requests, f"{launcher}\n".encode())
            os.close(requests)
            return
