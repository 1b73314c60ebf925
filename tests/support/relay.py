"""An HTTP relay on loopback that fails on request."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.is_cut:
            self.server.refused += 1
            return
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as upstream, suppress(OSError):
            upstream.request(self.command, self.path, body, dict(self.headers) | self.server.added)
            answer = upstream.getresponse()
            content, call = answer.read(), self.path.partition("?")[0].rpartition("/")[2]
            if self.server.is_losing and call not in self.server.lost:
                self.server.lost.add(call)
                return
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                # The content is no longer in chunks.
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = relay


class Relay(ThreadingHTTPServer):
    def __init__(self, target, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.added = {"X-Forwarded-Proto": "https"} if tls else {}
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.target, self.port = target, self.server_address[1]
        self.is_cut, self.is_losing, self.refused, self.lost = False, False, 0, set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def cut(self):
        self.is_cut = True
        try:
            yield
        finally:
            self.is_cut = False

    @contextmanager
    def losing_each_first_answer(self):
        """The server acts on the first call of each kind, but its answer never arrives."""
        self.is_losing = True
        try:
            yield
        finally:
            self.is_losing = False
