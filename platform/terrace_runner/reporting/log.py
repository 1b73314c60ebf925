"""The run's log: redacted, capped, and sent from a thread so that an outage never blocks the engine."""

import logging
import threading

from terrace_masking.redactor import Redactor
from terrace_runner.client.server import Server
from terrace_runner.errors import Failed

logger = logging.getLogger(__name__)

UPLOAD_BYTES = 256 * 1024
TAIL_BYTES = 1024 * 1024
# Each upload costs the server a transaction.
BATCH_SECONDS = 0.5


class Log:
    def __init__(self, server: Server, redactor: Redactor, limit: int) -> None:
        self._server, self.redactor = server, redactor
        self._tail_size = max(min(TAIL_BYTES, limit // 4), 4096)
        self._head_room = max(limit - self._tail_size, 0)
        self._pending, self._tail = bytearray(), bytearray()
        self._sent = self._dropped = 0
        self._changed = threading.Condition()
        self._hurry = False
        threading.Thread(target=self._send_forever, daemon=True).start()

    def section(self, name: str) -> None:
        self.write(f"==> {name}\n")

    def write(self, text: str) -> str:
        """Takes whole lines, so that no secret is cut in two. Returns the text as it was logged."""
        text = self.redactor.redact(text)
        data = text.encode(errors="replace")
        with self._changed:
            room = len(data) if len(data) <= self._head_room else data.rfind(b"\n", 0, self._head_room) + 1
            self._head_room -= room
            self._pending += data[:room]
            self._changed.notify_all()
            if room < len(data):
                self._head_room = 0
                self._tail += data[room:]
                excess = max(len(self._tail) - self._tail_size, 0)
                del self._tail[:excess]
                self._dropped += excess
        return text

    def hurry(self) -> None:
        """Sends at once, until the next flush."""
        with self._changed:
            self._hurry = True
            self._changed.notify_all()

    def flush(self, seconds: float) -> None:
        """Wait until the server has everything that was written, for at most that long."""
        with self._changed:
            if self._dropped:
                self._pending += f"\n[{self._dropped:,} bytes were dropped here: the log is over its limit]\n".encode()
            self._pending += self._tail.decode(errors="ignore").encode()
            self._tail, self._dropped = bytearray(), 0
            self.hurry()
            self._changed.wait_for(lambda: not self._pending, seconds)
            self._hurry = False

    def _send_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending)
                self._changed.wait_for(lambda: self._hurry or len(self._pending) >= UPLOAD_BYTES, BATCH_SECONDS)
                data = bytes(self._pending[:UPLOAD_BYTES])
            try:
                self._server.call("POST", f"log?offset={self._sent}", data, insist=True)
                self._sent += len(data)
            except Failed as error:
                logger.warning("The server refused part of the log: %s", error)
            with self._changed:
                del self._pending[: len(data)]
                self._changed.notify_all()
