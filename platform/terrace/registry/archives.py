"""Checks a module's archive and packs it afresh, as plain files only. Nothing is unpacked under its own name.

The engines unpack a link as an empty file, and find no code inside a top folder, so it cannot be served as sent.
"""

import gzip
import hashlib
import io
import posixpath
import re
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from django.conf import settings

from terrace.core.content import blocks_from
from terrace.core.errors import Refusal, TooLarge
from terrace.core.schema import UNSTORABLE, storable
from terrace.uploads.actions import GZIP
from terrace_hcl.private_files import CODE_ENDINGS, begins_like_state, is_private

ZIP = b"PK"
MOST_ENTRIES = 20_000
LONGEST_PATH = 1024
LONGEST_NAME = 255
# The names on the way from a link to its file, through any other links.
MOST_STEPS = 100
# tarfile holds an entry's extended headers in memory, whatever size they claim.
MOST_HEADER_BYTES = 64 * 1024
# 2 January 1980. Code often zips its own files, and a zip file can hold no earlier year.
FIXED_TIME = 315_619_200
MACOS_EXTRAS = re.compile(r"\._.*|\.DS_Store|__MACOSX")
# The engines read these only for a root module, so they are someone's own values.
OWN_VALUES = re.compile(r"(terraform|[^/]*\.auto)\.tfvars(\.json)?")

Entries = dict[str, tarfile.TarInfo]


@dataclass(frozen=True)
class Archive:
    tar: tarfile.TarFile
    # By their paths in the module, in order.
    files: Entries

    def open(self, path: str) -> IO[bytes]:
        file = self.tar.extractfile(self.files[path])
        assert file
        return file

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for path, member in self.files.items():
            digest.update(f"{path}\0{_mode(member):o}\0{member.size}\0".encode())
            for block in blocks_from(self.open(path)):
                digest.update(block)
        return digest.hexdigest()

    def pack(self, target: IO[bytes]) -> None:
        with gzip.GzipFile("", "wb", 6, target, mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
            for path, member in self.files.items():
                plain = tarfile.TarInfo(path)
                plain.size, plain.mode, plain.mtime = member.size, _mode(member), FIXED_TIME
                tar.addfile(plain, self.open(path))


class _Metered(io.BufferedRandom):
    """Refuses to be read beyond its allowance, while it has one."""

    allowance: int | None = MOST_HEADER_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if self.allowance is not None:
            if size is None or not 0 <= size <= self.allowance:
                raise tarfile.TarError("an entry's header is too long")
            self.allowance -= size
        return super().read(size)


@contextmanager
def opened(blocks: Iterable[bytes]) -> Iterator[Archive]:
    with tempfile.TemporaryFile(buffering=0) as raw, _Metered(raw) as plain:
        try:
            _decompress(blocks, plain)
            tar = tarfile.TarFile(fileobj=plain, encoding="utf-8")
            entries = _entries(tar, plain)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, OverflowError) as error:
            raise Refusal(f"The body is not a whole gzipped tar file: {storable(str(error))}.") from None
        whole = Archive(tar, _files(_without_top_folder(entries)))
        files = {path: whole.files[path] for path in sorted(whole.files) if not begins_like_state(whole.open(path))}
        if not any(path.endswith(CODE_ENDINGS) for path in files):
            raise Refusal("The archive holds no .tf or .tofu file.")
        yield Archive(tar, files)


def _decompress(blocks: Iterable[bytes], plain: IO[bytes]) -> None:
    with tempfile.TemporaryFile() as sent:
        _copy(blocks, sent, "The upload's size in bytes")
        if (start := sent.read(2)) != GZIP:
            hint = ", and this is a zip file" if start == ZIP else ""
            raise Refusal(f"The body must be a gzipped tar file{hint}. Make one with `tar czf module.tar.gz -C DIR .`")
        sent.seek(0)
        _copy(blocks_from(gzip.GzipFile(fileobj=sent, mode="rb")), plain)


def _copy(blocks: Iterable[bytes], target: IO[bytes], *what: str) -> None:
    for block in blocks:
        _check_size(target.tell() + len(block), *what)
        target.write(block)
    target.seek(0)


def _check_size(size: int, what: str = "The module's unpacked size in bytes") -> None:
    if size > settings.MAX_BUNDLE_BYTES:
        raise TooLarge(what, settings.MAX_BUNDLE_BYTES, "MAX_BUNDLE_BYTES")


def _check_count(count: int) -> None:
    if count > MOST_ENTRIES:
        raise Refusal(f"The archive has more than {MOST_ENTRIES:,} files, folders and links.")


def _entries(tar: tarfile.TarFile, plain: _Metered) -> Entries:
    """Files and links. As when tar unpacks, the last of a name wins."""
    entries: Entries = {}
    for count, member in enumerate(tar, 1):
        _check_count(count)
        plain.allowance, tar.pax_headers, member.pax_headers = MOST_HEADER_BYTES, {}, {}
        path = _checked_path(member.name)
        if member.isdir() or any(is_private(name) or MACOS_EXTRAS.fullmatch(name) for name in path.split("/")):
            continue
        if member.islnk():
            # A hard link is a second name for an earlier entry.
            if (first := entries.get(_checked_path(member.linkname))) is None:
                raise Refusal(f"The link {path} leads to nothing in the module.")
            entries[path] = first
        elif path and member.size >= 0 and (member.issym() or (member.isfile() and not member.issparse())):
            entries[path] = member
        else:
            raise Refusal(f"{path or '.'} in the archive is not a plain file, a folder or a link.")
    # tarfile takes a damaged header for the end.
    plain.allowance = None
    plain.seek(tar.offset)
    if plain.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.TarError("it is damaged or cut short")
    return entries


def _checked_path(name: str) -> str:
    parts = PurePosixPath(name).parts
    shown = storable(name[:200])
    # On Windows, a backslash separates folders too.
    if name.startswith("/") or ".." in re.split(r"[/\\]", name):
        raise Refusal(f"The path {shown} leads outside the module.")
    if UNSTORABLE.search(name) or len(name) > LONGEST_PATH or any(len(it.encode()) > LONGEST_NAME for it in parts):
        raise Refusal(f"The path {shown} is too long, or is not UTF-8.")
    return "/".join(parts)


def _without_top_folder(entries: Entries) -> Entries:
    """As `tar czf x.tgz network` and git hosts make it. A lone `modules` is the usual home of submodules, and stays."""
    tops = {path.partition("/")[0] for path in entries}
    if len(tops) != 1 or tops == {"modules"} or tops & entries.keys():
        return entries
    return {path.partition("/")[2]: member for path, member in entries.items()}


def _files(entries: Entries) -> Entries:
    """Each symbolic link becomes a copy of the file or folder that it leads to."""
    folders: dict[str, set[str]] = {"": set()}
    for path in entries:
        while path:
            parent, _, name = path.rpartition("/")
            if parent in entries:
                raise Refusal(f"{parent} in the archive is both a file and a folder.")
            path = "" if parent in folders else parent
            folders.setdefault(parent, set()).add(name)
            _check_count(len(folders))
    files: Entries = {}
    # Each is a path in the module, and the entry or folder that belongs there.
    pending, count, size = [("", "")], 0, 0
    while pending:
        path, source = pending.pop()
        if source in folders:
            _check_count(count := count + len(folders[source]))
            for name in folders[source]:
                target = _resolved(posixpath.join(source, name), entries, folders)
                pending.append((_checked_path(posixpath.join(path, name)), target))
        elif not OWN_VALUES.fullmatch(path):
            files[path] = entries[source]
            _check_size(size := size + files[path].size)
    return files


def _resolved(path: str, entries: Entries, folders: dict[str, set[str]]) -> str:
    if path in folders or not entries[path].issym():
        return path
    here, _, name = path.rpartition("/")
    steps, taken = [name], 0
    refusal = Refusal(f"The link {path} must lead to a file or another folder in the module.")
    while steps:
        step, taken = steps.pop(), taken + 1
        if here not in folders or (step == ".." and not here) or taken + len(steps) > MOST_STEPS:
            raise refusal
        following = posixpath.dirname(here) if step == ".." else posixpath.join(here, step)
        if following in entries and entries[following].issym():
            target = entries[following].linkname
            if target.startswith("/") or len(target) > LONGEST_PATH:
                raise refusal
            steps += reversed(PurePosixPath(target).parts)
        else:
            here = following
    # A folder around the link would hold itself without end.
    if not here or path.startswith(f"{here}/") or not (here in entries or here in folders):
        raise refusal
    return here


def _mode(member: tarfile.TarInfo) -> int:
    return 0o755 if member.mode & 0o100 else 0o644
