"""`restartConsumers`, with crashes and refusals. tests/cluster/test_restarts.py has real workloads."""

from datetime import timedelta

import pytest
from django.utils import timezone

from terrace.audit.models import Event
from terrace.cluster import client
from terrace.cluster.delivery import restarts, workloads
from terrace.cluster.delivery.changes import ChangeRecorder
from terrace.cluster.delivery.outputs import deliver
from terrace.cluster.namespaces.access import unbind_unused
from terrace.outputs.actions import record_outputs
from terrace.outputs.consumers import consumers_of
from terrace.outputs.models import ConsumedObject
from terrace.workspaces.models import Workspace
from tests.support.api_server import ApiServer

APP = "tenants/acme/workspaces/app/"
FROM_SECRET = {"containers": [{"envFrom": [{"secretRef": {"name": "app-outputs"}}]}]}
PUBLIC = {"kind": "ConfigMap", "name": "public"}


class Crash(BaseException):
    pass


class Shop(ApiServer):
    """The namespace that a workspace delivers to."""

    def __init__(self, cast):
        super().__init__()
        self.cast = cast

    def workload(self, name, pod=FROM_SECRET, plural="deployments", namespace="shop", **spec):
        return self.put(plural, name, namespace, spec={"template": {"spec": pod}, **spec})

    def output(self, value):
        record_outputs(Workspace.objects.get(), {"password": {"value": value}}, destroyed=False, secrets=[])
        return self.deliver()

    def edit(self, **spec):
        self.cast.editor("PATCH", APP, {"spec": spec})
        return self.deliver()

    def deliver(self):
        """Returns the workloads that were patched since the last delivery."""
        ConsumedObject.objects.update(listed_at=None)
        deliver(Workspace.objects.get())
        patched, self.requests[:] = sorted(name for method, _, name in self.requests if method == "PATCH"), []
        return patched

    def condition(self, kind="ConsumersRestarted"):
        conditions = self.cast.viewer("GET", APP)["status"]["conditions"]
        return next((item for item in conditions if item["type"] == kind), None)

    def page(self):
        return self.cast.viewer.browser().get(f"/{APP}outputs/").text

    def is_due(self):
        return bool(restarts.restarts_out_of_line(self.cast.tenant.id))


@pytest.fixture
def shop(cast, settings, tmp_path):
    shop = Shop(cast)
    with shop.running(tmp_path) as settings.KUBECONFIG:
        settings.IN_CLUSTER_MODE = settings.RESTART_CONSUMERS = True
        cast.workspace(autoPlan=False, allOutputs=True, outputNamespace="shop", restartConsumers=True)
        shop.output("first")
        shop.workload("orders")
        yield shop


def test_only_a_change_of_the_data_restarts_and_only_once(shop):
    assert shop.deliver() == []
    assert (shop.output("second"), shop.deliver(), shop.is_due()) == (["orders"], [], False)
    assert shop.output("first") == ["orders"]

    # Turning it off and on, a further target with its labels, and repairs.
    assert (shop.edit(restartConsumers=False), shop.output("third"), shop.condition()) == ([], [], None)
    assert shop.edit(restartConsumers=True) == []
    assert shop.edit(outputTargets=[{**PUBLIC, "labels": {"team": "a"}}]) == []
    shop.objects["shop", "secrets", "app-outputs"]["data"] = {"password": "ZWRpdGVk"}
    assert shop.deliver() == []
    del shop.objects["shop", "secrets", "app-outputs"]
    assert shop.deliver() == []

    # A tool that removes the annotation starts no fight, and a new workload has the new values already.
    del shop.objects["shop", "deployments", "orders"]["spec"]["template"]["metadata"]
    shop.workload("later")
    assert shop.deliver() == []

    # The edit that turns it on can itself change the data.
    shop.edit(restartConsumers=False)
    assert shop.edit(restartConsumers=True, outputFormat="json") == ["later", "orders"]
    assert Event.objects.filter(action="outputs.restart").count() == 3


def test_pods_that_outlived_a_destroy_get_the_new_secret(shop):
    record_outputs(Workspace.objects.get(), {}, destroyed=True, secrets=[])
    assert (shop.deliver(), shop.condition()["reason"]) == ([], "NotDelivered")

    assert shop.output("second") == ["orders"]


def test_taking_over_a_secret_is_a_change_of_its_data(shop, cast):
    del shop.objects["shop", "secrets", "app-outputs"]
    shop.put("secrets", "app-outputs", "shop", data={"password": "dGhlaXJz"})
    assert (shop.deliver(), shop.condition()["reason"]) == ([], "NotDelivered")

    cast.root.browser().post(f"/{APP}outputs/take-over/")

    assert shop.deliver() == ["orders"]


def test_every_way_to_use_an_object_counts(shop):
    secret, key = {"name": "app-outputs"}, {"name": "app-outputs", "key": "password"}
    pods = {
        "env": {"containers": [{"env": [{"name": "A", "value": "x"}, {"valueFrom": {"secretKeyRef": key}}]}]},
        "init": {"initContainers": FROM_SECRET["containers"]},
        "volume": {"volumes": [{"name": "v", "secret": {"secretName": "app-outputs"}}]},
        "projected": {"volumes": [{"projected": {"sources": [{"downwardAPI": {}}, {"secret": secret}]}}]},
        "csi": {"volumes": [{"csi": {"nodePublishSecretRef": secret}}]},
        "map-env": {"containers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "public"}}}]}]},
        "map-volume": {"volumes": [{"configMap": {"name": "public"}}]},
        "map-projected": {"volumes": [{"projected": {"sources": [{"configMap": {"name": "public"}}]}}]},
        "both": FROM_SECRET | {"initContainers": [{"envFrom": [{"configMapRef": {"name": "public"}}]}]},
    }
    shop.edit(outputTargets=[{**PUBLIC, "restartConsumers": True}, {"name": "unasked"}])
    for index, (name, pod) in enumerate(pods.items()):
        shop.workload(name, pod, ("deployments", "statefulsets", "daemonsets")[index % 3])
    shop.workload("other-kind", {"volumes": [{"name": "app-outputs", "configMap": secret}]})
    shop.workload("unasked", {"volumes": [{"secret": {"secretName": "unasked"}}]})
    shop.workload("elsewhere", namespace="terrace-acme")
    shop.workload("leaving")["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"

    assert shop.output("second") == sorted([*pods, "orders"])

    (listed,) = consumers_of([Workspace.objects.get().id]).values()
    assert {str(item): item.uses for item in listed["ConfigMap", "shop", "public"].workloads} == {
        "Deployment map-volume": ["volume"],
        "StatefulSet map-projected": ["volume"],
        "DaemonSet map-env": ["env"],
        "DaemonSet both": ["envFrom"],
    }


def crash_after(monkeypatch, owner, name):
    original = getattr(owner, name)

    def crashing(*arguments):
        original(*arguments)
        monkeypatch.setattr(owner, name, original)
        raise Crash

    monkeypatch.setattr(owner, name, crashing)


@pytest.mark.parametrize(
    ("owner", "step", "after_taking_back"),
    [
        (ChangeRecorder, "before_write", []),
        (client.Kind, "replace", ["orders", "reports"]),
        (ChangeRecorder, "after_delivery", ["orders", "reports"]),
        (workloads, "restart", ["orders", "orders", "reports"]),
    ],
)
def test_a_crash_neither_loses_nor_repeats_a_restart(shop, monkeypatch, owner, step, after_taking_back):
    def crash_with(value):
        crash_after(monkeypatch, owner, step)
        with pytest.raises(Crash):
            shop.output(value)
        assert shop.is_due()

    shop.workload("reports")

    crash_with("second")
    assert (shop.deliver(), shop.is_due()) == (["orders", "reports"], False)

    # Pods may have started with a value that is taken back before the retry.
    crash_with("third")
    assert (shop.output("second"), shop.is_due()) == (after_taking_back, False)


def test_a_refused_restart_stays_owed_and_holds_up_nothing_else(shop):
    shop.workload("ledger", plural="statefulsets")
    shop.failing["daemonsets"] = 500
    assert (shop.output("second"), shop.is_due()) == ([], True)
    assert "could not be listed: the server is unwell" in shop.page()

    shop.failing = {("PATCH", "deployments"): 400}
    assert (shop.deliver(), shop.is_due()) == (["ledger", "orders"], True)
    assert shop.condition("OutputsDelivered")["status"] == "True"
    assert shop.condition()["message"] == "Deployment shop/orders: It could not be restarted: the server is unwell"

    shop.failing = {}
    del shop.objects["shop", "statefulsets", "ledger"]["spec"]["template"]["metadata"]
    assert (shop.deliver(), shop.is_due(), shop.condition()["status"]) == (["orders"], False, "True")
    assert "StatefulSet shop/ledger: Something removed the annotation" in shop.condition()["message"]


def test_the_tab_and_the_status_name_what_holds_new_pods_back(shop):
    shop.workload("paused", paused=True)
    shop.workload("manual", plural="daemonsets", updateStrategy={"type": "OnDelete"})
    shop.workload("canary", plural="statefulsets", updateStrategy={"rollingUpdate": {"partition": 2}})

    assert shop.output("second") == ["canary", "manual", "orders", "paused"]

    for words in ("orders", "once it is resumed", "until it is deleted", "partition is 2"):
        assert words in shop.page()
        assert words in shop.condition()["message"]


def test_workloads_are_listed_on_demand_only(shop, monkeypatch):
    asked = []
    monkeypatch.setattr("terrace.outputs.consumers.enqueue_on_commit", lambda *task: asked.append(task))
    monkeypatch.setattr("terrace.outputs.consumers.FRESH_FOR", timedelta(hours=1))
    deliver(Workspace.objects.get())
    assert ('hx-trigger="load' in shop.page(), asked, shop.requests) == (False, [], [("GET", "secrets", "app-outputs")])

    ConsumedObject.objects.update(listed_at=timezone.now() - timedelta(hours=2))
    assert ('hx-trigger="load' in shop.page(), len(asked)) == (True, 1)
    deliver(Workspace.objects.get())
    assert "orders" in shop.page()


def test_while_restarts_are_off_that_is_said_and_nothing_piles_up(shop, settings):
    settings.RESTART_CONSUMERS = False
    assert shop.is_due()
    shop.failing["deployments"] = 403

    assert (shop.output("second"), shop.is_due()) == ([], False)
    assert (shop.condition()["status"], shop.condition()["reason"]) == ("False", "TurnedOff")
    assert "has restarts turned off" in shop.page()

    settings.RESTART_CONSUMERS, shop.failing = True, {}
    assert shop.is_due()
    assert (shop.deliver(), shop.condition()["reason"], shop.output("third")) == ([], "Restarted", ["orders"])


@pytest.mark.parametrize("end", ["unasked", "revoked", "off"])
def test_the_role_is_bound_only_while_it_is_needed(shop, cast, settings, end):
    def is_bound():
        tenant = Workspace.objects.get().tenant
        unbind_unused(tenant.id, tenant.spec.run_namespaces, tenant.spec.granted_namespaces)
        return ("shop", "rolebindings", "worker-restarts") in shop.objects

    settings.WORKER_ACCOUNT = "worker"
    shop.deliver()
    assert is_bound()

    if end == "revoked":
        cast.root("PATCH", "tenants/acme/", {"spec": {"outputNamespaces": []}})
    settings.RESTART_CONSUMERS = end != "off"
    shop.cast.editor("PATCH", APP, {"spec": {"restartConsumers": end != "unasked"}})

    assert (shop.output("second"), is_bound()) == ([], False)


def test_each_object_has_a_valid_annotation_of_its_own():
    keys = {workloads.annotation_for(kind, "a" * 250 + end) for kind in ("Secret", "ConfigMap") for end in "bc"}

    assert [len(key.partition("/")[2]) for key in keys] == [63] * 4
