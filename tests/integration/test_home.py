"""The top of the home page: what needs a person, and how their tenants are doing."""

import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from terrace.runs import figures
from terrace.runs.models import Run, Tally
from terrace.runs.public import confirm
from terrace.tenants.models import Tenant
from terrace.ui.templatetags import home
from terrace.workspaces.models import Workspace
from tests.support.forms import text_of
from tests.support.modules import state_file


def total():
    return sum(figures.figures_by_day(Tenant.objects.all()).values(), figures.Figures())


def shown_to(person):
    return text_of(person.browser().get("/"))


def test_the_page_counts_what_happened_in_the_tenants_that_one_may_see(cast, runner_for):
    def approve_after(runner, **waited):
        Run.objects.filter(pk=runner.run_id).update(status_changed_at=timezone.now() - timedelta(**waited))
        cast.approver("POST", f"{runner.path}approve/", runner.approval)
        return runner.begin().upload(state_file(1))

    applied, failed, rejected, _ = (runner_for(cast.workspace(name)).plan() for name in ("a", "b", "c", "d"))
    approve_after(applied, minutes=30).finish()
    approve_after(failed, minutes=270).finish("failed")
    cast.approver("POST", f"{rejected.path}reject/", {})
    # None of these counts: a superseded run, a plan-only run and a drift check.
    cast.editor("PATCH", "tenants/acme/workspaces/d/", {"spec": {"inline": "# newer"}})
    runner_for(Workspace.objects.get(name="d")).plan()
    for path, body in (("runs/", {"planOnly": True}), ("drift/check/", {})):
        cast.editor("POST", f"tenants/acme/workspaces/a/{path}", body)
        runner_for(Workspace.objects.get(name="a")).finish("failed")
    Workspace.objects.filter(name__in="ab").update(drift_report={"result": "drifted"})
    Workspace.objects.filter(name="c").update(delivery_report={"delivered": False})
    cast.outsider("POST", "tenants/other/workspaces/", {"name": "own", "spec": {"inline": "#", "autoPlan": False}})

    browser = cast.approver.browser()
    page = browser.get("/")

    assert "1 run waits for you 1 Waiting for approval 1 Failing 2 Drifted 1 Outputs not delivered" in text_of(page)
    assert (
        "Runs 3 1 succeeded, 1 rejected or canceled Failures 1 33% of runs "
        "Average time to approval 2.5 hours 1 of 2 within an hour"
    ) in text_of(page)
    links = re.findall(r'id="concern-\d" href="([^"]+)"', page.text)
    listed = [sorted(workspace.name for workspace in browser.get(link).context["workspaces"]) for link in links]
    assert listed == [["d"], ["b"], ["a", "b"], ["c"]]
    assert "No run waits for you 1 Waiting" in shown_to(cast.viewer)
    outside = shown_to(cast.outsider)
    assert "No run waits for you 0 Waiting for approval 0 Failing 0 Drifted 0 Outputs not delivered" in outside
    assert "Runs 0 0 succeeded Failures 0 Average time to approval \N{EN DASH} No approval was timed" in outside

    # The upgrade counts the stored runs alike, and the figures outlive those.
    Tally.objects.all().delete()
    import_module("terrace.runs.migrations.0022_tally_stored_runs").tally(apps, None)
    Run.objects.all().delete()
    assert total() == figures.Figures(succeeded=1, failed=1, stopped=1)


def test_a_wait_that_ends_without_an_approval_is_not_timed(cast, fleet):
    fleet.add("unattended")
    fleet.apply("unattended")
    fleet.add("asked").runs.update(awaits_confirmation=True)
    at_prompt = fleet.start("asked").plan().run
    assert at_prompt.status == "needs_approval"

    assert confirm(at_prompt, acting_user=cast.editor.user).status == "applying"
    assert total() == figures.Figures(succeeded=1)


def test_merging_changes_no_figure_and_only_thirty_days_count(cast, monkeypatch):
    monkeypatch.setattr(figures, "BATCH", 3)
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    Tally.objects.bulk_create(
        Tally(tenant=tenant, day=now.date() - timedelta(days=ago), failed=1, approved=1, seconds_to_approval=2**31)
        for tenant in Tenant.objects.all()
        for ago in (0, 29, 30, 400) * 4
    )
    before = figures.figures_by_day(Tenant.objects.all())

    while figures.merge_tallies():
        pass

    assert figures.figures_by_day(Tenant.objects.all()) == before
    assert (len(before), Tally.objects.count()) == (30, 6)
    assert total() == figures.Figures(failed=16, approved=16, seconds_to_approval=16 * 2**31)


def test_a_count_stops_at_its_limit_and_says_so(cast, monkeypatch):
    monkeypatch.setattr(home, "MOST_COUNTED", 2)
    for name in "abc":
        cast.workspace(name, autoPlan=False)
    Workspace.objects.update(drift_report={"result": "drifted"})
    assert "2+ Drifted" in shown_to(cast.viewer)

    cast.admin("DELETE", "tenants/acme/workspaces/a/")
    assert " 2 Drifted" in shown_to(cast.viewer)


def test_the_counts_read_no_healthy_workspace(cast):
    common = {"tenant": cast.tenant, "document": {}, "run_status": "Completed", "delivery_report": {"delivered": True}}
    Workspace.objects.bulk_create(Workspace(name=f"w{number}", **common) for number in range(1000))
    with CaptureQueriesContext(connection) as queries:
        home.overview(cast.viewer.user, 0)

    with connection.cursor() as cursor:
        cursor.execute("ANALYZE workspaces_workspace")
        for query in queries:
            cursor.execute(f"EXPLAIN ANALYZE {query['sql']}")
            plan = "\n".join(line for (line,) in cursor.fetchall())
            assert not re.search(r"(Removed by [\w ]+: |\) \(actual \S+ rows=)\d{3}", plan), plan


@pytest.mark.parametrize(("failed", "words"), [(0, "0%"), (1, "under 1%"), (999, "over 99%"), (1000, "100%")])
def test_a_share_is_never_rounded_to_none_or_all(cast, failed, words):
    cast.tenant.workspaces.create(name="app", document={})
    Tally.objects.create(tenant=cast.tenant, day=timezone.now().date(), succeeded=1000 - failed, failed=failed)

    assert f"{words} of runs" in shown_to(cast.viewer)
