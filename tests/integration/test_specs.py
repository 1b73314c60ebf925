"""Tenants, workspaces and variables through the API."""

from base64 import b64encode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from terrace.workspaces.models import Workspace
from tests.support.forms import new_rows
from tests.support.modules import GREETING

WORKSPACES = "tenants/acme/workspaces/"
APP = f"{WORKSPACES}app/"
SECRET = {"key": "password", "value": "hunter2-hunter2", "sensitive": True}


def inline(**spec):
    return {"inline": GREETING, **spec}


@pytest.mark.parametrize("name", ["", "Upper", "-x", "a b", "a/b", "a\n", "x" * 246, "é", 7, None])
def test_an_invalid_name_is_refused(cast, name):
    refusal = cast.editor("POST", WORKSPACES, {"name": name, "spec": inline()}, expect=400)

    assert [error["field"] for error in refusal["errors"]] == ["name"]


@pytest.mark.parametrize(
    ("spec", "field", "cause"),
    [
        ({}, "spec", "exactly one source"),
        ({"shareOutputs": [{"tenants": ["a"], "keys": ["id, zone"]}]}, "spec.shareOutputs[0].keys", "one output"),
        ({"shareOutputs": [{"tenants": ["a"], "keys": ["*"]}]}, "spec.shareOutputs[0].keys", "one output"),
        (inline(git={"url": "https://example.com/x"}), "spec", "exactly one source"),
        (inline(autoplan=True), "spec.autoplan", "not a known field"),
        (inline(allOutputs="yes"), "spec.allOutputs", "true or false"),
        ({"inline": " \n"}, "spec.inline", "is empty"),
        ({"inline": "a\x00"}, "spec.inline", "NUL"),
        (inline(outputNamespace="billing"), "spec.outputNamespace", "not granted"),
        (inline(outputs=[{"key": "a b"}]), "spec.outputs[0].key", "ASCII letters"),
        (inline(outputs=[{"key": "a"}, {"moduleOutputName": "a"}]), "spec.outputs", "twice"),
        (inline(variables=[{"key": "a", "value": 1}]), "spec.variables[0].value", "must be a string"),
        (inline(variables=[{"key": "a", "value": "x" * 262_145}]), "spec.variables[0].value", "MAX_VALUE_BYTES"),
        (inline(variables=[{"key": f"k{n}"} for n in range(2001)]), "spec.variables", "MAX_VARIABLES"),
        (inline(variables=[{"key": "TF_WORKSPACE", "environmentVariable": True}]), "spec.variables[0]", "reserved"),
        (
            inline(variables=[{"key": "E", "value": "x" * 200_000, "environmentVariable": True}]),
            "spec.variables[0]",
            "128",
        ),
        (inline(tfvarsPaths=["envs/../../x"]), "spec.tfvarsPaths[0]", "envs/../../x must be relative"),
        (inline(files=[{"path": "/etc/x", "content": ""}]), "spec.files[0].path", "/etc/x must be relative"),
        (inline(files=[{"path": "x"}]), "spec.files[0]", "exactly one of"),
        (inline(terraformVersion="0.15.5"), "spec.terraformVersion", "from 1.0 on"),
        (inline(terraformVersion="1.5", tofuVersion="1.9"), "spec", "not both"),
        (inline(workspace="../x"), "spec.workspace", "ASCII letters"),
        (inline(gitSSHKey={"valueFrom": {"hostPath": {}}}), "spec.gitSSHKey.valueFrom.hostPath", "not a known field"),
        (inline(variables=[{"key": "a", "value": "x", "valueFromFile": "/x"}]), "spec.variables[0]", "only one of"),
        ({"module": {"source": "git::https://token@example.com/x"}}, "spec.module.source", "credentials"),
        ({"module": {"source": "git@example.com:x.git?sshkey=abc"}}, "spec.module.source", "credentials"),
        ({"git": {"url": "--upload-pack=x"}}, "spec.git.url", "must be an https"),
        ({"git": {"url": "https://me:token@example.com/x"}}, "spec.git.url", "credentials"),
        ({"git": {"url": f"https://{'0f3a' * 10}@example.com/x"}}, "spec.git.url", "credentials"),
        ({"git": {"url": "https://glpat-abc@example.com/x"}}, "spec.git.url", "credentials"),
        ({"git": {"url": "https://me%3Aabc@example.com/x"}}, "spec.git.url", "credentials"),
        ({"git": {"url": "https://example.com/x", "triggerPaths": ["!a"]}}, "spec.git.triggerPaths[0]", "neither"),
        ({"git": {"url": "file:///srv/x"}}, "spec.git.url", "only with `terrace up`"),
        ({"git": {"url": "https://example.com/x", "ref": "--all"}}, "spec.git.ref", "not a valid name"),
        ({"git": {"url": "https://example.com/x", "path": "a/../.."}}, "spec.git.path", "without '..'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_spec_names_its_field_and_cause(cast, spec, field, cause):
    (error,) = cast.editor("POST", WORKSPACES, {"name": "app", "spec": spec}, expect=400)["errors"]

    assert error["field"] == field
    assert cause in error["cause"]
    assert not Workspace.objects.exists()


def test_a_size_is_refused_in_plain_words(cast):
    spec = {"labels": {f"k{number}": "" for number in range(101)}, "shareOutputs": [{"tenants": []}]}
    errors = cast.editor("POST", WORKSPACES, {"name": "app", "spec": spec}, expect=400)["errors"]

    assert {error["cause"] for error in errors} == {"must have at most 100 items", "must have at least 1 item"}


@pytest.mark.parametrize("body", [b"{", b"[]", b"null", b"\xff", b"[" * 100_000, b'{"name": "\\ud800"}'], ids=len)
def test_a_broken_body_is_refused(cast, body):
    assert cast.editor("POST", WORKSPACES, body, expect=400)["detail"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"runNamespaces": ["terrace-other"]}, "belongs to the tenant other"),
        ({"runNamespaces": ["kube-system"]}, "reserved"),
        ({"outputNamespaces": ["kube-public"]}, "reserved"),
        ({"defaultOutputNamespace": "shop"}, "must be one of"),
    ],
)
def test_a_tenant_cannot_take_what_is_not_its_own(cast, spec, cause):
    assert cause in cast.root("POST", "tenants/", {"name": "new", "spec": spec}, expect=400)["detail"]
    cast.root("GET", "tenants/new/", expect=404)


def test_a_tenant_keeps_its_home(cast):
    assert "must stay" in cast.root("PATCH", "tenants/acme/", {"spec": {"runNamespaces": ["x"]}}, expect=400)["detail"]


def test_a_taken_name_is_a_conflict(cast):
    cast.workspace()

    cast.editor("POST", WORKSPACES, {"name": "app", "spec": inline()}, expect=409)
    cast.root("POST", "tenants/", {"name": "acme"}, expect=409)


def test_what_was_read_can_be_sent_back_and_keeps_its_secret(cast):
    workspace = cast.workspace(variables=[SECRET])
    read = cast.editor("GET", APP)
    assert read["spec"]["variables"] == [{"key": "password", "sensitive": True}]

    cast.editor("PUT", APP, read)

    workspace.refresh_from_db()
    assert workspace.variables[0].value == SECRET["value"]
    assert workspace.runs.count() == 1


def test_a_secret_cannot_be_made_readable(cast):
    cast.workspace(variables=[SECRET])

    assert "is sensitive" in cast.editor("PUT", f"{APP}variables/password/", {}, expect=400)["detail"]


def test_one_variable_changes_and_the_rest_stay(cast):
    workspace = cast.workspace(variables=[SECRET, {"key": "a", "value": "1"}, {"key": "b", "value": "2"}])

    cast.editor("PUT", f"{APP}variables/a/", {"value": "3"})
    cast.editor("DELETE", f"{APP}variables/b/")

    workspace.refresh_from_db()
    assert {item.key: item.value for item in workspace.variables} == {"password": SECRET["value"], "a": "3"}


def test_only_a_change_of_inputs_queues_a_run(cast):
    workspace = cast.workspace(variables=[SECRET])

    cast.editor("PATCH", APP, {"spec": {"outputNamespace": "shop", "allOutputs": True}})
    cast.editor("PUT", f"{APP}variables/password/", {"sensitive": True, "description": "For the database"})
    assert workspace.runs.count() == 1

    cast.editor("PUT", f"{APP}variables/password/", {"sensitive": True, "value": "another-value"})
    assert [run.status for run in workspace.runs.order_by("number")] == ["superseded", "queued"]


def test_lists_come_in_pages(cast):
    for name in "abc":
        cast.workspace(name)

    first = cast.viewer("GET", f"{WORKSPACES}?limit=2")
    second = cast.viewer("GET", first["next"].partition("/api/v1/")[2])

    assert [item["name"] for item in first["results"] + second["results"]] == ["a", "b", "c"]
    assert second["next"] is None


@pytest.mark.parametrize("cursor", ["x", b64encode(b"p=0001-01-01T00:00:00%2B23:00").decode(), "cD1ub25zZW5zZQ=="])
def test_a_made_up_cursor_breaks_nothing(cast, cursor):
    answer = cast.viewer.send("GET", f"runs/?cursor={cursor}")

    assert answer.status_code == 200 or answer.json()["errors"][0]["field"] == "cursor"


def test_the_form_takes_as_many_variables_as_the_limit(cast):
    columns = {
        "key": [f"k{n}" for n in range(2000)],
        "value": ["v"] * 2000,
        "kind": ["text"] * 2000,
        "origin": [""] * 2000,
        "from": [""] * 2000,
    }
    form = {"tenant": "acme", "name": "app", "source": "inline", "inline": GREETING}

    cast.editor.browser().post("/new/workspace/", form | new_rows(**columns))

    assert len(Workspace.objects.get().variables) == 2000


@pytest.mark.parametrize("path", [WORKSPACES, "runs/", "tenants/acme/audit/", "/"])
def test_a_longer_list_takes_no_more_queries(cast, path):
    browser = cast.viewer.browser()

    def queries(*names):
        for name in names:
            cast.workspace(name)
        with CaptureQueriesContext(connection) as captured:
            assert (browser.get(path) if path == "/" else cast.viewer.send("GET", path)).status_code == 200
        return len(captured)

    assert queries("a") == queries("b", "c", "d")
