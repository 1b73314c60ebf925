"""Follows docs/getting-started/cluster.md, with the commands and manifests that the page has."""

import json
import os
import sysconfig
from contextlib import ExitStack

import pytest

from tests.support.helm import NAMESPACE, Release, helm_program
from tests.support.kubernetes import RESTRICTED
from tests.support.local import ROOT
from tests.support.manual import Terminal, steps_of
from tests.support.waiting import eventually, free_port, listens

pytestmark = [pytest.mark.alone, pytest.mark.without_chart]

NOT_RUN = {
    "for target in server runner": "It needs Docker and a registry. The cluster has images of the same two targets.",
    "pipx install": "The tests' environment has the command. tests/system/test_installed.py installs it.",
}


@pytest.fixture
def future_release(kubectl):
    """The page installs it. Afterwards it gets the settings that the other tests expect of the `release` fixture."""
    assert not kubectl.get("namespace", NAMESPACE), "This test needs a cluster without the chart, so run it first."
    release = Release(kubectl, os.environ.get("TERRACE_TEST_SERVER_IMAGE", "localhost/terrace-server:test"))
    yield release
    kubectl("label", "namespace", NAMESPACE, *map("=".join, RESTRICTED.items()))
    release.install()


@pytest.fixture
def terminal(kubectl, tmp_path):
    (tmp_path / "helm").symlink_to(ROOT / "helm")
    programs = [helm_program(4).parent, kubectl.argv[0].parent, sysconfig.get_path("scripts"), os.environ["PATH"]]
    return Terminal(tmp_path, tmp_path, {"KUBECONFIG": kubectl.kubeconfig, "PATH": os.pathsep.join(map(str, programs))})


def test_from_the_install_to_a_pod_that_reads_its_output(kubectl, future_release, terminal):
    port, answers, images = free_port(), ["yes", "database"], future_release.images
    substitutes = {
        "{repository: registry.example.com/terrace-server, tag: 0.1.0}": json.dumps(images["image"]),
        "{repository: registry.example.com/terrace-runner, tag: 0.1.0}": json.dumps(images["runner"]["image"]),
        "8000:8000": f"{port}:8000",
        "127.0.0.1:8000": f"127.0.0.1:{port}",
    }
    printed = []

    with ExitStack() as second_terminal:
        for step in steps_of("docs/getting-started/cluster.md", substitutes, NOT_RUN):
            if step.text.startswith("kubectl port-forward"):
                second_terminal.enter_context(terminal.leaving_running(step))
                eventually(lambda: listens(port))
            else:
                terminal.follow(step, typed=answers.pop(0) if "terrace approve" in step.text else "")
                printed += terminal.printed.splitlines()

    assert future_release.keys["admin-password"] in printed
    assert "postgres://orders.db.example.com/orders" in printed
    assert not kubectl.get("tenant", "payments")
    assert not kubectl.get("namespace", "terrace-payments")
