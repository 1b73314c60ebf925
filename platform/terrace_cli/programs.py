"""Installs the programs that Terrace needs from conda-forge, without root."""

import asyncio
import fcntl
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from terrace_cli.errors import Problem
from terrace_cli.terminal import note


@dataclass(frozen=True)
class Program:
    title: str
    package: str
    version: str
    command: str
    # Names a copy to use instead.
    variable: str


ENGINE = Program("OpenTofu", "opentofu", "1.11", "tofu", "TERRACE_ENGINE")
REDIS = Program("Redis", "redis-server", "8", "redis-server", "TERRACE_REDIS_SERVER")
OPA = Program("Open Policy Agent", "opa", "1.17", "opa", "TERRACE_OPA")
GPGV = Program("GnuPG", "gnupg", "2.4", "gpgv", "TERRACE_GPGV")


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "terrace"
    return Path(os.environ.get("TERRACE_CACHE_DIR") or default).absolute()


def obtain(program: Program, cache: Path | None = None) -> Path:
    """PATH is not searched: a stray engine of another version could rewrite state for good."""
    if chosen := os.environ.get(program.variable):
        if found := shutil.which(chosen):
            return Path(found).absolute()
        raise Problem(f"{program.variable} names {chosen}, which is not an executable file.")
    return installed(program, f"bin/{program.command}", cache)


def installed(program: Program, path: str, cache: Path | None = None) -> Path:
    """A file or folder of the package."""
    cache = cache or cache_dir()
    prefix = cache / f"{program.package}-{program.version}"
    wanted, complete = prefix / path, prefix / ".complete"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and wanted.exists()):
            shutil.rmtree(prefix, ignore_errors=True)
            _install(program, prefix)
            complete.touch()
    return wanted


def _install(program: Program, prefix: Path) -> None:
    import rattler

    channel = os.environ.get("TERRACE_CONDA_CHANNEL") or "conda-forge"

    async def install() -> None:
        records = await rattler.solve(
            [channel],
            [f"{program.package} {program.version}.*"],
            gateway=rattler.Gateway(cache_dir=prefix.parent / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        note(f"  downloading {len(records)} package(s), {megabytes:.0f} MB")
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=sys.stderr.isatty())

    note(f"Installing {program.title} {program.version} from {channel} into {prefix}")
    try:
        with _outlasting_new_threads():
            asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())
        raise Problem(
            f"{program.title} could not be installed from {channel}: {cause}\n"
            f"Check the network, or set {program.variable} to the path of your own {program.command}."
        ) from None
    note("  done")


@contextmanager
def _outlasting_new_threads() -> Iterator[None]:
    """A thread of rattler's is still in Python just after it has given its result, and crashes if Python exits then."""
    before = set(sys._current_frames())
    try:
        yield
    finally:
        deadline = time.monotonic() + 5
        while sys._current_frames().keys() - before and time.monotonic() < deadline:
            time.sleep(0.01)
