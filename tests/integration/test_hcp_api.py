"""The stock CLI's API: who may call what, signed addresses, repeats, and what needs a yes."""

import base64
import gzip
import hashlib
import json
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import transaction
from django.test import Client

from terrace.audit.models import Event
from terrace.runs.models import Run
from terrace.tfe import urls
from terrace.workspaces.models import Workspace
from tests.support.local import ROOT
from tests.support.modules import state_file

ROLES = ["viewer", "editor", "approver", "admin", "root"]
CODE = gzip.compress(b"code")
# Each route, with the lowest role for each method. `user` is anyone with a token.
WHO = """
ping GET anyone; account/details GET user; organizations GET user; O GET viewer; O/entitlement-set GET viewer
O/projects GET viewer; O/runs/queue GET viewer; O/workspaces GET viewer POST editor
O/workspaces/<name> GET viewer PATCH editor DELETE editor; O/workspaces/<name>/actions/safe-delete POST editor
W GET viewer PATCH editor DELETE editor; W/actions/safe-delete POST editor; W/relationships/tags POST editor
W/tag-bindings GET viewer PATCH editor; W/vars GET viewer; W/all-vars GET viewer
W/actions/lock POST admin; W/actions/unlock POST admin; W/actions/force-unlock POST admin
W/current-state-version GET viewer; W/current-state-version-outputs GET viewer; W/state-versions POST admin
W/states/<version> GET viewer; state-versions/<id> GET viewer; state-version-outputs/<id> GET viewer
W/configuration-versions POST editor; configuration-versions/<id> GET viewer; W/runs GET viewer; runs POST editor
runs/<id> GET viewer; runs/<id>/run-events GET viewer; plans/<id> GET viewer; applies/<id> GET viewer
runs/<id>/actions/apply POST editor; runs/<id>/actions/cancel POST editor; runs/<id>/actions/discard POST editor
"""
ROUTES = {line.split()[0]: dict(re.findall(r" ([A-Z]{3,}) (\w+)", line)) for line in re.split("[;\n]", WHO.strip())}


def send(person, method, path, attributes=None, **related):
    links = {name.replace("_", "-"): {"data": {"id": id}} for name, id in related.items()}
    body = json.dumps({"data": {"attributes": attributes or {}, "relationships": links}})
    headers = {"Authorization": f"Bearer {person.secret}"} if person else {}
    return Client().generic(method, f"/api/v2/{path}", body, "application/vnd.api+json", headers=headers)


def call(*arguments, **related):
    answer = send(*arguments, **related)
    assert answer.status_code < 300, answer.content
    return answer.json()["data"] if answer.content else None


def queue(person, workspace, code=CODE, **attributes):
    version = call(person, "POST", f"workspaces/ws-{workspace.id.hex}/configuration-versions")
    assert Client().put(version["attributes"]["upload-url"], code).status_code == 200
    return version["id"], call(person, "POST", "runs", attributes, configuration_version=version["id"])["id"]


@pytest.fixture
def app(cast, fleet):
    return fleet.add("app", inline=None, upload=True, variables=[{"key": "k", "value": "marker-k", "sensitive": True}])


def test_every_route_is_walked_and_documented():
    served = {str(route.pattern): getattr(route.callback, "methods", []) for route in urls.api}
    short = {
        re.sub(r"^workspaces/<id>", "W", route.replace("organizations/<organization>", "O")): methods
        for route, methods in served.items()
        if route[:1] not in "^"
    }
    short["state-version-outputs/<id>"] = ["GET"]
    assert short == {route: list(uses) for route, uses in ROUTES.items()}
    assert sum(route.startswith("^") for route in served) == 4
    page = (ROOT / "docs/reference/hcp-api.md").read_text()
    assert [route for route in ROUTES if f"`{route.replace('<', '{').replace('>', '}')}`" not in page] == []


@pytest.mark.exhaustive
def test_each_person_gets_what_their_role_allows(cast, fleet, app):
    queue(cast.editor, app, **{"auto-apply": True})
    fleet.apply("app", out={"value": "marker-out", "type": "string", "sensitive": True})
    version, run = queue(cast.editor, app)
    fleet.start("app").plan()
    ws, wrong = app.id.hex, []
    ids = {"state-versions": f"sv-{ws}", "state-version-outputs": f"wsout-{ws}-{b'out'.hex()}", "runs": run}
    ids |= {
        "configuration-versions": version,
        "plans": run.replace("run", "plan"),
        "applies": run.replace("run", "apply"),
    }
    for route, uses in ROUTES.items():
        path = re.sub(r"^O", "organizations/acme", re.sub(r"^W", f"workspaces/ws-{ws}", route)).replace("<name>", "app")
        path = path.replace("<version>", f"sv-{app.state_versions.get().id.hex}")
        path = path.replace("<id>", ids.get(route.partition("/")[0], ""))
        attributes = (
            {"name": "new", "key": "k"}
            if re.search("tag|O/workspaces$", route)
            else {"md5": "0" * 32}
            if "state" in route
            else {}
        )
        assert send(cast.root, "PUT", path).status_code == 404
        for method, least in uses.items():
            for name in [None, "outsider", *ROLES]:
                with transaction.atomic():
                    before = Event.objects.count()
                    answer = send(name and getattr(cast, name), method, path, attributes, configuration_version=version)
                    wrote = Event.objects.count() > before
                    transaction.set_rollback(True)
                if least == "anyone" or (name and least == "user"):
                    wanted = "allowed"
                else:
                    wanted = {None: 401, "outsider": 404}.get(name) or (
                        "allowed" if name in ROLES[ROLES.index(least) :] else 403
                    )
                got = "allowed" if answer.status_code in (200, 201, 202, 204, 409) else answer.status_code
                is_shown = not answer.streaming and b"marker-" in answer.content
                may_show = name in ("admin", "root") and route == "state-version-outputs/<id>"
                is_whole_state = answer.streaming and name not in ("admin", "root")
                if got != wanted or (wrote and wanted != "allowed") or is_shown != may_show or is_whole_state:
                    wrong.append((method, route, name, wanted, got, wrote, is_shown))
    assert not wrong, "\n".join(map(str, wrong))
    assert "its own api is at /api/v1/" in send(None, "GET", "teams").text.lower()
    assert Client().get(f"/app/acme/app/runs/{run}").url == f"/runs/{Run.objects.latest('number').id}/"


def test_a_signed_address_opens_one_thing_while_it_and_its_token_last(cast, fleet, app, monkeypatch):
    (_, first), (_, second) = queue(cast.editor, app), queue(cast.editor, app)
    address = call(cast.viewer, "GET", f"plans/{first.replace('run', 'plan')}")["attributes"]["log-read-url"]
    assert Client().get(address).content.startswith(b"\x02")
    for other in (address.replace(first, second), address.replace("/plan.", "/apply."), address[:-2]):
        assert Client().get(other).status_code == 403
    assert Client().put(address.replace("/logs/", "/code/"), CODE).status_code == 403
    with monkeypatch.context() as later:
        tomorrow = time.time() + 86_401
        later.setattr("terrace.core.http.signed_urls.time.time", lambda: tomorrow)
        assert Client().get(address).status_code == 403
    cast.admin("DELETE", "tenants/acme/members/viewer/")
    assert Client().get(address).status_code == 404
    cast.viewer("DELETE", f"users/viewer/tokens/{cast.viewer.token.id}/")
    assert Client().get(address).status_code == 401


def test_a_repeated_write_happens_once(cast, fleet, app):
    workspace = f"workspaces/ws-{app.id.hex}"
    version, run = queue(cast.editor, app)
    assert call(cast.editor, "POST", "runs", configuration_version=version)["id"] == run
    runner = fleet.start("app").plan()
    for _ in range(2):
        call(cast.editor, "POST", f"runs/{run}/actions/apply")
    runner.begin().upload(state_file(5, resources=1)).finish()
    assert (app.runs.count(), Event.objects.filter(action="run.confirm").count()) == (1, 1)
    assert [send(cast.admin, "POST", f"{workspace}/actions/lock").status_code for _ in range(2)] == [200, 409]
    assert send(cast.root, "POST", f"{workspace}/actions/unlock").status_code == 409
    for count, (state, force) in enumerate([(state_file(6), False), (state_file(2, resources=2), True)], 2):
        new = {"md5": hashlib.md5(state).hexdigest(), "force": force}
        address = call(cast.admin, "POST", f"{workspace}/state-versions", new)["attributes"]["hosted-state-upload-url"]
        assert [Client().put(address, data).status_code for data in (state_file(9), state, state)] == [422, 200, 200]
        call(cast.admin, "POST", f"{workspace}/state-versions", new | {"state": base64.b64encode(state).decode()})
        assert app.state_versions.count() == count
    for _ in range(2):
        call(cast.admin, "POST", f"{workspace}/actions/unlock")


def test_nothing_is_applied_without_a_yes(cast, fleet, app):
    _, run = queue(cast.editor, app)
    runner = fleet.start("app").plan()
    assert cast.approver("GET", "inbox/")["results"] == []
    assert "say yes" in cast.approver("POST", f"{runner.path}approve/", runner.approval)["statusMessage"]
    call(cast.editor, "POST", f"runs/{run}/actions/discard")
    fleet.edit("app", variables=[])
    assert "nobody has said yes to this uploaded code" in fleet.start("app").plan().run.status_message
    queue(cast.editor, app, **{"auto-apply": True})
    fleet.apply("app")
    fleet.edit("app", variables=[{"key": "a", "value": "b"}])
    fleet.apply("app")
    queue(cast.editor, app, **{"is-destroy": True})
    fleet.start("app").plan("delete")
    fleet.edit("app", variables=[])
    repeated = fleet.start("app").plan("delete").run
    assert (repeated.destroy, repeated.status) == (True, "needs_approval")


@pytest.mark.parametrize("part", [{"refresh-only": True}, {"target-addrs": ["terraform_data.x"]}])
def test_a_yes_to_a_part_is_no_yes_to_the_code(cast, fleet, app, part):
    queue(cast.editor, app, **part, **{"auto-apply": True})
    fleet.apply("app")
    fleet.edit("app", variables=[])
    assert "nobody has said yes to this uploaded code" in fleet.start("app").plan().run.status_message


def test_a_plan_at_its_prompt_needs_no_approval_that_no_rule_asks_for(cast, fleet, app):
    _, run = queue(cast.editor, app)
    runner, yes, path = fleet.start("app").plan(), f"runs/{run}/actions/apply", "tenants/acme/workspaces/app/"
    page = cast.approver.browser().get(f"/{runner.path}").text
    assert "needs no approval" in page
    assert "Approve and apply" not in page
    cast.admin("POST", f"{path}lock/", {})
    assert "admin has locked" in send(cast.editor, "POST", yes).text
    cast.admin("POST", f"{path}unlock/", {})
    fleet.edit("app", suspend=True)
    assert "is suspended" in send(cast.editor, "POST", yes).text
    fleet.edit("app", suspend=False)
    call(cast.editor, "POST", yes)
    assert runner.run.status == "applying"


@pytest.mark.parametrize("ending", ["reject", "cancel", "supersede"])
@pytest.mark.parametrize("has_said_yes", [False, True])
def test_a_run_that_applies_nothing_fails_its_command(cast, runner_for, ending, has_said_yes):
    app = cast.workspace(inline=None, upload=True)
    _, run = queue(cast.editor, app)
    runner = runner_for(app).plan()
    if has_said_yes:
        call(cast.editor, "POST", f"runs/{run}/actions/apply")
        assert len(cast.approver("GET", "inbox/")["results"]) == 1
    if ending == "supersede":
        queue(cast.admin, app)
    else:
        cast.approver("POST", f"{runner.path}{ending}/")
    seen = call(cast.editor, "GET", f"runs/{run}")["attributes"]
    assert (seen["status"], seen["actions"]["is-confirmable"]) == ("canceled", not has_said_yes)
    if not has_said_yes:
        assert send(cast.editor, "POST", f"runs/{run}/actions/apply").status_code == 409


def test_a_plan_ends_for_the_cli_only_once_it_has_read_the_log(cast, fleet, app):
    _, run = queue(cast.editor, app)
    fleet.start("app").plan()
    headers = {"Authorization": f"Bearer {cast.editor.secret}", "Terraform-Version": "1.15.5"}

    def plan():
        return Client().get(f"/api/v2/plans/{run.replace('run', 'plan')}", headers=headers).json()["data"]["attributes"]

    assert (Client().get(plan()["log-read-url"] + "?limit=1").content, plan()["status"]) == (b"\x02", "running")
    assert (Client().get(plan()["log-read-url"] + "?offset=1").content, plan()["status"]) == (b"\x03", "finished")


def test_two_spellings_of_a_name_share_no_workspace(cast):
    cast.workspace("a-b")
    assert send(cast.editor, "GET", "organizations/ACME/workspaces/a_b").status_code == 404
    assert "already exists" in send(cast.editor, "POST", "organizations/acme/workspaces", {"name": "a_b"}).text
    call(cast.editor, "POST", "organizations/acme/workspaces", {"name": "C_d"})
    assert call(cast.editor, "GET", "organizations/acme/workspaces/C_d")["attributes"]["name"] == "C_d"
    assert Workspace.objects.get(name="c-d").spec.upload


def test_a_description_is_the_specs(cast):
    path = "organizations/acme/workspaces"
    call(cast.editor, "POST", path, {"name": "app", "description": "Orders"})
    assert (
        call(cast.editor, "PATCH", f"{path}/app", {"terraform-version": "1.9.0"})["attributes"]["description"]
        == "Orders"
    )
    call(cast.editor, "PATCH", f"{path}/app", {"description": ""})
    assert Workspace.objects.get().document == {"upload": True, "terraformVersion": "1.9.0"}


def test_a_login_code_works_once_and_only_with_its_verifier(cast):
    verifier, back = "v" * 50, "http://localhost:10003/login"
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    asked = f"client_id=terraform-cli&response_type=code&code_challenge_method=S256&code_challenge={challenge}&state=s"
    page, browser = f"/accounts/cli-login/?{asked}&redirect_uri=", cast.viewer.browser()
    assert Client().get(page + back).url.startswith("/accounts/login/")
    for bad in (
        page + "https://other.test/login",
        page + "http://localhost:80/login",
        page.replace("S256", "plain") + back,
    ):
        assert browser.post(bad).status_code == 400
    (code,) = parse_qs(urlsplit(browser.post(page + back).url).query)["code"]

    def exchange(**changed):
        return Client().post(
            "/api/oauth/token", {"code": code, "code_verifier": verifier, "redirect_uri": back} | changed
        )

    assert [exchange(**{field: "é"}).status_code for field in ("code", "code_verifier", "redirect_uri")] == [400] * 3
    cast.viewer.secret = exchange().json()["access_token"]
    assert call(cast.viewer, "GET", "account/details")["attributes"]["username"] == "viewer"
    assert exchange().json()["error"] == "invalid_grant"
