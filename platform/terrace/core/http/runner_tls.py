"""TLS between runners and web, from the files in TERRACE_RUNNER_TLS_DIR.

Runners pin `ca.crt`. Web signs its own certificates with `ca.key`, or else serves `tls.crt` and `tls.key`. The files
are read at each use, because the kubelet replaces them when their Secret changes.
"""

import logging
import ssl
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.utils import timezone

from terrace.core.crypto.certificates import Pair, new_server_certificate, only_certificates_of

logger = logging.getLogger(__name__)

RENEW_AFTER = timedelta(hours=1)


def pinned_ca() -> str:
    """Empty if web has no TLS port for runners."""
    if not settings.RUNNER_TLS_DIR:
        return ""
    return only_certificates_of(Path(settings.RUNNER_TLS_DIR, "ca.crt").read_bytes())


class ServerCertificate:
    """Brings itself up to date at the start of each handshake, so it needs neither a timer nor a restart."""

    def __init__(self, folder: Path, url: str) -> None:
        self._folder, self._host = folder, urlsplit(url).hostname or ""
        self._is_self_issued = (self._folder / "ca.key").exists()
        self._problem = ""
        self._load(self._read(), timezone.now())

    def listening_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # A runner never resumes a session.
        context.num_tickets = 0
        context.sni_callback = self._choose
        return context

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        try:
            files, now = self._read(), timezone.now()
            # The clock can also be set back, to before the certificate's start.
            if files != self._files or (self._is_self_issued and abs(now - self._loaded_at) > RENEW_AFTER):
                self._load(files, now)
            self._problem = ""
        except (OSError, ValueError) as error:
            if str(error) != self._problem:
                logger.error("Clients get the last certificate, since %s cannot be used: %s", self._folder, error)
            self._problem = str(error)
        connection.context = self._context

    def _read(self) -> Pair:
        stem = "ca" if self._is_self_issued else "tls"
        return Pair(*((self._folder / f"{stem}.{kind}").read_bytes() for kind in ("crt", "key")))

    def _load(self, files: Pair, now: datetime) -> None:
        served = new_server_certificate(files, self._host, now) if self._is_self_issued else files
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Python loads a key only from a file.
        with tempfile.NamedTemporaryFile() as file:
            file.write(b"\n".join(served))
            file.flush()
            context.load_cert_chain(file.name, password="")
        self._context, self._files, self._loaded_at = context, files, now
