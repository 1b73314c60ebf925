import fcntl
import os
from contextlib import suppress

import httpx
import pytest

from tests.support.helm import NAMESPACE, Release
from tests.support.kubernetes import Cluster
from tests.support.manifests import Team
from tests.support.tiers import setting


@pytest.fixture(scope="session")
def kubectl():
    kubeconfig = setting("cluster", "TERRACE_TEST_KUBECONFIG")
    return Cluster(kubeconfig, os.environ.get("TERRACE_TEST_RUNNER_IMAGE", "localhost/terrace-runner:test"))


@pytest.fixture(scope="session")
def release(kubectl, tmp_path_factory, worker_id):
    """The chart with little but its two images set, in a namespace that enforces restricted Pod Security."""
    release = Release(kubectl, os.environ.get("TERRACE_TEST_SERVER_IMAGE", "localhost/terrace-server:test"))
    # Tests that run side by side share one install.
    with (tmp_path_factory.getbasetemp().parent / "release.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if worker_id == "master" or not kubectl.get("deployment", "terrace-web", NAMESPACE):
            release.install()
    release.connect()
    yield release
    release.disconnect()


@pytest.fixture
def api(release):
    """Every tenant that stayed would be swept until the last test."""
    yield release.api
    while release.api.made:
        # One test ends by uninstalling the release.
        with suppress(httpx.TransportError):
            release.api.made.pop().discard()


@pytest.fixture
def team(api, kubectl):
    return Team(api, kubectl)
