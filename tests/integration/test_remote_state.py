"""What a run may read with `terraform_remote_state`, and what follows from the link."""

import json

import pytest

from terrace.core.errors import Conflict, NotFound
from terrace.runs.jobs.remote_state import OutputsRequest, read_remote_state
from terrace.runs.models import Runner
from terrace.workspaces.graph import Graph
from tests.support.modules import GREETING, state_file


def read(runner, name, tenant="acme"):
    return read_remote_state(Runner.objects.get(pk=runner.row.pk), OutputsRequest(tenant=tenant, workspace=name))


def links(fleet):
    return dict(Graph(fleet.cast.tenant.id).upstreams)


@pytest.fixture
def reader(fleet):
    fleet.add("net")
    fleet.apply("net", id="n1", key={"value": {"password": "marker-secret"}, "sensitive": True})
    fleet.add("app")
    return fleet.start("app")


def test_a_run_gets_only_outputs_only_of_its_tenant_and_only_while_it_works(cast, reader):
    cast.outsider("POST", "tenants/other/workspaces/", {"name": "theirs", "spec": {"inline": GREETING}})
    state = json.loads(read(reader, "net")["state"])
    assert (sorted(state["outputs"]), state["resources"]) == (["id", "key"], [])
    for tenant, name in (("other", "theirs"), ("other", "net"), ("acme", "theirs")):
        with pytest.raises(NotFound):
            read(reader, name, tenant)

    assert reader.plan().run.secret_values == ["marker-secret"]
    reader.begin().upload(state_file()).finish()
    with pytest.raises(Conflict):
        read(reader, "net")


def test_a_backend_of_the_producers_own_makes_no_difference(fleet):
    fleet.add("net")
    state = state_file(resources=1, outputs={"id": {"value": "far"}}).decode()
    fleet.start("net").plan(backend="s3").begin().finish(externalState=state)
    fleet.add("app")
    assert json.loads(read(fleet.start("app"), "net")["state"])["outputs"]["id"]["value"] == "far"


def test_a_change_makes_a_waiting_plan_stale_until_the_code_stops_reading(cast, fleet, reader):
    cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"requiredToDestroy": 1}}})
    read(reader, "net")
    reader.plan("delete")
    fleet.queue("net")
    fleet.apply("net", id="n2")
    assert "outputs of net" in cast.approver("POST", f"{reader.path}approve/", reader.approval, expect=409)["detail"]
    assert fleet.statuses("app") == ["superseded", "planning"]

    reader.finish("stopped")
    fleet.edit("app", labels={"an": "edit"})
    assert links(fleet) == {"app": ["net"]}
    fleet.apply("app")
    assert links(fleet) == {}


def test_a_change_between_two_reads_of_one_plan_counts(fleet, reader):
    read(reader, "net")
    fleet.queue("net")
    fleet.apply("net", id="n2")
    read(reader, "net")
    assert reader.plan().run.status == "superseded"


def test_a_plan_only_run_neither_makes_a_link_nor_ends_one(fleet, reader):
    read(reader, "net")
    reader.plan().begin().upload(state_file()).finish()
    fleet.add("other")
    fleet.apply("other", id="o1")
    fleet.queue("app", planOnly=True)
    speculative = fleet.start("app")
    read(speculative, "other")
    speculative.plan()
    assert links(fleet) == {"app": ["net"]}


def test_a_cycle_does_not_loop(fleet, reader):
    read(reader, "net")
    reader.plan().begin().upload(state_file(outputs={"id": {"value": "a1"}})).finish()
    fleet.queue("net")
    producer = fleet.start("net")
    assert all("closes a cycle" in read(producer, name)["warning"] for name in ("app", "net"))
    assert links(fleet) == {"app": ["net"]}


def test_a_reader_that_came_too_early_holds_nothing_and_is_planned_again(fleet):
    fleet.add("net", autoPlan=False)
    fleet.add("app")
    with pytest.raises(Conflict, match="net has no state yet"):
        read(early := fleet.start("app"), "net")
    early.finish("failed")
    fleet.queue("app")
    fleet.start("app").finish("failed")

    fleet.queue("net")
    fleet.apply("net", id="n1")
    assert fleet.statuses("app") == ["failed", "failed", "planning"]


def test_a_name_may_be_spelled_as_it_was_in_hcp(fleet, reader):
    fleet.add("old-net", workspace="Old_Net")
    fleet.apply("old-net", id="o1")
    fleet.add("new-net")
    assert "o1" in read(reader, "Old_Net", "Acme")["state"]
    with pytest.raises(NotFound):
        read(reader, "new_net")
