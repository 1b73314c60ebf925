"""The watch against an API server on loopback, since a real one cannot be made to expire a version on request."""

import json
import subprocess
import sys

import pytest
import yaml

from terrace.cluster import client
from terrace.cluster.labels import TENANT_LABEL
from terrace.cluster.resources import watch
from tests.support.hosts import Loopback, Quiet
from tests.support.local import ROOT

EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}


def event(kind, name, version, **changed):
    metadata = {"namespace": "home", "name": name, "uid": name, "resourceVersion": version, "generation": 1, **changed}
    return {"type": kind, "object": {"metadata": metadata}}


@pytest.fixture
def watched(settings, tmp_path, monkeypatch):
    """Plays one watch for each list of events, and gives the names that became tasks."""
    pending, sent = [], []

    class Handler(Quiet):
        def do_GET(self):
            events = [EXPIRED] if "resourceVersion" in self.path else pending.pop(0)
            self.answer(200, "".join(f"{json.dumps(item)}\n" for item in events).encode())

    def watched(*streams):
        pending[:], known = streams, {}
        for _ in streams:
            known = watch.watch_once(client.TERRAFORMS, known)
        return sent

    monkeypatch.setattr(watch, "send", lambda task, address: sent.append(address.removeprefix("Terraform/home/")))
    monkeypatch.setattr(watch, "RETRY_SECONDS", 0)
    monkeypatch.setattr(client, "connect", client.connect.__wrapped__)
    with Loopback(("127.0.0.1", 0), Handler) as server:
        config = {
            "clusters": [{"name": "mock", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "current-context": "mock",
        }
        settings.KUBECONFIG = str(tmp_path / "kubeconfig")
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        yield watched


def test_after_an_expired_version_the_watch_finds_what_it_missed(watched):
    first = [event("ADDED", "same", "1"), event("ADDED", "edited", "2"), EXPIRED]
    second = [event("ADDED", "same", "1"), event("ADDED", "edited", "9", generation=2), event("ADDED", "new", "10")]
    assert watched(first, second) == ["same", "edited", "edited", "new"]


def test_every_change_but_one_of_the_status_alone_becomes_a_task(watched):
    changes = {
        "generation": 2,
        "labels": {"a": "b"},
        "annotations": {"a": "b"},
        "finalizers": ["a"],
        "deletionTimestamp": "2026-01-01T00:00:00Z",
    }
    names = [*changes, "deleted"]
    events = [event("ADDED", name, "1") for name in names]
    events += [event("MODIFIED", name, "2") for name in names]
    events += [event("MODIFIED", name, "3", **{name: value}) for name, value in changes.items()]
    assert watched([*events, event("DELETED", "deleted", "4")]) == names * 2


def test_a_restarted_controller_sends_what_is_urgent_at_once_and_old_manifests_a_few_at_a_time(watched, monkeypatch):
    monkeypatch.setattr(watch, "DEFERRED_AT_ONCE", 2)
    held, copy = {"finalizers": ["a"]}, {"labels": {TENANT_LABEL: "a"}}
    events = [event("ADDED", name, "1", **held) for name in "abc"]
    events += [event("ADDED", "copy", "1", **copy), event("ADDED", "new", "1")]
    events += [event("ADDED", "going", "1", deletionTimestamp="2026-01-01T00:00:00Z", **held)]
    sent = watched(events, [*events, event("MODIFIED", "copy", "2", generation=2, **copy)])
    assert sent == ["new", "going", "copy"]

    for expected in ("ab", "c", ""):
        sent.clear()
        watch.send_deferred()
        assert sent == list(expected)


def test_the_controller_loads_no_app():
    code = "import sys, terrace.config.controller as it; it.settings.LOGGING; print(*sys.modules)"
    env = {"PYTHONPATH": str(ROOT / "platform")}
    loaded = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True).stdout
    assert not {"psycopg", "pydantic", "rest_framework", "terrace.workspaces"} & set(loaded.split())
