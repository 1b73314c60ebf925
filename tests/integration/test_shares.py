"""Outputs between tenants. `acme` produces, and `other` consumes."""

import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from terrace.cluster.client import TERRAFORMS
from terrace.cluster.resources import intake
from terrace.cluster.resources.addresses import Address
from terrace.core.errors import Conflict, NotFound
from terrace.core.queue import Task
from terrace.runs.jobs.remote_state import OutputsRequest, read_remote_state
from terrace.runs.models import Run, Runner
from terrace.runs.scheduling import dispatcher
from terrace.tenants.models import Tenant
from terrace.workspaces import graph
from terrace.workspaces.models import Share
from tests.integration.conftest import ScriptedRunner
from tests.support.api import UNATTENDED
from tests.support.forms import form_in
from tests.support.modules import GREETING, state_file

NET = "tenants/acme/workspaces/net/"
WITH_OTHER = [{"tenants": ["other"]}]
SECRET = {"value": "marker-password", "sensitive": True}


def taking(name="net", key="id", tenant="acme", **more):
    return [{"key": "taken", "dependencyRef": {"tenant": tenant, "name": name, "key": key, **more}}]


class Consumer:
    """The tenant `other`, through the eyes of its admin."""

    def __init__(self, cast):
        self.cast, self.serial, self.tenant = cast, 0, Tenant.objects.get(name="other")
        self.set_rule(UNATTENDED)

    def set_rule(self, approval):
        self.cast.root("PATCH", "tenants/other/", {"spec": {"approval": approval}})

    def __call__(self, method, path, body=None, expect=None):
        return self.cast.outsider(method, f"tenants/other/workspaces/{path}", body, expect)

    def add(self, name="app", expect=None, **spec):
        return self("POST", "", {"name": name, "spec": {"inline": GREETING, **spec}}, expect)

    def runs(self, name="app"):
        dispatcher.dispatch(self.tenant.id)
        return list(Run.objects.filter(workspace__tenant=self.tenant, workspace__name=name).order_by("number"))

    def statuses(self, name="app"):
        return [run.status for run in self.runs(name)]

    def start(self, name="app"):
        assert self.statuses(name)[-1] == "planning", self.runs(name)[-1].status_message
        return ScriptedRunner(self.tenant.workspaces.get(name=name))

    def apply(self, runner, **outputs):
        self.serial += 1
        state = state_file(self.serial, resources=1, outputs={key: {"value": value} for key, value in outputs.items()})
        runner.plan().begin().upload(state).finish()


@pytest.fixture
def other(cast):
    return Consumer(cast)


@pytest.fixture
def net(fleet):
    fleet.add("net", shareOutputs=WITH_OTHER)
    fleet.apply("net", id="n1", zone="z1", password=SECRET)


def share(cast, *entries):
    cast.admin("PATCH", NET, {"spec": {"shareOutputs": list(entries)}})


def reapply(fleet, **outputs):
    fleet.queue("net")
    fleet.apply("net", **outputs)


def taken(runner):
    return next((item["value"], item["sensitive"]) for item in runner.work["variables"] if item["key"] == "taken")


def read(runner, name="net", tenant="acme"):
    return read_remote_state(Runner.objects.get(pk=runner.row.pk), OutputsRequest(tenant=tenant, workspace=name))


def names_read(runner):
    return sorted(json.loads(read(runner)["state"])["outputs"])


def test_a_consumer_waits_for_the_share_and_follows_only_what_it_takes(cast, fleet, other):
    other.add(variables=taking())
    fleet.add("net")
    fleet.apply("net", zone="z1")
    share(cast, *WITH_OTHER)
    assert other.statuses() == ["waiting_for_dependency"]

    reapply(fleet, id="n1", zone="z1")
    # The producer's own runs hold nobody up.
    fleet.edit("net", inline=f"{GREETING}\n")
    runner = other.start()
    assert taken(runner) == ("n1", False)
    other.apply(runner)

    fleet.apply("net", id="n1", zone="z2")
    assert other.statuses() == ["applied"]
    reapply(fleet, id="n2", zone="z2")
    assert taken(other.start()) == ("n2", False)
    assert other.runs()[-1].message == "The outputs of acme/net changed."


def test_a_namespace_is_the_producers(cast, fleet, net, other):
    fleet.add("far:net", shareOutputs=WITH_OTHER)
    fleet.apply("far:net", id="f1")
    for name, namespace, value in (("home", "terrace-acme", "n1"), ("away", "far", "f1")):
        other.add(name, variables=taking(namespace=namespace))
        assert taken(other.start(name)) == (value, False)
    fleet.add("own", variables=taking())
    assert taken(fleet.start("own")) == ("n1", False)


def test_only_an_admin_changes_a_share(cast, net):
    for shares in (None, [], [{"tenants": ["other", "third"]}], [{"tenants": ["other"], "keys": ["password"]}]):
        cast.approver("PATCH", NET, {"spec": {"shareOutputs": shares}}, expect=403)
    cast.editor("PUT", NET, {"spec": {"inline": GREETING}}, expect=403)
    cast.editor("PUT", NET, {"spec": {"inline": GREETING, "retryLimit": 1, "shareOutputs": WITH_OTHER}})
    for wrong in ({"tenants": ["acme"]}, {"tenants": []}, {"tenants": ["*"]}, {"tenants": ["other"], "keys": []}):
        cast.admin("PATCH", NET, {"spec": {"shareOutputs": [wrong]}}, expect=400)

    cast.editor("DELETE", NET)
    again = {"name": "net", "spec": {"inline": GREETING}}
    cast.editor(
        "POST", "tenants/acme/workspaces/", again | {"spec": again["spec"] | {"shareOutputs": WITH_OTHER}}, expect=403
    )
    cast.editor("POST", "tenants/acme/workspaces/", again)
    assert not Share.objects.exists()

    # Whoever may write manifests counts as an admin.
    manifest = {"metadata": {"uid": "u1", "generation": 1}, "spec": {"inline": GREETING, "shareOutputs": WITH_OTHER}}
    intake.accept(Address(TERRAFORMS, "terrace-acme", "listed"), manifest)
    assert Share.objects.get().address == "acme/listed"


def test_a_sensitive_output_is_shared_only_by_its_own_name(cast, fleet, net, other):
    fleet.edit("net", outputs=[{"key": "id", "moduleOutputName": "password"}])
    other.add("plain", variables=taking())
    other.add("secret", variables=taking(key="password"))
    plain = other.start("plain")
    assert (taken(plain), names_read(plain)) == (("n1", False), ["id", "zone"])
    assert other.statuses("secret") == ["waiting_for_dependency"]

    share(cast, {"tenants": ["other"], "keys": ["id"]}, {"tenants": ["third"], "keys": ["password"]})
    assert (names_read(plain), other.statuses("secret")) == (["id"], ["waiting_for_dependency"])
    share(cast, {"tenants": ["other"], "keys": ["id", "password"]})
    assert taken(other.start("secret")) == ("marker-password", True)
    assert read(other.start("plain"))["secrets"] == ["marker-password"]


WITHDRAWALS = {
    "unshared": lambda fleet: share(fleet.cast),
    "narrowed": lambda fleet: share(fleet.cast, {"tenants": ["other"], "keys": ["zone"]}),
    "turned sensitive": lambda fleet: reapply(fleet, id={"value": "n1", "sensitive": True}, zone="z1"),
    "deleted": lambda fleet: fleet.cast.editor("DELETE", NET),
    "destroyed": lambda fleet: (fleet.queue("net", destroy=True), fleet.apply("net", resources=0)),
    "tenant deleted": lambda fleet: (reapply(fleet, resources=0, id="n1"), fleet.cast.root("DELETE", "tenants/acme/")),
}


@pytest.mark.parametrize("how", WITHDRAWALS)
def test_a_withdrawal_voids_a_waiting_plan_and_fails_the_next(cast, fleet, net, other, how):
    other.add(variables=taking())
    other.apply(other.start())
    other.set_rule({"required": 1})
    other("POST", "app/runs/", {})
    waiting = other.start().plan()

    WITHDRAWALS[how](fleet)
    # No task has arrived, so the approval itself must notice, and the resync must find the tenant.
    assert other.tenant.id in dispatcher.tenants_with_work()
    refusal = cast.outsider("POST", f"{waiting.path}approve/", waiting.approval, expect=409)
    assert "The outputs of acme/net changed." in refusal["detail"]
    assert other.statuses() == ["applied", "superseded", "failed"]
    assert other.runs()[-1].status_message == (
        "The variable taken needs the output id of acme/net, which does not exist or is not shared with this tenant."
    )
    assert other.tenant.id not in dispatcher.tenants_with_work()


def test_an_approved_plan_is_not_applied_after_a_withdrawal_but_a_destroy_still_works(cast, net, other):
    other.add(variables=taking())
    other.apply(other.start())
    other("POST", "app/runs/", {})
    approved = other.start().plan()
    share(cast)
    with pytest.raises(Conflict):
        approved.begin()
    assert other.statuses() == ["applied", "superseded", "failed"]

    share(cast, *WITH_OTHER)
    other.apply(other.start())
    share(cast)
    other("POST", "app/runs/", {"destroy": True})
    assert taken(other.start()) == ("n1", False)


def test_remote_state_follows_the_share_and_a_lost_output_needs_a_person(cast, fleet, other):
    fleet.add("net")
    fleet.apply("net", id="n1", zone="z1")
    other.add()
    with pytest.raises(NotFound):
        read(runner := other.start())
    runner.finish("failed")

    share(cast, *WITH_OTHER)
    runner = other.start()
    assert names_read(runner) == ["id", "zone"]
    other.apply(runner)

    share(cast, {"tenants": ["other"], "keys": ["id"]})
    for _ in range(2):
        runner = other.start()
        assert "no longer shares zone" in read(runner)["warning"]
        assert runner.plan("delete").run.status == "needs_approval"
        assert "acme/net no longer shares zone" in runner.run.status_message
        other("POST", "app/runs/", {})
    read(runner := other.start())
    cast.outsider("POST", f"{runner.path}approve/", runner.plan().approval)
    assert runner.begin().upload(state_file(2, resources=1)).finish().run.status == "applied"

    reapply(fleet, id="n2", zone="z1")
    runner = other.start()
    assert read(runner)["warning"] == ""
    assert runner.plan().run.status == "applying"
    share(cast)
    with pytest.raises(NotFound, match="is not shared with this tenant"):
        read(other.start())


def test_what_is_not_shared_looks_like_what_does_not_exist(cast, fleet, other):
    fleet.add("kept")
    fleet.apply("kept", id="k1")
    fleet.add("elsewhere", shareOutputs=[{"tenants": ["third"]}])
    fleet.apply("elsewhere", id="e1")
    fleet.add("unapplied", shareOutputs=WITH_OTHER)
    cases = [("acme", "nowhere"), ("nobody", "nowhere"), ("acme", "kept"), ("acme", "elsewhere"), ("acme", "unapplied")]
    browser, seen = cast.outsider.browser(), []
    other.add("reader")
    reader = other.start("reader")
    for number, (tenant, name) in enumerate(cases):
        app = f"app{number}"
        shown = [
            other.add(app, variables=taking(name, tenant=tenant)),
            other("POST", f"{app}/runs/", {"planOnly": True}),
        ]
        shown += [cast.outsider("GET", f"runs/{run.id}/") for run in other.runs(app)]
        shown += [other("GET", f"{app}/"), [run.status_message for run in other.runs(app)]]
        page = browser.get(f"/tenants/other/workspaces/{app}/").content.decode()
        shown.append(re.search(r'(?s)id="dependencies".*?</section>', page)[0])
        with pytest.raises(NotFound) as refusal:
            read(reader, name, tenant)
        text = json.dumps([*shown, refusal.value.detail]).replace(app, "APP")
        seen.append(re.sub(rf"\b({tenant}|{name})\b|[-0-9a-f]{{36}}|\d{{4}}-[-\d:.TZ+]+", "_", text))
    assert seen == [seen[0]] * len(cases)
    assert "does not exist or is not shared" in seen[0]


def test_a_cycle_across_tenants_is_refused_whichever_edit_closes_it(cast, fleet, net, other):
    other.add("hidden", variables=taking())
    other.add("dns", dependsOn=[{"name": "hidden"}])
    back = {"variables": taking("dns", tenant="other")}
    # Without a share there is no cycle, and a refusal would tell that dns exists.
    fleet.edit("net", **back)
    sharing = {"spec": {"shareOutputs": [{"tenants": ["acme"]}]}}
    assert "closes a cycle across tenants" in other("PATCH", "dns/", sharing, expect=400)["detail"]

    fleet.edit("net", variables=[])
    other("PATCH", "dns/", sharing)
    fleet.add("edge", **back)
    for spec in (back, {"dependsOn": [{"name": "edge"}]}):
        refusal = json.dumps(cast.editor("PATCH", NET, {"spec": spec}, expect=400))
        assert "closes a cycle across tenants" in refusal
        assert "hidden" not in refusal

    runner = fleet.start("net")
    with pytest.raises(Conflict, match="closes a cycle across tenants"):
        read(runner, "dns", "other")
    with pytest.raises(Conflict, match="no state yet"):
        read(runner, "edge")
    assert not runner.run.workspace.dependencies.exists()


def test_a_cycle_that_two_edits_close_at_once_does_not_loop(cast, fleet, net, other, monkeypatch):
    other.add(variables=taking(), shareOutputs=[{"tenants": ["acme"]}])
    other.apply(other.start(), id="a1")
    with monkeypatch.context() as unseen:
        unseen.setattr(graph, "leading_back", lambda *_: "")
        fleet.edit("net", variables=taking("app", tenant="other"))
    assert fleet.statuses("net") == ["applied", "failed"]
    assert "closes a cycle across tenants" in fleet.runs("net")[-1].status_message
    fleet.edit("net", retryLimit=1)


def test_neither_side_locks_or_writes_the_other(cast, fleet, net, other, monkeypatch):
    other.add(variables=taking())
    other.apply(other.start())
    woken = []
    monkeypatch.setattr("terrace.outputs.sharing.enqueue_on_commit", lambda *task: woken.append(task))

    def assert_untouched(tenant, action):
        with CaptureQueriesContext(connection) as queries:
            action()
        ids = [row.hex for row in (tenant.id, *tenant.workspaces.values_list("id", flat=True))]
        locking = [
            sql for query in queries if re.search("UPDATE|^INSERT|^DELETE", sql := query["sql"].replace("-", ""))
        ]
        assert locking
        assert [sql for sql in locking if any(id in sql for id in ids)] == []

    assert_untouched(other.tenant, lambda: reapply(fleet, id="n1", zone="z1", password=SECRET | {"value": "marker-2"}))
    assert woken == []
    assert_untouched(other.tenant, lambda: reapply(fleet, id="n2"))
    assert woken == [(Task.DISPATCH_RUNS, other.tenant.id)]
    assert_untouched(cast.tenant, lambda: read(other.start()))


def test_the_pages_let_only_an_admin_share_and_offer_only_what_is_shared(cast, fleet, net, other):
    page = f"/{NET}settings/?section=sharing"
    admin, editor, consumer = (person.browser() for person in (cast.admin, cast.editor, cast.outsider))
    typed = form_in(admin.get(page).text) | {"shareOutputs[0].keys": "id\npassword\nmistyped"}
    assert "You need the admin role" in editor.get(page).text
    assert editor.post(page, typed).status_code == 403
    assert admin.post(page, typed).status_code == 302
    card = re.search(r'(?s)id="shares".*?</table>', editor.get(f"/{NET}outputs/").text)[0]
    assert re.findall("<code>(.*?)</code>", card) == ["id", "password", "mistyped"]
    assert "It shares outputs with the tenant" in editor.get(f"/{NET}settings/?section=deletion").text

    fleet.add("unapplied", shareOutputs=WITH_OTHER)
    fleet.add("elsewhere", shareOutputs=[{"tenants": ["third"]}])
    fleet.apply("elsewhere", far="f1")
    other.add(variables=taking())
    home = "/tenants/other/workspaces/app/"

    def offers(path):
        lists = re.findall(r'<datalist id="offers-([-\w]+)">(.*?)</datalist>', consumer.get(home + path).text)
        return {offer: re.findall('value="(.*?)"', options) for offer, options in lists}

    assert offers("edit/")["shared-outputs"] == ["acme/net/id", "acme/net/password"]
    in_parts = {"sharing-tenants": ["acme"], "producers": ["net"], "shared-keys": ["id", "password"]}
    assert offers("variables/edit/") == in_parts
    assert "Shared with you" in consumer.get(home).text

    typed = form_in(consumer.get(f"{home}edit/").text)
    assert "acme/net/id" in typed["variables[0].value"]
    consumer.post(f"{home}edit/", typed | {"variables[0].value": "acme/far:net/password"})
    assert other("GET", "app/")["spec"]["variables"] == taking(key="password", namespace="far")
    assert "Not shared with you" in consumer.get(home).text


def test_neither_sides_members_learn_more_of_the_other(cast, fleet, net, other):
    browser = cast.admin.browser()

    def seen():
        pages = [browser.get(f"/{NET}{tab}").text for tab in ("", "outputs/", "settings/?section=deletion")]
        mains = [re.sub(r'value="[^"]*"|(?s:<time.*?</time>)', "", page.partition("<main")[2]) for page in pages]
        return mains, cast.admin("GET", NET), cast.admin("GET", "tenants/acme/audit/")

    before = seen()
    other.add(variables=taking())
    read(runner := other.start())
    other.apply(runner)
    assert seen() == before
    assert all(before[0])

    consumer, producer = cast.outsider.browser(), cast.tenant.workspaces.get()
    records = [f"{runner.path}{part}" for part in ("", "evidence/")] + ["tenants/other/audit/"]
    shown = "".join(consumer.get(f"/{path}").text for path in records)
    shown += json.dumps([cast.outsider("GET", path) for path in (*records, f"{runner.path}variables/")])
    assert "acme" in shown
    private = ["terrace-acme", "marker-password", "/tenants/acme/", str(producer.id), str(producer.runs.get().id)]
    assert [text for text in private if text in shown] == []

    # Nor can the consumer's resources hold up a destroy.
    fleet.edit("net", deletionPolicy="destroy")
    cast.editor("DELETE", NET, expect=202)
    assert fleet.statuses("net")[-1] == "planning"
