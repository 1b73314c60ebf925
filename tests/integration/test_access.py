"""Who may do what. The routes come from the OpenAPI schema, so a new one is covered at once."""

import re
from datetime import timedelta

import pytest
from django.db import transaction
from django.test import Client
from django.utils import timezone
from openapi_spec_validator import validate

from terrace.accounts.models import Token
from terrace.ui.urls import urlpatterns
from tests.support.modules import GREETING, state_file

APP = "tenants/acme/workspaces/app/"
PEOPLE = ["viewer", "editor", "approver", "admin", "root"]
MODULE = {"system": "aws", "version": "1.0.0"}


@pytest.fixture
def routes(cast, applying):
    version = applying.upload(state_file()).run.workspace.state_versions.get()
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "shared"})
    cast.admin("POST", "tenants/acme/credentials/", {"name": "shared", "spec": {"host": "git.test", "token": "secret"}})
    names = {"tenant": "acme", "workspace": "app", "username": "viewer", "key": "name", "name": "shared", **MODULE}
    found = []
    for path, methods in cast.root("GET", "schema/")["paths"].items():
        row = version.id if "state-versions" in path else cast.viewer.token.id if "tokens" in path else applying.run_id
        found += [(method.upper(), path, path.removeprefix("/api/v1/").format(id=row, **names)) for method in methods]
    assert len(found) > 35
    return found


def test_the_schema_is_valid_openapi(cast):
    validate(cast.viewer("GET", "schema/"))


def test_every_route_needs_a_token(routes):
    assert {Client().generic(method, f"/api/v1/{path}").status_code for method, _, path in routes} == {401}


def test_to_an_outsider_nothing_exists(cast, routes):
    answers = {(method, path): cast.outsider.send(method, path, {}) for method, form, path in routes if "{" in form}

    assert {route: answer.status_code for route, answer in answers.items() if answer.status_code != 404} == {}
    assert [tenant["name"] for tenant in cast.outsider("GET", "tenants/")["results"]] == ["other"]
    assert cast.outsider("GET", "runs/")["results"] == []
    assert [user["username"] for user in cast.outsider("GET", "users/")["results"]] == ["outsider"]


def test_to_an_outsider_no_page_exists(cast, waiting):
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "app"})
    names = {"tenant": "acme", "name": "app", "id": waiting.run_id, **MODULE}
    forms = [str(route.pattern) for area in urlpatterns[1:] for route in area.url_patterns]
    forms = [form for form in forms if "<" in form]
    assert len(forms) > 40
    browser = cast.outsider.browser()

    for path in (re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", f"/{form}").format(**names) for form in forms):
        assert {browser.get(path).status_code, browser.post(path).status_code} - {405} == {404}, path
        assert Client().get(path).url.startswith("/accounts/login/")
    assert b"acme" not in browser.get("/").content


@pytest.mark.parametrize(
    ("lowest", "method", "path", "body"),
    [
        ("viewer", "GET", f"{APP}outputs/", None),
        ("viewer", "GET", "{run}plan/", None),
        ("editor", "POST", "tenants/acme/workspaces/", {"name": "new", "spec": {"inline": GREETING}}),
        ("editor", "PATCH", APP, {"spec": {"allOutputs": True}}),
        ("editor", "PUT", f"{APP}variables/name/", {"value": "x"}),
        ("editor", "DELETE", APP, None),
        ("editor", "POST", f"{APP}runs/", {}),
        ("editor", "POST", "{run}cancel/", {}),
        ("editor", "POST", "tenants/acme/variable-sets/", {"name": "new"}),
        ("editor", "POST", f"{APP}import-variables/?format=env&dryRun=true", b"A=1"),
        ("admin", "POST", "tenants/acme/variable-sets/", {"name": "new", "spec": {"enforced": True}}),
        ("admin", "POST", "tenants/acme/credentials/", {"name": "new", "spec": {"host": "git.test", "token": "t"}}),
        ("approver", "POST", "{run}approve/", "approval"),
        ("approver", "POST", "{run}reject/", {}),
        ("admin", "GET", f"{APP}outputs/?reveal=true", None),
        ("admin", "POST", "tenants/acme/members/", {"username": "outsider", "role": "viewer"}),
        ("admin", "DELETE", "tenants/acme/members/editor/", None),
        ("admin", "PATCH", "tenants/acme/", {"spec": {"approval": {"required": 0}}}),
        ("root", "PATCH", "tenants/acme/", {"spec": {"outputNamespaces": ["billing"]}}),
        ("root", "POST", "tenants/", {"name": "new"}),
        ("root", "POST", "users/", {"username": "new"}),
        ("root", "GET", "audit/", None),
    ],
)
def test_each_action_needs_its_role(cast, waiting, lowest, method, path, body):
    for person in PEOPLE:
        with transaction.atomic():
            sent = waiting.approval if body == "approval" else body
            status = getattr(cast, person).send(method, path.format(run=waiting.path), sent).status_code
            transaction.set_rollback(True)
        assert status < 300 if PEOPLE.index(person) >= PEOPLE.index(lowest) else status == 403, (person, status)


def test_only_admins_download_state(cast, applying):
    version = applying.upload(state_file()).run.workspace.state_versions.get()

    cast.approver("GET", f"{APP}state-versions/{version.id}/download/", expect=403)


def test_a_token_is_shown_once_and_stored_hashed(cast):
    issued = cast.viewer("POST", "users/viewer/tokens/", {"name": "ci"})

    assert issued["token"] not in str(cast.viewer("GET", "users/viewer/tokens/")) + str(list(Token.objects.values()))
    cast.viewer.secret = issued["token"]
    cast.viewer("DELETE", f"users/viewer/tokens/{issued['id']}/")
    cast.viewer("GET", "tenants/", expect=401)


def test_a_token_expires(cast):
    Token.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    assert "expired" in cast.root("GET", "tenants/", expect=401)["detail"]


def test_deactivation_ends_tokens_and_sign_ins_for_good(cast):
    browser = cast.viewer.browser()
    assert browser.get("/").status_code == 200

    cast.root("PATCH", "users/viewer/", {"active": False})
    cast.root("PATCH", "users/viewer/", {"active": True})

    cast.viewer("GET", "tenants/", expect=401)
    assert browser.get("/").status_code == 302


def test_the_audit_log_outlives_its_subjects(cast, applying):
    applying.upload(state_file()).finish()
    cast.root("DELETE", "tenants/acme/")

    events = [(event["actor"], event["action"]) for event in cast.root("GET", "audit/")["results"]]

    assert events[0] == ("root", "tenant.delete")
    assert {("editor", "workspace.create"), ("approver", "run.approve"), ("(terrace)", "run.applied")} <= set(events)
