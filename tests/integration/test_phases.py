"""A credential with a phase reaches no runner of the other phase."""

import json

import pytest

from terrace.cluster.jobs.manifest import job
from terrace.core.errors import Conflict, Forbidden, NotFound
from terrace.runs.artifacts.provenance import VariablesReport
from terrace.runs.jobs import reports
from terrace.runs.scheduling.admission import check_runner_possible, launch_of
from terrace.workspaces.inputs import credentials_of
from tests.support.forms import Form, refusals, rows, text_of
from tests.support.modules import state_file
from tests.support.workload import CLOUDS

APP = "tenants/acme/workspaces/app/"
READER = {"key": "KEY", "value": "the-reader", "credential": True, "phase": "plan"}
WRITER = {"key": "KEY", "value": "the-marker", "credential": True, "phase": "apply"}
BOTH = {"key": "OTHER", "value": "for-both", "credential": True}
STORED = {"workspace KEY (plan)": "the-reader", "workspace KEY (apply)": "the-marker"}


def from_secret(phase, key):
    reference = {"secretKeyRef": {"name": "cloud", "key": key}}
    return {"key": "KEY", "credential": True, "phase": phase, "valueFrom": reference}


def stored(workspace):
    workspace.refresh_from_db()
    return credentials_of(workspace)


def test_only_a_second_runner_that_begins_the_apply_gets_its_credentials(cast, runner_for):
    workspace = cast.workspace(variables=[READER, WRITER, BOTH])
    first = runner_for(workspace)
    found = {"env:KEY": {"source": "workspace", "level": 8, "sensitive": True}}
    reports.record_variables(first.row, VariablesReport.parse({"variables": found, "digests": {}}))
    first.plan()
    assert sorted(first.work["credentials"].values()) == ["for-both", "the-reader"]
    assert "runs in a second runner" in text_of(cast.viewer.browser().get(f"/{first.path}"))
    assert list(cast.viewer("GET", f"{first.path}variables/")) == ["env:KEY (apply)", "env:KEY (plan)"]
    cast.approver("POST", f"{first.path}approve/", first.approval)

    with pytest.raises(Forbidden, match="only a fresh runner"):
        first.begin()
    with pytest.raises(NotFound):
        reports.reviewed(first.row, "changes")
    first.finish("stopped")
    second = runner_for(workspace)

    assert list(second.work["credentials"].values()) == ["for-both"]
    assert "the-marker" not in json.dumps([first.work, second.work])
    assert sorted(second.begin().credentials.values()) == ["for-both", "the-marker"]


def test_one_that_is_added_later_does_not_reach_the_plans_runner(cast, runner_for):
    holding = runner_for(cast.workspace(variables=[READER])).plan()
    applying = runner_for(cast.workspace("other", variables=[READER, BOTH])).plan()
    for runner in (holding, applying):
        assert not runner.work["freshApply"]
        cast.approver("POST", f"{runner.path}approve/", runner.approval)
    applying.begin()

    cast.editor(
        "POST", "tenants/acme/variable-sets/", {"name": "s", "spec": {"allWorkspaces": True, "variables": [WRITER]}}
    )

    with pytest.raises(Conflict, match="superseded"):
        holding.begin()
    assert applying.begin().credentials == {"workspace OTHER": "for-both"}


def test_no_plan_gets_one_that_earlier_runs_had(cast, fleet):
    """With a backend of its own, a runner is told the secrets of earlier runs, to mask them."""
    plain = {"key": "KEY", "value": "the-marker", "sensitive": True, "environmentVariable": True}
    workspace = fleet.add("app", variables=[plain])
    elsewhere = {"backend": "pg", "externalState": state_file().decode()}
    runner = fleet.start("app").plan(secrets=["the-marker", "an-older-one"], **elsewhere).begin()
    runner.finish(externalState=state_file(2, resources=1).decode())

    fleet.edit("app", autoPlan=False, variables=[READER, {"key": "KEY", "credential": True, "phase": "apply"}])

    assert stored(workspace) == STORED
    for path, body in [("drift/check/", None), ("runs/", {"planOnly": True}), ("runs/", {})]:
        cast.editor("POST", APP + path, body)
        work = fleet.start("app").work
        assert (work["redact"], list(work["credentials"].values())) == (["an-older-one"], ["the-reader"])
        assert "the-marker" not in json.dumps(work)


def test_each_job_refers_only_to_the_secrets_of_its_phase(fleet, runner_for, settings):
    settings.IN_CLUSTER_MODE = True
    workspace = fleet.add("app", variables=[from_secret("plan", "read-key"), from_secret("apply", "write-key")])
    first = fleet.start("app").plan().finish("stopped")

    jobs = [json.dumps(job(launch_of(runner.row))) for runner in (first, runner_for(workspace))]

    assert [("read-key" in text, "write-key" in text) for text in jobs] == [(True, False), (False, True)]


def test_what_would_let_a_plan_reach_the_apply_is_refused_before_the_plan(cast, fleet, settings):
    settings.IN_CLUSTER_MODE = True
    spec = {"workspaces": "*", "variables": [from_secret("apply", "write-key")]}
    cast.admin("POST", "tenants/acme/variable-sets/", {"name": "cloud", "spec": spec})
    claim = {"persistentVolumeClaim": {"claimName": "cache", "readOnly": True}}
    ways = [
        ({"envFrom": [{"secretRef": {"name": "cloud"}}]}, "No plan may read the Secret cloud"),
        ({"variables": [from_secret("plan", "write-key")], "variableSets": []}, "No plan may read the Secret cloud"),
        ({"runner": {"volumes": [{"name": "cache", **claim}]}}, "cannot mount a volume"),
        ({"runner": {"volumes": [{"name": "share", "csi": {"driver": "nfs"}}]}}, "cannot mount a volume"),
        ({"variableFiles": [{"key": "files", "valueFrom": claim}]}, "cannot mount a volume"),
        ({"tasks": [{"for": ["preapply"], "script": {"path": "hook.sh"}}]}, "could rewrite hook.sh"),
    ]

    for number, (way, cause) in enumerate(ways):
        fleet.add(f"way-{number}", **{"variableSets": ["cloud"], **way})
        assert cause in fleet.runs(f"way-{number}")[0].status_message


def test_both_values_survive_a_round_trip_and_the_applys_never_changes_its_phase(cast):
    workspace = cast.workspace(variables=[READER, WRITER])
    spec = cast.editor("GET", APP)["spec"]
    cast.editor("PUT", APP, {"name": "app", "spec": spec})
    assert (stored(workspace), workspace.runs.count()) == (STORED, 1)

    for widened in ({"credential": True}, {"sensitive": True}):
        change = {"spec": {"variables": [{"key": "KEY", **widened}]}}
        assert "only for applies" in cast.editor("PATCH", APP, change, expect=400)["detail"]
    assert (
        "with a phase and without" in cast.editor("PUT", f"{APP}variables/KEY/", BOTH | {"key": "KEY"}, 400)["detail"]
    )
    assert "for each phase" in cast.editor("POST", f"{APP}import-variables/?format=env", b"KEY=x", 400)["detail"]
    for faulty in ({"value": "x", "phase": "plan"}, {"credential": True, "phase": "apply", "valueFromFile": "/a"}):
        assert "have a phase" in cast.editor("PUT", f"{APP}variables/NEW/", faulty, expect=400)["detail"]

    cast.editor("PUT", f"{APP}variables/KEY/", WRITER | {"value": "rotated"})
    assert (stored(workspace), workspace.runs.count()) == (STORED | {"workspace KEY (apply)": "rotated"}, 1)
    audit = json.dumps(cast.viewer("GET", "tenants/acme/audit/"))
    assert "changed KEY (apply)" in audit
    assert not [value for value in ("the-reader", "the-marker", "rotated") if value in audit]


def test_a_rotation_that_forgets_the_kind_stores_nothing(cast):
    token = {"key": "TOKEN", "value": "old", "sensitive": True, "environmentVariable": True}
    cast.workspace(variables=[READER, WRITER, token, {"key": "word", "value": "old", "sensitive": True}])
    before = cast.viewer("GET", APP)["spec"]

    for method, path, body in [
        ("PUT", "variables/KEY/", {"value": "new"}),
        ("PUT", "variables/KEY/", {"value": "new", "sensitive": True}),
        ("PUT", "variables/TOKEN/", {"value": "new"}),
        ("POST", "import-variables/?format=tfvars", b'KEY = "new"'),
        ("POST", "import-variables/?format=env", b"word=new"),
    ]:
        assert "give it as the same kind" in cast.editor(method, APP + path, body, 400)["detail"]

    assert cast.viewer("GET", APP)["spec"] == before


def test_an_applys_key_beside_an_identity_is_refused_before_the_plan(cast):
    key = WRITER | {"key": "AWS_ACCESS_KEY_ID"}
    cast.editor("POST", "tenants/acme/variable-sets/", {"name": "keys", "spec": {"variables": [key]}})
    workspace = cast.workspace(identity={"aws": CLOUDS["aws"]}, variableSets=["keys"])

    with pytest.raises(Conflict, match=r"AWS_ACCESS_KEY_ID, from set:keys, conflicts with identity\.aws"):
        check_runner_possible(workspace.runs.latest("number"))
    cast.editor("PUT", f"{APP}variables/AWS_ACCESS_KEY_ID/", key | {"value": ""})
    workspace.refresh_from_db()
    check_runner_possible(workspace.runs.latest("number"))


def test_the_pages_keep_the_phases_apart(cast):
    shared = {"name": "shared", "spec": {"variables": [BOTH | {"key": "KEY"}], "allWorkspaces": True}}
    cast.editor("POST", "tenants/acme/variable-sets/", shared)
    workspace, browser = cast.workspace(variables=[WRITER]), cast.editor.browser()

    merged = text_of(browser.get(f"/{APP}variables/"))
    assert "for the apply sensitive Workspace" in merged
    assert "for the plan sensitive Tenant-wide set shared" in merged
    widened = Form(browser.get(f"/{APP}edit/")).send(**rows(kind="credential-plan"))
    assert "only for applies" in refusals(widened)["variables[0].value"]
    override = Form(browser.get(f"/{APP}variables/edit/?key=KEY&environment&phase=plan"))
    assert override.send(value="the-reader").status_code == 302
    Form(browser.get(f"/{APP}edit/")).send()

    assert stored(workspace) == STORED | {"set:shared KEY": "for-both"}
    assert "with the keys apply.KEY, plan.KEY" in browser.get(f"/{APP}settings/manifest/").text
