"""The chart, and a release of it in the test cluster."""

import json
import os
import subprocess
import tempfile
from functools import cache

import yaml

from terrace_cli import programs
from tests.support.api import Api
from tests.support.local import ROOT
from tests.support.waiting import eventually, free_port, listens

CHART = ROOT / "helm/terrace"
NAME = NAMESPACE = "terrace"
PROCESSES = ["web", "worker", "controller"]


@cache
def helm_program(major):
    return programs.obtain(programs.Program("Helm", "kubernetes-helm", str(major), "helm", f"TERRACE_TEST_HELM{major}"))


def helm(*arguments, values=None, major=4, kubeconfig="/dev/null"):
    with tempfile.TemporaryDirectory() as home:
        given = [] if values is None else ["--values", "-"]
        argv = [helm_program(major), *arguments, *given, "--namespace", NAMESPACE, "--kubeconfig", kubeconfig]
        return subprocess.run(argv, input=json.dumps(values), env={"HOME": home}, capture_output=True, text=True)


def render(values=None, *options, major=4):
    rendered = helm("template", NAME, CHART, "--kube-version=1.34.0", *options, values=values, major=major)
    assert rendered.returncode == 0, rendered.stderr
    return [manifest for manifest in yaml.safe_load_all(rendered.stdout) if manifest]


def image_values(image):
    return dict(zip(("repository", "tag"), image.rsplit(":", 1), strict=True))


class Release:
    def __init__(self, kubectl, server_image):
        self.kubectl, self.port, self.forward, self.api = kubectl, free_port(), None, None
        self.images = {"image": image_values(server_image), "runner": {"image": image_values(kubectl.runner_image)}}

    def helm(self, *arguments, **options):
        ended = helm(*arguments, kubeconfig=self.kubectl.kubeconfig, **options)
        assert ended.returncode == 0, ended.stderr + ended.stdout + self.kubectl("get", "pods", "-n", NAMESPACE)
        return ended.stdout

    def install(self, major=4, chart=CHART, **values):
        if not self.kubectl.get("namespace", NAMESPACE):
            self.kubectl.namespace(NAMESPACE)
        # No test may poll a made-up git host, unless it asks for polling.
        values["settings"] = {"gitPollSeconds": 0} | values.get("settings", {})
        if chart == CHART:
            # So that its test needs no upgrade. The role is bound only where a workspace asks for it.
            values.setdefault("restartConsumers", {"enabled": True})
        if outside := os.environ.get("TERRACE_TEST_RUNNER_URL"):
            # So that a test can serve a provider without an upgrade.
            values["mirror"] = {"providerSources": [f"registry.opentofu.org={outside}"]} | values.get("mirror", {})
        self.notes = self.helm("upgrade", "--install", NAME, chart, "--wait", values=self.images | values, major=major)

    def upgrade(self, **values):
        self.install(**values)
        self.connect()

    def connect(self):
        """A port-forward holds on to one pod, so this first lets the old ones go."""
        self.disconnect()
        for process in PROCESSES:
            self.kubectl("rollout", "status", "-n", NAMESPACE, f"deploy/terrace-{process}")
        eventually(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in self.pods()))
        self.forward_again()
        eventually(lambda: listens(self.port))
        self.api = self.api or Api(f"http://127.0.0.1:{self.port}", self.manage("create_token", "admin").strip())

    def forward_again(self):
        self.disconnect()
        argv = [*self.kubectl.argv, "port-forward", "-n", NAMESPACE, "service/terrace", f"{self.port}:8000"]
        self.forward = subprocess.Popen(
            argv, env=self.kubectl.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        eventually(lambda: listens(self.port) or self.forward.poll() is not None)

    def disconnect(self):
        if self.forward:
            self.forward.terminate()
            self.forward.wait()

    def pods(self, *components):
        selector = f"app.kubernetes.io/component in ({','.join(components or PROCESSES)})"
        return self.kubectl.find("pods", NAMESPACE, selector)

    def manage(self, *arguments):
        return self.kubectl.run_in(self.pods("web")[0], "python", "manage.py", *arguments)

    def postgres(self, *command, stdin=b""):
        argv = [
            *self.kubectl.argv,
            "exec",
            "-i",
            "-n",
            NAMESPACE,
            "terrace-postgresql-0",
            "--",
            *command,
            "-U",
            "terrace",
        ]
        return subprocess.check_output(argv, input=stdin, env=self.kubectl.env)

    def rotate_key(self, file):
        path = f"{self.kubectl.argv[0].parent}{os.pathsep}{os.environ['PATH']}"
        env = {**self.kubectl.env, "KUBECONFIG": self.kubectl.kubeconfig, "PATH": path}
        return subprocess.Popen([ROOT / "scripts/rotate-key", file], env=env, stdout=subprocess.PIPE, text=True)

    @property
    def keys(self):
        return self.kubectl.secret(NAMESPACE, "terrace-keys")

    def set_encryption_keys(self, *keys):
        patch = json.dumps({"stringData": {"encryption-keys": ",".join(keys)}})
        self.kubectl("patch", "secret", "terrace-keys", "-n", NAMESPACE, "--patch", patch)
