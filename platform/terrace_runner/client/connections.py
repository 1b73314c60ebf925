"""Connections that soon notice a peer that has vanished, as a killed pod does, yet wait long for a slow answer."""

import http.client
import select
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import urlsplit

from terrace_protocol.trust import trusting_only

CONNECT_SECONDS = 5
# Linux has all four.
WATCHFUL = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 30_000}
# As long as a cluster's DNS lets an answer live.
REMEMBER_SECONDS = 30
# Short, since a vanished peer shows later on an open connection than on a new one.
REUSE_SECONDS = 2
BLOCK_BYTES = 1024 * 1024

_reached: dict[tuple[str, int], tuple[str, float]] = {}


def _connect(address: tuple[str, int]) -> socket.socket:
    """In a pod, each look-up of a name takes six DNS queries."""
    peer, since = _reached.get(address, ("", 0.0))
    if peer and time.monotonic() - since < REMEMBER_SECONDS:
        try:
            return socket.create_connection((peer, address[1]), CONNECT_SECONDS)
        except OSError:
            _reached.pop(address, None)
            raise
    connection = socket.create_connection(address, CONNECT_SECONDS)
    _reached[address] = (connection.getpeername()[0], time.monotonic())
    return connection


class _Plain(http.client.HTTPConnection):
    def connect(self) -> None:
        patience, self.sock = self.timeout, _connect((self.host, self.port))
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock.settimeout(patience)
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in WATCHFUL.items():
            if hasattr(socket, name):
                self.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def request(self, *arguments: Any, **options: Any) -> None:
        if self.sock is None:
            self.connect()
        # The server refuses an upload without reading it, and hangs up. Its answer can still be read.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            super().request(*arguments, **options)


class _Secure(http.client.HTTPSConnection, _Plain):
    """In this order TLS wraps the socket that `_Plain` has made."""

    def connect(self) -> None:
        # The handshake is part of connecting.
        patience, self.timeout = self.timeout, CONNECT_SECONDS
        super().connect()
        self.sock.settimeout(patience)


class Connections:
    """Straight to the server: a proxy is for the engine's traffic, not for the run's secrets. A `ca` is pinned."""

    def __init__(self, url: str, ca: str = "") -> None:
        self._url, self._idle, self._turn = urlsplit(url), list[tuple[_Plain, float]](), threading.Lock()
        is_secure = self._url.scheme == "https"
        self._trust = (trusting_only(ca) if ca else ssl.create_default_context()) if is_secure else None

    @contextmanager
    def answer(
        self, method: str, path: str, body: IO[bytes] | None, headers: dict[str, str], timeout: float
    ) -> Iterator[http.client.HTTPResponse]:
        connection = self._take(timeout)
        with ExitStack() as stack:
            stack.callback(connection.close)
            connection.request(method, self._url.path + path, body, headers)
            response = stack.enter_context(connection.getresponse())
            yield response
            # After a refusal, part of the request may still be on its way.
            if response.status == HTTPStatus.OK and response.isclosed() and not response.will_close:
                stack.pop_all()
                with self._turn:
                    self._idle.append((connection, time.monotonic()))

    def _take(self, timeout: float) -> _Plain:
        with self._turn:
            while self._idle:
                connection, since = self._idle.pop()
                has_hung_up = select.select([connection.sock], [], [], 0)[0]
                if time.monotonic() - since < REUSE_SECONDS and not has_hung_up:
                    return connection
                connection.close()
        if self._trust:
            return _Secure(self._url.netloc, timeout=timeout, context=self._trust, blocksize=BLOCK_BYTES)
        return _Plain(self._url.netloc, timeout=timeout, blocksize=BLOCK_BYTES)
