"""Finding workspaces across tenants, by their labels and descriptions."""

import re
from importlib import import_module

import pytest
from django.apps import apps
from django.core.paginator import Paginator
from django.template.loader import render_to_string
from django.utils import timezone

from terrace.runs.models import Run
from terrace.ui.common.pages import paged
from terrace.workspaces.models import Label, Workspace
from tests.support.modules import GREETING

APP = "tenants/acme/workspaces/app/"


@pytest.fixture
def labelled(cast, waiting):
    cast.editor("PATCH", APP, {"spec": {"description": "Takes the Orders", "labels": {"env": "prod", "pci": ""}}})
    cast.workspace("db", labels={"env": "prod", "url": "a=b&c"}, autoPlan=False)
    cast.workspace("test", labels={"env": "dev"}, autoPlan=False)
    cast.workspace("bare", autoPlan=False)
    cast.workspace("gone", labels={"env": "prod"}, autoPlan=False)
    cast.editor("DELETE", "tenants/acme/workspaces/gone/")
    spec = {"inline": GREETING, "labels": {"env": "theirs"}, "autoPlan": False}
    cast.outsider("POST", "tenants/other/workspaces/", {"name": "app", "spec": spec})


def listed(person, query):
    return [f"{row['tenant']}/{row['name']}" for row in person("GET", f"workspaces/?{query}")["results"]]


def test_neither_a_label_nor_a_description_is_an_input(cast, waiting, labelled):
    assert waiting.run.workspace.runs.count() == 1
    cast.approver("POST", f"{waiting.path}approve/", waiting.approval)


def test_a_bad_label_is_named(cast, waiting):
    refusal = cast.editor("PATCH", APP, {"spec": {"labels": {"a=b": ""}}}, expect=400)

    assert "spec.labels.a=b: " in refusal["detail"]


def test_the_api_and_the_page_filter_alike(cast, labelled):
    browser = cast.root.browser()
    for query, names in {
        "label=env=prod": "acme/app acme/db",
        "label=env=prod&label=pci": "acme/app",
        "label=pci=": "acme/app",
        "label=env=": "",
        "label=url%3Da%3Db%26c": "acme/db",
        "label=!env": "acme/bare",
        "q=orders+takes": "acme/app",
        "q=other+app": "other/app",
        "tenant=other&label=": "other/app",
        "status=WaitingForApproval": "acme/app",
        "status=none&label=env&tenant=acme": "acme/db acme/test",
    }.items():
        on_page = sorted(map(str, browser.get(f"/?{query}").context["workspaces"]))
        assert listed(cast.root, query) == on_page == names.split(), query
    for query in ("label==a", "label=!a=b", "status=odd", "cursor=odd", "&".join(f"label=k{n}" for n in range(11))):
        cast.root("GET", f"workspaces/?{query}", expect=400)


def test_pages_follow_on_where_tenants_share_a_name(cast, labelled):
    found, following = [], "workspaces/?limit=1"
    while following:
        page = cast.root("GET", following.rpartition("/api/v1/")[2])
        found, following = found + [f"{row['tenant']}/{row['name']}" for row in page["results"]], page["next"]

    assert found == ["acme/app", "other/app", "acme/bare", "acme/db", "acme/test"]


def test_pages_of_runs_with_equal_times_give_each_once(cast, runner_for):
    for number in range(5):
        runner_for(cast.workspace(f"w{number}")).plan()
    Run.objects.update(created_at=timezone.now())

    for following in ("inbox/?limit=2", "runs/?limit=2"):
        found = []
        while following:
            page = cast.approver("GET", following.rpartition("/api/v1/")[2])
            found, following = found + [row["id"] for row in page["results"]], page["next"]
        assert found == sorted(str(run.id) for run in Run.objects.all())


@pytest.mark.parametrize("path", ["workspaces/", "runs/", "inventory/resources/"])
def test_a_bad_limit_is_named(cast, path):
    for limit in ("abc", "0", "-1"):
        assert cast.viewer("GET", f"{path}?limit={limit}", expect=400)["errors"][0]["field"] == "limit"
    assert cast.viewer("GET", f"{path}?limit=9999")["results"] == []


@pytest.mark.parametrize(("asked", "number"), [("0", 1), ("-1", 1), ("two", 1), ("2", 2), ("99", 3)])
def test_a_page_that_does_not_exist_opens_the_nearest(rf, asked, number):
    assert paged(rf.get("/", {"page": asked}), range(5), 2).number == number


def test_only_what_can_work_is_offered_for_all_that_match(cast, labelled, monkeypatch):
    cast.outsider("POST", "tenants/other/members/", {"username": "editor", "role": "viewer"})
    browser = cast.editor.browser()
    assert ["act-on-all" in browser.get(f"/?tenant={name}").text for name in ("acme", "other")] == [True, False]

    monkeypatch.setattr("terrace.ui.workspaces.fleet.MOST_WORKSPACES", 3)
    assert "act-on-all" in browser.get("/?label=env=prod").text
    page = browser.get("/").text
    assert ("act-on-all" in page, "Narrow the filter." in page) == (False, True)


def test_groups_count_what_their_links_find(cast, labelled):
    Workspace.objects.filter(name="test").update(
        drift_report={"result": "drifted", "message": "", "at": "", "runId": ""}
    )
    groups = cast.viewer.browser().get("/?group=env").context["groups"]

    assert [(row["value"], row["size"], row["waiting"]) for row in groups] == [
        ("prod", 2, 1),
        ("dev", 1, 0),
        (None, 1, 0),
    ]
    assert [row["drifted"] for row in groups] == [0, 1, 0]
    assert [len(listed(cast.viewer, f"label={row['selector']}")) for row in groups] == [2, 1, 1]


def test_an_outsider_learns_nothing(cast, labelled):
    browser = cast.outsider.browser()
    page = browser.get("/?group=env")

    assert [row["value"] for row in page.context["groups"]] == ["theirs"]
    assert not any(word in page.text for word in ("acme", "prod", "pci", "Orders"))
    for query in ("tenant=acme", "q=acme", "q=orders", "label=env=prod"):
        assert listed(cast.outsider, query) == []
        assert str(browser.get(f"/?{query}").context["total"]) == "0"


def test_the_rows_follow_the_spec(cast, labelled):
    cast.editor("PATCH", APP, {"spec": {"description": None, "labels": {"env": "dev", "pci": None}}})
    cast.workspace("gone")

    assert [listed(cast.viewer, query) for query in ("label=env=prod", "label=pci", "q=orders")] == [
        ["acme/db"],
        [],
        [],
    ]
    rows = set(Label.objects.values_list("workspace", "key", "value"))
    Label.objects.all().delete()
    import_module("terrace.workspaces.migrations.0018_rows_for_stored_labels").store_labels(apps, None)
    assert set(Label.objects.values_list("workspace", "key", "value")) == rows


def test_a_large_fleet_is_counted_up_to_a_limit_for_each_status(cast, waiting, monkeypatch):
    for name, status in {"a": "Completed", "b": "Running", "c": "Completed", "d": "Failed", "e": "", "f": ""}.items():
        cast.workspace(name, autoPlan=False)
        Workspace.objects.filter(name=name).update(run_status=status)
    for name in "gh":
        cast.editor("POST", f"runs/{cast.workspace(name).runs.get().id}/cancel/")
    browser = cast.viewer.browser()

    def seen_with(most):
        monkeypatch.setattr("terrace.ui.workspaces.by_status.MOST_COUNTED", most)
        page = browser.get("/")
        assert [row.name for row in page.context["workspaces"]] == ["app", "d", "b", "a", "c", "e", "f", "g", "h"]
        chips = dict(re.findall(r'id="status-(\w+)".*?<b>(.*?)</b>', page.text))
        return {status: count for status, count in chips.items() if count != "0"}

    exact = {"WaitingForApproval": "1", "Failed": "1", "Running": "1", "Completed": "2", "none": "2", "canceled": "2"}
    assert seen_with(9) == seen_with(3) == {"all": "9", **exact}
    Workspace.objects.filter(name__in="efgh").update(run_status="Completed")
    assert seen_with(3) == {"all": "6+", "WaitingForApproval": "1", "Failed": "1", "Running": "1", "Completed": "3+"}

    monkeypatch.setattr("terrace.ui.workspaces.fleet.WORKSPACES_PER_PAGE", 4)
    pages = [browser.get(f"/?page={number}").context["workspaces"] for number in (0, 2, 99)]
    assert [(page.number, len(page), page.has_next()) for page in pages] == [(1, 4, True), (2, 4, True), (3, 1, False)]


def test_the_pager_writes_its_numbers_alike(rf):
    context = {"page": Paginator(range(2000), 50).page(21), "request": rf.get("/")}
    assert "1,001–1,050 of 2,000" in render_to_string("cotton/pager.html", context, context["request"])  # noqa: RUF001


def test_a_selection_that_is_too_large_is_refused_without_its_size(cast, labelled, monkeypatch):
    """The inventory stops looking at one more than the limit."""
    monkeypatch.setattr("terrace.fleet.bulk.actions.MOST_WORKSPACES", 1)
    assert "<h1>Too many workspaces are selected</h1>" in cast.editor.browser().get("/new/bulk-action/?all=fleet").text
