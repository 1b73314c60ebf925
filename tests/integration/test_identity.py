"""The issuer: who gets which token, and its keys. PyJWT checks the tokens, as a cloud would."""

import io
import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import jwt
import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models import F
from django.test import Client

from terrace.accounts.models import User
from terrace.audit.models import Event
from terrace.core.errors import Conflict, Forbidden, NotFound
from terrace.identity import keys
from terrace.identity.models import SigningKey
from terrace.runs.api.schemas import NewRun
from terrace.runs.jobs import claims
from terrace.runs.jobs.identity_tokens import grant_for
from terrace.runs.models import Run, Runner, Trigger
from terrace.runs.queueing import draft_run, submit, submit_path_check
from terrace.runs.scheduling import dispatcher
from tests.support.modules import GREETING, state_file
from tests.support.workload import CLIENT, CLOUDS, PLAN_CLIENT, POOL, ROLE, claims_of, snippets

APP = "tenants/acme/workspaces/app/"
AWS = {"aws": CLOUDS["aws"]}
AUDIENCES = {
    "aws": "aws.workload.identity",
    "gcp": f"//iam.googleapis.com/{POOL}/providers/runs",
    "azure": "api://AzureADTokenExchange",
    "extra-registry": "https://registry.example.com",
}


def published():
    return Client().get("/.well-known/jwks").json()


def verified(token, jwks=None, audience=AUDIENCES["aws"]):
    key = jwt.PyJWKSet.from_dict(jwks or published())[jwt.get_unverified_header(token)["kid"]]
    return jwt.decode(token, key, ["RS256"], audience=audience)


def token_of(runner):
    return grant_for(runner.row)["tokens"]["aws"]


def phase_of(runner):
    return claims_of(token_of(runner))["phase"]


def kid(token):
    return jwt.get_unverified_header(token)["kid"]


def let_pass(**time):
    SigningKey.objects.update(**{field: F(field) - timedelta(**time) for field in ("created_at", "signs_from")})


def identity_keys(*options):
    call_command("identity_keys", *options, stdout=(printed := io.StringIO()))
    return printed.getvalue()


@pytest.fixture
def planning(cast, runner_for):
    return runner_for(cast.workspace(identity=AWS))


def test_tokens_say_who_runs_and_match_the_published_keys(cast, runner_for, settings):
    settings.IDENTITY_ISSUER = "https://id.example.com/terrace"
    workspace = cast.workspace(identity=CLOUDS, runner={"timeoutSeconds": 5000})
    runner = runner_for(workspace)

    tokens = grant_for(runner.row)["tokens"]

    discovery = Client().get("/.well-known/openid-configuration").json()
    assert discovery["jwks_uri"] == "https://id.example.com/terrace/.well-known/jwks"
    assert {frozenset(key) for key in published()["keys"]} == {frozenset(["kty", "kid", "use", "alg", "n", "e"])}
    assert tokens.keys() == AUDIENCES.keys()
    for name, token in tokens.items():
        found = verified(token, audience=AUDIENCES[name])
        assert found.keys() == set(discovery["claims_supported"])
        assert found["exp"] - found["iat"] == 30 + 3600 + (5000 if name == "azure" else 0)
        assert {claim: found[claim] for claim in found.keys() - {"aud", "exp", "iat", "nbf", "jti"}} == {
            "iss": discovery["issuer"],
            "sub": "tenant:acme:workspace:app:phase:plan",
            "tenant": "acme",
            "tenant_id": str(cast.tenant.id),
            "workspace": "app",
            "workspace_id": str(workspace.id),
            "run_id": str(runner.run_id),
            "phase": "plan",
            "trigger": "change",
        }
    with connection.cursor() as cursor:
        cursor.execute("SELECT private_pem FROM identity_signingkey")
        assert [b"PRIVATE" in bytes(stored) for (stored,) in cursor.fetchall()] == [False, False]


def test_only_the_runner_that_began_the_apply_gets_its_token(cast, fleet, runner_for):
    workspace = cast.workspace(identity=AWS, approval={"required": 1})
    planner = runner_for(workspace)
    assert phase_of(planner) == "plan"
    planner.plan()
    cast.approver("POST", f"{planner.path}approve/", planner.approval)
    with pytest.raises(Forbidden, match="only a fresh runner"):
        planner.begin()
    assert phase_of(planner) == "plan"
    planner.finish("stopped")
    runner = runner_for(workspace)
    assert phase_of(runner) == "plan"

    runner.begin()

    assert verified(token_of(runner))["sub"] == "tenant:acme:workspace:app:phase:apply"
    fleet.queue("app", planOnly=True)
    assert phase_of(runner_for(workspace)) == "plan"
    runner.upload(state_file()).finish()
    for ended in (planner, runner):
        with pytest.raises(Conflict, match="no more tokens"):
            token_of(ended)


def test_a_pull_request_gets_the_plans_token_and_a_path_check_none(cast, runner_for):
    workspace = cast.workspace(identity=AWS, autoPlan=False)
    new, user = NewRun.parse({"planOnly": True}), User.objects.get(username="editor")
    submit(draft_run(workspace, new, acting_user=user, trigger=Trigger.PULL_REQUEST), acting_user=user)
    found = claims_of(token_of(runner_for(workspace)))
    assert (found["phase"], found["trigger"]) == ("plan", "pull_request")

    check = submit_path_check(draft_run(workspace, new, acting_user=user, trigger=Trigger.PUSH), commit="a" * 40)
    dispatcher.dispatch(workspace.tenant_id)
    row = Runner.objects.get(run=check)
    assert claims.claim(row, "n" * 32)["identity"] == {}
    with pytest.raises(NotFound):
        grant_for(row)


def test_a_new_identity_voids_a_plan_and_serves_checks_and_the_deletion(cast, fleet, runner_for):
    fleet.add("app", deletionPolicy="destroy")
    applied = fleet.apply("app").run
    # As the last release stored it.
    del applied.inputs["identity"]
    applied.save()
    fleet.edit("app", inline=f"{GREETING}\n", approval={"required": 1})
    waiting = fleet.start("app").plan()

    fleet.edit("app", identity=AWS, autoPlan=False)

    assert waiting.run.status == "superseded"
    cast.editor("POST", f"{APP}drift/check/")
    check = fleet.start("app")
    assert (check.work["identity"]["aws"]["roleArn"], phase_of(check)) == (f"{ROLE}writer", "plan")
    check.finish("failed")
    cast.editor("DELETE", APP)
    assert fleet.start("app").work["identity"] == check.work["identity"]


def test_a_run_that_the_last_release_queued_has_no_identity(cast, runner_for):
    workspace = cast.workspace()
    run = Run.objects.get()
    del run.inputs["identity"]
    run.save()
    assert runner_for(workspace).work["identity"] == {}


def test_no_name_can_pass_for_part_of_another_subject(cast, fleet):
    fleet.add("far:phase", identity=AWS)
    found = claims_of(token_of(fleet.start("far:phase")))
    assert (found["sub"], found["workspace"]) == ("tenant:acme:workspace:far/phase:phase:plan", "far:phase")


@pytest.mark.parametrize(
    ("name", "identity", "field"),
    [
        ("a" * 222, AWS, "aws"),
        ("app", {"aws": {"roleArn": "deployer"}}, "aws.roleArn"),
        ("app", {"vault": {"address": "https://vault.test", "role": "a; b"}}, "vault.role"),
        ("app", {"vault": {"address": "file:///etc", "role": "a"}}, "vault.address"),
        ("app", {"vault": {"address": "https://vault.test", "role": "a", "authPath": "../sys"}}, "vault.authPath"),
        ("app", {"tokens": [{"name": "a", "audience": "x"}, {"name": "A", "audience": "y"}]}, "tokens"),
    ],
    ids=["long", "arn", "role", "address", "path", "twice"],
)
def test_a_bad_identity_is_refused(cast, name, identity, field):
    body = {"name": name, "spec": {"inline": GREETING, "identity": identity}}
    assert f"spec.identity.{field}: " in cast.editor("POST", "tenants/acme/workspaces/", body, expect=400)["detail"]


def test_keys_rotate_by_themselves_and_each_token_stays_good(planning):
    old, cached = token_of(planning), published()

    let_pass(days=89)
    assert kid(token_of(planning)) == kid(old)
    let_pass(days=1, hours=3)

    assert kid(new := token_of(planning)) != kid(old)
    assert verified(new, cached)
    assert verified(old)
    let_pass(days=2)
    assert kid(old) not in str(published())
    assert SigningKey.objects.count() == 2


def test_a_rotation_on_demand_waits_until_the_next_key_is_known(planning):
    old = token_of(planning)
    let_pass(days=5)
    cached = published()

    printed = identity_keys("--rotate")

    assert f"{kid(new := token_of(planning))}  signs now" in printed
    assert f"{kid(old)}  is published until" in printed
    assert verified(new, cached)
    identity_keys("--rotate")
    assert kid(token_of(planning)) == kid(new)
    let_pass(days=1)
    assert kid(token_of(planning)) not in (kid(old), kid(new))
    assert Event.objects.filter(action="platform.rotate_identity_key").count() == 2


def test_withdrawn_keys_are_gone_at_once(planning):
    keys.key_ring()
    let_pass(days=90)
    leaked = [key["kid"] for key in published()["keys"]]

    identity_keys("--withdraw")

    assert len(leaked) == 3
    assert [name for name in leaked if name in str(published())] == []
    assert verified(token_of(planning))
    assert Event.objects.get(action="platform.withdraw_identity_keys").target == ", ".join(leaked)


def test_first_uses_at_the_same_time_agree_on_the_keys(transactional_db):
    barrier = Barrier(4)

    def use(_):
        barrier.wait()
        try:
            return tuple(key.kid for key in keys.key_ring().published)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(use, range(4))) == {tuple(key["kid"] for key in published()["keys"])}


def test_the_page_shows_what_trusts_exactly_these_tokens(cast, runner_for, settings):
    def page():
        return cast.viewer.browser().get(f"/{APP}settings/?section=identity").text

    def words(command):
        return shlex.split(command.replace("\\\n", ""))

    found = claims_of(token_of(runner_for(cast.workspace(identity=CLOUDS))))
    subjects = {"plan": found["sub"], "apply": found["sub"].replace(":plan", ":apply")}
    assert "public HTTPS address" in page()
    settings.IDENTITY_ISSUER = issuer = "https://id.example.com/terrace"
    shown = page()
    assert "public HTTPS address" not in shown
    assert "same rights" not in shown

    for phase, policy in zip(subjects, snippets(shown, "aws")[1:], strict=True):
        (statement,) = json.loads(policy)["Statement"]
        assert statement["Principal"] == {"Federated": "arn:aws:iam::111122223333:oidc-provider/id.example.com/terrace"}
        assert statement["Condition"] == {
            "StringEquals": {
                "id.example.com/terrace:aud": found["aud"],
                "id.example.com/terrace:sub": [subjects[phase]],
            }
        }
    provider, reader, writer = map(words, snippets(shown, "gcp"))
    assert provider[-1] == '--attribute-mapping=google.subject=assertion.workspace_id+":"+assertion.phase'
    # `gcloud iam` takes only a project's id, and the spec has its number.
    stand_in = 'gcloud() { if [ "$2 $3" = "describe 123456" ]; then echo shop; else printf "%s\\n" "$@"; fi; }\n'
    passed = subprocess.check_output(["sh", "-ec", stand_in + snippets(shown, "gcp")[0]], text=True).split()
    assert [word for word in passed if word.startswith("--project")] == ["--project=shop"] * 2
    member = f"--member=principal://iam.googleapis.com/{POOL}/subject/{found['workspace_id']}"
    assert (reader[4], reader[-1]) == (CLOUDS["gcp"]["planServiceAccount"], f"{member}:plan")
    assert (writer[4], writer[-1]) == (CLOUDS["gcp"]["serviceAccount"], f"{member}:apply")
    for phase, client, command in zip(subjects, (PLAN_CLIENT, CLIENT), snippets(shown, "azure"), strict=True):
        *_, given, _, parameters = words(command)
        expected = {"issuer": issuer, "subject": subjects[phase], "audiences": [AUDIENCES["azure"]]}
        assert given == client
        assert expected.items() <= json.loads(parameters).items()

    cast.editor("PATCH", APP, {"spec": {"identity": {"aws": {"planRoleArn": None}}}})
    _, policy = snippets(shown := page(), "aws")
    assert json.dumps(list(subjects.values())) in json.dumps(json.loads(policy))
    assert "Set <code>planRoleArn</code>" in shown
