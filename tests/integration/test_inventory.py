"""What the inventory records, whom it shows that to, and how it is searched."""

import csv
import html
import io
import json
import random
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from terrace.blobs.models import Blob
from terrace.inventory import export, recording, resources, search
from terrace.inventory.models import Component, Inventory, Sheet, Term
from terrace.inventory.sources import split_source
from terrace_masking.values import digest_of
from tests.integration.test_audit import content
from tests.support.modules import GREETING, state_file
from tests.support.registry import NETWORK

APP = "tenants/acme/workspaces/app/"
AWS = "registry.opentofu.org/hashicorp/aws"
VPC = "registry.opentofu.org/terraform-aws-modules/vpc/aws"
KINDS = ("resources", "modules", "providers", "engines")


def block(address, *keys, module="", mode="managed", **instance):
    kind, name = address.split(".")
    instances = [{"attributes": {"id": "marker-attribute"}, "index_key": key, **instance} for key in keys or [None]]
    fields = {"mode": mode, "type": kind, "name": name, "module": module}
    return fields | {"provider": f'provider["{AWS}"].west', "instances": instances}


def state(serial, *blocks):
    return json.dumps(json.loads(state_file(serial)) | {"resources": blocks}).encode()


def facts(version, source=VPC, aws="5.0.0"):
    modules = [{"name": "net", "source": source, "version": version}]
    return {"modules": modules, "providers": [{"source": AWS, "version": aws}]}


def work():
    """The tasks that changes have asked for."""
    for pk in Inventory.objects.exclude(due_at=None).values_list("pk", flat=True):
        recording.record(pk)


def listed(person, kind, *fields, query=""):
    work()
    rows = person("GET", f"inventory/{kind}/?{query}")["results"]
    return [tuple(map(row.get, fields)) if len(fields) > 1 else row[fields[0]] for row in rows]


def push(cast, data, name="app", tenant="acme"):
    path = f"tenants/{tenant}/workspaces/"
    cast.root.send("POST", path, {"name": name, "spec": {"inline": GREETING, "autoPlan": False}})
    return cast.root("POST", f"{path}{name}/state-versions/?force=true", data)


def stored():
    terms = b" ".join(map(bytes, Term.objects.values_list("text", flat=True))).decode()
    return f"{terms} {list(Sheet.objects.values_list('text'))} {list(Component.objects.values())}"


def test_it_follows_applies_failures_rollbacks_and_a_destroy(cast, fleet):
    def seen():
        return listed(cast.viewer, "resources", "address"), listed(cast.viewer, "modules", "version", "partial")

    fleet.add("app")
    first = state(1, block("aws_vpc.main"), block("aws_ami.read", mode="data"))
    runner = fleet.start("app").plan(facts=facts("1.0.0")).begin().upload(first)
    assert seen() == ([], [])
    runner.finish()
    assert seen() == (["aws_vpc.main"], [("1.0.0", False)])
    assert cast.viewer("GET", "inventory/resources/")["results"] == [
        {"tenant": "acme", "workspace": "app", "address": "aws_vpc.main", "type": "aws_vpc", "provider": AWS}
    ]
    assert listed(cast.viewer, "providers", "source", "version") == [(AWS, "5.0.0")]
    assert listed(cast.viewer, "engines", "source", "version", query="q=OpenTofu") == [("tofu", "1.11.5")]
    assert "marker-" not in stored()

    for options in ({"planOnly": True}, {"planOnly": True, "variables": [{"key": "name", "value": "x"}]}):
        fleet.queue("app", **options)
        assert fleet.start("app").plan(None, hasChanges=False, facts=facts("9.0.0")).run.is_final
    assert not Inventory.objects.exclude(due_at=None).exists()

    fleet.queue("app")
    half = state(2, block("aws_vpc.main"), block("aws_subnet.each", 0, "b", module="module.net"))
    fleet.start("app").plan(facts=facts("2.0.0")).begin().upload(half).finish("failed")
    addresses = ["aws_vpc.main", "module.net.aws_subnet.each[0]", 'module.net.aws_subnet.each["b"]']
    assert seen() == (addresses, [("1.0.0", False), ("2.0.0", True)])
    assert listed(cast.viewer, "providers", "version", "partial") == [("5.0.0", False)]

    fleet.queue("app")
    fleet.start("app").plan(None, hasChanges=False, facts=facts("2.0.1"))
    assert seen() == (addresses, [("2.0.1", False)])

    oldest = cast.admin("GET", f"{APP}state-versions/")["results"][-1]["id"]
    cast.admin("POST", f"{APP}state-versions/{oldest}/restore/")
    assert seen() == (["aws_vpc.main"], [("2.0.1", False)])

    fleet.queue("app", destroy=True)
    runner = fleet.start("app").plan("delete", facts=facts("2.0.1"))
    cast.approver("POST", f"{runner.path}approve/", runner.approval)
    runner.begin().upload(state(9)).finish()
    assert [listed(cast.viewer, kind, "workspace") for kind in KINDS] == [[]] * 4


def test_a_pushed_state_is_listed_until_its_workspace_goes_and_when_it_returns(cast):
    deposed = block("aws_vpc.main")
    deposed["instances"].append({"deposed": "00000001"})
    push(cast, state(1, deposed))
    assert listed(cast.viewer, "resources", "address") == ["aws_vpc.main"]
    assert listed(cast.viewer, "providers", "source", "version") == [(AWS, "")]

    cast.admin("DELETE", f"{APP}?deletionPolicy=Retain")
    assert (Sheet.objects.count(), Term.objects.count(), listed(cast.viewer, "providers", "source")) == (0, 0, [])

    cast.workspace(autoPlan=False)
    assert listed(cast.viewer, "resources", "address") == ["aws_vpc.main"]


def test_a_backend_of_its_own_and_the_workspaces_own_source(cast, fleet):
    fleet.add("app", inline=None, git={"url": "https://git.test/infra.git", "ref": "main", "path": "prod/"})
    nested = {"name": "net.dns", "source": "git::https://git.test/dns.git//zone?ref=v1.2.0", "version": "b" * 40}
    runner = fleet.start("app").plan(backend="s3", commit="a" * 40, facts={"modules": [nested]}).begin()
    runner.finish("failed", externalState=state(1, block("aws_vpc.main")).decode())

    assert listed(cast.viewer, "resources", "address") == ["aws_vpc.main"]
    assert listed(cast.viewer, "modules", "call", "source", "version", "commit") == [
        ("", "git::https://git.test/infra.git//prod", "main", "a" * 40),
        ("net.dns", "git::https://git.test/dns.git//zone", "v1.2.0", "b" * 40),
    ]
    push(cast, state(2, block("aws_vpc.moved")))
    assert listed(cast.viewer, "resources", "address") == ["aws_vpc.moved"]


@pytest.mark.parametrize("backend", ["local", "s3"])
def test_no_secret_is_listed_even_one_that_becomes_sensitive_later(cast, fleet, backend):
    fleet.add("app", variables=[{"key": "name", "value": "marker-given", "sensitive": True}], autoPlan=False)
    fleet.queue("app")
    keys = ["plain", "x-marker-given", "marker-of-the-pod", "marker-later", "marker-later" * 50]
    data = state(1, block("aws_iam_user.each", *keys), block("aws_vpc.main", module='module.m["marker-given"]'))
    source = "https://bot:marker-password@files.test/marker-given/marker-later.zip?token=marker-token"
    runner = fleet.start("app").plan(backend=backend, maskedKeys=[digest_of(keys[2])], facts=facts("", source)).begin()
    runner.upload(data).finish() if backend == "local" else runner.finish(externalState=data.decode())
    assert listed(cast.viewer, "modules", "source") == ["https://files.test/(sensitive value)/marker-later.zip"]

    cast.editor("PUT", f"{APP}variables/other/", {"value": "marker-later", "sensitive": True})
    assert "marker-" not in stored()
    cast.editor("DELETE", f"{APP}variables/other/")

    hidden = ["aws_iam_user.each[sensitive]"] * 3
    assert listed(cast.viewer, "resources", "address")[:4] == ['aws_iam_user.each["plain"]', *hidden]
    assert listed(cast.viewer, "resources", "address", query="q=vpc") == ["module.m[sensitive].aws_vpc.main"]
    assert listed(cast.viewer, "resources", "address", query="q=marker") == []
    assert "marker-" not in stored()


def test_a_key_that_copies_what_the_state_marks_is_hidden(cast):
    marks = [[{"type": "get_attr", "value": "result"}]]
    password = block("random_password.db", attributes={"result": "marker-generated"}, sensitive_attributes=marks)
    push(cast, state(1, password, block("aws_iam_user.each", "marker-generated")))

    assert listed(cast.viewer, "resources", "address") == ["random_password.db", "aws_iam_user.each[sensitive]"]


@pytest.mark.parametrize(
    ("source", "address", "ref"),
    [
        ("git::https://token@git.test/a.git//b?depth=1&ref=refs/tags/v1", "git::https://git.test/a.git//b", "v1"),
        ("git::https://u:pa/ss@git.test/a.git?ref=refs/remotes/origin/main", "git::https://git.test/a.git", "main"),
        ("git::ssh://git.test/a.git?sshkey=a2V5", "git::ssh://git.test/a.git", ""),
        ("token@git.test:a/b.git", "git@git.test:a/b.git", ""),
        ("https://files.test:8443/a@1.zip?X-Amz-Signature=abc#x", "https://files.test:8443/a@1.zip", ""),
        ("Terrace.test:8443/Acme/Net/aws//modules/Inner", "terrace.test:8443/acme/net/aws//modules/Inner", ""),
        ("./modules/a/b/C", "./modules/a/b/C", ""),
    ],
)
def test_a_source_is_spelled_without_its_ref_and_credentials(source, address, ref):
    assert split_source(source) == (address, ref)


def test_what_a_state_or_a_runner_says_is_cut_to_size(cast, fleet, monkeypatch):
    monkeypatch.setattr(resources, "MOST_RESOURCES", 100)
    fleet.add("app")
    odd = block("a\tb\n.c\x00", module='module.x["\\UFFFFFFFF"].' + "y" * 5000)
    many = {"modules": [{"name": f"m{n}", "source": "s" * 600, "version": "v\n"} for n in range(1500)]}
    fleet.start("app").plan(facts=many).begin().upload(state(1, odd, block("a.b", *range(150)))).finish()

    addresses = listed(cast.viewer, "resources", "address", query="limit=500")
    assert (len(addresses), max(map(len, addresses))) == (100, 500)
    assert Component.objects.filter(kind="modules").count() == 1000
    assert "Too large to list in full" in cast.viewer.browser().get("/inventory/").text
    assert "acme" not in cast.outsider.browser().get("/inventory/").text


def test_the_resync_fills_in_a_batch_at_a_time_and_passes_what_fails(cast, monkeypatch):
    for name in "abc":
        push(cast, state(1, block(f"aws_vpc.{name}")), name)
        Inventory.objects.filter(workspace__name=name).update(due_at=timezone.now())
    cast.tenant.workspaces.get(name="a").state_versions.update(blob=Blob.store(io.BytesIO(b"no state")))
    monkeypatch.setattr(recording, "BATCH", 2)

    for filled in (["aws_vpc.b"], ["aws_vpc.b", "aws_vpc.c"]):
        recording.resync()
        assert [row["address"] for row in cast.viewer("GET", "inventory/resources/")["results"]] == filled
    assert Inventory.objects.get(due_at__gt=timezone.now()).workspace.name == "a"


def test_a_slow_worker_stores_nothing_that_is_outdated(cast, monkeypatch):
    push(cast, state(1, block("aws_vpc.old")))
    drafts_of = recording.drafts_of

    def overtaken(found):
        monkeypatch.undo()
        push(cast, state(2, block("aws_vpc.new")))
        work()
        push(cast, state(3, block("aws_vpc.newest")))
        return drafts_of(found)

    monkeypatch.setattr(recording, "drafts_of", overtaken)
    work()

    assert listed(cast.viewer, "resources", "address") == ["aws_vpc.newest"]


@pytest.mark.parametrize("common", [1, 3000])
def test_the_index_finds_what_reading_every_address_would(cast, monkeypatch, common):
    monkeypatch.setattr(search, "COMMON", common)
    monkeypatch.setattr(resources, "PER_SHEET", 3)
    chance, parts = random.Random(1), ["aws", "vpc", "s3", "Größe", "a-b", "long" * 12, "x1"]

    def name():
        return "_".join(chance.sample(parts, chance.randint(1, 2)))

    for workspace in ("a", "a-b", "b"):
        blocks = [block(f"{name()}.{name()}", None, f"{name()}.{name()}", module=f"module.{name()}") for _ in range(8)]
        push(cast, state(1, *blocks), workspace)
    everything = listed(cast.viewer, "resources", "workspace", "address")
    assert [name for name, _ in everything] == ["a"] * 16 + ["a-b"] * 16 + ["b"] * 16

    for _ in range(30):
        address = chance.choice(everything)[1]
        starts = [found.start() for found in re.finditer(r"[^\W_]+|\[", address)]
        words = [address[start : start + chance.choice([3, 9, 70])] for start in chance.sample(starts, 2)]
        words = words[: chance.randint(1, 2)]
        patterns = [(r"(?<![^\W_])" if word[0] != "[" else "") + re.escape(word.casefold()) for word in words]
        wanted = [row for row in everything if all(re.search(pattern, row[1].casefold()) for pattern in patterns)]
        asked, found, cursor = search.Search.of(cast.viewer.user, {"q": " ".join(words).upper()}), [], None
        while cursor != "":
            page = asked.page("resources", cursor or "", 7)
            found, cursor = found + [(row.workspace, row.address) for row, *_ in page.matches], page.cursor
        assert found == wanted != [], words
    for nothing in ("pc", "%25", "_", "%00", "aws_nothing"):
        assert listed(cast.viewer, "resources", "address", query=f"q={nothing}") == []
    cast.viewer("GET", "inventory/resources/?cursor=nonsense", expect=400)


@pytest.fixture
def users(cast, fleet, runner_for, settings):
    """Three workspaces of acme use its module, and one of `other`."""
    settings.PUBLIC_URL = "https://terrace.test"
    cast.editor("PUT", "tenants/acme/modules/network/aws/1.9.0/", NETWORK)
    cast.admin("PATCH", "tenants/acme/modules/network/aws/", {"sharedWith": "other"})
    for name, version in (("one", "1.9.0"), ("two", "1.10.0"), ("three", "1.9.0")):
        fleet.add(name)
        runner = fleet.start(name).plan(facts=facts(version, "terrace.test/acme/network/aws"))
        runner.begin().upload(state(1, block("aws_vpc.main"))).finish()
    cast.outsider("POST", "tenants/other/workspaces/", {"name": "theirs", "spec": {"inline": GREETING}})
    theirs = runner_for(cast.tenant.workspaces.model.objects.get(name="theirs"))
    theirs.plan(None, hasChanges=False, facts=facts("=1+1", "localterraform.com/acme/network/aws//modules/a", "4.0.0"))
    work()


def words_in(page):
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def test_each_person_sees_their_own_tenants_in_lists_charts_and_searches(cast, users):
    viewer, outsider = cast.viewer.browser(), cast.outsider.browser()
    chart = words_in(viewer.get("/inventory/?q=network").text)
    assert "terrace.test/acme/network/aws 3 workspaces Version Workspaces 1.10.0 1 1.9.0 2" in chart
    assert listed(cast.viewer, "modules", "workspace", query="version=1.9.0") == ["one", "three"]
    assert listed(cast.root, "engines", "tenant") == ["acme"] * 3 + ["other"]
    assert listed(cast.root, "engines", "tenant", query="tenant=other") == ["other"]
    following = cast.viewer("GET", "inventory/modules/?limit=2")["next"].partition("?")[2]
    assert listed(cast.viewer, "modules", "workspace", query=following) == ["two"]
    assert "The inventory has resources that match" in words_in(viewer.get("/?q=aws_vpc").text)
    assert "/inventory/modules/?q=network" in viewer.get("/?q=network").text

    module = "/tenants/acme/modules/network/aws/"
    assert "1.10.0: 1 workspace acme/two 1.9.0: 2 workspaces acme/one , acme/three Sh" in words_in(
        viewer.get(module).text
    )
    assert "inventory =1+1: 1 workspace other/theirs Sharing" in words_in(outsider.get(module).text)

    assert "inventory has" not in outsider.get("/?q=aws_vpc").text
    for kind in KINDS:
        assert set(listed(cast.outsider, kind, "workspace")) <= {"theirs"}
        assert listed(cast.outsider, kind, "workspace", query="tenant=acme") == []
        assert not re.search(r"1\.9\.0|5\.0\.0|aws_vpc\.|[234] workspaces", outsider.get(f"/inventory/{kind}/").text)


def test_a_private_module_has_one_source_under_every_name_of_this_host(cast, users):
    source = "terrace.test/acme/network/aws"

    assert listed(cast.outsider, "modules", "source") == [f"{source}//modules/a"]
    assert split_source("Terrace.test:443/acme/network/aws") == (source, "")


def test_a_search_leads_to_a_bulk_action_on_its_workspaces(cast, users):
    def chosen(person, **query):
        return [name for _, name in person.browser().get("/new/bulk-action/", query).context["named"]]

    page = cast.editor.browser().get("/inventory/modules/?q=network&version=1.9.0").text
    form = dict(re.findall(r'type="hidden" name="(filter|action|module)" value="([^"]*)"', html.unescape(page)))
    ticked = re.findall(r'name="workspace" value="([^"]*)"', page)

    assert (form["action"], form["module"]) == ("setModule", "terrace.test/acme/network/aws")
    assert chosen(cast.editor, all="modules", **form) == chosen(cast.editor, workspace=ticked) == ["one", "three"]
    assert chosen(cast.editor, all="resources", filter="q=aws_vpc") == ["one", "three", "two"]
    assert chosen(cast.outsider, all="resources", filter="q=aws_vpc") == []
    assert 'name="workspace"' not in cast.viewer.browser().get("/inventory/modules/").text


@pytest.mark.django_db(transaction=True)
def test_an_export_is_whole_and_a_formula_stays_text(cast, users, monkeypatch):
    def table(response):
        return list(csv.DictReader(io.StringIO(content(response))))

    monkeypatch.setattr(export, "BATCH", 2)
    modules = table(cast.root.send("GET", "inventory/modules/export/"))

    assert [row["version"] for row in modules] == ["1.9.0", "1.9.0", "1.10.0", "'=1+1"]
    assert len(table(cast.viewer.browser().get("/inventory/resources/export/?q=vpc"))) == 3
    assert table(cast.outsider.browser().get("/inventory/resources/export/")) == []


def test_more_rows_cost_no_more_queries(cast, users):
    browser, token = cast.root.browser(), {"Authorization": f"Bearer {cast.viewer.secret}"}
    paths = [f"{area}/inventory/{kind}/?q=aws" for area in ("", "/api/v1") for kind in ("resources", "modules")]

    def count(path):
        with CaptureQueriesContext(connection) as queries:
            assert browser.get(path, headers=token).status_code == 200
        return len(queries)

    few = list(map(count, paths))
    for name in "abc":
        push(cast, state(1, block("aws_vpc.each", *range(120))), name)
    work()
    Component.objects.bulk_create(
        Component(**row | {"id": None, "position": bytes(row["position"]) + b"1", "source": f"aws{row['id']}"})
        for row in Component.objects.values()
    )

    assert few == list(map(count, paths)) == [11, 11, 4, 3]
