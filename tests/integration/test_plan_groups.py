"""Plans that make the same changes. Each is a JSON plan that goes through the runner's own masking and digest."""

import json
import re
import uuid
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from terrace.audit.models import Event
from terrace.runs.artifacts.changes_key import note_changes_key
from terrace.runs.artifacts.diagnostics import DiagnosticsReport, record_diagnostics
from terrace.runs.artifacts.plans import PlanReport
from terrace.runs.models import Approval, Run
from terrace.runs.secrets.history import mask_history
from terrace.workspaces.models import Workspace
from terrace_masking.redactor import Redactor
from terrace_runner.plan.changes_digest import changes_digest
from terrace_runner.plan.rows import MaskedPlan
from tests.integration.conftest import ScriptedRunner
from tests.integration.test_policy_gate import OWN, save, work
from tests.support.modules import GREETING, state_file
from tests.support.policies import rego

pytestmark = pytest.mark.exhaustive

SECRET = "a-long-password"


def resource(actions, before, after, address="db.main", previous=None, **change):
    listed = {"address": address, "type": "db", "previous_address": previous}
    return {"resource_changes": [listed | {"change": {"actions": actions, "before": before, "after": after, **change}}]}


def update(own, before=1, after=2, **change):
    return resource(["update"], {"id": own, "size": before}, {"id": own, "size": after}, **change)


def deletion(own, address="db.main"):
    return resource(["delete"], {"id": own, "name": f"db-{own}"}, None, address)


def replacement(own, after=2, actions=("delete", "create")):
    marks = {"after_unknown": {"id": True}, "replace_paths": [["size"]]}
    return resource(list(actions), {"id": own, "name": own, "size": 1}, {"name": own, "size": after}, **marks)


def rotation(own, password=SECRET):
    marks = {f"{side}_sensitive": {"login": True} for side in ("before", "after")}
    before, after = ({"login": {"user": own, "password": each}} for each in ("the-old-one", password))
    return resource(["update"], before, after, **marks)


def output(own, after=2, **change):
    values = {"before": {"name": own, "size": 1}, "after": {"name": own, "size": after}}
    return {"output_changes": {"db": {"actions": ["update"], **values, **change}}}


def invocation(text, **marks):
    return {"action_invocations": [{"address": "action.a.b", "type": "a", "config_values": {"say": text}, **marks}]}


def idle(own, **fields):
    return resource(["no-op"], {"id": own}, {"id": own}, **fields)


def beside(*plans):
    return {"resource_changes": [each for plan in plans for each in plan["resource_changes"]]}


PARTLY_UNKNOWN = {"after_unknown": {"id": True}}
# For each kind of change: its plan in a workspace with these ids and names, and plans that differ from that one.
KINDS = {
    "update": (
        update,
        [update("x", after=3), update("x", before=0), update("x", after="2"), update("x", address="a.b")],
    ),
    "delete": (deletion, [deletion("x", "db.other"), resource(["forget"], {"id": "x"}, None)]),
    "replace": (replacement, [replacement("x", after=3), replacement("x", actions=("create", "delete"))]),
    "beside idle ones": (
        lambda own: beside(update(own, after=9), idle(own, address=f'db.each["{own}"]')),
        [beside(update("x", after=9), deletion("x", "db.more"))],
    ),
    "secret": (rotation, [rotation("x", "another-password")]),
    "output": (output, [output("x", after=3)]),
    "secret output": (lambda own: output(own, after_sensitive=True), [output("x", 3, after_sensitive=True)]),
    "partly unknown output": (lambda own: output(own, **PARTLY_UNKNOWN), [output("x", 3, **PARTLY_UNKNOWN)]),
    "import": (lambda own: idle(own, importing={"id": "i-1"}), [idle("x", importing={"id": "i-2"})]),
    "move": (lambda own: idle(own, previous="db.old"), [idle("x", previous="db.older")]),
    "invoke": (lambda _: invocation("a"), [invocation("b")]),
    "secret invoke": (
        lambda _: invocation("a", config_sensitive={"say": True}),
        [invocation("b", config_sensitive={"say": True})],
    ),
}


def rows_of(plan, secrets=()):
    return MaskedPlan(plan, Redactor(secrets), lambda _: []).report(has_changes=True)


class Plans:
    def __init__(self, cast):
        self.cast, self.count = cast, 0
        for tenant in ("acme", "other"):
            cast.root("PATCH", f"tenants/{tenant}/", {"spec": {"maxConcurrentRuns": 50}})

    def start(self, tenant="acme", **spec):
        self.count += 1
        name, author = f"w{self.count}", self.cast.editor if tenant == "acme" else self.cast.outsider
        author("POST", f"tenants/{tenant}/workspaces/", {"name": name, "spec": {"inline": GREETING, **spec}})
        return ScriptedRunner(Workspace.objects.get(name=name))

    def add(self, plan, secrets=(), runner=None, report=None, **spec):
        fields = {"changesDigest": changes_digest(plan), **(report or {})}
        return (runner or self.start(**spec)).plan(None, **rows_of(plan, secrets), **fields)

    def keys(self, *runners):
        found = {run["id"]: run["changesKey"] for run in self.cast.root("GET", "inbox/")["results"]}
        return [found[str(runner.run_id)] for runner in runners]


@pytest.fixture
def plans(cast):
    return Plans(cast)


def words(page):
    return " ".join(unescape(strip_tags(page.text)).split())


def boxes(page):
    return re.findall(r'name="run" value="([^"]+)" checked', page.text)


def entry(runner):
    return {"id": str(runner.run_id), **runner.approval}


def approved():
    return sorted(Approval.objects.values_list("run__workspace__name", flat=True))


def test_only_actions_addresses_and_changed_values_part_plans(waiting):
    def key_of(plan):
        report = {"hasChanges": True, "planSha256": "0" * 64, "commit": "", "engineVersion": "1", "plan": rows_of(plan)}
        run.changes, run.changes_key = PlanReport.parse(report).store()[0], ""
        note_changes_key(run, changes_digest(plan))
        return run.changes_key

    run, keys = waiting.run, {}
    for kind, (make, others) in KINDS.items():
        one, other, *unlike = map(key_of, [make("one"), make("two"), *others])
        assert one == other, kind
        keys |= {(kind, place): key for place, key in enumerate([one, *unlike])}

    assert all(keys.values())
    assert len(set(keys.values())) == len(keys), keys


def test_no_key_confirms_a_guess(cast, plans):
    plan = update("x", after=SECRET)
    hidden, shown = plans.add(plan, [SECRET]), plans.add(plan)
    guess = plans.add(plan, [SECRET], tenant="other")
    masked_address = [plans.add(update("x", address=f'a.b["{key}"]'), [key]) for key in (SECRET, "another-password")]

    assert len(set(plans.keys(hidden, shown, guess, *masked_address))) == 5
    assert changes_digest(plan) not in str(Run.objects.values().get(pk=hidden.run_id))
    assert cast.viewer("GET", "inbox/")["results"] == []
    for part in ("", "evidence/", "approvals/"):
        assert hidden.run.changes_key not in json.dumps(cast.viewer("GET", hidden.path + part))
    assert cast.editor.browser().get(f"/{hidden.path}group/").status_code == 403


def test_a_plan_leaves_its_group_when_a_value_in_it_becomes_a_secret(plans):
    runners = [plans.add(update(own, after=SECRET)) for own in "ab"]
    key, workspace = runners[1].run.changes_key, runners[0].run.workspace
    workspace.save_fields(exposed_secrets=[SECRET], exposed_at=workspace.created_at)
    assert plans.keys(*runners) == [None, key]

    mask_history(workspace.id)
    assert Workspace.objects.get(pk=workspace.pk).exposed_secrets is None
    assert plans.keys(*runners) == [None, key]


def test_a_runner_cannot_claim_a_group_for_another_diff(plans):
    honest = plans.add(update("a"))
    lying = plans.add(deletion("b"), report={"changesDigest": changes_digest(update("a"))})

    assert len(set(plans.keys(honest, lying))) == 2


def test_plans_that_cannot_be_compared_stand_alone(cast, plans, monkeypatch):
    monkeypatch.setattr("terrace.runs.artifacts.changes_key.MOST_GROUPED_CHANGES", 1)
    monkeypatch.setattr("terrace.runs.artifacts.changes_key.LARGEST_GROUPED_BYTES", 1000)
    unknown, many, large = update("x", novelty=True), beside(update("x"), deletion("x", "a.b")), update("x", "x" * 1000)
    runners = [plans.add(plan) for plan in (resource(["melt"], {}, {}), unknown, many, large, idle("x"))]
    runners += [plans.add(update("x"), report={"changesDigest": ""}) for _ in range(2)]
    browser = cast.approver.browser()

    assert set(plans.keys(*runners)) == {None}
    assert words(browser.get("/inbox/")).count("Review plan") == len(runners)
    assert browser.get(f"/{runners[0].path}group/").url == f"/{runners[0].path}"


def test_the_api_answers_for_each_run(cast, plans):
    good, changed, needs_two = (
        plans.add(update("a")),
        plans.add(update("b")),
        plans.add(update("c"), approval={"required": 2}),
    )
    own, foreign = plans.start(approval={"allowSelf": False}), plans.add(update("e"), tenant="other")
    Run.objects.filter(pk=own.run_id).update(actor="approver")
    plans.add(update("d"), runner=own)
    missing = {"id": str(uuid.uuid4()), "planDigest": ""}
    runs = [entry(changed) | good.approval, entry(own), entry(foreign), missing, entry(needs_two), entry(good)]

    results = cast.approver("POST", "approvals/", {"runs": runs, "comment": "Read once"})["results"]

    assert [it["id"] for it in results] == [it["id"] for it in runs]
    assert [(it["approved"], it["code"], it["status"]) for it in results] == [
        *((False, code, None) for code in (409, 403, 404, 404)),
        (True, 200, "needs_approval"),
        (True, 200, "applying"),
    ]
    assert [it["detail"] for it in results[2:4]] == [f"There is no run {it['id']}." for it in runs[2:4]]
    assert sorted(it.details["planDigest"] for it in Event.objects.filter(action="run.approve")) == sorted(
        it.run.plan_digest for it in (good, needs_two)
    )
    [vote] = cast.viewer("GET", f"{good.begin().path}evidence/")["approval"]["approvals"]
    assert (vote["user"], vote["comment"]) == ("approver", "Read once")
    assert cast.editor("POST", "approvals/", {"runs": [entry(changed)]})["results"][0]["code"] == 403


def test_a_request_that_is_not_valid_approves_nothing(cast, waiting):
    others = [{"id": str(uuid.uuid4()), "planDigest": ""} for _ in range(100)]
    for more in (others, [entry(waiting)], [{"id": "1", "planDigest": ""}], [{"id": others[0]["id"]}]):
        cast.approver("POST", "approvals/", {"runs": [entry(waiting), *more]}, expect=400)
    cast.approver("POST", "approvals/", {"runs": []}, expect=400)

    assert approved() == []
    assert len(cast.approver("POST", "approvals/", {"runs": others})["results"]) == 100


@pytest.mark.django_db(transaction=True)
def test_an_approval_stands_whatever_becomes_of_the_next(cast, plans, monkeypatch):
    first, second = (plans.add(update(own)) for own in "ab")
    audit = Run.audit

    def failing(run, *given, **details):
        if run == second.run:
            raise RuntimeError
        audit(run, *given, **details)

    monkeypatch.setattr(Run, "audit", failing)
    with pytest.raises(RuntimeError):
        cast.approver("POST", "approvals/", {"runs": [entry(first), entry(second)]})

    assert approved() == ["w1"]


def test_the_page_approves_only_what_it_showed(cast, plans):
    runners = [plans.add(replacement(f"own-{number}")) for number in range(5)]
    browser, address = cast.approver.browser(), f"/{runners[0].path}group/"
    assert "5 plans with the same changes" in words(browser.get("/inbox/"))
    page = browser.get(address)
    assert "forces replacement" in words(page)
    assert "own-" not in page.text
    form = {"run": boxes(page)[:4], "comment": "Once"}

    for typed in ("", "w1", "destroy in 5 workspaces"):
        refused = browser.post(address, form | {"confirm": typed})
        assert "type: destroy in 4 workspaces" in words(refused)
        assert (boxes(refused), approved()) == (form["run"], [])

    plans.add(replacement("late"))
    cast.editor("POST", f"{runners[1].path}comments/", {"text": "Not this one"})
    cast.editor("POST", f"{runners[2].path}cancel/")
    result = words(browser.post(address, form | {"confirm": "destroy in 4 workspaces"}))

    assert approved() == ["w1", "w4"]
    assert "You approved 2 of 4 plans" in result
    assert "Review the 3 still waiting" in result
    assert "w2 run 1 Refused Its warnings or comments have changed" in result
    assert "w3 run 1 Refused The run cannot be approved: its status is canceled" in result
    assert "w4 run 1 Recorded Approved by approver." in result


def test_the_button_says_what_a_group_forgets(cast, plans):
    first, _ = (plans.add(resource(["forget"], {"id": own}, None)) for own in "ab")

    assert "Approve 2 plans, forgetting 1 in each" in words(cast.approver.browser().get(f"/{first.path}group/"))


def test_a_large_group_is_approved_in_parts(cast, plans, monkeypatch):
    monkeypatch.setattr("terrace.ui.runs.group_page.MOST_APPROVALS", 2)
    first, *_ = (plans.add(update(own)) for own in "abc")
    address, browser = f"/{first.path}group/", cast.approver.browser()
    page = browser.get(address)
    assert "1 more plan makes these changes" in words(page)
    for form, refusal in (({}, "Tick the plans"), ({"run": "nonsense"}, "characters of a run's id")):
        assert refusal in words(browser.post(address, form))

    browser.post(address, {"run": boxes(page)})
    assert approved() == ["w1", "w2"]
    browser.post(address, {"run": boxes(browser.get(address))})
    assert approved() == ["w1", "w2", "w3"]
    assert "No plan with these changes waits for you" in words(browser.get(address))


def test_a_plan_that_differs_shows_how_even_after_the_group_is_approved(cast, plans):
    def plan(own, size=2, password=SECRET):
        return beside(update(own, after=size, address="db.replica"), rotation(own, password))

    group = [plans.add(plan(own)) for own in "ab"]
    larger, hidden = plans.add(plan("c", size=7)), plans.add(plan("d", password="another-password"))
    plans.add(update("e", address="queue.unrelated"))
    plans.add(plan("f", size=8), tenant="other")
    browser = cast.root.browser()

    for _ in ("before", "after"):
        assert words(browser.get("/inbox/")).count("Differs from 2 similar plans") == 2
        assert "size Here 1 → 7 The others 1 → 2" in words(browser.get(f"/{larger.path}group/"))
        page = words(browser.get(f"/{hidden.path}group/"))
        assert "Nothing that is shown differs" in page
        assert "sensitive one in db.main" in page
        assert SECRET not in page
        assert "another-password" not in page
        assert re.search("stand apart.* w3.* w4", words(browser.get(f"/{group[0].path}group/")))
        cast.root("POST", "approvals/", {"runs": list(map(entry, group))})

    group[0].begin().upload(state_file()).finish()
    cast.editor("POST", "tenants/acme/workspaces/w1/runs/")
    plans.add(plan("a", size=9), runner=ScriptedRunner(group[0].run.workspace))
    assert words(browser.get("/inbox/")).count("Differs from") == 2


def test_a_group_loses_no_warning_and_costs_the_same_queries_at_any_size(cast, plans):
    save(cast, OWN, "naming", rego('warn contains "Too short"'), workspaces=["w3"])
    save(cast, OWN, "review", rego('deny contains "Ask first"'), workspaces=["w4"], enforcement="review")
    save(cast, OWN, "strict", rego('deny contains "Never"'), workspaces=["w5", "w6"], enforcement="overridable")
    plain, _ = (plans.add(update(own)) for own in "ab")
    plans.count = 9
    odd, browser = plans.add(update("odd", after=3)), cast.admin.browser()

    def counts():
        found = []
        for path in ("/inbox/", "/api/v1/inbox/", f"/{plain.path}group/", f"/{odd.path}group/"):
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(path, headers={"Authorization": f"Bearer {cast.admin.secret}"}).status_code == 200
            found.append(len(queries))
        return found

    few, plans.count = counts(), 2
    _, _, overridden, denied = (plans.add(update(own)) for own in "cdef")
    script = {"for": ["apply"], "script": {"inline": "true"}}
    plans.add(update("g"), tasks=[script], report={"isPartial": True, "facts": {"scripts": {"0": "ab" * 32}}})
    warning = {"severity": "warning", "summary": "Deprecated", "detail": "Soon gone", "line": None}
    warning |= dict.fromkeys(["address", "file", "snippet"], "")
    record_diagnostics(plans.add(update("h")).row, DiagnosticsReport.parse({"diagnostics": [warning]}))
    work(cast)
    cast.admin("POST", f"{overridden.path}override/", {**overridden.approval, "reason": "Just once"})
    cast.editor("POST", f"{plain.path}comments/", {"text": "Mind the <b>replica</b>"})
    drift = {"result": "drifted", "message": "db.main was resized.", "at": "2026-01-01T00:00:00Z", "runId": ""}
    plain.run.workspace.save_fields(drift_report=drift)

    page = words(browser.get(f"/{plain.path}group/"))
    for caution in (
        "Policy warning by naming (advisory) Too short Only in w3",
        "Policy denial by review (review) Ask first Only in w4",
        "It waits because the policy set review asks for a review Only in w4",
        "Policy denial by strict (overridable) Never Only in w5 ",
        "admin overrode strict Just once Only in w5",
        "A script replaces the apply It may do something other than this plan. Only in w7",
        f"Approving also runs the apply script Its SHA-256 is {'ab' * 32}",
        "The plan is limited to the engine's own options. Only in w7",
        "Warning: Deprecated Soon gone Only in w8",
        "editor commented Mind the <b>replica</b> Only in w1",
        "may undo a change made outside db.main was resized. Only in w1",
    ):
        assert caution in page
    assert str(denied.run_id) not in str(boxes(browser.get(f"/{plain.path}group/")))
    assert "Review denial" in words(browser.get("/inbox/"))
    assert counts() == few


def test_a_group_says_whose_outputs_go_further(cast, plans):
    first, _, _ = (plans.add(output(own), restartConsumers=own == "b") for own in "abc")
    cast.workspace("reader", dependsOn=[{"name": "w1"}], autoPlan=False)
    cast.admin("PATCH", "tenants/acme/workspaces/w3/", {"spec": {"shareOutputs": [{"tenants": ["other"]}]}})

    page = words(cast.approver.browser().get(f"/{first.path}group/"))

    for caution, name in (("Other workspaces depend", "w1"), ("restart workloads", "w2"), ("other tenants", "w3")):
        assert re.search(f"{caution}.*? Only in (\\w+)", page)[1] == name


def test_a_plan_whose_outputs_gained_a_reader_needs_a_new_review(cast, plans):
    first, _ = (plans.add(output(own)) for own in "ab")
    browser, address = cast.approver.browser(), f"/{first.path}group/"
    form = {"run": boxes(browser.get(address))}
    cast.workspace("reader", dependsOn=[{"name": "w1"}], autoPlan=False)

    assert "w1 run 1 Refused Its warnings" in words(browser.post(address, form))
    assert approved() == ["w2"]
    browser.post(address, {"run": boxes(browser.get(address))})
    assert approved() == ["w1", "w2"]
