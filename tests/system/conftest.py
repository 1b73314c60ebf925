import ssl
from pathlib import Path

import pytest

from tests.support.api import UNATTENDED
from tests.support.gitea import GiteaServer
from tests.support.hosts import PROVIDERS, SshHost, WebHost, provider_package, releases_at
from tests.support.local import LocalTerrace
from tests.support.relay import Relay


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    with WebHost(tmp_path_factory.mktemp("host")) as web:
        for name, version in PROVIDERS.items():
            web.add_provider(f"hashicorp/{name}", version, provider_package(name))
        yield web


@pytest.fixture(scope="session")
def ssh_host(host):
    with SshHost(host.root, host).running() as server:
        yield server


@pytest.fixture(scope="session")
def gitea(tmp_path_factory, host):
    with GiteaServer(tmp_path_factory.mktemp("gitea"), host).running() as server:
        yield server


@pytest.fixture(scope="session")
def connected(tmp_path_factory, host, ssh_host):
    """A Terrace that trusts the host's CA, and has it for its registries and release sites. Then comes conda-forge."""
    folder, public = tmp_path_factory.mktemp("connected"), ssl.get_default_verify_paths().cafile
    (folder / "ca.pem").write_bytes((Path(public).read_bytes() if public else b"") + b"\n" + host.ca_file.read_bytes())
    env = {
        "SSL_CERT_FILE": str(folder / "ca.pem"),
        "TERRACE_KNOWN_HOSTS": ssh_host.known_hosts("localhost"),
        "TERRACE_CA_FILE": str(host.ca_file),
        "TERRACE_TERRAFORM_SOURCES": f"{releases_at(host.url, 'terraform')} conda-forge",
        "TERRACE_TOFU_SOURCES": f"{releases_at(host.url, 'tofu')} conda-forge",
        "TERRACE_PROVIDER_SOURCES": f"registry.terraform.io={host.url} registry.opentofu.org={host.url}",
    }
    with LocalTerrace(folder, env=env) as server:
        yield server
    assert "Traceback" not in server.logs


@pytest.fixture
def tenant(connected):
    return connected.api.tenant(approval=UNATTENDED, maxConcurrentRuns=10)


@pytest.fixture(scope="session")
def fragile(tmp_path_factory, postgres):
    """Its runners reach it through a relay that a test can cut."""
    server = LocalTerrace(tmp_path_factory.mktemp("fragile"))
    with Relay(server.port) as server.relay:
        server.env |= {
            "TERRACE_RUNNER_URL": f"http://127.0.0.1:{server.relay.port}",
            "TERRACE_DATABASE_URL": postgres.new_database(),
            "TERRACE_SWEEP_SECONDS": "3",
            "TERRACE_IDENTITY_TOKEN_SECONDS": "12",
            "TERRACE_CANCEL_GRACE_SECONDS": "1",
        }
        with server:
            yield server
