"""The run page's handlers, and the progress, diagnostics and comments that it shows."""

import io
import secrets

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from terrace.core.db import fields
from terrace.core.errors import Forbidden, Invalid, TooLarge
from terrace.runs.artifacts.diagnostics import DiagnosticsReport, record_diagnostics
from terrace.runs.artifacts.plan_index import prepare_index
from terrace.runs.artifacts.plans import PlanReport
from terrace.runs.artifacts.progress import ProgressReport, record_progress
from terrace.runs.jobs import reports
from terrace.state.actions import save_state
from tests.support.modules import state_file

MARKUP = "<img src=x>"
DIAGNOSTIC = {"severity": "error", "line": 7} | dict.fromkeys(
    ("summary", "detail", "address", "file", "snippet"), MARKUP
)


def change(address, action="create", **more):
    return {"address": address, "type": "t", "action": action, "attributes": [], **more}


def planned(runner, *changes):
    reports.store_bundle(runner.row, io.BytesIO(b"bundle"))
    report = {"hasChanges": True, "planSha256": secrets.token_hex(32), "commit": "", "engineVersion": "1.11.5"}
    reports.record_plan(runner.row, PlanReport.parse({**report, "plan": {"resources": list(changes), "outputs": []}}))
    return runner


def report(runner, *operations):
    names = ("address", "action", "status", "id", "seconds")
    items = [dict(zip(names, operation, strict=False)) for operation in operations]
    record_progress(runner.row, ProgressReport.parse({"progress": items}))


def post(person, runner, what, **form):
    """The messages on the page that follows."""
    form = {"plan_digest": runner.run.plan_digest, **form}
    page = person.browser().post(f"/{runner.path}{what}/", form, follow=True)
    assert page.status_code == 200
    return " ".join(map(str, page.context["messages"]))


def listed(person, runner, query):
    return [row.address for row, *_ in person.browser().get(f"/{runner.path}?{query}").context["rows"]]


def test_changes_are_ordered_filtered_searched_and_paged(cast, runner_for):
    many = [change(f"a.n[{n}]") for n in range(120)]
    rest = [change("b.new", "move", previousAddress="b.Old"), change("c.swap", "replace"), change("c.gone", "delete")]
    runner = planned(runner_for(cast.workspace()), *many, *rest)

    assert listed(cast.viewer, runner, "")[:3] == ["c.gone", "c.swap", "a.n[0]"]
    assert listed(cast.viewer, runner, "action=create&page=3") == [f"a.n[{n}]" for n in range(100, 120)]
    assert listed(cast.viewer, runner, "q=old+B.") == ["b.new"]
    assert listed(cast.viewer, runner, "q=c.&action=delete&page=x") == ["c.gone"]
    statuses = [cast.viewer.browser().get(f"/{runner.path}change/?at={at}").status_code for at in (122, 123, "-1")]
    assert statuses == [200, 404, 400]
    first = cast.viewer("GET", f"{runner.path}progress/")
    second = cast.viewer("GET", first["next"].partition("/api/v1/")[2])
    assert (len(first["results"]), len(second["results"]), second["next"]) == (100, 23, None)


def test_the_first_screen_reads_no_more_of_5000_changes_than_of_50(cast, runner_for, monkeypatch):
    attributes = [{"path": "input", "after": '"a value"'}]
    decrypted, unseal, costs = [], fields.unseal, []
    monkeypatch.setattr(fields, "unseal", lambda data: decrypted.append(len(data)) or unseal(data))
    for size in (50, 5000):
        changes = [change(f"a.n[{n}]", attributes=attributes) for n in range(size)]
        runner, browser = planned(runner_for(cast.workspace(f"w{size}")), *changes), cast.approver.browser()
        prepare_index(runner.run_id)
        decrypted.clear()
        with CaptureQueriesContext(connection) as queries:
            page = browser.get(f"/{runner.path}")
        costs.append((len(queries), sum(decrypted), len(page.content)))

    assert costs[1] == pytest.approx(costs[0], rel=0.03)


def test_a_destructive_plan_needs_the_name_and_a_rejection_a_reason(cast, runner_for):
    runner = runner_for(cast.workspace()).plan("replace")

    assert "type the workspace's name: app" in post(cast.approver, runner, "approve", confirm="other")
    assert "give a reason" in post(cast.approver, runner, "reject", comment=" ")
    assert (runner.run.status, runner.run.approvals.count()) == ("needs_approval", 0)

    assert post(cast.approver, runner, "approve", confirm="app") == ""
    assert runner.run.status == "applying"


def test_the_panel_says_whose_approval_no_longer_counts(cast, runner_for):
    cast.admin("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 2}}})
    runner = runner_for(cast.workspace()).plan()
    post(cast.approver, runner, "approve")
    cast.admin("DELETE", "tenants/acme/members/approver/")

    page = cast.editor.browser().get(f"/{runner.path}").text

    for text in ("0 of 2", "approver no longer has the approver role", "</span> admin", "You need the approver role"):
        assert text in page


def test_after_the_apply_began_the_panel_is_as_it_was_then(cast, applying):
    cast.admin("DELETE", "tenants/acme/members/approver/")

    page = cast.viewer.browser().get(f"/{applying.path}").text

    assert "<strong>approver</strong> approved" in page
    assert "Does not count" not in page


def test_a_plan_whose_state_changed_offers_no_approval(cast, waiting):
    assert 'id="approve"' in cast.approver.browser().get(f"/{waiting.path}").text
    save_state(waiting.run.workspace, state_file(), run_id=None, author="admin", secrets=[])

    page = cast.approver.browser().get(f"/{waiting.path}").text

    assert "This plan is stale" in page
    assert 'id="approve"' not in page


def test_planning_again_keeps_the_kind_of_run_and_names_both_ends_of_a_move(cast, runner_for):
    workspace = cast.workspace(autoPlan=False)
    cast.editor("POST", "tenants/acme/workspaces/app/runs/", {"destroy": True})
    changes = [change("a.b (deposed object 1f)", "delete"), change("a.c", "delete", previousAddress="a.was")]
    runner = planned(runner_for(workspace), *changes, change("a.spared", "delete"))

    assert "Tick the resources" in post(cast.editor, runner, "again")
    assert "must be a whole number" in post(cast.editor, runner, "again", change="x")
    assert "type the workspace's name" in post(cast.editor, runner, "again", change=[0, 1])
    assert post(cast.editor, runner, "again", change=[0, 1], confirm="app") == ""

    new = workspace.runs.latest("number")
    assert (new.targets, new.destroy, runner.run.status) == (["a.b", "a.c", "a.was"], True, "superseded")


def test_comments_are_audited_and_wake_the_page(cast, waiting):
    path, revision = f"{waiting.path}comments/", waiting.run.revision
    cast.viewer("POST", path, {"text": "Hello"}, expect=403)
    for bad in ("", " \n", "x" * 10_001, "\x00", 5):
        assert cast.editor("POST", path, {"text": bad}, expect=400)["errors"][0]["field"] == "text"

    made = cast.editor("POST", path, {"text": "Why now?"}, expect=201)

    assert cast.viewer("GET", path)["results"] == [made]
    assert (made["author"], made["text"], waiting.run.revision) == ("editor", "Why now?", revision + 1)
    event = cast.viewer("GET", "tenants/acme/audit/")["results"][0]
    assert (event["action"], event["actor"], event["details"]["commentId"]) == ("run.comment", "editor", made["id"])


def test_progress_outlives_a_killed_runner(cast, runner_for):
    changes = [change("a.half", "replace"), change("a.done"), change("a.cut"), change("a.later")]
    runner = planned(runner_for(cast.workspace()), *changes)
    with pytest.raises(Forbidden):
        report(runner, ("a.done", "create", "done"))
    post(cast.approver, runner, "approve", confirm="app")
    runner.begin()

    def standing():
        return [(item["status"], item["id"]) for item in cast.viewer("GET", f"{runner.path}progress/")["results"]]

    report(runner, ("a.half", "delete", "done", "old", 1.0), ("a.done", "create", "done", "i-1", 2.0))
    report(runner, ("a.done", "create", "applying"), ("a.cut", "create", "applying"))
    assert standing() == [("applying", ""), ("done", "i-1"), ("applying", ""), ("pending", "")]

    runner.finish("interrupted")
    report(runner, ("a.later", "create", "done", "i-2", 1.0))
    assert standing() == [("unknown", ""), ("done", "i-1"), ("unknown", ""), ("done", "i-2")]


@pytest.mark.parametrize(("outcome", "status"), [("applied", "done"), ("failed", "unknown")])
def test_a_runner_that_reports_no_progress_is_not_taken_to_have_done_nothing(cast, applying, outcome, status):
    applying.upload(state_file()).finish(outcome)

    assert cast.viewer("GET", f"{applying.path}progress/")["results"][0]["status"] == status


def test_what_a_runner_reports_is_capped(applying, settings):
    for lie in ([DIAGNOSTIC] * 51, [DIAGNOSTIC | {"detail": "x" * 4001}], [DIAGNOSTIC | {"severity": "x y"}]):
        with pytest.raises(Invalid):
            DiagnosticsReport.parse({"diagnostics": lie})
    with pytest.raises(Invalid):
        report(applying, ("a.b", "create", "done", "", float("nan")))
    settings.MAX_PLAN_CHANGES = 1
    with pytest.raises(TooLarge):
        report(applying, *((f"a.n{n}", "create", "done") for n in range(4)))
    assert applying.run.operations.count() == 0


def test_markup_from_a_runner_or_a_person_stays_text(cast, runner_for):
    values = [{"path": MARKUP, "before": f'"{MARKUP}{end}"', "after": '"b"'} for end in ("", r"\n")]
    marked = change(MARKUP, "update", previousAddress=MARKUP, importId=MARKUP, reason=MARKUP, attributes=values)
    runner = planned(runner_for(cast.workspace()), marked)
    post(cast.approver, runner, "approve", comment=MARKUP)
    report(runner.begin(), (MARKUP, "update", "applying", MARKUP))
    record_diagnostics(runner.row, DiagnosticsReport.parse({"diagnostics": [DIAGNOSTIC]}))
    post(cast.editor, runner, "comments", text=MARKUP)

    assert cast.viewer("GET", f"{runner.path}diagnostics/")["results"] == [DIAGNOSTIC]
    for below in ("", "changes/", "change/?at=0", "evidence/"):
        page = cast.editor.browser().get(f"/{runner.path}{below}").text
        assert (MARKUP in page, "&lt;img src=x&gt;" in page) == (False, True), below
