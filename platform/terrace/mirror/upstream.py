"""Reads from the places that the operator has named: an address or a folder."""

import hashlib
import json
import ssl
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx

from terrace.core.errors import Refusal
from terrace.core.once import once

T = TypeVar("T")
LARGEST_DOCUMENT = 64 * 1024 * 1024
LARGEST_PACKAGE = 2 * 1024 * 1024 * 1024


class Unavailable(Refusal):
    """Not a 5xx, which a runner would retry for an hour."""

    status = 424


class Corrupt(Unavailable):
    """No other source is tried: someone should look at this."""


def first_of(sources: Sequence[str], attempt: Callable[[str], T], what: str) -> T:
    causes = []
    for source in sources:
        try:
            return attempt(source)
        except Corrupt as error:
            raise Corrupt(f"{what} from {shown(source)} is refused: {error}.") from None
        except Unavailable as error:
            causes.append(f"{shown(source)} ({error})")
        except (KeyError, TypeError, AttributeError, ValueError):
            causes.append(f"{shown(source)} (its answer is not in the expected form)")
    raise Unavailable(f"{what} is not to be had. Tried: {'; '.join(causes) or 'nothing, as no source is set'}.")


def read_text(address: str) -> str:
    return b"".join(_blocks(address, LARGEST_DOCUMENT)).decode(errors="replace")


def read_json(address: str) -> Any:
    return json.loads(read_text(address))


def download(address: str, target: Path, sha256: str | None) -> None:
    digest = hashlib.sha256()
    with target.open("wb") as file:
        for block in _blocks(address, LARGEST_PACKAGE):
            file.write(block)
            digest.update(block)
    if sha256 is not None and digest.hexdigest() != sha256.lower():
        raise Corrupt(f"its checksum is {digest.hexdigest()}, not the published {sha256}")


def shown(address: str) -> str:
    """Without a password or a signed query, since tenants read it."""
    credentials = urlsplit(address[address.find("http") :] if "://" in address else "").netloc.rpartition("@")[0]
    return address.replace(f"{credentials}@", "", bool(credentials)).partition("?")[0]


def _blocks(address: str, limit: int) -> Iterator[bytes]:
    size = 0
    try:
        for block in _from_file(address) if address.startswith("/") else _from_server(address):
            if (size := size + len(block)) > limit:
                raise Unavailable(f"{shown(address)} is larger than {limit:,} bytes")
            yield block
    except FileNotFoundError:
        raise Unavailable(f"there is no {address}") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise Unavailable(f"{shown(address)}: {error or type(error).__name__}") from None


def _from_file(path: str) -> Iterator[bytes]:
    with Path(path).open("rb") as file:
        yield from iter(lambda: file.read(1024 * 1024), b"")


def _from_server(url: str) -> Iterator[bytes]:
    with _client().stream("GET", url) as response:
        if not response.is_success:
            raise Unavailable(f"{shown(url)} answered {response.status_code}")
        yield from response.iter_bytes()


@once
def _client() -> httpx.Client:
    # OpenSSL's own defaults, so that a private CA counts beside the public ones.
    return httpx.Client(
        verify=ssl.create_default_context(), follow_redirects=True, timeout=httpx.Timeout(30, connect=5)
    )
