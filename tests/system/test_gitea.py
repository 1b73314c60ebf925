"""Pull requests in a real Gitea, planned by real runners."""

import hashlib
import hmac
import json
import re
from base64 import b64encode

import httpx
import pytest

from tests.support.api import UNATTENDED, signed_in_client
from tests.support.gitea import GiteaRepository
from tests.support.local import LocalTerrace
from tests.support.waiting import eventually


def resources(*names):
    return "".join(f'resource "terraform_data" "{name}" {{}}\n' for name in names)


def reaches(repository, commit, status):
    return eventually(lambda: repository.status(commit, "app"), lambda seen: seen.startswith(status), seconds=180)


def planned(workspace):
    """The commit and the base of each run for a pull request, oldest first."""
    triggers = [run["trigger"] for run in reversed(workspace.runs())]
    return [(item["commit"], item["baseCommit"]) for item in triggers if item["kind"] == "pull_request"]


@pytest.fixture(scope="module")
def polling(tmp_path_factory, host):
    env = {"TERRACE_GIT_POLL_SECONDS": "1", "TERRACE_SWEEP_SECONDS": "1", "TERRACE_CA_FILE": str(host.ca_file)}
    with LocalTerrace(tmp_path_factory.mktemp("polling"), env=env) as server:
        yield server
    assert "Traceback" not in server.logs


@pytest.mark.slow
def test_without_any_webhook_the_merge_is_planned_as_both_branches_move(polling, gitea):
    repository = GiteaRepository(gitea, {"app/main.tf": resources("a"), "app/notes.tf": "# One\n"})
    head = repository.push({"app/notes.tf": "# Two\n"}, "feature/notes", start="main")
    reads_lfs = 'resource "terraform_data" "c" { input = regex("^content$", file("big.txt")) }'
    files = {f"app/{name}": text for name, text in repository.lfs("big.txt", "content").items()}
    base = repository.push(files | {"app/main.tf": resources("a", "b"), "app/lfs.tf": reads_lfs})
    tenant = polling.api.tenant(approval=UNATTENDED)
    tenant.credential("git", **gitea.credential)
    app = tenant.workspace(git={"url": repository.url, "path": "app", "pullRequests": True})
    app.run.reaches("applied")
    app.patch(autoPlan=False)

    # The stale branch alone would destroy two resources.
    number = repository.open("feature/notes")["number"]
    assert reaches(repository, head, "success") == "success: No changes"
    assert planned(app) == [(head, base)]

    later = repository.push({"app/main.tf": resources("a", "b", "d")})
    reaches(repository, head, "success: 1 to add, 0 to change, 0 to destroy")

    repository.push({"app/notes.tf": "# Three\n"})
    assert reaches(repository, head, "failure") == "failure: Conflicts with the base branch in app/notes.tf"
    eventually(lambda: repository.said(number), lambda said: "conflict app/notes.tf" in said[0])

    forced = repository.push({"README.md": "Words"}, "feature/notes", start=f"{head}~")
    assert reaches(repository, forced, "success") == "success: Not affected"
    assert (planned(app), len(repository.said(number))) == ([(head, base), (head, later)], 1)

    app.patch(autoPlan=False, tasks=[{"for": ["preinit"], "script": {"inline": "sleep 600"}}])
    last = repository.push({"app/more.tf": resources("e")}, "feature/notes")
    eventually(lambda: planned(app), lambda runs: len(runs) == 3)
    repository.call("PATCH", f"pulls/{number}", {"state": "closed"})
    assert reaches(repository, last, "error") == "error: The plan was canceled"
    tenant.discard()


@pytest.mark.slow
def test_a_comment_plans_again_and_the_run_after_a_merge_reports(polling, gitea):
    def says(number, *parts):
        return eventually(
            lambda: "".join(repository.said(number)), lambda said: all(part in said for part in parts), seconds=180
        )

    code = 'variable "word" { default = "first" }\nresource "terraform_data" "a" { input = var.word }\n'
    repository = GiteaRepository(gitea, {"main.tf": ""})
    repository.call("PUT", "collaborators/stranger", {"permission": "read"})
    tenant = polling.api.tenant()
    tenant.credential("git", **gitea.credential)
    app = tenant.workspace(git={"url": repository.url, "pullRequests": True, "commentDetails": True})
    app.run.reaches("no_changes")
    repository.push({"main.tf": code}, "one", start="main")
    one = repository.open("one")["number"]
    says(one, 'input: "first"')

    app.patch(variables=[{"key": "word", "value": "second"}])
    repository.call("POST", f"issues/{one}/comments", {"body": "terrace plan"}, user="stranger")
    says(one, "To `stranger`: Only someone who can write")
    repository.call("POST", f"issues/{one}/comments", {"body": "terrace plan app"})
    says(one, "planning `app` again", 'input: "second"')
    assert len(planned(app)) == 2

    repository.merge(one, "squash")
    says(one, "Waiting for approval", "The same changes")
    assert [pull["number"] for pull in app.run.read("pull-requests/")["results"]] == [one]

    # A run of a later commit carries both, and something that nobody has reviewed.
    repository.push({"b.tf": resources("b")}, "two", start="main")
    two = repository.open("two")["number"]
    says(two, "2 to add")
    app.patch(suspend=True)
    repository.merge(two, "rebase")
    direct = {"content": b64encode(resources("c").encode()).decode()}
    repository.call("POST", "contents/c.tf", direct)
    says(two, "after the merge")
    app.patch(suspend=False)
    says(two, "Differs in 1 change", "(not reviewed) terraform_data.c")
    eventually(lambda: app.run.read("pull-requests/")["results"], lambda found: len(found) == 2)
    app.run.apply()
    for number in (one, two):
        says(number, "Applied: 3 added")

    gitea.call("PATCH", f"repos/{repository.project}", {"private": False})
    # The comment is made anew, so it is now the last.
    said = eventually(lambda: repository.said(one), lambda said: "Applied" in said[-1])
    assert "second" not in "".join(said)
    tenant.discard()


def test_a_plan_finds_nothing_that_can_write_and_a_forks_commit_is_never_planned(connected, tenant, gitea, tmp_path):
    repository, dump = GiteaRepository(gitea, {"main.tf": resources("a")}), tmp_path / "dump"
    repository.fork()
    theirs = repository.push({"main.tf": resources("theirs")}, "theirs", start="main", user="stranger")
    fork = repository.open("theirs", user="stranger")
    # Gitea's AGit flow: a pull request without a fork, whose commit only refs/pull has.
    repository.upload("theirs:refs/for/main/topic", "stranger", into="owner")
    tenant.credential("git", **gitea.credential)
    repository.add_webhook(webhook := tenant.api.call("POST", f"{tenant.path}git-webhook/"))
    # Into a file, since the log would mask what it finds. Before init, while git's files are still there.
    files = 'find "$HOME/.." "$TFO_GENERATION_PATH" -type f -size -200k -exec cat {} +'
    script = f"(env; cat /proc/$PPID/environ; {files}) >{dump}; true"
    tasks = [{"for": ["preinit"], "script": {"inline": script}}]
    app = tenant.workspace(git={"url": repository.url, "pullRequests": True}, autoPlan=False, tasks=tasks)

    for number in (fork["number"], fork["number"] + 1, 99):
        forged = fork | {"number": number, "head": fork["base"] | {"ref": "theirs", "sha": theirs}}
        body = json.dumps({"action": "opened", "pull_request": forged, "repository": repository.about}).encode()
        signature = hmac.new(webhook["secret"].encode(), body, hashlib.sha256).hexdigest()
        headers = {"X-Gitea-Event": "pull_request", "X-Gitea-Signature": signature}
        answer = httpx.post(webhook["url"], headers=headers, content=body, trust_env=False, timeout=60)
        assert "asks the service" in answer.text
    # This server does not poll, so Gitea's own delivery brings it.
    head = repository.push({"main.tf": resources("ours")}, "ours", start="main")
    repository.open("ours")

    reaches(repository, head, "success: 1 to add")
    assert ([commit for commit, _ in planned(app)], repository.status(theirs, "app")) == ([head], "")
    found = dump.read_text(errors="replace")
    assert (gitea.credential["token"] in found, gitea.credential["reportToken"] in found) == (True, False)
    for token in set(re.findall("[0-9a-f]{40}", found)):
        login, status = {"Authorization": f"Bearer {token}"}, {"state": "success", "context": "forged"}
        assert gitea.http.post(
            f"repos/{repository.project}/statuses/{head}", json=status, headers=login
        ).is_client_error

    with signed_in_client(connected.url, connected.password) as browser:
        assert "can push" not in browser.get(f"/{app.path}").text
        tenant.api.call("PATCH", f"{tenant.path}credentials/git/", {"spec": {"token": gitea.token("write:repository")}})
        eventually(lambda: browser.get(f"/{app.path}").text, lambda page: "can push to this repository" in page)
