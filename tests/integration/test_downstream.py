"""What a plan that changes outputs tells its reviewer."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from terrace.outputs.models import ConsumedObject, Restarts
from terrace.runs.artifacts import downstream
from terrace.tenants.models import Member, Role, Tenant
from tests.support.modules import GREETING

ID = {"name": "id", "action": "update", "before": '"1"', "after": '"2"'}
SECRET = {"value": "marker-password", "sensitive": True}


def planned(fleet, *outputs, **fields):
    fleet.cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 1}}})
    fleet.queue("net")
    return fleet.start("net").plan(outputs=outputs, **fields)


def link(name, key, **more):
    return [{"key": "taken", "dependencyRef": {"name": name, "key": key, **more}}]


def card(person, runner):
    return re.search(r'(?s)id="downstream".*?</section>', person.browser().get(f"/{runner.path}").text)[0]


def used_by(workspace, address, name):
    workload = {"kind": "Deployment", "name": name, "uid": "1", "uses": ["env"]}
    ConsumedObject.objects.create(
        workspace=workspace,
        tenant_id=workspace.tenant_id,
        **dict(zip(("kind", "namespace", "name"), address, strict=True)),
        restarts=Restarts.SETTLED,
        digests={},
        workloads=[workload],
        listed_at=timezone.now(),
    )


def test_only_those_who_get_a_changed_output_are_named(cast, fleet, monkeypatch, settings):
    settings.RESTART_CONSUMERS = True
    targets = [
        {"namespace": "shop", "name": "ids", "keys": ["ID", "zone"], "restartConsumers": True},
        {"namespace": "shop", "name": "zones", "keys": ["zone"]},
        {"kind": "ConfigMap", "name": "public", "keys": ["password"]},
    ]
    net = fleet.add("net", outputs=[{"key": "ID", "moduleOutputName": "id"}], outputTargets=targets)
    fleet.apply("net", id="1", zone="z", password=SECRET)
    used_by(net, ("Secret", "shop", "ids"), "checkout")
    idle = {"autoPlan": False}
    app = fleet.add("app", variables=link("net", "ID"), allOutputs=True, restartConsumers=True, **idle)
    used_by(app, ("Secret", "terrace-acme", "app-outputs"), "web")
    fleet.add("after", dependsOn=[{"name": "net"}], **idle)
    fleet.add("far:last", variables=link("app", "id", namespace="terrace-acme"), **idle)
    fleet.add("zoned", variables=link("net", "zone"), **idle)
    fleet.add("below-zoned", "zoned", **idle)
    password = {"name": "password", "action": "update", "sensitive": True}
    runner = planned(fleet, ID, password, sensitiveOutputs=["password"])

    found = cast.viewer("GET", f"{runner.path}downstream/")
    assert [(item["namespace"], item["name"], item["keys"], item["workloads"]) for item in found["targets"]] == [
        ("terrace-acme", "net-outputs", ["ID"], None),
        ("shop", "ids", ["ID"], [{"kind": "Deployment", "name": "checkout"}]),
    ]
    assert [(item["name"], item["outputs"], item["via"], len(item["targets"])) for item in found["workspaces"]] == [
        ("after", ["id", "password"], "", 0),
        ("app", ["id"], "", 1),
        ("far:last", [], "app", 0),
    ]
    shown = card(cast.viewer, runner)
    assert all(word in shown for word in ("shop/ids", "checkout", "far:last", "app-outputs", "web"))
    assert "zone" not in shown

    def queries():
        with CaptureQueriesContext(connection) as made:
            cast.viewer("GET", f"{runner.path}downstream/")
        return len(made)

    few = queries()
    for name in ("more", "most"):
        fleet.add(name, "net", allOutputs=True, **idle)
    assert queries() == few
    monkeypatch.setattr(downstream, "MOST_WORKSPACES", 2)
    assert "3 more workspaces are not shown" in card(cast.viewer, runner)

    cast.approver("POST", f"{runner.path}reject/", {"comment": "No"})
    assert 'id="downstream"' not in cast.viewer.browser().get(f"/{runner.path}").text


def test_another_tenants_workspaces_are_named_only_to_its_members(cast, fleet):
    fleet.add("net", shareOutputs=[{"tenants": ["other", "nobody"]}])
    fleet.apply("net", id="1", zone="z", gone="g", hidden="h", opened=SECRET, password=SECRET)
    masked = [{"name": name, "action": "update", "sensitive": True} for name in ("hidden", "opened", "password")]
    gone = {"name": "gone", "action": "delete", "before": '"g"'}
    runner = planned(fleet, ID, gone, *masked, sensitiveOutputs=["hidden", "password"])

    def seen_by(person):
        return person("GET", f"{runner.path}downstream/"), card(person, runner)

    unread = seen_by(cast.admin)
    assert unread[0]["shares"] == [
        {"tenant": tenant, "outputs": ["id", "opened"], "withdrawn": ["gone", "hidden"]}
        for tenant in ("nobody", "other")
    ]
    consumers = {f"takes-{key}": link("net", key, tenant="acme") for key in ("id", "zone", "password")}
    for name, variables in (consumers | {"below": link("takes-id", "id")}).items():
        spec = {"inline": GREETING, "variables": variables, "autoPlan": False}
        cast.outsider("POST", "tenants/other/workspaces/", {"name": name, "spec": spec})
    assert seen_by(cast.admin) == unread
    cast.outsider("GET", f"{runner.path}downstream/", expect=404)

    Member.objects.create(tenant=Tenant.objects.get(name="other"), user=cast.viewer.user, role=Role.VIEWER)
    found, shown = seen_by(cast.viewer)
    assert [(item["tenant"], item["name"]) for item in found["workspaces"]] == [
        ("other", "takes-id"),
        ("other", "below"),
    ]
    assert "/tenants/other/workspaces/takes-id/" in shown
