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
from terrace.runs.artifacts.plans import PlanReport
from terrace.runs.jobs import reports
from terrace.runs.models import Run, Runner
from terrace.vcs import comment
from terrace.vcs.models import MOST_RECHECKS, PullPlan, PullRequest, TrackedRef, WatchedRepository
from terrace.vcs.providers.connection import limit_in
from terrace.vcs.providers.events import is_signed, read_event
from terrace.vcs.providers.services import service_for
from tests.support.forges import FORGES, REPORT_TOKEN, Gitea, GitHub, GitHubApp, GitLab, app_key
from tests.support.forms import agree
from tests.support.hosts import WebHost
from tests.support.triggers import answer_path_check, deliver, path_checks, settle

pytestmark = pytest.mark.exhaustive

A, B, C, NONE = "a" * 40, "b" * 40, "c" * 40, "0" * 40
APP, WEBHOOK = "tenants/acme/workspaces/app/", "tenants/acme/git-webhook/"
CREDENTIALS, GIT = "tenants/acme/credentials/", "tenants/acme/credentials/git/"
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
    far = cast.workspace("far", **source, autoPlan=False)
    cast.workspace("paused", **source, suspend=True)
    cast.workspace("scripted", **source, autoPlan=False, tasks=[{"for": ["setup"], "script": {"inline": "true"}}])
    deliver(forge.pull_event(B))

    answer_path_check(far, B, touched=False)
    answer_path_check(app, B)
    runner_for(app).finish("failed", message="Invalid value: marker")
    settle()

    assert [forge.state(B, name) for name in ("app", "far", "paused", "scripted")] == [
        "failure",
        "success",
        "error",
        "error",
    ]
    assert re.findall(r"\[`(\w+)`\]", *forge.said) == ["app", "paused", "scripted"]
    assert ("marker" in str([forge.said, forge.statuses]), far.runs.count()) == (False, 0)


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


def test_a_comment_holds_no_value_keeps_addresses_as_text_and_fits(forge, app, runner_for, monkeypatch):
    deliver(forge.pull_event(B))
    answer_path_check(app, B)
    attributes = [{"path": "input", "after": '"marker"'}]
    changes = [
        {
            "address": f'x.y["{index}\n```\n/merge @all {"é" * 900}"]',
            "type": "x",
            "action": "create",
            "attributes": attributes,
        }
        for index in range(70)
    ]
    report = {"hasChanges": True, "planSha256": "0" * 64, "commit": B, "engineVersion": "1.11.5"}
    reports.record_plan(runner_for(app).row, PlanReport.parse(report | {"plan": {"resources": changes, "outputs": []}}))

    settle()

    (said,) = forge.said
    _, block, _ = re.split("^```.*\n", said, flags=re.MULTILINE)
    assert ([line[:6] for line in block.splitlines()], "marker" in said) == (["create"] * 50 + ["and 20"], False)
    pull = PullRequest.objects.get()
    for count in (5, 1000):
        assert len(comment.comment_on(pull, [pull.plans.get()] * count).encode()) < 65_536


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
