"""The web process: `python -m terrace.config.web`."""

import argparse
import asyncio
import socket
import ssl
from functools import partial
from importlib import import_module
from pathlib import Path

import uvicorn
from django.conf import settings

from terrace.config.asgi import application
from terrace.config.env import refuse
from terrace.core.db.session import configure_sessions
from terrace.core.http.runner_tls import ServerCertificate, pinned_ca
from terrace.gateway.changes import end_waits
from terrace.operations import metrics
from terrace.operations.startup import prepare, spare_the_collector

# Time for uploads in flight. A runner repeats one that is cut off.
DRAIN_SECONDS = 10
# Longer than proxies and clients keep an idle connection, or a request could meet one just as it is closed.
KEEP_ALIVE_SECONDS = 620
# A port of its own, which no Ingress routes to.
METRICS_PORT = 9090
RUNNER_PORT = 8443


class Server(uvicorn.Server):
    """Uvicorn has TLS on all of its sockets or on none, so this adds the one with TLS itself."""

    def __init__(self, config: uvicorn.Config, with_tls: tuple[socket.socket, ssl.SSLContext] | None) -> None:
        super().__init__(config)
        self.with_tls = with_tls

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.with_tls:
            listener, context = self.with_tls
            shared = {"config": self.config, "server_state": self.server_state, "app_state": self.lifespan.state}
            protocol = partial(self.config.http_protocol_class, **shared)
            loop = asyncio.get_running_loop()
            self.servers.append(
                await loop.create_server(protocol, sock=listener, ssl=context, backlog=self.config.backlog)
            )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        end_waits()
        await super().shutdown(sockets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fd", type=int, help="Serve this inherited socket, instead of ports 8000 and 9090.")
    parser.add_argument("--https-fd", type=int, help="Also serve this one, with TLS from the CA in --ca-dir.")
    parser.add_argument("--ca-dir", type=Path)
    options = parser.parse_args()
    fd = options.fd
    tls = runner_context() if settings.RUNNER_TLS_DIR else None
    prepare()
    configure_sessions()
    import_module(settings.ROOT_URLCONF)
    spare_the_collector()
    if fd is None:
        metrics.serve(METRICS_PORT)
    # Uvicorn would believe X-Forwarded-For from loopback, which is where a sidecar or a port-forward connects from.
    config = uvicorn.Config(
        application,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    secure = (listen(RUNNER_PORT), tls) if tls else None
    if options.https_fd is not None:
        certificate = ServerCertificate(options.ca_dir, settings.PUBLIC_URL)
        secure = socket.socket(fileno=options.https_fd), certificate.listening_context()
    server = Server(config, secure)
    server.run([listen(8000) if fd is None else socket.socket(fileno=fd)])


def runner_context() -> ssl.SSLContext:
    try:
        pinned_ca()
        return ServerCertificate(Path(settings.RUNNER_TLS_DIR), settings.RUNNER_URL).listening_context()
    except (OSError, ValueError) as error:
        refuse("RUNNER_TLS_DIR", f"must hold ca.crt, and either ca.key or tls.crt and tls.key: {error}")


def listen(port: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    listener = socket.create_server(("", port), family=family, dualstack_ipv6=both)
    # Accepted connections inherit it; without it every small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


if __name__ == "__main__":
    main()
