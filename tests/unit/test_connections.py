import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import pytest
import trustme

from terrace_runner.client import connections
from terrace_runner.client.connections import Connections


def status_of(client, timeout=60):
    with client.answer("GET", "/", None, {}, timeout) as response:
        response.read()
        return response.status


def test_a_server_that_drops_connections_is_given_up_before_the_kernel_would(monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 0.1)
    # With its queue full, it answers no further attempt.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        address = f"http://127.0.0.1:{full.getsockname()[1]}/"
        with pytest.raises(TimeoutError):
            status_of(Connections(address), timeout=600)


def test_a_server_that_stalls_in_the_handshake_is_given_up_as_soon(monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(TimeoutError, match="handshake"):
        status_of(Connections(f"https://127.0.0.1:{mute.getsockname()[1]}"), timeout=86_400)


def test_https_needs_a_trusted_certificate(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)

        def trusting(file):
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / file))
            threading.Thread(target=server.handle_request).start()
            return status_of(Connections(f"https://127.0.0.1:{server.server_port}"))

        with pytest.raises(ssl.SSLCertVerificationError):
            trusting("none.pem")
        assert trusting("ca.pem") == 501


def test_a_connection_serves_again_unless_it_is_old_closed_or_was_refused(monkeypatch):
    ports, statuses, sockets = [], iter([200, 409, 200, 200, 200]), []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            ports.append(self.client_address[1])
            sockets.append(self.connection)
            self.send_response(next(statuses))
            self.send_header("Content-Length", "0")
            self.end_headers()

    monkeypatch.setattr(connections, "REUSE_SECONDS", 600)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        client = Connections(f"http://127.0.0.1:{server.server_port}")
        assert [status_of(client) for _ in range(3)] == [200, 409, 200]
        sockets[-1].shutdown(socket.SHUT_RDWR)
        assert status_of(client) == 200
        monkeypatch.setattr(connections, "REUSE_SECONDS", 0)
        assert status_of(client) == 200
        sockets[-1].shutdown(socket.SHUT_RDWR)
        server.shutdown()
    assert [ports.index(port) for port in ports] == [0, 0, 2, 3, 4]


def test_a_name_is_looked_up_again_only_after_a_failure_or_a_while(monkeypatch):
    look_up, names = socket.getaddrinfo, []

    def resolve(host, *rest):
        names.append(host)
        return look_up("127.0.0.1", *rest)

    def call():
        connections._connect(("terrace.test", port)).close()
        return names.count("terrace.test")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert [call(), call()] == [1, 1]
    with pytest.raises(ConnectionRefusedError):
        call()
    with socket.create_server(("127.0.0.1", port)):
        assert [call(), call()] == [2, 2]
        monkeypatch.setattr(connections, "REMEMBER_SECONDS", 0)
        assert call() == 3
