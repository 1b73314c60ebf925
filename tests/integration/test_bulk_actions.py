from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from terrace.audit.models import Event
from terrace.fleet.bulk import actions, work
from terrace.fleet.models import BulkAction
from terrace.runs.models import Run
from terrace.workspaces.models import Workspace
from tests.support.modules import GREETING
from tests.support.registry import NETWORK

VPC = "acme/vpc/aws"
UPGRADE = {"action": "setModule", "module": VPC, "version": "2.0.0"}
LABEL = {"action": "setLabel", "key": "team", "value": "a"}


def calling(version, source=VPC):
    return {"inline": None, "module": {"source": source, "version": version}}


class Bulk:
    """Previews a change to all that the person can see, and plays the worker."""

    def __init__(self, person, change, **selection):
        self.person = person
        self.id = person("POST", "bulk-actions/", {"change": change, **(selection or {"filter": {}})})["id"]
        self.path = f"bulk-actions/{self.id}/"
        self.work()

    def work(self):
        while BulkAction.objects.get(pk=self.id).is_busy:
            work.advance(self.id)
        return self

    def start(self):
        self.person("POST", f"{self.path}start/")
        return self

    def run(self):
        return self.start().work()

    @property
    def rows(self):
        return {row["workspace"]: row for row in self.person("GET", f"{self.path}workspaces/")["results"]}

    @property
    def results(self):
        return {name: row["reason"] or row["result"] for name, row in self.rows.items()}


def spec_of(name):
    return Workspace.objects.get(name=name).document


def test_the_preview_says_what_will_happen_and_then_that_happens_once(cast, runner_for):
    cast.workspace("old", **calling("1.0.0"))
    cast.workspace("inline", inline=f'module "a" {{\n  source = "{VPC}"\n  version = "1.1.0"\n}}', autoPlan=False)
    cast.workspace("current", **calling("2.0.0"))
    cast.workspace("owned", **calling("1.0.0")).save_fields(manifest_uid="uid")
    cast.workspace("git", inline=None, git={"url": "https://git.test/a.git"})
    cast.workspace("unrelated")
    cast.root("POST", "tenants/other/members/", {"username": "approver", "role": "viewer"})
    cast.outsider("POST", "tenants/other/workspaces/", {"name": "viewed", "spec": calling("1.0.0")})
    before = list(Workspace.objects.order_by("pk").values()), Run.objects.count(), Event.objects.count()

    bulk = Bulk(cast.approver, UPGRADE)

    assert before == (list(Workspace.objects.order_by("pk").values()), Run.objects.count(), Event.objects.count())
    skipped = {
        "current": "Nothing to change: it has this version already.",
        "owned": "A manifest owns this workspace. Change it there, or with kubectl.",
        "git": "This is not its source. If it uses the module, the version is pinned in the repository.",
        "unrelated": "Its code does not call this module. If another module does, the version is pinned there.",
        "viewed": "You need the editor role in other to do this.",
    }
    assert bulk.results == skipped | {"old": "pending", "inline": "pending"}
    assert [(bulk.rows[name]["changes"], bulk.rows[name]["effects"]) for name in ("old", "inline")] == [
        (
            [{"field": "module.version", "before": "1.0.0", "after": "2.0.0"}],
            ["Queues a run, which waits for approval."],
        ),
        ([{"field": 'module "a"', "before": "1.1.0", "after": "2.0.0"}], []),
    ]

    bulk.start().run().run()

    assert bulk.results == skipped | {"old": "done", "inline": "done"}
    assert spec_of("old")["module"]["version"] == "2.0.0"
    assert '"2.0.0"' in spec_of("inline")["inline"]
    assert list(
        Event.objects.filter(actor="approver", tenant="acme").order_by("id").values_list("action", "target")
    ) == [
        ("bulk.start", "acme"),
        ("workspace.update", "inline"),
        ("workspace.update", "old"),
        ("run.superseded", "old"),
        ("run.queue", "old"),
    ]
    sentences = [event["sentence"] for event in cast.viewer("GET", "tenants/acme/audit/?action=bulk")["results"]]
    assert sentences == [f"approver began to set {VPC} to 2.0.0 in 2 workspaces."]
    assert not Event.objects.filter(actor="approver", tenant="other").exists()
    cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"allowSelf": False}, "maxConcurrentRuns": 50}})
    runner = runner_for(Workspace.objects.get(name="old")).plan()
    assert str(runner.run_id) == bulk.rows["old"]["runId"]
    assert cast.approver.send("POST", f"{runner.path}approve/", runner.approval).status_code in (403, 409)
    cast.admin("POST", f"{runner.path}approve/", runner.approval)


def test_what_changed_after_the_preview_is_left_alone(cast, runner_for):
    cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 2}, "maxConcurrentRuns": 50}})
    names = ("approved", "deleted", "edited", "known", "unattended")
    runners = {name: runner_for(cast.workspace(name, **calling("1.0.0"))).plan() for name in names}
    cast.approver("POST", f"{runners['known'].path}approve/", runners["known"].approval)
    bulk = Bulk(cast.editor, UPGRADE)
    discards = "Discards approver's approval of the waiting plan."
    assert bulk.rows["known"]["effects"][1:] == [discards]

    cast.approver("POST", f"{runners['approved'].path}approve/", runners["approved"].approval)
    cast.admin("DELETE", "tenants/acme/workspaces/deleted/")
    cast.admin("PATCH", "tenants/acme/workspaces/edited/", {"spec": {"module": {"version": "3.0.0"}}})
    cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"rules": [{"workspaces": "un*", "required": 0}]}}})
    cast.workspace("later", **calling("1.0.0"))

    results = bulk.run().results
    assert "The preview did not say: Queues a run, which applies without approval" in results.pop("unattended")
    assert results == {
        "approved": f"{work.CHANGED} The preview did not say: {discards}",
        "deleted": "The workspace was deleted.",
        "edited": work.CHANGED,
        "known": "done",
    }
    versions = [spec_of(name)["module"]["version"] for name in (*names, "later")]
    assert versions == ["1.0.0", "1.0.0", "3.0.0", "2.0.0", "1.0.0", "1.0.0"]
    assert runners["approved"].run.status == "needs_approval"


@pytest.fixture
def begun(cast, monkeypatch):
    """Has queued a plan in the first of three workspaces."""
    monkeypatch.setattr(work, "BATCH", 1)
    for name in "abc":
        cast.workspace(name, autoPlan=False)
    bulk = Bulk(cast.editor, {"action": "plan"}).start()
    work.advance(bulk.id)
    assert bulk.results == {"a": "done", "b": "pending", "c": "pending"}
    return bulk


def planned():
    return sorted(Run.objects.filter(kind="plan").values_list("workspace__name", flat=True))


@pytest.mark.parametrize("loss", [{"active": False}, {"role": "viewer"}, {}])
def test_rights_count_as_they_are_at_each_workspaces_turn(cast, begun, loss):
    path = "users/editor/" if "active" in loss else "tenants/acme/members/editor/"
    cast.root("PATCH" if loss else "DELETE", path, loss or None)

    begun.work()

    assert planned() == ["a"]
    if not loss:
        assert begun.rows == {}
        assert not any(cast.editor("GET", begun.path)["counts"].values())
        assert "acme" not in cast.editor.browser().get(f"/{begun.path}").text


def test_the_resync_takes_up_what_a_crash_left(begun, monkeypatch):
    def crash(*arguments):
        carry_out(*arguments)
        raise OperationalError

    carry_out = work.carry_out
    monkeypatch.setattr(work, "carry_out", crash)
    with pytest.raises(OperationalError):
        work.advance(begun.id)
    monkeypatch.setattr(work, "carry_out", carry_out)
    monkeypatch.setattr(work, "enqueue_on_commit", lambda task, pk, **_: work.advance(pk))
    BulkAction.objects.update(advanced_at=timezone.now() + timedelta(hours=1))
    work.resync()
    assert planned() == ["a"]

    BulkAction.objects.update(advanced_at=timezone.now() - work.STALLED)
    work.resync()

    assert planned() == ["a", "b", "c"]
    assert BulkAction.objects.get().stage == "finished"
    BulkAction.objects.update(expires_at=timezone.now())
    work.resync()
    assert not BulkAction.objects.exists()


@pytest.mark.parametrize("overtaker", ["worker", "stop"])
def test_a_worker_that_was_overtaken_changes_nothing(cast, begun, monkeypatch, overtaker):
    def late(action, item):
        monkeypatch.setattr(work, "_settle", settle)
        work.advance(begun.id) if overtaker == "worker" else cast.editor("POST", f"{begun.path}stop/")
        return settle(action, item)

    settle = work._settle
    monkeypatch.setattr(work, "_settle", late)

    begun.work()

    assert planned() == (["a", "b", "c"] if overtaker == "worker" else ["a"])
    assert begun.results["c"] == ("done" if overtaker == "worker" else "You stopped the action first.")


def test_an_error_in_one_workspace_spares_the_rest(begun):
    Workspace.objects.filter(name="b").update(document={"retryLimit": "broken"})

    assert begun.work().results == {"a": "done", "b": work.BROKE, "c": "done"}


def test_each_other_action(cast, fleet):
    fleet.add("applied")
    fleet.apply("applied")
    fleet.add("terraform", terraformVersion="1.5.7", autoPlan=False)
    fleet.add("new", autoPlan=False)

    def do(action, **fields):
        return Bulk(cast.editor, {"action": action, **fields}).run()

    assert do("checkDrift").results["new"] == "Nothing has been applied yet, so nothing can have drifted."
    assert do("checkDrift").results["applied"] == "Run 2 is checking it already."
    assert set(do("suspend").results.values()) == {"done"}
    assert all("suspended" in reason for reason in do("run").results.values())
    engines = do("setEngine", engine="tofu", version="1.12")
    assert engines.rows["applied"]["changes"] == [
        {"field": "tofuVersion", "before": "unset, ran 1.11.5", "after": "1.12"}
    ]
    assert "It runs Terraform" in engines.results["terraform"]
    assert "no run has shown" in engines.results["new"]
    assert [name for name, row in do("resume").rows.items() if row["runId"]] == ["applied"]
    do("setLabel", key="team", value="")
    do("setLabel", key="tier", value="1")
    do("removeLabel", key="tier")
    assert spec_of("applied") == {"inline": GREETING, "variables": [], "tofuVersion": "1.12", "labels": {"team": ""}}


def test_resuming_says_that_a_queued_run_will_apply(cast, fleet):
    fleet.add("held")
    fleet.edit("held", suspend=True)

    row = Bulk(cast.editor, {"action": "resume"}).run().rows["held"]

    assert row["effects"] == ["Releases a run, which applies without approval."]
    assert row["runId"] == str(Run.objects.get().id)


def test_the_results_point_to_the_inbox_only_if_the_plans_are_there(cast, runner_for):
    workspace = cast.workspace(autoPlan=False)
    for person, is_offered in ((cast.editor, False), (cast.approver, True)):
        bulk = Bulk(person, {"action": "run"}).run()
        runner_for(workspace).plan()
        assert ("Review the plans" in person.browser().get(f"/{bulk.path}").text) == is_offered


def test_a_run_neither_undoes_a_destroy_nor_is_one(cast, fleet):
    fleet.add("plain", autoPlan=False)
    fleet.add("destroying", autoPlan=False)
    fleet.queue("destroying", destroy=True)
    fleet.add("destroyed", autoPlan=False).save_fields(readiness="Destroyed")
    fleet.add("deleting", autoPlan=False).save_fields(deleting_at=timezone.now())
    fleet.add("doomed", autoPlan=False, destroy=True)

    results = Bulk(cast.editor, {"action": "run"}).run().results

    assert [name for name in results if results[name] == "done"] == ["plain"]
    assert Run.objects.filter(finished_at=None).count() == Run.objects.count() == 2


def test_a_private_version_must_be_published(cast):
    module = "localterraform.com/acme/network/aws"
    cast.editor("PUT", "tenants/acme/modules/network/aws/2.0.0/", NETWORK)
    cast.workspace(**calling("1.0.0", module))

    assert "no version 2.0.1" in Bulk(cast.editor, UPGRADE | {"module": module, "version": "2.0.1"}).results["app"]
    assert Bulk(cast.editor, UPGRADE | {"module": module}).results == {"app": "pending"}
    versions = dict.fromkeys(["v2.0.1", "= 2.0.0-rc.1", "2.1", "> 1, < 2"], "skipped")
    for version, result in (versions | dict.fromkeys(["= 2.0.0", "2.0", "~> 2.0"], "pending")).items():
        assert Bulk(cast.editor, UPGRADE | {"module": module, "version": version}).rows["app"]["result"] == result


def test_bad_requests_are_refused_in_words(cast, monkeypatch):
    def refusal(change, expect=400, person=cast.editor, **selection):
        return person("POST", "bulk-actions/", {"change": change, **(selection or {"filter": {}})}, expect)["detail"]

    cast.workspace("a"), cast.workspace("b")
    assert "setLabel takes key and value" in refusal({"action": "setLabel", "key": "a"})
    assert "version" in refusal(UPGRADE | {"version": '2.0.0"\nx = "${file("a")}'})
    assert "credentials" in refusal(UPGRADE | {"module": "https://me:secret@git.test/a.git"})
    assert "from 1.0 on" in refusal({"action": "setEngine", "engine": "tofu", "version": "latest"})
    assert refusal(LABEL, 404, cast.outsider, workspaces=["acme/a"]) == "There is no workspace acme/a."
    assert refusal(LABEL, person=cast.outsider, filter={"tenant": "acme"}) == "No workspace is selected."
    monkeypatch.setattr(actions, "MOST_WORKSPACES", 1)
    assert refusal(LABEL) == actions.TOO_MANY
    made = [cast.editor("POST", "bulk-actions/", {"change": LABEL, "workspaces": ["acme/a"]})["id"] for _ in range(11)]
    assert [row["id"] for row in cast.editor("GET", "bulk-actions/")["results"]] == made[:0:-1]
    assert "not complete" in cast.editor("POST", f"bulk-actions/{made[-1]}/start/", expect=409)["detail"]
    assert cast.root("GET", "bulk-actions/")["results"] == []


def test_more_workspaces_cost_its_pages_no_query(cast):
    browser, headers = cast.editor.browser(), {"Authorization": f"Bearer {cast.editor.secret}"}

    def counts_with(*names):
        for name in names:
            cast.workspace(name, autoPlan=False)
        bulk = Bulk(cast.editor, {"action": "plan"}).run()
        paths = (f"/{bulk.path}", "/bulk-actions/", f"/api/v1/{bulk.path}workspaces/", "/api/v1/bulk-actions/")
        with CaptureQueriesContext(connection) as queries:
            assert {browser.get(path, headers=headers).status_code for path in paths} == {200}
        return len(queries)

    assert counts_with("a") == counts_with("b", "c")


def test_the_pages_select_by_tick_or_by_the_lists_filter(cast):
    first = cast.workspace("a", labels={"env": "prod"})
    cast.workspace("b", labels={"env": "prod"}), cast.workspace("c")
    cast.root("POST", "tenants/other/workspaces/", {"name": "d", "spec": calling("1") | {"labels": {"env": "prod"}}})
    browser = cast.root.browser()

    def previewed(query):
        page = browser.post("/new/bulk-action/", LABEL | {"version": "left over"}, query_params=query, follow=True)
        return [item.workspace_name for item in page.context["page"]]

    shown = browser.get("/tenants/acme/?label=env=prod").context["filter"]
    assert previewed({"all": "fleet", "filter": shown, "workspace": first.id}) == ["a", "b"]
    assert previewed({"filter": shown, "workspace": first.id}) == ["a"]
    assert "No workspace is selected" in cast.outsider.browser().get(f"/new/bulk-action/?workspace={first.id}").text
    assert "Act on" not in cast.viewer.browser().get("/").text
