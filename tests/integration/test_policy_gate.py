"""What policy sets do to a run, with the real opa and a scripted runner."""

import io
import threading

import pytest

from terrace.audit.models import Event
from terrace.blobs.models import Blob
from terrace.core.errors import Conflict, NotYet
from terrace.policies.models import PolicySet
from terrace.runs.jobs import reports
from terrace.runs.models import Run
from terrace.runs.policy import previews
from terrace.runs.policy.turns import take_turns
from terrace.runs.secrets.history import mask_run
from terrace.runs.tasks import judge_plans, resync_policies
from terrace_masking.redactor import Redactor
from tests.support.modules import state_file
from tests.support.policies import NO_CREATIONS, NO_DELETIONS, rego
from tests.support.waiting import eventually

PLATFORM, OWN = "policy-sets/", "tenants/acme/policy-sets/"
DENIAL = "terraform_data.x may not be created"
APPLY_SCRIPT = [{"for": ["apply"], "script": {"inline": "true"}}]


def save(cast, level=PLATFORM, name="guard", files=NO_CREATIONS, **spec):
    return cast.root("POST", level, {"name": name, "spec": {"files": files, **spec}})


def work(cast):
    """What the worker does after a plan, or after a set has changed."""
    resync_policies()
    judge_plans(str(cast.tenant.id))


def judged(fleet, name="app", action="create", **spec):
    fleet.add(name, **spec)
    runner = fleet.start(name).plan(action)
    work(fleet.cast)
    return runner


def state_of(cast, runner):
    run = cast.viewer("GET", runner.path)
    return run["status"], run["waitingFor"]


def results(cast, runner):
    found = cast.viewer("GET", f"{runner.path}policies/")["results"]
    return [(it["set"], it["policy"], it["enforcement"], it["result"], it["messages"]) for it in found]


def override(person, runner, expect=None, **body):
    return person("POST", f"{runner.path}override/", {**runner.approval, "reason": "Agreed", **body}, expect)


@pytest.mark.parametrize(
    ("enforcement", "state"),
    [
        ("advisory", ("applying", "runner")),
        ("review", ("needs_approval", "approval")),
        ("overridable", ("needs_approval", "policy")),
        ("mandatory", ("failed", None)),
    ],
)
def test_each_level_in_an_unattended_tenant(cast, fleet, enforcement, state):
    save(cast, enforcement=enforcement)
    runner = judged(fleet, retryLimit=3)
    assert state_of(cast, runner) == state
    assert results(cast, runner) == [("guard", "main", enforcement, "deny", [DENIAL])]
    assert len(fleet.runs("app")) == 1
    assert Event.objects.get(action="run.judge").details["result"] == "deny"


def test_until_the_verdict_nothing_applies_and_the_plan_cannot_change(cast, fleet):
    save(cast, files=NO_DELETIONS)
    fleet.add("app")
    runner = fleet.start("app").plan()
    assert state_of(cast, runner) == ("planning", "policy")
    assert cast.viewer("GET", f"{runner.path}policies/") == {"results": [], "pending": True, "overrideDigest": None}
    cast.approver("POST", f"{runner.path}approve/", runner.approval, expect=409)
    for call in (
        runner.begin,
        runner.plan,
        lambda: reports.store_json_plan(runner.row, io.BytesIO(b"{}")),
        lambda: reports.record_source(runner.row, reports.SourceReport(commit="a" * 40)),
    ):
        with pytest.raises(Conflict):
            call()
    work(cast)
    assert runner.begin().run.apply_started


def test_a_runner_that_leaves_before_the_verdict_fails_nothing(cast, fleet, runner_for):
    save(cast, files=NO_DELETIONS)
    workspace = fleet.add("app")
    fleet.start("app").plan().finish("stopped")
    work(cast)
    assert runner_for(workspace).begin().work["phase"] == "apply"


@pytest.mark.parametrize(
    ("enforcement", "status", "words"),
    [
        ("mandatory", "failed", DENIAL),
        ("overridable", "planned", "would need an override"),
        ("advisory", "planned", "for reading only"),
    ],
)
def test_a_plan_only_run_ends_with_the_verdict(cast, fleet, enforcement, status, words):
    save(cast, enforcement=enforcement)
    fleet.add("app", autoPlan=False)
    fleet.queue("app", planOnly=True)
    runner = fleet.start("app").plan().finish("stopped")
    work(cast)
    assert (runner.run.status, words in runner.run.status_message) == (status, True)


def test_a_plan_without_changes_is_judged_but_not_stopped(cast, fleet):
    save(cast, files=rego('deny contains "always"'))
    fleet.add("app")
    runner = fleet.start("app").plan("", hasChanges=False)
    work(cast)
    assert state_of(cast, runner) == ("no_changes", None)
    assert results(cast, runner) == [("guard", "main", "mandatory", "deny", ["always"])]


def test_only_an_admin_at_the_sets_level_overrides_and_the_evidence_has_it(cast, runner_for):
    platform = save(cast, enforcement="overridable")
    save(cast, OWN, enforcement="overridable")
    runner = runner_for(cast.workspace()).plan()
    work(cast)
    assert [len(person("GET", "inbox/")["results"]) for person in (cast.approver, cast.admin, cast.root)] == [0, 1, 1]
    cast.approver("POST", f"{runner.path}approve/", runner.approval, expect=409)
    override(cast.approver, runner, 403)
    override(cast.admin, runner, 400, reason="  ")
    override(cast.admin, runner, 409, planDigest="sha256:other")
    assert override(cast.admin, runner)["waitingFor"] == "policy"
    assert cast.admin("GET", "inbox/")["results"] == []
    assert "platform administrator" in override(cast.admin, runner, 403)["detail"]
    assert override(cast.root, runner, reason="Urgent")["waitingFor"] == "approval"
    cast.approver("POST", f"{runner.path}approve/", runner.approval)
    runner.begin()
    cast.root("DELETE", f"{PLATFORM}guard/")
    work(cast)
    first, second = cast.viewer("GET", f"{runner.path}evidence/")["policies"]
    assert (first["setSha256"], first["overriddenBy"]) == (platform["status"]["sha256"], "root")
    assert (first["overrideReason"], second["overriddenBy"]) == ("Urgent", "admin")
    assert Event.objects.filter(action="run.override").count() == 2


def test_an_override_lets_an_unattended_plan_apply_and_is_void_with_it(cast, fleet):
    save(cast, OWN, enforcement="overridable")
    runner = judged(fleet)
    assert override(cast.admin, runner)["status"] == "applying"
    runner.begin().upload(state_file()).finish()
    fleet.queue("app")
    runner = fleet.start("app").plan()
    work(cast)
    assert state_of(cast, runner) == ("needs_approval", "policy")


def test_an_override_lapses_with_its_givers_role_and_with_the_sets_version(cast, runner_for):
    save(cast, OWN, enforcement="overridable")
    runner = runner_for(cast.workspace()).plan()
    work(cast)
    override(cast.admin, runner)
    cast.root("PATCH", "tenants/acme/members/admin/", {"role": "approver"})
    assert state_of(cast, runner) == ("needs_approval", "policy")
    override(cast.root, runner)
    cast.root("PATCH", f"{OWN}guard/", {"spec": {"description": "No new version"}})
    work(cast)
    assert state_of(cast, runner) == ("needs_approval", "approval")
    cast.root("PATCH", f"{OWN}guard/", {"spec": {"files": {"more.json": "{}"}}})
    work(cast)
    assert state_of(cast, runner) == ("needs_approval", "policy")
    read = cast.root("GET", f"{runner.path}policies/")["overrideDigest"]
    save(cast, enforcement="overridable")
    work(cast)
    override(cast.root, runner, 409, overrideDigest=read)
    override(cast.root, runner, overrideDigest=cast.root("GET", f"{runner.path}policies/")["overrideDigest"])


def test_a_new_set_stops_an_approval_before_the_worker_has_seen_it(cast, waiting):
    save(cast)
    cast.approver("POST", f"{waiting.path}approve/", waiting.approval, expect=409)
    work(cast)
    assert DENIAL in waiting.run.status_message
    assert waiting.run.status == "failed"


@pytest.mark.parametrize(
    ("files", "enforcement", "applies"),
    [(NO_DELETIONS, "mandatory", True), (NO_CREATIONS, "mandatory", False), (NO_CREATIONS, "overridable", False)],
)
def test_a_set_that_comes_after_the_approval_still_judges(cast, waiting, files, enforcement, applies):
    cast.approver("POST", f"{waiting.path}approve/", waiting.approval)
    save(cast, files=files, enforcement=enforcement)
    with pytest.raises(NotYet):
        waiting.begin()
    work(cast)
    if applies:
        assert waiting.begin().run.apply_started
    else:
        assert (waiting.run.status, waiting.run.apply_started) == ("failed", False)


def test_deleting_a_set_applies_nothing_by_itself(cast, fleet):
    save(cast, enforcement="overridable")
    runner = judged(fleet)
    cast.root("DELETE", f"{PLATFORM}guard/")
    work(cast)
    assert (state_of(cast, runner), results(cast, runner)) == (("needs_approval", "approval"), [])


@pytest.mark.parametrize(
    ("spec", "status"),
    [({}, "needs_approval"), ({"allowReplacedApply": True}, "applying"), ({"enforcement": "review"}, "applying")],
)
def test_a_replaced_apply_needs_an_override(cast, fleet, spec, status):
    save(cast, files=NO_DELETIONS, **spec)
    runner = judged(fleet, tasks=APPLY_SCRIPT)
    assert runner.run.status == status
    if status == "needs_approval":
        override(cast.admin, runner, 403)
        assert override(cast.root, runner)["status"] == "applying"


@pytest.mark.parametrize(
    ("step", "phase", "status"),
    [("postapply", "apply", "needs_approval"), ("postplan", "apply", "applying"), ("postapply", None, "applying")],
)
def test_a_hook_with_the_applys_own_credentials_needs_an_override(cast, fleet, step, phase, status):
    save(cast, files=NO_DELETIONS)
    key = {"key": "KEY", "value": "secret", "credential": True, "phase": phase}
    assert judged(fleet, tasks=[{"for": [step], "script": {"inline": "true"}}], variables=[key]).run.status == status


def test_a_fault_of_terraces_own_is_an_error_and_holds_up_no_later_plan(cast, fleet):
    save(cast, files=NO_DELETIONS)
    PolicySet.objects.update(queries=[{}])
    assert [results(cast, judged(fleet, name))[0][3] for name in ("first", "second")] == ["error", "error"]


def test_globs_select_and_a_tenants_set_of_the_same_name_hides_nothing(cast, fleet):
    save(cast, workspaces=["prod-*", "far:*", "secret-namespace:*"], tenants=["ac*", "secret-project"])
    save(cast, name="elsewhere", tenants=["other"])
    save(cast, OWN, files=NO_DELETIONS)
    statuses = [judged(fleet, name).run.status for name in ("dev", "prod-db", "far:dev")]
    assert statuses == ["applying", "failed", "failed"]
    assert [(it["name"], it["spec"]["tenants"]) for it in cast.viewer("GET", PLATFORM)["results"]] == [
        ("guard", ["acme"])
    ]
    assert cast.viewer("GET", f"{PLATFORM}guard/")["spec"]["workspaces"] == ["prod-*", "far:*"]
    cast.viewer("GET", f"{PLATFORM}elsewhere/", expect=404)


def test_policies_are_told_about_the_run(cast, fleet):
    said = "[t.tenant, t.workspace.name, t.workspace.labels.team, t.workspace.spec.retryLimit, t.run.actor, t.run.id]"
    save(cast, files=rego("t := data.terrace", f'warn contains sprintf("%v %v %v %v %v %v", {said})'))
    hcp = rego('deny contains concat(" ", [input.run.organization.name, input.plan.resource_changes[0].address])')
    query = 'policy "names" {\n query = "data.main.deny"\n enforcement_level = "advisory"\n}'
    save(cast, OWN, files=hcp | {"policies.hcl": query}, input="hcp")
    runner = judged(fleet, labels={"team": "db"}, retryLimit=2)
    assert results(cast, runner) == [
        ("guard", "main", "advisory", "warn", [f"acme app db 2 editor {runner.run_id}"]),
        ("guard", "names", "advisory", "deny", ["acme terraform_data.x"]),
    ]
    assert runner.run.status == "applying"


def test_a_run_without_its_json_plan_never_passes(cast, waiting):
    waiting.run.plan_json.delete()
    save(cast, files=NO_DELETIONS)
    work(cast)
    assert (waiting.run.status, results(cast, waiting)[0][3]) == ("failed", "error")


def test_only_the_latest_json_plan_is_kept_and_a_later_secret_leaves_it(cast, fleet):
    save(cast, enforcement="advisory")
    judged(fleet).begin().upload(state_file()).finish()
    fleet.queue("app")
    runner = fleet.start("app").plan(address="terraform_data.hunter2hunter2")
    work(cast)
    runner.begin().upload(state_file(2)).finish()
    (kept,) = Run.objects.exclude(plan_json=None)
    assert kept.id == runner.run_id
    mask_run(kept.id, Redactor(["hunter2hunter2"]))
    assert not Blob.objects.filter(pk=kept.plan_json_id).exists()
    for part in ("policies/", "evidence/"):
        assert "may not be created" in (text := str(cast.viewer("GET", runner.path + part)))
        assert "hunter2" not in text


def test_a_dry_run_tells_which_workspaces_a_set_would_deny(cast, fleet, monkeypatch):
    monkeypatch.setattr(previews, "MOST_AWAITED", 0)
    judged(fleet, "creates")
    judged(fleet, "deletes", "delete")
    fleet.add("unplanned", autoPlan=False)
    new = {"name": "guard", "spec": {"files": NO_CREATIONS}}
    status = cast.root("POST", f"{PLATFORM}?dryRun=true", new, expect=202)["status"]
    assert status["wouldDeny"] is None
    path = status["preview"]["url"].partition("/api/v1/")[2]
    previews.judge_preview(path.split("/")[1])
    cast.admin("GET", path, expect=404)
    done = cast.root("GET", path)
    assert [(it["tenant"], it["workspace"], it["messages"]) for it in done["wouldDeny"]] == [
        ("acme", "creates", [DENIAL])
    ]
    assert (done["preview"]["judged"], done["preview"]["withoutPlan"]) == (2, 1)
    assert cast.root("GET", PLATFORM)["results"] == []


def test_a_tenant_with_endless_work_has_one_thread_and_others_take_turns(settings):
    settings.POLICY_PROCESSES = 1
    order, release = [], threading.Event()

    def slow():
        order.append("slow")
        release.wait(60)
        return len(order) < 4

    worker = threading.Thread(target=take_turns, args=("a", "runs", slow))
    worker.start()
    eventually(lambda: order)
    for owner in ("a", "b", "c"):
        take_turns(owner, "runs", slow if owner == "a" else lambda owner=owner: order.append(owner))
    assert order == ["slow"]
    release.set()
    worker.join()
    assert order == ["slow", "b", "c", "slow"]
