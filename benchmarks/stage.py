"""A release in the test cluster, and cheap ways to see when something has happened there."""

import base64
import json
import os
import secrets
import socketserver
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from kubernetes import client, config, watch
from urllib3.exceptions import HTTPError

from tests.support.api import UNATTENDED, Tenant
from tests.support.helm import NAMESPACE, Release
from tests.support.kubernetes import CONFINED, Cluster
from tests.support.waiting import eventually

PATIENCE_SECONDS = 900
COMPONENTS = ("web", "worker", "controller", "postgresql", "redis")


class Usage(NamedTuple):
    # The working set, which counts files that were read lately.
    mib: float
    own_mib: float
    cpu_seconds: float


class Stage:
    def __init__(self) -> None:
        self.kubectl = Cluster(os.environ["TERRACE_TEST_KUBECONFIG"], "localhost/terrace-runner:test")
        self.release = Release(self.kubectl, "localhost/terrace-server:test")
        # Pods reach this port of this machine, and the next two.
        self.outside = urlsplit(os.environ["TERRACE_TEST_RUNNER_URL"])
        self.notes: list[str] = []
        self._kubernetes = config.new_client_from_config(self.kubectl.kubeconfig)
        self._arrivals: defaultdict[str, SimpleQueue[float]] = defaultdict(SimpleQueue)

    @classmethod
    @contextmanager
    def opened(cls) -> Iterator[Self]:
        stage = cls()

        class Witness(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                stage._arrivals[self.rfile.readline().decode().strip()].put(time.monotonic())

        class Server(socketserver.ThreadingTCPServer):
            allow_reuse_address, request_queue_size = True, 128

        try:
            stage.release.upgrade(mirror={"providerSources": [f"registry.opentofu.org={stage.address(1)}"]})
            stage.api, stage.home = stage.release.api, stage.kubectl.namespace()
            stage.api.http.timeout = PATIENCE_SECONDS
            with Server(("127.0.0.1", stage.outside.port), Witness) as witness:
                for work in (witness.serve_forever, stage._watch_secrets):
                    threading.Thread(target=work, daemon=True).start()
                yield stage
        finally:
            stage.release.disconnect()

    def address(self, offset: int) -> str:
        return f"http://{self.outside.hostname}:{self.outside.port + offset}"

    @property
    def password(self) -> str:
        return self.release.keys["admin-password"]

    def tenant(self, **spec: object) -> Tenant:
        tenant = self.api.tenant(**{"approval": UNATTENDED, **spec})
        eventually(lambda: self.kubectl.get("serviceaccount", "terrace-runner", tenant.namespace))
        return tenant

    def expect(self) -> str:
        """A word for a bare Job to say, or for an output Secret to hold under `word`."""
        word = secrets.token_hex(8)
        self._arrivals[word] = SimpleQueue()
        return word

    def arrival(self, word: str) -> float:
        for _ in range(PATIENCE_SECONDS // 20):
            with suppress(Empty):
                return self._arrivals[word].get(timeout=20)
            failed = self.api.call("GET", "runs/?status=failed&limit=1")["results"]
            assert not failed, f"A run failed: {failed[0]['statusMessage']}"
        raise TimeoutError(f"Neither a Job nor a Secret has said {word}.")

    def bare_job(self, script: str = "true", **env: str) -> float:
        """Seconds from the API call to its last instruction. It has a runner's image, confinement and requests."""
        word = self.expect()
        report = f"echo {word} >/dev/tcp/{self.outside.hostname}/{self.outside.port}"
        container = {
            "name": "engine",
            "image": self.kubectl.runner_image,
            "command": ["bash", "-ec", f"cd /tmp\n{script}\n{report}"],
            "env": [{"name": name, "value": value} for name, value in env.items()],
            "resources": {"requests": {"cpu": "100m", "memory": "640Mi"}},
            "securityContext": CONFINED,
            "volumeMounts": [{"name": "work", "mountPath": "/tmp"}],
        }
        pod = {"restartPolicy": "Never", "containers": [container], "volumes": [{"name": "work", "emptyDir": {}}]}
        job = {"metadata": {"name": f"bare-{word}"}, "spec": {"backoffLimit": 0, "template": {"spec": pod}}}
        started = time.monotonic()
        client.BatchV1Api(self._kubernetes).create_namespaced_job(self.home, job, _preload_content=False).read()
        return self.arrival(word) - started

    def sql(self, statements: str) -> str:
        return self.release.postgres("psql", "-qAt", "-v", "ON_ERROR_STOP=1", stdin=statements.encode()).decode()

    @contextmanager
    def without_workers(self) -> Iterator[None]:
        """So that nothing acts on rows that stand for runs."""

        def scale(replicas: int) -> None:
            names = ["deploy/terrace-worker", "deploy/terrace-controller"]
            self.kubectl("scale", "-n", NAMESPACE, f"--replicas={replicas}", *names)

        scale(0)
        eventually(lambda: not self.release.pods("worker", "controller"))
        try:
            yield
        finally:
            scale(1)
            self.release.connect()

    def usage(self) -> dict[str, Usage]:
        """By container, as the kubelet sees it."""
        node = self.kubectl.find("nodes", NAMESPACE)[0]["metadata"]["name"]
        pods = json.loads(self.kubectl("get", "--raw", f"/api/v1/nodes/{node}/proxy/stats/summary"))["pods"]
        return {
            item["name"]: Usage(
                item["memory"]["workingSetBytes"] / 2**20,
                item["memory"]["rssBytes"] / 2**20,
                item["cpu"]["usageCoreNanoSeconds"] / 1e9,
            )
            for pod in pods
            if pod["podRef"]["namespace"] == NAMESPACE
            for item in pod["containers"]
            if item["name"] in COMPONENTS
        }

    def note_usage(self, title: str, samples: list[dict[str, Usage]], seconds: float) -> None:
        parts = [
            f"{name} {max(sample[name].mib for sample in samples):.0f} MiB "
            f"({max(sample[name].own_mib for sample in samples):.0f} without cached files) and "
            f"{(samples[-1][name].cpu_seconds - samples[0][name].cpu_seconds) / seconds * 1000:.0f}m"
            for name in COMPONENTS
        ]
        self.notes.append(f"{title}, peak memory and mean CPU: {'; '.join(parts)}")

    def _watch_secrets(self) -> None:
        listing = client.CoreV1Api(self._kubernetes).list_secret_for_all_namespaces
        # It ends with the cluster.
        with suppress(HTTPError):
            for event in watch.Watch().stream(listing, label_selector="app.kubernetes.io/managed-by=terrace"):
                word = base64.b64decode((event["raw_object"].get("data") or {}).get("word", "")).decode()
                if word in self._arrivals:
                    self._arrivals[word].put(time.monotonic())
