"""The runner's login to a Vault that is not as it should be."""

from types import SimpleNamespace

import pytest

from terrace_masking.redactor import Redactor
from terrace_runner.errors import Failed
from terrace_runner.identity import vault
from tests.support.hosts import Loopback, Quiet, WebHost

AUTH = b'{"auth": {"client_token": "hvs.a-token", "renewable": false, "lease_duration": 60}}'


class Scripted(Quiet):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.append((self.path, self.headers["X-Vault-Namespace"], self.headers["X-Vault-Token"]))
        self.answer(*self.server.answers.pop(0))


def log_in(address, said, **environment):
    log = SimpleNamespace(redactor=Redactor(), write=said.append)
    session = vault.VaultSession({"address": address, "authPath": "jwt", "namespace": "team"}, environment, log)
    session.log_in("reader", "a.b.c", lambda: None)
    return session


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(vault, "RETRY_SECONDS", 0)
    with Loopback(("127.0.0.1", 0), Scripted) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_address[1]}/"
        yield server


def test_a_sealed_vault_is_waited_for_and_a_failed_revocation_fails_no_run(scripted):
    sealed, said = (503, b'{"errors": ["Vault is sealed"]}'), []
    scripted.answers = [sealed, (200, AUTH), sealed]

    log_in(scripted.url, said).end()

    login = ("/v1/auth/jwt/login", "team", None)
    assert scripted.asked == [login, login, ("/v1/auth/token/revoke-self", "team", "hvs.a-token")]
    assert "could not be revoked" in said[0]
    assert "Vault is sealed" in said[0]


@pytest.mark.parametrize("body", [b"<html>", b'{"auth": null}'])
def test_another_service_is_named_as_such(scripted, body):
    scripted.answers = [(200, body)]
    with pytest.raises(Failed, match="does not answer as Vault does"):
        log_in(scripted.url, [])


def test_only_a_trusted_certificate_gets_the_token(tmp_path):
    with WebHost(tmp_path) as host:
        with pytest.raises(Failed, match="CERTIFICATE_VERIFY_FAILED"):
            log_in(host.url, [])
        for variable in ("VAULT_CACERT", "SSL_CERT_FILE"):
            with pytest.raises(Failed, match="answered 404"):
                log_in(host.url, [], **{variable: str(host.ca_file)})
