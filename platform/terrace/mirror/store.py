"""The disk cache. Only this process writes to it, and only what it has verified."""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

from django.conf import settings

from terrace.mirror.upstream import Unavailable, first_of

T = TypeVar("T")
LOCKS = 256
# Beside each package. A package without one has not been checked, and is not served.
RECORD = ".json"


@dataclass(frozen=True)
class Proof:
    """What the source gave to vouch for a provider's package."""

    # For a provider's lock file: those of every platform that the source knows.
    hashes: list[str] = field(default_factory=list)
    # The `h1:` of this provider package, unpacked.
    content_hash: str = ""
    # From a registry: what an engine needs to check the signature for itself.
    release: dict[str, Any] | None = None


@dataclass(frozen=True)
class Package:
    # Open, so that making room cannot take it from a reader.
    file: IO[bytes]
    sha256: str
    proof: Proof


def package(name: str, sources: list[str], fetch: Callable[[str, Path], Proof], what: str) -> Package:
    """`fetch` writes the file, and may use the rest of its folder. A cached file that has rotted is fetched again."""
    path = settings.MIRROR_DIR / "packages" / name
    with _locked(name):
        if found := cached(name, sources):
            return found
        with tempfile.TemporaryDirectory(dir=settings.MIRROR_DIR, prefix="draft-") as folder:
            draft = Path(folder, "draft")
            source, proof = first_of(sources, lambda source: (source, fetch(source, draft)), what)
            found = _opened(draft, proof)
            _make_room(draft.stat().st_size)
            path.parent.mkdir(parents=True, exist_ok=True)
            record = {"sha256": found.sha256, "source": _digest(source), "proof": asdict(proof)}
            _record_of(path).write_text(json.dumps(record))
            draft.rename(path)
        return found


def cached(name: str, sources: list[str]) -> Package | None:
    path = settings.MIRROR_DIR / "packages" / name
    if recorded := _recorded(path, sources):
        with suppress(FileNotFoundError):
            found = _opened(path, recorded[1])
            if found.sha256 == recorded[0]:
                os.utime(found.file.fileno())
                return found
            found.file.close()
    return None


def described(name: str, sources: list[str]) -> tuple[str, Proof] | None:
    """The SHA-256 and the proof of a cached package, without the cost of reading it."""
    path = settings.MIRROR_DIR / "packages" / name
    with suppress(OSError):
        # This counts as a use, since a runner may go on to fetch only the repacked file.
        os.utime(path)
        return _recorded(path, sources)
    return None


def sizes(pattern: str) -> Iterator[tuple[Path, int]]:
    with suppress(OSError):
        for path in (settings.MIRROR_DIR / "packages").glob(pattern):
            with suppress(FileNotFoundError):
                yield path, path.stat().st_size


def cached_names(folder: str, sources: list[str]) -> list[str]:
    return [path.name for path in (settings.MIRROR_DIR / "packages" / folder).glob("*") if _recorded(path, sources)]


def listing(name: str, seconds: float, fetch: Callable[[], T], outdated: Callable[[T, str], T] | None = None) -> T:
    """A list of versions. An old one serves while the sources do not answer, and `outdated` can add why to it."""
    path, asked_at = settings.MIRROR_DIR / "lists" / _digest(name), time.time()
    with _locked(name):
        known: T | None = None
        with suppress(FileNotFoundError, ValueError):
            known = json.loads(path.read_bytes())
        # Counted from before the lock, so that those who waited for it share one look-up.
        if known is None or asked_at - path.stat().st_mtime > seconds:
            try:
                known = fetch()
            except Unavailable as error:
                if known is None:
                    raise
                known = outdated(known, str(error)) if outdated else known
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(known))
        return known


def _recorded(path: Path, sources: list[str]) -> tuple[str, Proof] | None:
    """A package counts only while its source is named in the same words, so that a new key has it checked again."""
    with suppress(OSError, ValueError):
        record = json.loads(_record_of(path).read_bytes())
        if record["source"] in map(_digest, sources):
            return record["sha256"], Proof(**record["proof"])
    return None


def _record_of(path: Path) -> Path:
    return path.with_name(f"{path.name}{RECORD}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@contextmanager
def _locked(name: str) -> Iterator[None]:
    """One of a fixed number of locks, so that asking for made-up names leaves nothing behind."""
    folder = settings.MIRROR_DIR / "locks"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / str(hashlib.sha256(name.encode()).digest()[0] % LOCKS)).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise Unavailable(f"The server's cache cannot be used: {error.strerror}.") from None


def _opened(path: Path, proof: Proof) -> Package:
    file = path.open("rb")
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return Package(file, sha256, proof)


def _make_room(needed: int) -> None:
    """Drops what was used longest ago, and drafts that a killed process left."""
    files = []
    for path in (settings.MIRROR_DIR / "packages").rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.suffix != RECORD:
                files.append((path.stat().st_mtime, path.stat().st_size, path))
    for _, size, path in sorted(files, reverse=True):
        if (needed := needed + size) > settings.MAX_MIRROR_BYTES:
            path.unlink(missing_ok=True)
            _record_of(path).unlink(missing_ok=True)
    for draft in settings.MIRROR_DIR.glob("draft-*"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > 24 * 3600:
                shutil.rmtree(draft, ignore_errors=True)
