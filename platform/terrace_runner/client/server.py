"""The client of the runner protocol. Every call is safe to repeat, so every call is retried."""

import hashlib
import http.client
import io
import json
import logging
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import IO, Any, TypeVar

from terrace_runner.client.connections import BLOCK_BYTES, Connections
from terrace_runner.disk.room import UNWRITABLE
from terrace_runner.errors import Failed

# Unlike `print`, logging outlives a full disk under the runner's own output.
logger = logging.getLogger(__name__)

T = TypeVar("T")
TIMEOUT_SECONDS = 120
LONGEST_PAUSE_SECONDS = 3.0
PATIENCE_SECONDS = 3600.0
# A proxy in front of a restarting server can answer with these.
TRANSIENT = {408, 425, 429}


class Server:
    def __init__(self, url: str, runner_id: str, ca: str = "") -> None:
        self.url = url
        self._base = f"/runner/v1/{runner_id}"
        self.token = ""
        # Raises when ordinary calls should stop retrying.
        self.check_alive: Callable[[], None] = lambda: None
        self._connections = Connections(url, ca)
        self._has_answered = False

    def call(
        self, method: str, path: str, body: bytes | IO[bytes] | Mapping[str, object] = b"", *, insist: bool = False
    ) -> dict[str, Any]:
        """With `insist`, retry for as long as the process lives: the call carries something irreplaceable."""
        if isinstance(body, Mapping):
            body = json.dumps(body).encode()
        stream = io.BytesIO(body) if isinstance(body, bytes) else body
        return dict(self._retry(method, path, stream, json.load, insist))

    def download(self, path: str, target: IO[bytes]) -> None:
        def save(response: http.client.HTTPResponse) -> None:
            target.seek(0)
            target.truncate()
            digest = hashlib.sha256()
            while block := response.read(BLOCK_BYTES):
                target.write(block)
                digest.update(block)
            target.flush()
            if digest.hexdigest() != response.headers["X-Sha256"]:
                raise OSError("the download is incomplete")

        self._retry("GET", path, io.BytesIO(), save, insist=False)
        target.seek(0)

    def _retry(self, method: str, path: str, body: IO[bytes], read: Callable[[Any], T], insist: bool) -> T:
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.1
        while True:
            try:
                with self._request(method, path, body) as response:
                    if response.status == HTTPStatus.OK:
                        self._has_answered = True
                        return read(response)
                    if response.status < 500 and response.status not in TRANSIENT and (detail := _refusal(response)):
                        raise Failed(detail)
                cause = f"HTTP {response.status}"
            except (OSError, http.client.HTTPException, ValueError) as error:
                if isinstance(error, OSError) and error.errno in UNWRITABLE:
                    raise
                # Once there is work to lose, the runner waits for the right certificate to come back.
                if isinstance(error, ssl.SSLCertVerificationError) and not self._has_answered:
                    raise Failed(f"The certificate of {self.url} is not trusted: {error.verify_message}") from None
                cause = str(error)
            logger.warning("%s %s at %s failed: %s", method, path, self.url, cause)
            if not insist:
                self.check_alive()
                if time.monotonic() > deadline:
                    raise Failed(f"The server at {self.url} does not answer: {cause}")
            time.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _request(self, method: str, path: str, body: IO[bytes]) -> AbstractContextManager[http.client.HTTPResponse]:
        size = body.seek(0, io.SEEK_END)
        body.seek(0)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/octet-stream"}
        if method != "GET":
            headers["Content-Length"] = str(size)
        return self._connections.answer(
            method, f"{self._base}/{path}", body if size else None, headers, TIMEOUT_SECONDS
        )


def _refusal(response: http.client.HTTPResponse) -> str:
    """Terrace's own reason. A 404 or 403 without one comes from a proxy, and may pass."""
    try:
        return str(json.load(response)["detail"])
    except (ValueError, KeyError, TypeError, OSError, http.client.HTTPException):
        return "A proxy in front of the server refused an upload as too large." if response.status == 413 else ""
