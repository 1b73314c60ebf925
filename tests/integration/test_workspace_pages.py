import json
import re
from html import unescape

import pytest
import yaml
from asgiref.sync import async_to_sync
from django.db import connection
from django.test.utils import CaptureQueriesContext

from terrace.audit.models import Event
from terrace.core.errors import Conflict
from terrace.runs.models import Run
from terrace.workspaces.models import Workspace
from tests.support.forms import new_rows, refusals, rows, submit, text_of
from tests.support.modules import GREETING, state_file

APP = "/tenants/acme/workspaces/app/"


def listed(response):
    return [workspace.name for workspace in response.context["workspaces"]]


@pytest.mark.exhaustive
def test_the_fleet_counts_and_filters_ten_thousand_workspaces_in_a_fixed_number_of_queries(cast, waiting):
    browser = cast.viewer.browser()
    common = {"tenant": cast.tenant, "namespace": "terrace-acme", "document": {"inline": GREETING}}
    rows = [Workspace(name=f"w{n:04}", run_status="Completed" if n % 1000 else "Failed", **common) for n in range(9999)]
    # The page asks once for each urgent status that the fleet has, so the small one has the same statuses.
    Workspace.objects.bulk_create(rows[:2])
    with CaptureQueriesContext(connection) as few:
        browser.get("/")
    Workspace.objects.bulk_create(rows[2:])
    report = Workspace.objects.get(name="app").run_report | {"summary": {"destroy": 12345}}
    Workspace.objects.filter(name="app").update(run_report=report)

    with CaptureQueriesContext(connection) as many:
        everything = browser.get("/")

    assert len(many) == len(few)
    assert "All 10,000 Needs approval 1 Failed 10 Running 0" in text_of(everything)
    assert "12345 to destroy" in text_of(everything)
    assert (len(listed(everything)), listed(everything)[:2]) == (50, ["app", "w0000"])
    assert listed(browser.get("/?status=Failed&q=acme+w9")) == ["w9000"]
    assert listed(browser.get("/tenants/acme/?only=destructive")) == ["app"]
    assert listed(browser.get("/?tenant=other")) == listed(browser.get("/?only=suspended")) == []
    assert "status: must be one of" in text_of(browser.get("/?status=odd"))


def test_a_run_is_queued_with_every_option_and_listed_by_status(cast):
    cast.workspace()
    browser, path = cast.editor.browser(), f"{APP}runs/new/?replace=a.b[0]"
    variable = {"variables": "n1", "variables[n1].key": "token", "variables[n1].value": "for-one-run"}
    typed = {"message": "Why", "planOnly": "on", "targets": "a.b\r\nc.d", "variables[n1].sensitive": "on", **variable}

    refused = submit(browser, path, typed | {"destroy": "on"})
    assert refusals(refused) == {"replace": "cannot be combined with destroy"}
    assert "for-one-run" not in refused.text
    assert "type the workspace's name" in refusals(submit(browser, f"{APP}runs/new/", {"destroy": "on"}))["name"]
    answer = submit(browser, path, typed)

    run = Run.objects.get(number=2)
    assert answer.url == f"/runs/{run.id}/"
    assert (run.message, run.plan_only, run.targets, run.replace) == ("Why", True, ["a.b", "c.d"], ["a.b[0]"])
    assert run.secret_values == ["for-one-run"]
    browser.post(f"{APP}runs/")
    assert [run.number for run in browser.get(f"{APP}runs/?status=superseded").context["runs"]] == [1]
    assert cast.viewer.browser().post(path, typed).status_code == 403


def test_resources_are_listed_without_attributes_or_sensitive_keys(cast, fleet):
    cast.workspace(variables=[{"key": "name", "value": "hidden-key", "sensitive": True}])
    state = json.loads(state_file(resources=101))
    instances = [{"index_key": key, "attributes": {"password": "in-the-state"}} for key in ("<b>", "hidden-key", 3)]
    provider = 'module.db.provider["registry.example.com/team/cloud"].west'
    state["resources"] += [
        {"module": "module.db", "mode": "data", "type": "cloud_db", "name": "x", "provider": provider}
        | {"instances": instances}
    ]
    fleet.start("app").plan().begin().upload(json.dumps(state).encode()).finish()
    browser = cast.viewer.browser()

    found = browser.get(f"{APP}resources/?q=CLOUD+west")

    assert re.findall(r"module.db.data.cloud_db.x(\S+) data cloud_db team/cloud.west module.db", text_of(found)) == [
        '["<b>"]',
        "[sensitive]",
        "[3]",
    ]
    assert not re.search("in-the-state|hidden-key|<b>", found.text)
    assert len(browser.get(f"{APP}resources/?q=hidden").context["resources"]) == 0
    assert len(browser.get(f"{APP}resources/?page=2").context["resources"]) == 4


def test_variables_are_merged_and_each_loser_links_to_the_winner(cast):
    for name, flags in (("base", {}), ("policy", {"enforced": True})):
        variables = [{"key": "region", "value": f"of-{name}"}, {"key": name, "value": "hush", "sensitive": True}]
        spec = {"allWorkspaces": True, "variables": variables, **flags}
        cast.admin("POST", "tenants/acme/variable-sets/", {"name": name, "spec": spec})
    cast.workspace(variables=[{"key": "region", "value": "own"}, {"key": "base"}])
    default = {"value": "of-code", "source": "default", "level": 1}
    recorded = {"value": "outdated", "source": "workspace", "level": 8, "overridden": [default], "missing": False}
    Run.objects.update(provenance={"variables": {"region": recorded}})

    page = cast.viewer.browser().get(f"{APP}variables/?q=region")

    assert re.findall('(<s>)?<code class="value">(.*?)<', page.text) == [
        ("", "of-policy"),
        *(("<s>", value) for value in ("own", "of-base", "of-code")),
    ]
    assert page.text.count('href="#winner-1">Overridden by enforced set policy') == 3
    assert 'id="winner-1"' in page.text
    whole = cast.viewer.browser().get(f"{APP}variables/")
    assert "base sensitive Tenant-wide set base No value Workspace" in text_of(whole)
    assert not re.search("hush|variables/edit/", whole.text)


def test_outputs_are_masked_with_each_delivery_and_its_snippet(cast, fleet):
    targets = [{"kind": "ConfigMap", "name": "public"}]
    cast.workspace(allOutputs=True, outputTargets=targets)
    fleet.apply("app", **{"db-host": "db.internal", "password": {"value": "open-sesame", "sensitive": True}})
    outcome = {"kind": "Secret", "namespace": "terrace-acme", "name": "app-outputs"}
    outcome |= {"reason": "NotOurs", "message": "It belongs to something else."}
    Workspace.objects.update(delivery_report={"generation": 1, "delivered": False, "targets": [outcome], **outcome})

    page = cast.approver.browser().get(f"{APP}outputs/")

    assert not re.search("open-sesame|Reveal", page.text)
    assert "app-outputs Not ours It belongs to something else." in text_of(page)
    secret, public = (yaml.safe_load(unescape(text))["env"] for text in re.findall("<pre.*?>([^<]*)", page.text))
    assert secret[1] == {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "app-outputs", "key": "password"}}}
    assert public == [{"name": "DB_HOST", "valueFrom": {"configMapKeyRef": {"name": "public", "key": "db-host"}}}]
    assert listed(cast.viewer.browser().get("/?only=undelivered")) == ["app"]
    assert cast.approver.browser().post(f"{APP}outputs/").status_code == 403
    assert "open-sesame" in cast.admin.browser().post(f"{APP}outputs/").text
    assert Event.objects.get(action="outputs.reveal").actor == "admin"


@pytest.mark.django_db(transaction=True)
def test_state_history_says_what_was_set_aside_and_admins_download(cast, applying):
    applying.upload(state_file(7, resources=2))
    with pytest.raises(Conflict):
        applying.upload(state_file(8, lineage="another"))
    admin = cast.admin.browser()

    page = admin.get(f"{APP}state/")

    assert "Version 2 Set aside Its lineage another is not" in text_of(page)
    assert re.search("Version 1 Current 2 resources .* serial.*7 Run 1 just now by editor", text_of(page))
    link = re.findall('href="([^"]*/download/)"', page.text)[1]
    assert link not in cast.approver.browser().get(f"{APP}state/").text
    assert cast.approver.browser().get(link).status_code == 403

    async def read(chunks):
        return b"".join([chunk async for chunk in chunks])

    assert async_to_sync(read)(admin.get(link)) == state_file(7, resources=2)
    assert Event.objects.get(action="state.download").actor == "admin"


def test_markup_stays_text_on_every_tab(cast, fleet):
    markup = '"></textarea><img src=x>'
    tenant = {"displayName": markup, "groups": [{"name": markup, "role": "viewer"}], "allowedImages": [markup]}
    cast.root("PATCH", "tenants/acme/", {"spec": tenant | {"approval": {"rules": [{"workspaces": markup}]}}})
    cast.workspace(variables=[{"key": "a", "value": markup, "description": markup}], providersConfig=markup)
    fleet.apply("app", **{markup: markup})
    fleet.queue("app", message=markup)
    tabs = ("", "runs/", "variables/", "variables/edit/?slot=var:a", "outputs/", "settings/?section=backend")
    paths = [*(APP + tab for tab in (*tabs, "settings/manifest/")), f"/?q={markup}", "/tenants/"]
    browser = cast.root.browser()

    for path in (*paths, *(f"/tenants/acme/{tab}/" for tab in ("members", "approval", "settings"))):
        content = browser.get(path).text
        assert "<img src=x" not in content, path
        assert "&lt;img" in content, path


def test_a_new_workspace_is_reviewed_before_it_is_made(cast):
    cast.workspace("network")
    row = new_rows(key="vpc", value="network/id", kind="output")
    form = {"tenant": "acme", "name": "app", "source": "inline", "inline": GREETING, "dependsOn": "dns", **row}
    browser, events = cast.editor.browser(), Event.objects.count()

    review = text_of(browser.post("/new/workspace/", form | {"review": "yes"}))

    assert "It waits for dns (which does not exist yet), network to apply." in review
    assert "A plan needs 1 approval." in review
    assert (Workspace.objects.count(), Event.objects.count()) == (1, events)
    assert refusals(browser.post("/new/workspace/", form | rows(value="network"))).keys() == {"variables[0].value"}
    assert cast.viewer.browser().post("/new/workspace/", form).status_code == 403
    browser.post("/new/workspace/", form)
    spec = Workspace.objects.get(name="app").document
    assert spec["variables"] == [{"key": "vpc", "dependencyRef": {"name": "network", "key": "id"}}]
    assert spec["dependsOn"] == [{"name": "dns"}]
