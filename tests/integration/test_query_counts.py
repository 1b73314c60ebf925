"""No list makes more queries for more rows."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from terrace.runs.scheduling import dispatcher
from terrace.workspaces.models import Workspace
from tests.integration.test_policy_gate import OWN, PLATFORM, save, work
from tests.support.modules import GREETING, state_file

pytestmark = pytest.mark.exhaustive

QUERIES = {
    "/": 18,
    "/?status=WaitingForApproval&q=w": 19,
    "/?label=!team&group=env": 15,
    "/new/bulk-action/?all=fleet": 10,
    "/api/v1/workspaces/": 3,
    "/tenants/acme/": 14,
    "/inbox/": 9,
    "/api/v1/inbox/": 8,
    "/api/v1/runs/": 5,
    "/api/v1/tenants/": 2,
    "/api/v1/tenants/acme/workspaces/": 3,
    "/api/v1/tenants/acme/audit/": 4,
    "/tenants/acme/audit/?q=run": 13,
}


@pytest.fixture
def grow(cast, runner_for):
    """Adds an applied workspace, a plan that waits for the admin, one that has their approval, one of their own,
    and a tenant in which they are a mere approver."""
    cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 2}, "maxConcurrentRuns": 50}})

    def grow(number):
        applied, _, answered = (runner_for(cast.workspace(f"w{number}{letter}")).plan() for letter in "abc")
        for person, runner in ((cast.admin, applied), (cast.approver, applied), (cast.admin, answered)):
            person("POST", f"{runner.path}approve/", runner.approval)
        applied.begin().upload(state_file(1)).finish()
        cast.admin("POST", f"tenants/acme/workspaces/w{number}a/runs/")
        runner_for(applied.run.workspace).plan()
        cast.root("POST", "tenants/", {"name": f"t{number}"})
        cast.root("POST", f"tenants/t{number}/members/", {"username": "admin", "role": "approver"})
        cast.root("POST", f"tenants/t{number}/workspaces/", {"name": "w", "spec": {"inline": GREETING}})
        runner_for(Workspace.objects.get(tenant__name=f"t{number}")).plan()

    return grow


def test_each_list_makes_the_same_few_queries_at_any_size(cast, grow):
    browser = cast.admin.browser()

    def count(path):
        with CaptureQueriesContext(connection) as queries:
            answer = browser.get(path, headers={"Authorization": f"Bearer {cast.admin.secret}"})
        assert answer.status_code == 200
        return len(queries)

    grow(0)
    small = {path: count(path) for path in QUERIES}
    grow(1)
    grow(2)

    assert len(cast.admin("GET", "inbox/")["results"]) == 9
    assert small == {path: count(path) for path in QUERIES} == QUERIES


def test_more_policy_sets_cost_a_page_no_query(cast, waiting):
    browser, of_run = cast.admin.browser(), [f"/{waiting.path}{part}" for part in ("", "changes/", "evidence/")]
    pages = [(browser, path) for path in (f"/{OWN}", "/tenants/acme/workspaces/app/", "/tenants/acme/audit/", *of_run)]
    pages += [
        (browser, "/inbox/"),
        *((cast.root.browser(), path) for path in (f"/{PLATFORM}", "/admin/policies/policyset/")),
    ]

    def count(client, path):
        client.get(path)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).status_code == 200
        return len(queries)

    def counts_with(*names):
        for name in names:
            save(cast, PLATFORM, name, enforcement="overridable")
            save(cast, OWN, name, enforcement="overridable")
        work(cast)
        return {path: count(client, path) for client, path in pages}

    assert counts_with("a") == counts_with("b", "c")


@pytest.mark.parametrize("most_counted", [1, 3, 5])
def test_pages_of_the_fleet_follow_on_from_each_other(cast, waiting, monkeypatch, most_counted):
    monkeypatch.setattr("terrace.ui.workspaces.by_status.MOST_COUNTED", most_counted)
    monkeypatch.setattr("terrace.ui.workspaces.fleet.WORKSPACES_PER_PAGE", 2)
    for name in ("c", "a", "b", "d"):
        cast.workspace(name, autoPlan=False)
    browser = cast.viewer.browser()

    def names(query):
        return [workspace.name for workspace in browser.get(f"/?{query}").context["workspaces"]]

    assert [names(f"page={number}") for number in (1, 2, 3, 99)] == [["app", "a"], ["b", "c"], ["d"], ["d"]]
    assert names("status=none&page=3") == ["c", "d"]


def test_runs_that_wait_behind_a_busy_upstream_cost_the_scheduler_no_query(cast, fleet):
    def count_with(*names):
        for name in names:
            fleet.add(name, "net")
        assert fleet.runs(names[-1])[0].status_message == "Waiting for net, which has a run under way."
        with CaptureQueriesContext(connection) as queries:
            dispatcher.dispatch(cast.tenant.id)
        return len(queries)

    fleet.add("net")
    assert count_with("a") == count_with("b", "c", "d")
