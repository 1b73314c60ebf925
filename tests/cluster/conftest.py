import os
from urllib.parse import urlsplit

import pytest

from tests.support.kubernetes import Cluster
from tests.support.local import LocalTerrace
from tests.support.tiers import unavailable

NEEDED = ["TERRACE_TEST_KUBECONFIG", "TERRACE_TEST_RUNNER_IMAGE", "TERRACE_TEST_RUNNER_URL"]


@pytest.fixture(scope="session")
def kubectl():
    if missing := [name for name in NEEDED if not os.environ.get(name)]:
        unavailable("cluster", f"set {', '.join(missing)} for a disposable cluster, as docs/testing.md describes")
    return Cluster(os.environ["TERRACE_TEST_KUBECONFIG"], os.environ["TERRACE_TEST_RUNNER_IMAGE"])


@pytest.fixture(scope="session")
def api(kubectl, tmp_path_factory):
    url = os.environ["TERRACE_TEST_RUNNER_URL"]
    options = ["--kubeconfig", kubectl.kubeconfig, "--runner-url", url, "--runner-image", kubectl.runner_image]
    env = {"TERRACE_SWEEP_SECONDS": "3"}
    with LocalTerrace(tmp_path_factory.mktemp("cluster"), *options, port=urlsplit(url).port, env=env) as server:
        yield server.api
    assert "Traceback" not in server.logs
