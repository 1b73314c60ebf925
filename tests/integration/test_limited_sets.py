"""A set with `workspaces` reaches no other workspace, by any way."""

import json

import pytest

from terrace.cluster.resources import intake
from terrace.cluster.resources.addresses import Address
from terrace.core.errors import Refusal
from tests.support.api import UNATTENDED
from tests.support.forms import Form, text_of
from tests.support.modules import GREETING, state_file

SET = "tenants/acme/variable-sets/prod-creds/"
WORKSPACES = "tenants/acme/workspaces/"
SCRATCH = f"{WORKSPACES}scratch-dev/"
KEYS = [
    {"key": "KEY", "value": "marker-of-the-key", "credential": True},
    {"key": "TOKEN", "value": "marker-of-the-token", "sensitive": True, "environmentVariable": True},
]
IN_SECRET = {"secretKeyRef": {"name": "prod", "key": "write"}}
LIMITED = "the variable set prod-creds is limited to the workspaces prod-*"


def prod_creds(cast, **spec):
    cast.admin("POST", "tenants/acme/variable-sets/", {"name": "prod-creds", "spec": {"variables": KEYS, **spec}})


def test_an_editor_cannot_apply_with_the_production_key_from_an_unattended_workspace(cast, runner_for):
    cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"rules": [{"workspaces": "*-dev", **UNATTENDED}]}}})
    prod_creds(cast, workspaces="prod-*", allWorkspaces=True)
    attaching = {"inline": GREETING, "variableSets": ["prod-creds"]}

    refusal = cast.editor("POST", WORKSPACES, {"name": "scratch-dev", "spec": attaching}, expect=400)
    scratch = cast.workspace("scratch-dev")
    cast.editor("PATCH", SCRATCH, {"spec": attaching}, expect=400)
    live = {"metadata": {"uid": "u", "generation": 1}, "spec": attaching}
    with pytest.raises(Refusal, match="is limited to"):
        intake.accept(Address.parse("Terraform/terrace-acme/other-dev"), live)

    assert LIMITED in refusal["detail"]
    runner = runner_for(scratch).plan()
    assert runner.run.status == "applying"
    assert "marker" not in json.dumps([runner.work, runner.begin().credentials])
    assert cast.viewer("GET", SET)["status"]["workspaces"] == []
    production = runner_for(cast.workspace("prod-database")).plan()
    assert production.work["credentials"] == {"set:prod-creds KEY": "marker-of-the-key"}
    assert production.run.status == "needs_approval"


def test_only_an_admin_makes_changes_or_deletes_one(cast):
    prod_creds(cast)
    cast.editor("PATCH", SET, {"spec": {"workspaces": "*"}}, expect=403)
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "own", "spec": {"workspaces": "a"}}, expect=403)
    page = Form(cast.admin.browser().get(f"/{SET}"))
    assert page.send(workspaces="prod-*").status_code == 302

    for method, path, body in [
        ("PATCH", "", {"spec": {"workspaces": None}}),
        ("PATCH", "?dryRun=true", {"spec": {"workspaces": "*"}}),
        ("PUT", "", {"name": "prod-creds", "spec": {"variables": [{"key": "KEY", "credential": True}]}}),
        ("PUT", "variables/KEY/", {"value": "x"}),
        ("DELETE", "variables/KEY/", None),
        ("POST", "import-variables/?format=env&dryRun=true", b"KEY=guess"),
        ("DELETE", "", None),
    ]:
        cast.editor(method, SET + path, body, expect=403)
    assert "You need the admin role" in text_of(cast.editor.browser().get(f"/{SET}"))
    assert "limited to prod-*" in text_of(cast.viewer.browser().get("/tenants/acme/variable-sets/"))
    cast.admin("DELETE", SET)


def test_narrowing_takes_it_from_runs_checks_and_deletions(cast, fleet):
    prod_creds(cast)
    fleet.add("scratch-dev", variableSets=["prod-creds"])
    elsewhere = {"backend": "pg", "externalState": state_file().decode()}
    runner = fleet.start("scratch-dev").plan(secrets=[item["value"] for item in KEYS], **elsewhere).begin()
    runner.finish(externalState=state_file(2, resources=1).decode())
    early = fleet.queue("scratch-dev", planOnly=True)

    narrowed = cast.admin("PATCH", SET, {"spec": {"workspaces": "prod-*"}})

    assert narrowed["status"]["affectedWorkspaces"] == ["scratch-dev"]
    assert fleet.statuses("scratch-dev") == ["applied", "failed", "failed"]
    assert LIMITED in cast.viewer("GET", f"runs/{early['id']}/")["statusMessage"]
    assert "Runs fail until you detach it" in text_of(cast.viewer.browser().get(f"/{SCRATCH}variables/"))
    fleet.edit("scratch-dev", autoPlan=False, deletionPolicy="destroy")
    fleet.edit("scratch-dev", variableSets=[])
    cast.editor("POST", f"{SCRATCH}drift/check/")
    check = fleet.start("scratch-dev")
    cast.editor("DELETE", SCRATCH)
    deletion = fleet.start("scratch-dev")
    assert check.work["codeFrom"]["number"] == deletion.work["codeFrom"]["number"] == 1
    assert "marker" not in json.dumps([check.work, deletion.work])


def test_a_run_that_was_queued_with_its_values_does_not_start(cast, fleet):
    prod_creds(cast, allWorkspaces=True)
    fleet.add("scratch-dev", autoPlan=False)
    fleet.queue("scratch-dev", planOnly=True)

    cast.admin("PATCH", SET, {"spec": {"workspaces": "prod-*"}})

    assert fleet.runs("scratch-dev")[0].status_message == f"Queue the run again: {LIMITED}."


def test_its_secrets_are_closed_to_other_workspaces(cast, fleet, settings):
    settings.IN_CLUSTER_MODE = True
    variables = [{"key": "KEY", "credential": True, "valueFrom": IN_SECRET}]
    prod_creds(cast, workspaces="terrace-acme:prod-*", variables=variables)
    projected = {"projected": {"sources": [{"secret": {"name": "prod", "items": [{"key": "write", "path": "k"}]}}]}}
    ways = [
        {"variables": variables},
        {"envFrom": [{"secretRef": {"name": "prod"}}]},
        {"variablesFrom": [{"secretRef": {"name": "prod"}}]},
        {"files": [{"path": "key", "valueFrom": IN_SECRET}]},
        {"tasks": [{"for": ["plan"], "env": [{"name": "KEY", "valueFrom": IN_SECRET}]}]},
        {"runner": {"volumes": [{"name": "key", "secret": {"secretName": "prod"}}]}},
        {"runner": {"volumes": [{"name": "key", **projected}]}},
    ]

    for number, way in enumerate(ways):
        fleet.add(f"way-{number}", **way)
        assert "may not read the Secret prod" in fleet.runs(f"way-{number}")[0].status_message, way

    fleet.add("prod-database", variableSets=["prod-creds"])
    fleet.add("other-key", variables=[{"key": "a", "valueFrom": {"secretKeyRef": {"name": "prod", "key": "read"}}}])
    fleet.add("far:other-namespace", variables=variables)
    assert [fleet.statuses(name) for name in ("prod-database", "other-key", "far:other-namespace")] == [
        ["planning"]
    ] * 3
