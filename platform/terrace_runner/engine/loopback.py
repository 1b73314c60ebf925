"""How the runner's servers on loopback answer the engine."""

import json
import os
import shutil
import tempfile
from http.server import BaseHTTPRequestHandler
from typing import Any

from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.disk.room import naming_the_disk


class LoopbackHandler(BaseHTTPRequestHandler):
    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def send_download(self, server: Server, path: str, folders: Folders) -> None:
        """Only once it is whole, and its hash is right."""
        with naming_the_disk(), tempfile.TemporaryFile(dir=folders.root) as file:
            server.download(path, file)
            self._begin("application/octet-stream", os.fstat(file.fileno()).st_size)
            shutil.copyfileobj(file, self.wfile)

    def send_json(self, document: dict[str, Any], content_type: str = "application/json", status: int = 200) -> None:
        self.send_bytes(content_type, json.dumps(document).encode(), status)

    def send_bytes(self, content_type: str, body: bytes, status: int = 200) -> None:
        self._begin(content_type, len(body), status)
        self.wfile.write(body)

    def send_empty(self, headers: dict[str, str], status: int = 204) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _begin(self, content_type: str, size: int, status: int = 200) -> None:
        self.send_empty({"Content-Type": content_type, "Content-Length": str(size)}, status)
