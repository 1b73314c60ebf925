"""A Vault token for one phase. A running engine cannot be given another, so it is renewed until it is revoked."""

import http.client
import json
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from terrace_runner.errors import Failed
from terrace_runner.reporting.log import Log

TIMEOUT_SECONDS = 10
LOGIN_PATIENCE_SECONDS = 30
RETRY_SECONDS = 2


class Unavailable(Failed):
    """It may pass."""


class VaultSession:
    def __init__(self, vault: dict[str, str], environment: dict[str, str], log: Log) -> None:
        """`environment` is the engine's, for the certificates that it trusts."""
        self._vault, self._log, self._ended = vault, log, threading.Event()
        self.token = ""
        ca_file = environment.get("VAULT_CACERT") or environment.get("SSL_CERT_FILE")
        try:
            self._trust = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise Failed(f"The certificates for Vault in {ca_file} cannot be read: {error}") from None

    def log_in(self, role: str, jwt: str, check: Callable[[], None]) -> None:
        deadline = time.monotonic() + LOGIN_PATIENCE_SECONDS
        while True:
            try:
                auth = self._post(f"{self._vault['authPath']}/login", {"role": role, "jwt": jwt})
                break
            except Failed as error:
                if not isinstance(error, Unavailable) or time.monotonic() > deadline:
                    raise Failed(f"The login to Vault with the role {role} failed. {error}") from None
            time.sleep(RETRY_SECONDS)
            check()
        self.token = auth["client_token"]
        self._log.redactor.add_given([self.token])
        if auth["renewable"]:
            threading.Thread(target=self._keep_renewed, args=(auth["lease_duration"],), daemon=True).start()

    def end(self) -> None:
        self._ended.set()
        if self.token:
            try:
                self._post("token/revoke-self", {})
            except Failed as error:
                self._log.write(f"The Vault token could not be revoked, so it lasts until it expires. {error}\n")

    def _keep_renewed(self, seconds: float) -> None:
        pause = seconds / 3
        while not self._ended.wait(max(pause, 0.5)):
            try:
                pause = self._post("token/renew-self", {})["lease_duration"] / 3
            except Unavailable:
                pause = min(pause, RETRY_SECONDS)
            except Failed as error:
                if not self._ended.is_set():
                    self._log.write(f"The Vault token could not be renewed. {error}\n")
                return

    def _post(self, path: str, body: dict[str, str]) -> Any:
        """Returns the answer's `auth`. A revocation has none."""
        address = self._vault["address"].rstrip("/")
        try:
            request = self._request(f"{address}/v1/auth/{path}", body)
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS, context=self._trust) as response:
                return None if path.endswith("revoke-self") else _auth_in(json.load(response))
        except urllib.error.HTTPError as error:
            kind = Unavailable if error.code >= 500 or error.code in (412, 429) else Failed
            raise kind(f"{address} answered {error.code}: {_reasons(error)}") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            kind = Failed if isinstance(cause, ssl.SSLCertVerificationError) else Unavailable
            raise kind(f"{address} cannot be reached: {cause}") from None
        except (ValueError, KeyError, TypeError):
            raise Failed(f"{address} does not answer as Vault does.") from None

    def _request(self, url: str, body: dict[str, str]) -> urllib.request.Request:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        for name, value in {"X-Vault-Token": self.token, "X-Vault-Namespace": self._vault.get("namespace")}.items():
            if value:
                request.add_unredirected_header(name, value)
        return request


def _auth_in(answer: dict[str, Any]) -> dict[str, Any]:
    return {field: answer["auth"][field] for field in ("client_token", "renewable", "lease_duration")}


def _reasons(error: urllib.error.HTTPError) -> str:
    with suppress(OSError, http.client.HTTPException, ValueError, KeyError, TypeError):
        return " ".join(" ".join(json.load(error)["errors"]).split())[:1000]
    return str(error.reason)
