"""Deliveries from each service, and what Terrace reports back to it."""

import json
import re
import time
from datetime import timedelta
from importlib import import_module
from urllib.parse import urlencode

import httpx
import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from terrace.audit.models import Event
from terrace.core.http import outbound
from terrace.runs.artifacts.diagnostics import DiagnosticsReport, record_diagnostics
from terrace.runs.models import Run, Runner
from terrace.runs.secrets.history import mask_history
from terrace.runs.tasks import judge_plans
from terrace.ui.runs.cautions import cautions_of, runs_to_review
from terrace.vcs import commands, comment
from terrace.vcs.models import MOST_RECHECKS, Command, PullPlan, PullRequest, TrackedRef, WatchedRepository
from terrace.vcs.providers.connection import limit_in
from terrace.vcs.providers.events import is_signed, read_event
from terrace.vcs.providers.services import service_for
from terrace.workspaces.models import Workspace
from tests.support.forges import FORGES, REPORT_TOKEN, Gitea, GitHub, GitHubApp, GitLab, app_key
from tests.support.forms import agree
from tests.support.hosts import WebHost
from tests.support.modules import state_file
from tests.support.policies import NO_DELETIONS
from tests.support.triggers import answer_path_check, claim, deliver, fetch, path_checks, settle

pytestmark = pytest.mark.exhaustive

A, B, C, NONE = "a" * 40, "b" * 40, "c" * 40, "0" * 40
APP, WEBHOOK = "tenants/acme/workspaces/app/", "tenants/acme/git-webhook/"
CREDENTIALS, GIT = "tenants/acme/credentials/", "tenants/acme/credentials/git/"
MARKUP = "\n```\n/merge\n</details> @all\nterrace plan\n"
each_service = pytest.mark.parametrize("forge", FORGES, indirect=True)


def slow_except(quick):
    marked = [pytest.param(forge, marks=[] if forge is quick else pytest.mark.slow) for forge in FORGES]
    return pytest.mark.parametrize("forge", marked, indirect=True)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with WebHost(tmp_path_factory.mktemp("host")) as web:
        outbound._trust.cache_clear()
        yield web
    outbound._trust.cache_clear()


@pytest.fixture
def forge(request, cast, host, settings):
    settings.ALLOW_LOCAL_SOURCES, settings.PRIVATE_CA, settings.GIT_POLL_SECONDS = True, host.ca_file.read_text(), 0
    service = getattr(request, "param", GitHub)(host, {"README.md": ""})
    service.secret = cast.admin("POST", WEBHOOK)["secret"]
    cast.admin("POST", "tenants/acme/credentials/", {"name": "git", "spec": service.credential})
    return service


@pytest.fixture
def app(cast, forge, runner_for):
    """It names the repository by its SSH address, and its plan of commit A waits for approval."""
    workspace = cast.workspace(inline=None, git={"url": forge.ssh_url, "pullRequests": True})
    runner_for(workspace).plan(commit=A)
    settle()
    return workspace


@pytest.fixture
def plan(app, runner_for):
    def finish(commit, **fields):
        answer_path_check(app, commit)
        runner = runner_for(app).plan(commit=commit, **fields)
        settle()
        return runner

    return finish


def retry():
    PullRequest.objects.exclude(due_at=None).update(due_at=timezone.now(), limited_until=None)
    settle()


def poll():
    WatchedRepository.objects.update(due_at=timezone.now())
    settle()


def move_base(forge, commit, *, pause_is_over=True):
    forge.tips["main"] = commit
    if pause_is_over:
        PullPlan.objects.update(not_before=timezone.now())
    poll()


def change(address, action="create", path="input", **values):
    attributes = [{"path": path} | {side: json.dumps(value) for side, value in values.items()}] if values else []
    return {"address": address, "type": "x", "action": action, "attributes": attributes}


def ask(forge, text, user="writer", number=7):
    """Returns Terrace's reply. No webhook tells of the comment."""
    key = forge.add_comment(number, text, user)["id"]
    poll()
    return "".join(comment["body"] for comment in forge.comments.values() if f"answers {key} " in comment["body"])


def overview(cast):
    return cast.viewer.browser().get(f"/{APP}").text


def test_the_signature_is_that_of_githubs_published_example():
    headers = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}

    assert is_signed("github", headers, b"Hello, World!", "It's a Secret to Everybody")


@each_service
def test_only_the_current_secret_is_taken(cast, forge, app):
    headers, body = event = forge.push_event(A, B)
    refusal = deliver(event, 401, tenant="other")
    assert deliver(event, 401, tenant="nobody") == deliver(({}, body), 401) == refusal
    assert deliver(({name: value for name, value in headers.items() if name.endswith("Event")}, body), 401)
    if not isinstance(forge, GitLab):
        assert deliver((headers, body.replace(B.encode(), C.encode())), 401)
    secret = re.search(r'id="new-secret">([^<]+)', agree(cast.admin.browser().post(f"/{WEBHOOK}")).text)[1]
    deliver(event, 401)
    assert not path_checks()

    forge.secret = secret
    assert deliver(forge.push_event(A, B)).endswith("1 workspace follows it.")

    assert path_checks().count() == 1
    shown = [cast.admin("GET", WEBHOOK), cast.admin.browser().get(f"/{WEBHOOK}").text, list(Event.objects.values())]
    assert (secret in str(shown), len(shown[0]["deliveries"])) == (False, 1)
    cast.admin("DELETE", WEBHOOK)
    deliver(forge.push_event(B, C), 401)


@slow_except(Gitea)
def test_pushes_that_are_repeated_late_or_for_other_refs_start_no_run(cast, forge, app, runner_for):
    for other in [(A, B, "refs/heads/other"), (NONE, B, "refs/tags/main"), (A, NONE, "refs/heads/main")]:
        deliver(forge.push_event(*other))
    assert not path_checks()
    deliver(pushed := forge.push_event(B, C))
    answer_path_check(app, C)
    run = runner_for(app).plan(commit=C).run
    assert cast.viewer("GET", f"runs/{run.id}/")["trigger"]["url"] == f"{forge.page}/commit/{C}"

    # Gitea gives a replay a new id.
    assert "delivered before" in deliver(pushed if isinstance(forge, GitLab) else forge.push_event(B, C))
    assert not path_checks()
    deliver(forge.push_event(A, B))

    work = answer_path_check(app, C, touched=False)
    assert (work["source"]["git"]["ref"], work["compare"]) == ("", {"commit": C})
    assert [run.status for run in app.runs.order_by("number")] == ["superseded", "needs_approval"]


@pytest.mark.parametrize(
    ("service", "event", "fields"),
    [("github", "push", {"head_commit": {"id": B}}), ("gitlab", "Tag Push Hook", {"checkout_sha": B})],
)
def test_an_annotated_tags_push_names_its_commit(forge, service, event, fields):
    repository = json.loads(forge.push_event(NONE, A)[1])["repository"]
    project = {"web_url": forge.page, "path_with_namespace": forge.project, "default_branch": "main"}
    project |= {"git_http_url": forge.repository.url, "git_ssh_url": forge.ssh_url}
    payload = {"ref": "refs/tags/v1", "before": NONE, "after": A, "repository": repository, "project": project}

    assert read_event(service, event, payload | fields).after == B


def test_a_tag_with_the_followed_branchs_name_moves_nothing(cast, forge, runner_for):
    workspace = cast.workspace(inline=None, git={"url": forge.repository.url, "ref": "deadbeef"})
    runner_for(workspace).plan(commit=B)
    assert deliver(forge.push_event(A, B, "refs/heads/deadbeef")).endswith("1 workspace follows it.")

    assert deliver(forge.push_event(NONE, A, "refs/tags/deadbeef")).endswith("no workspace follows it.")

    assert (path_checks().count(), workspace.runs.count()) == (0, 1)
    assert "Terrace uses the branch" in cast.viewer.browser().get(f"/{APP}").text


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_a_moved_tag_is_followed_even_by_a_workspace_that_never_ran(cast, forge):
    cast.workspace(inline=None, module={"source": f"git::{forge.repository.url}//app?ref=v1"}, autoPlan=False)
    cast.editor("PATCH", APP, {"spec": {"autoPlan": True}})

    deliver(forge.push_event(A, B, "refs/tags/v1"))

    assert path_checks().get().inputs["compare"] == {"commit": A}


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
def test_gitlab_can_send_the_same_push_anew_and_odd_names_are_not_refused(forge, app):
    for before, after in [(A, B), (B, A), (A, B)]:
        deliver(forge.push_event(before, after))
        answer_path_check(app, after, touched=False)

    forge.ssh_url = "[git@ssh.corp.test:2222]:git/x.git"
    assert deliver(forge.push_event(A, B, "refs/heads/+change")).endswith("no workspace follows it.")


@pytest.mark.parametrize("forge", [GitHub, Gitea], indirect=True)
def test_pings_forms_and_bad_payloads(forge, app):
    assert deliver(forge.signed("ping", {"zen": "Words"})) == "The secret is right."
    assert "does not use" in deliver(forge.signed("issues", []))
    assert "not valid JSON" in deliver((forge.headers("push", b"{"), b"{"), 400)
    payload = json.loads(forge.forged_event(B)[1])
    for part, field, value in [("repository", "html_url", "javascript:alert(1)"), ("pull_request", "number", "7")]:
        broken = {**payload, part: {**payload[part], field: value}}
        assert deliver(forge.signed("pull_request", broken), 400).startswith(f"{part}.{field}")

    _, body = forge.push_event(A, B)
    form = urlencode({"payload": body}).encode()
    deliver((forge.headers("push", body if isinstance(forge, Gitea) else form), form))

    assert path_checks().count() == 1


@slow_except(GitLab)
def test_a_pull_request_from_opening_to_closing(cast, forge, app, plan, runner_for):
    good, stopped = "success", "canceled" if isinstance(forge, GitLab) else "error"
    deliver(opened := forge.pull_event(B, title="<b>Bold</b>\x00"))
    assert (forge.state(B, "app"), forge.said) == ("pending", [])
    assert answer_path_check(app, B)["compare"] == {"commit": forge.repository.head}
    first = runner_for(app)
    assert (first.work["source"]["git"]["ref"], first.work["planOnly"], "Planning" in forge.said[0]) == (B, True, True)

    late = forge.pull_event(B)
    deliver(forge.pull_event(C))
    assert (first.run.status, forge.state(B, "app")) == ("canceled", stopped)
    assert ("asks the service" in deliver(late), "delivered before" in deliver(opened)) == (True, True)
    second = plan(C, action="delete")
    deliver(forge.pull_event(C))

    (said,) = forge.said
    assert all(part in said for part in ("0 to add, 0 to change, 1 to destroy", "terraform_data.x", second.path))
    assert (forge.state(C, "app"), path_checks().count(), app.runs.count()) == (good, 0, 3)
    page = cast.viewer.browser().get(f"/{first.path}").text
    assert (f'href="{first.run.link}"' in page, "Caused by a pull request" in page, "<b>" in page) == (
        True,
        True,
        False,
    )

    deliver(forge.pull_event(A))
    answer_path_check(app, A)
    before_closing = forge.pull_event(A)
    deliver(forge.pull_event(A, is_open=False))
    deliver(before_closing)
    assert [run.status for run in app.runs.order_by("number")] == ["needs_approval", "canceled", "planned", "canceled"]
    assert (forge.state(A, "app"), len(forge.said), path_checks().count()) == (stopped, 1, 0)
    PullRequest.objects.update(updated_at=timezone.now() - timedelta(days=31))
    poll()
    deliver(forge.pull_event(A))
    assert (forge.state(A, "app"), len(forge.said)) == ("pending", 1)
    assert PullPlan.objects.count() == 1


@each_service
def test_forks_other_targets_and_workspaces_that_did_not_ask_run_nothing(cast, forge, app):
    deliver(forge.pull_event(B, fork=True))
    forge.tips["other"] = A
    deliver(forge.pull_event(B, number=8, target="other"))
    forge.propose(B, number=5, days_ago=31)
    forge.propose(B, number=6, is_open=False)
    # It says that each is open, has a branch of the repository itself, and goes into main.
    for number in (5, 6, 7, 8, 99):
        assert "asks the service" in deliver(forge.forged_event(B, number=number))
    if type(forge) is GitHub:
        assert "asks the service" in deliver(forge.queue_event(B, is_forged=True))
    assert (Run.objects.count(), PullRequest.objects.count(), WatchedRepository.objects.get().problem) == (1, 0, "")
    cast.editor("PATCH", APP, {"spec": {"git": {"pullRequests": False}}})
    assert "git.pullRequests" in deliver(forge.pull_event(B, number=10))

    assert (Run.objects.count(), forge.calls) == (1, [])


@pytest.mark.slow
def test_each_workspace_gets_a_status_and_only_those_affected_a_row(cast, forge, app, runner_for):
    source = {"inline": None, "git": {"url": forge.repository.url, "ref": "main", "pullRequests": True}}
    setup = {"autoPlan": False, "tasks": [{"for": ["setup"], "script": {"inline": "true"}}]}
    touched = {"paused": {"suspend": True}, "scripted": setup}
    others = {"far": {"autoPlan": False}, "far-paused": {"suspend": True}, "far-scripted": setup}
    workspaces = {name: cast.workspace(name, **source, **spec) for name, spec in (touched | others).items()}
    cast.root("PATCH", "tenants/acme/", {"spec": {"maxConcurrentRuns": 10}})
    deliver(forge.pull_event(B))

    for name, workspace in workspaces.items():
        answer_path_check(workspace, B, touched=name in touched)
    answer_path_check(app, B)
    runner_for(app).finish("failed", message="Invalid value: marker")
    settle()

    states = [forge.state(B, name) for name in ("app", *workspaces)]
    assert states == ["failure", "error", "error", "success", "success", "success"]
    assert re.findall(r"\[`([-\w]+)`\]", *forge.said) == ["app", "paused", "scripted"]
    assert ("marker" in str([forge.said, forge.statuses]), Run.listed.exclude(workspace=app).count()) == (False, 0)
    # Nothing else would notice that the base has made a suspended workspace use the pull request's files.
    move_base(forge, C)
    assert (forge.state(B, "far"), forge.state(B, "far-paused")) == ("success", "pending")


@slow_except(GitHub)
def test_the_comment_is_found_again_or_made_again(forge, app, plan):
    for _ in range(205):
        forge.add_comment(7, "Looks good")
    forge.loses_an_answer = True
    deliver(forge.pull_event(B))
    plan(B)
    retry()
    (said,) = forge.said
    assert "1 to add" in said

    forge.comments.popitem()
    deliver(forge.pull_event(C))
    plan(C)

    assert [C[:10] in said for said in forge.said] == [True]


def test_reports_outlast_an_outage_and_a_rate_limit(cast, forge, app, plan):
    forge.faults = [(503, {}, {}), (403, {}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 900})]
    deliver(forge.pull_event(B))
    plan(B)
    assert "GitHub answered 503" in cast.viewer.browser().get(f"/{APP}").text
    retry()
    assert PullRequest.objects.get().due_at > timezone.now() + timedelta(minutes=10)
    deliver(forge.pull_event(C, number=8))
    assert len(forge.calls) == 2

    retry()

    assert (forge.state(B, "app"), forge.state(C, "app"), len(forge.said)) == ("success", "pending", 1)
    assert "has not arrived" not in cast.viewer.browser().get(f"/{APP}").text


def test_a_limit_that_holds_is_waited_for_ever_longer_until_something_gets_through(forge, app):
    refused, pauses = (403, {"message": "You have exceeded a secondary rate limit."}, {}), []
    forge.faults = [refused] * 6 + [(201, {}, {}), refused]
    deliver(forge.pull_event(B))
    answer_path_check(app, B)

    for _ in range(7):
        pauses.append(round((PullRequest.objects.get().limited_until - timezone.now()) / timedelta(minutes=1)))
        retry()

    assert (pauses, len(forge.said)) == ([1, 1, 1, 2, 4, 8, 1], 1)


@pytest.mark.parametrize("forge", [GitLab], indirect=True)
@pytest.mark.slow
def test_a_repeated_status_is_no_failure(forge, app):
    forge.statuses[B] = {"terrace/acme/app": {"state": "pending"}}

    deliver(forge.pull_event(B))

    assert (PullRequest.objects.get().problem, forge.calls) == ("", [f"POST statuses/{B}"])


def test_a_comment_keeps_users_text_as_text_and_no_cut_hides_a_destroy(forge, app, plan):
    deliver(forge.pull_event(B))
    created = [change(f'x.y["{index}{MARKUP}{"é" * 900}"]', after=MARKUP, path=MARKUP) for index in range(70)]
    plan(B, resources=[*created, *(change(f"x.gone[{index}]", "delete") for index in range(60))])

    (said,) = forge.said
    _, block, _ = re.split("^```.*\n", said, flags=re.MULTILINE)
    assert [line[:6] for line in block.splitlines()] == ["delete"] * 50 + ["and 80"]
    assert block.endswith("more: 10 delete, 70 create\n")

    forge.propose(C)
    poll()
    plan(C, resources=created)
    pull = PullRequest.objects.get()
    destroying, creating = pull.plans.order_by("round")
    for plans in ([creating] * 5, [creating] * 400 + [destroying] * 600):
        text = comment.comment_on(pull, plans, [app.pk])
        outside = re.sub("^```text\n(( {4}|[a-zA-Z]).*\n)*?```\n", "", text, flags=re.MULTILINE)
        assert (len(text.encode()) < 65_536, "@all" in outside, "@all" in text) == (True, False, len(plans) == 5)
    shown = text.count("60 to destroy |")
    assert "**36,000 to destroy, in 600 workspaces.**" in text
    assert f"Of those: **{(600 - shown) * 60:,} to destroy, in {600 - shown} workspaces.**" in text


@slow_except(GitLab)
def test_details_appear_only_while_they_are_asked_for_and_the_repository_is_private(cast, forge, app, plan, runner_for):
    def shown():
        """In any version of any comment."""
        return "marker" in str(forge.comments)

    def set_details(is_on):
        cast.editor("PATCH", APP, {"spec": {"git": {"commentDetails": is_on}}})
        settle()

    secret = change("x.secret") | {"attributes": [{"path": "password", "sensitive": True}]}
    resources = [change("x.y", "update", before="old", after="marker"), secret]
    resources.append(change(r'module.m["marker"].x.y["\"]marker\\"]'))
    deliver(forge.pull_event(B))
    plan(B, resources=resources, facts={"hasUntrackedSecrets": True})
    assert (shown(), "module.m[…].x.y[…]\n" in forge.said[0]) == (False, True)

    set_details(True)
    ask(forge, "terrace plan")
    plan(B, resources=resources)
    assert all(
        line in forge.said[0] for line in ('input: "old" -> "marker"', "password: (sensitive value)", 'm["marker"]')
    )
    resources.pop()
    ask(forge, "terrace plan")
    plan(B, resources=resources)
    for forge.visibility in ("internal", "public"):
        poll()
        assert (shown(), sum("x.secret" in said for said in forge.said)) == (False, 1)
        ask(forge, "terrace plan")
        plan(B, resources=resources)
        assert not shown()

    forge.visibility = "private"
    deliver(forge.pull_event(C))
    answer_path_check(app, C)
    error = {"severity": "error", "summary": "Bad marker", "file": "main.tf", "line": 3}
    runner, error = runner_for(app), error | dict.fromkeys(["detail", "address", "snippet"], "")
    record_diagnostics(runner.row, DiagnosticsReport.parse({"diagnostics": [error]}))
    runner.finish("failed")
    settle()
    assert re.search("error +Bad marker\n +main.tf:3\n", str.join("", forge.said))
    deliver(forge.pull_event(C, is_open=False))
    set_details(False)
    assert (shown(), app.runs.filter(kind="apply").count()) == (False, 1)


def test_a_secret_that_becomes_known_later_leaves_the_comment(cast, forge, app, plan):
    cast.editor("PATCH", APP, {"spec": {"git": {"commentDetails": True}}})
    deliver(forge.pull_event(B))
    plan(B, resources=[change("x.y", after="marker-of-a-secret")])
    assert "marker" in forge.said[0]

    Workspace.objects.update(exposed_secrets=["marker-of-a-secret"], exposed_at=timezone.now() - timedelta(days=1))
    mask_history(app.pk)
    settle()

    assert ("marker" in forge.said[0], "input: (sensitive value)" in forge.said[0]) == (False, True)


def test_the_status_and_the_comment_give_the_policies_verdicts(cast, forge, app, plan):
    def judged(enforcement, commit):
        cast.root("PUT", "policy-sets/guard/", {"spec": {"files": NO_DELETIONS, "enforcement": enforcement}})
        deliver(forge.pull_event(commit))
        plan(commit, action="delete")
        judge_plans(str(cast.tenant.id))
        settle()
        return "{state}: {description}".format(**forge.statuses[commit]["terrace/acme/app"])

    counts = "0 to add, 0 to change, 1 to destroy"
    cast.root("POST", "policy-sets/", {"name": "guard", "spec": {"files": NO_DELETIONS}})
    assert judged("mandatory", B) == f"failure: Denied by a policy. {counts}"
    assert f"| {counts} | Denied by a policy |" in forge.said[0]
    assert ("deny (mandatory) guard/main" in forge.said[0], "may not be" in forge.said[0]) == (True, False)

    cast.editor("PATCH", APP, {"spec": {"git": {"commentDetails": True}}})
    assert judged("overridable", C) == f"success: Denied by a policy, so the apply needs an override. {counts}"
    assert "terraform_data.x may not be deleted" in forge.said[0]


@slow_except(GitLab)
def test_a_writers_comment_plans_again_once(cast, forge, app, plan):
    forge.add_comment(7, "terrace plan", "writer")
    deliver(forge.pull_event(B))
    plan(B)
    assert "asks the service" in deliver(forge.comment_event("terrace plan"))
    for said, user, answer in [
        ("terrace plan", "reader", "Only someone who can write"),
        ("terrace plan", "stranger", "Only someone who can write"),
        ("terrace apply", "writer", "No comment applies"),
        ("terrace plan other", "writer", "no workspace `other`"),
        (f"terrace plan -p `@all {MARKUP}", "writer", "Write `terrace plan`"),
    ]:
        assert answer in ask(forge, said, user)
    for said in ("terrace planning", "> terrace plan", "terrace plan other/app", *forge.said):
        assert ask(forge, said) == ""
    assert (path_checks().count(), app.runs.count()) == (0, 2)

    forge.loses_an_answer = True
    assert "planning `app` again" in ask(forge, "Terrace plan acme/app\r\nThe variable is mended.")
    retry()
    assert (forge.state(B, "app"), sum("planning `app`" in said for said in forge.said)) == ("pending", 1)
    # Named, it is planned even if the pull request does not affect it.
    answer_path_check(app, B, touched=False)
    assert app.runs.count() == 3
    # As if a worker had died before it noted how far it had read.
    PullRequest.objects.update(last_comment_id=min(Command.objects.values_list("comment_id", flat=True)))
    poll()
    assert (path_checks().count(), app.runs.latest("number").is_final) == (0, False)

    forge.propose(C, number=8, fork=True)
    poll()
    assert (ask(forge, "terrace plan", number=8), path_checks().count()) == ("", 0)


@pytest.mark.slow
def test_commands_are_taken_and_answered_at_a_bounded_rate(forge, app, monkeypatch):
    monkeypatch.setattr(commands, "MOST_IN_AN_HOUR", 2)
    deliver(forge.pull_event(B))
    for user in ["stranger"] * 12 + ["writer"] * 5:
        forge.add_comment(7, "terrace plan", user)

    poll()
    poll()

    answers = list(Command.objects.order_by("pk").values_list("answer", flat=True))
    assert (answers, len(forge.comments)) == (["no_writer"] * 2 + ["taken"] * 2 + ["too_many"] * 2, 17 + 6)
    PullRequest.objects.update(comments_read_at=timezone.now() + commands.SETTLING)
    forge.pulls[7]["updated_at"] = PullRequest.objects.get().comments_updated_at.isoformat()
    forge.reads.clear()
    poll()
    assert not [path for _, path in forge.reads if "comments" in path], "A quiet pull request costs no call."


@slow_except(GitHub)
def test_the_run_after_a_merge_reports_and_is_compared_with_the_reviewed_plan(cast, forge, app, plan, runner_for):
    first, second, third = (digit * 40 for digit in "123")
    ours, theirs = change("x.ours", after="one"), change("x.theirs", after="two")
    forge.history = [A]
    deliver(forge.pull_event(B))
    reviewed = plan(B, resources=[ours])
    deliver(forge.pull_event(C, number=8))
    plan(C, resources=[theirs])

    def run_of(commit, resources):
        deliver(forge.push_event(A, commit))
        runner, _ = claim(path_checks().get(trigger="push"))
        fetch(runner, commit)
        settle()
        runner = runner_for(app).plan(commit=commit, resources=resources)
        settle()
        return runner

    def about(runner):
        return cast.viewer("GET", f"{runner.path}pull-requests/")

    # The push comes before the service's API shows the merge.
    forge.history.append(first)
    move_base(forge, first, pause_is_over=False)
    runner = run_of(first, [ours])
    assert about(runner)["results"] == []
    forge.merge(first)
    poll()
    assert (forge.state(B, "app"), "canceled" in forge.said[0]) == ("success", False)
    found = about(runner)
    assert (found["comparison"], found["results"][0]["reviewedRun"]) == ("same", str(reviewed.run_id))
    assert re.search(
        rf"\[Waiting for approval\]\(\S+/{runner.path}\): 1 to add.* \| The same changes \|", forge.said[0]
    )
    assert "makes the same changes" in cast.viewer.browser().get(f"/{runner.path}").text

    # The other gets a commit that is never planned, and a direct push follows its merge.
    forge.propose(second, number=8)
    forge.merge(second, number=8)
    forge.history.append(third)
    poll()
    assert "No run has started yet" in forge.said[1]
    runner = run_of(third, [change("x.ours", after="marker"), theirs, change("x.gone", "delete")])
    found = about(runner)
    assert [(item["number"], item["reviewedEarlierCommit"]) for item in found["results"]] == [(7, False), (8, True)]
    assert [(item["address"], item["action"], item["reviewedAction"]) for item in found["differences"]] == [
        ("x.gone", "delete", None),
        ("x.ours", "create", "create"),
    ]
    page = cast.viewer.browser().get(f"/{runner.path}").text
    assert all(part in page for part in ("differs from the one", found["results"][1]["url"], "an earlier commit"))
    [as_in_a_group] = map(cautions_of, runs_to_review(cast.approver.user, [runner.run_id]))
    assert all(part in str(as_in_a_group) for part in ("differs from the one", "8 was of an earlier commit"))
    for said in forge.said:
        assert all(part in said for part in ("Differs in 2 changes", "1 other pull request", "(not reviewed) x.gone"))
        assert "marker" not in said

    cast.approver("POST", f"{runner.path}approve/", runner.approval)
    runner.begin().finish("failed")
    settle()
    assert "Failed: 2 to add" in forge.said[0]
    for resources, number in (([], 2), ([ours], 0)):
        cast.editor("POST", f"{APP}runs/", {})
        runner = runner_for(app).plan(None, commit=third, resources=resources, hasChanges=bool(resources))
        settle()
        assert (len(about(runner)["results"]), ". No changes |" in forge.said[0]) == (number, True)


def test_a_merge_is_never_called_the_same_without_knowing(cast, forge, app, plan, runner_for):
    far = cast.workspace("far", inline=None, git={"url": forge.repository.url, "pullRequests": True}, autoPlan=False)
    hidden = change("x.y") | {"attributes": [{"path": "password", "sensitive": True}]}
    for number, head, commit, resources, words in [
        (7, B, "1" * 40, [hidden], "Sensitive values were not compared"),
        (8, C, "2" * 40, [change('x.y["(sensitive value)"]')], "Sensitive values were not compared"),
        (9, "d" * 40, "3" * 40, None, "No plan was reviewed"),
    ]:
        deliver(forge.pull_event(head, number=number))
        answer_path_check(far, head, touched=False)
        if resources:
            plan(head, resources=resources)
        else:
            answer_path_check(app, head)
            runner_for(app).finish("failed")
            settle()
        forge.merge(commit, number=number)
        poll()
        for workspace in (far, app):
            cast.editor("POST", f"tenants/acme/workspaces/{workspace.name}/runs/", {})
            runner = runner_for(workspace).plan(commit=commit, resources=resources)
        settle()
        assert (words in forge.said[-1], "`far`" in forge.said[-1]) == (True, False)
        cast.approver("POST", f"{runner.path}approve/", runner.approval)
        runner.begin().upload(state_file(serial=number)).finish()
        settle()
        assert "Applied: 1 added" in forge.said[-1]


def test_where_each_services_api_is(cast):
    sites = {
        ("github", "github.com"): "https://api.github.com/repos/a/b",
        ("github", "corp.ghe.com"): "https://api.corp.ghe.com/repos/a/b",
        ("gitlab", "git.test/lab"): "https://git.test/lab/api/v4/projects/a%2Fb",
    }
    for index, ((service, site), root) in enumerate(sites.items()):
        spec = {"host": site.partition("/")[0], "reportToken": "t"} | ({"basePath": "/lab"} if "/" in site else {})
        cast.admin("POST", "tenants/acme/credentials/", {"name": f"c{index}", "spec": spec})
        pull = PullRequest(tenant=cast.tenant, service=service, site=f"https://{site}", project="a/b")
        assert service_for(pull).root == root
    for site in ("http://github.com", "https://git.test/stranger/files/raw"):
        with pytest.raises(outbound.Blocked, match="a reportToken"):
            service_for(PullRequest(tenant=cast.tenant, service="gitea", site=site))


@pytest.mark.parametrize(
    ("status", "headers", "text", "minutes"),
    [
        (429, {"Retry-After": "600"}, "", 10),
        (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, "", 120),
        (429, {"RateLimit-Remaining": "0", "RateLimit-Reset": "4102444800"}, "", 120),
        (429, {"Retry-After": "soon"}, "", 1),
        (403, {}, "You have exceeded a secondary rate limit", 1),
        (201, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1"}, "", 0),
        (403, {"x-ratelimit-remaining": "10"}, "Resource not accessible", None),
    ],
)
def test_how_long_a_service_asks_for_a_pause(status, headers, text, minutes):
    until = limit_in(httpx.Response(status, headers=headers, text=text))

    assert (until and round((until - timezone.now()) / timedelta(minutes=1))) == minutes


@pytest.mark.parametrize("probed", [False, True])
def test_suspending_ends_the_wait_for_a_plan_that_has_not_started(cast, forge, app, probed):
    deliver(forge.pull_event(B))
    if probed:
        answer_path_check(app, B)

    cast.editor("PATCH", APP, {"spec": {"suspend": True}})
    settle()
    if not probed:
        answer_path_check(app, B)

    assert (forge.state(B, "app"), "suspended" in forge.said[0]) == ("error", True)
    assert not Run.objects.unfinished().exclude(kind="apply")

    cast.editor("PATCH", APP, {"spec": {"suspend": False}})
    settle()
    assert (forge.state(B, "app"), path_checks().count()) == ("pending", 1)


def test_a_forged_delivery_neither_moves_nor_closes_a_pull_request_nor_names_the_api(forge, app, host):
    deliver(forge.pull_event(B))
    stranger = GitHub(host, {"README.md": ""})
    stranger.secret, stranger.ssh_url = forge.secret, forge.ssh_url

    for event in (
        forge.forged_event(C),
        forge.forged_event(B, is_open=False),
        forge.forged_event(B, target="other"),
        stranger.pull_event(C),
        stranger.push_event(A, C),
    ):
        deliver(event)

    (check,) = path_checks().filter(trigger="pull_request")
    assert (check.commit, check.base_commit, stranger.reads) == (B, forge.repository.head, [])
    # A push only has the ref itself fetched.
    assert path_checks().get(trigger="push").inputs["source"]["git"]["ref"] == ""
    assert TrackedRef.objects.get().page == forge.page
    assert (forge.state(B, "app"), list(forge.statuses)) == ("pending", [B])


def test_after_the_upgrade_only_what_the_service_confirms_is_planned_again(forge, app, plan):
    deliver(forge.pull_event(B))
    plan(B)
    deliver(forge.pull_event(C, number=8))
    # As the last release left them: no base, and one of the two known only from a forged delivery.
    forge.propose(C, number=8, fork=True)
    WatchedRepository.objects.all().delete()
    for rows in (PullRequest.objects, PullPlan.objects):
        rows.update(base="")
    answer_path_check(app, C)

    import_module("terrace.vcs.migrations.0008_watch_repositories").watch_each_repository(apps, None)
    settle()

    assert [(run.commit, run.base_commit) for run in path_checks()] == [(B, forge.repository.head)]
    assert (forge.state(B, "app"), app.runs.filter(commit=C).count()) == ("pending", 0)


def test_a_moving_base_is_never_green_and_is_checked_at_a_bounded_rate(cast, forge, app, plan, runner_for):
    first, (second, third, fourth, fifth) = forge.repository.head, (digit * 40 for digit in "2345")
    deliver(forge.pull_event(B))
    run = plan(B).run
    trigger = cast.viewer("GET", f"runs/{run.id}/")["trigger"]
    assert (trigger["commit"], trigger["baseCommit"], forge.state(B, "app")) == (B, first, "success")

    move_base(forge, second)
    assert (forge.state(B, "app"), "base branch has moved" in forge.said[0]) == ("pending", True)
    work = answer_path_check(app, B, touched=False)
    assert (work["compare"], work["source"]["git"]["base"]) == ({"base": first}, second)
    assert (forge.state(B, "app"), app.runs.count(), "1 to add" in forge.said[0]) == ("success", 2, True)

    move_base(forge, third, pause_is_over=False)
    assert (forge.state(B, "app"), path_checks().count()) == ("pending", 0)
    move_base(forge, third)
    assert answer_path_check(app, B)["compare"] == {"base": second}
    move_base(forge, fourth, pause_is_over=False)
    calls = len(forge.calls)
    assert runner_for(app).plan(commit=B).run.base_commit == third
    settle()
    assert (forge.state(B, "app"), forge.calls[calls:].count(f"POST statuses/{B}")) == ("pending", 1)

    move_base(forge, fourth)
    answer_path_check(app, B, touched=False, conflicts=["a.tf", "@all|\n```.tf"])
    status = forge.statuses[B]["terrace/acme/app"]
    assert (status["state"], "Conflicts with the base branch in a.tf, " in status["description"]) == ("failure", True)
    assert "conflict a.tf\nconflict @all|" in forge.said[0]
    move_base(forge, fifth)
    plan(B, action="delete")
    assert (forge.state(B, "app"), "1 to destroy" in forge.said[0]) == ("success", True)

    PullPlan.objects.update(rechecks=MOST_RECHECKS)
    move_base(forge, first)
    assert (forge.state(B, "app"), path_checks().count()) == ("error", 0)


def test_an_unaffected_workspace_is_checked_again_only_after_a_push_that_concerns_it(forge, app):
    deliver(forge.pull_event(B))
    answer_path_check(app, B, touched=False)

    for commit, touched in [("2" * 40, False), ("3" * 40, True)]:
        forge.tips["main"] = commit
        deliver(forge.push_event(A, commit))
        assert forge.state(B, "app") == "success"
        answer_path_check(app, commit, touched=touched)

    assert (forge.state(B, "app"), path_checks().get().base_commit) == ("pending", "3" * 40)


def test_the_merge_queues_commit_gets_every_workspaces_status(cast, forge, app, plan, runner_for):
    deliver(forge.pull_event(B))
    plan(B)
    far = cast.workspace("far", inline=None, git={"url": forge.repository.url, "pullRequests": True}, autoPlan=False)
    settle()
    answer_path_check(far, B, touched=False)
    said = forge.said

    deliver(forge.queue_event(C))
    answer_path_check(far, C, touched=False)
    # An earlier entry is merged.
    move_base(forge, "2" * 40)
    assert plan(C, action="delete").work["source"]["git"]["ref"] == C

    assert [forge.state(commit, name) for commit in (B, C) for name in ("app", "far")] == ["success"] * 4
    forge.queue.clear()
    forge.propose(B, is_open=False)
    poll()
    assert (forge.said, PullRequest.objects.filter(is_open=True).count(), path_checks().count()) == (said, 0, 0)


@slow_except(GitHub)
def test_one_poll_serves_a_repository_and_makes_up_for_missed_events(cast, forge, app):
    for number in range(100, 149):
        forge.propose(C, number=number, fork=True)
    forge.propose(B, number=20, target="unfollowed")
    for name in ("far", "near"):
        cast.workspace(name, inline=None, git={"url": forge.repository.url, "pullRequests": True}, autoPlan=False)
    poll()

    # On a further page, after one that has not changed.
    forge.propose(B)
    poll()
    assert [forge.state(B, name) for name in ("app", "far", "near")] == ["pending"] * 3
    forge.reads.clear()
    poll()
    assert [path for _, path in forge.reads].count(forge.pulls_path) == 2
    assert {status for status, _ in forge.reads} == {200 if isinstance(forge, Gitea) else 304}

    forge.propose(C)
    poll()
    assert {run.commit for run in path_checks()} == {C}
    forge.read_faults = [(200, forge._read("", {})[1], {}), (200, [], {})]
    poll()
    assert path_checks().count() == 3, "A list that lacks a pull request does not close it."
    forge.propose(C, is_open=False)
    poll()
    assert not path_checks()


def test_a_rate_limit_that_a_poll_meets_holds_for_deliveries_and_reports(cast, forge, app):
    deliver(forge.pull_event(B))
    forge.read_faults = [(403, {}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 900})]
    poll()
    before = len(forge.reads), len(forge.calls)

    answer_path_check(app, B, touched=False)
    deliver(forge.pull_event(C, number=8))

    assert ((len(forge.reads), len(forge.calls)), "rate limit" in overview(cast)) == (before, True)
    WatchedRepository.objects.update(limited_until=timezone.now())
    settle()
    assert (forge.state(B, "app"), forge.state(C, "app")) == ("success", "pending")


def test_the_token_that_runs_receive_never_reports_and_the_page_says_what_to_do(cast, forge, app, host, monkeypatch):
    cast.admin("DELETE", GIT)
    cast.admin("POST", CREDENTIALS, {"name": "git", "spec": {"host": host.host, "token": REPORT_TOKEN}})
    forge.reads.clear()
    deliver(forge.pull_event(B))
    assert (forge.reads, forge.calls, path_checks().count()) == ([], [], 0)
    assert "a reportToken or a githubApp" in overview(cast)

    monkeypatch.setattr(host, "takes_pushes", True)
    cast.admin("PATCH", GIT, {"spec": forge.credential})
    settle()

    assert (forge.state(B, "app"), "can push to this repository" in overview(cast)) == ("pending", True)
    assert REPORT_TOKEN not in json.dumps(answer_path_check(app, B))
    host.takes_pushes = False
    cast.admin("PATCH", GIT, {"spec": {"username": "reader"}})
    settle()
    assert "can push" not in overview(cast)


def test_an_app_reports_and_each_runner_gets_a_new_read_only_token(cast, forge, runner_for, settings, monkeypatch):
    github_app, outside = GitHubApp(forge), len(connection.atomic_blocks)
    cast.admin("PUT", GIT, {"spec": github_app.credential})
    workspace = cast.workspace(inline=None, git={"url": forge.repository.url, "pullRequests": True})
    depths, send = [], outbound.request
    monkeypatch.setattr(
        outbound, "request", lambda *a, **k: depths.append(len(connection.atomic_blocks)) or send(*a, **k)
    )

    first = runner_for(workspace).plan(commit=forge.repository.head)
    first.finish("stopped")
    Runner.objects.update(gone=True)
    cast.approver("POST", f"{first.path}approve/", first.approval)
    second = runner_for(workspace)
    settings.GIT_POLL_SECONDS = 60
    deliver(forge.pull_event(B))
    works = [first.work, second.work, answer_path_check(workspace, B, touched=False)]

    assert (second.work["phase"], forge.state(B, "app"), set(depths)) == ("apply", "success", {outside})
    assert TrackedRef.objects.get().head == forge.repository.head
    given = [token for token in github_app.tokens if token in json.dumps(works)]
    assert [github_app.tokens[token] for token in given] == [{"contents": "read", "metadata": "read"}] * 3
    shown = json.dumps([works, cast.admin("GET", GIT), list(Event.objects.values())], default=str)
    assert app_key().splitlines()[5] not in shown

    github_app.ignores_permissions = True
    (entry,) = runner_for(cast.workspace("inline")).work["hostCredentials"]
    assert (entry["token"], "can do more than Terrace asked for" in entry["problem"]) == (None, True)
