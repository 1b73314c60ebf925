"""Large providers as zstd, which a runner unpacks several times faster than an engine unpacks their zip files."""

import tarfile
import zipfile
from pathlib import Path
from typing import IO

import zstandard
from django.conf import settings

from terrace.mirror import providers, store

# Of the zip file. An engine unpacks a smaller one in about a second.
LEAST_BYTES = 32 * 1024 * 1024
# A repacked provider is made here, so it has no source that a setting could change.
SOURCES = ["its zip file"]


def on_offer() -> list[tuple[str, str, str]]:
    """The address, version and platform of each large provider in the cache."""
    offered = []
    for host in settings.PROVIDER_HOSTS:
        for path, size in store.sizes(f"providers/{host}/*/*/*.zip"):
            version, system, architecture = path.stem.rsplit("_", 2)
            if size >= LEAST_BYTES:
                offered.append(("/".join(path.parts[-4:-1]), version, f"{system}_{architecture}"))
    return offered


def package(provider: providers.Provider, version: str, platform: str) -> store.Package:
    """Named after the checked zip file that it is made from, so that it cannot outlast that one."""
    sha256 = providers.description(provider, version, platform)["sha256"]
    if found := store.cached(_cache_name(sha256), SOURCES):
        return found
    # Before the lock of the repacked file, which may be the same lock as that of the zip file.
    zipped, what = providers.package(provider, version, platform), f"The provider {provider} {version}, repacked,"
    with zipped.file:
        return store.package(_cache_name(zipped.sha256), SOURCES, lambda _, to: _repack(zipped.file, to), what)


def _cache_name(sha256: str) -> str:
    return f"repacked/{sha256}.tar.zst"


def _repack(zipped: IO[bytes], target: Path) -> store.Proof:
    with (
        zipfile.ZipFile(zipped) as files,
        zstandard.open(target, "wb") as compressed,
        tarfile.open(fileobj=compressed, mode="w|") as tar,
    ):
        for entry in (entry for entry in files.infolist() if not entry.is_dir()):
            member = tarfile.TarInfo(entry.filename)
            member.size, member.mode = entry.file_size, 0o755
            with files.open(entry) as content:
                tar.addfile(member, content)
    return store.Proof()
