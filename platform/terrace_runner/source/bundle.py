"""The plan bundle: the working folder after the plan, as a gzipped tar file, without providers or state.

Uploaded code comes in the same form.
"""

import os
import shutil
import stat
import tarfile
import tempfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed

BUNDLE, UPLOAD = "The plan bundle", "The upload"


def fetch(server: Server, path: str, folders: Folders, limit: int, what: str = BUNDLE) -> None:
    with tempfile.TemporaryFile(dir=folders.root) as archive:
        server.download(path, archive)
        unpack(archive, folders.source if what == UPLOAD else folders.generation, limit=limit, what=what)


def pack(folder: Path, archive: IO[bytes], *, without: Collection[Path], limit: int) -> None:
    folder = folder.resolve()
    skipped = {path.relative_to(folder).as_posix() for path in without}
    size = 0

    def select(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal size
        if member.name in skipped or member.isdev():
            return None
        size = _within(limit, size + member.size, BUNDLE)
        return member

    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for entry in sorted(folder.iterdir()):
            tar.add(entry, entry.name, filter=select)


def unpack(
    archive: IO[bytes], folder: Path, *, limit: int, what: str = BUNDLE, mode: Literal["r:gz", "r:"] = "r:gz"
) -> None:
    """Symbolic links are made last, and never below another, so that nothing is written through one."""
    folder = folder.resolve()
    links, size = [], 0
    try:
        with tarfile.open(fileobj=archive, mode=mode) as tar:
            for member in tar:
                target = _inside(folder, member.name, what)
                # In an upload each entry counts for something, or a small archive could hold millions.
                size = _within(limit, size + max(member.size, tarfile.BLOCKSIZE * (what == UPLOAD)), what)
                target.parent.mkdir(parents=True, exist_ok=True)
                if member.isdir():
                    target.mkdir(exist_ok=True)
                    if what == BUNDLE:
                        target.chmod(member.mode & 0o777 | stat.S_IRWXU)
                elif member.issym():
                    links.append(member)
                elif member.islnk():
                    target.hardlink_to(_inside(folder, member.linkname, what))
                elif content := tar.extractfile(member):
                    with target.open("xb") as file:
                        shutil.copyfileobj(content, file)
                    target.chmod(member.mode & 0o777)
                    os.utime(target, (member.mtime, member.mtime))
        for member in links:
            _inside(folder, member.name, what).symlink_to(member.linkname)
        for member in links if what == UPLOAD else []:
            if not Path(os.path.realpath(folder / member.name)).is_relative_to(folder):
                raise Failed(f"{what} holds a symbolic link that leaves its folder: {member.name}")
    except (tarfile.TarError, zlib.error, EOFError, OSError, OverflowError, ValueError) as error:
        raise Failed(f"{what} could not be unpacked: {error}") from None


def _inside(folder: Path, name: str, what: str) -> Path:
    target = folder / name
    if name.startswith("/") or ".." in PurePosixPath(name).parts or target.parent.resolve() != target.parent:
        raise Failed(f"{what} holds a path that leaves its folder: {name}")
    return target


def _within(limit: int, size: int, what: str) -> int:
    if size > limit:
        raise Failed(f"{what}'s size in bytes is over the limit of {limit:,} (TERRACE_MAX_BUNDLE_BYTES).")
    return size
