"""Pushes and pull requests, with a real git server, real runners and a mock of each service."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.support.forges import FORGES, GitHub, GitHubApp, push
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING, Repository
from tests.support.tiers import further
from tests.support.waiting import eventually

ROOT = 'module "words" { source = "../modules/words" }\noutput "greeting" { value = module.words.greeting }'
FILES = {"app/main.tf": ROOT, "modules/words/main.tf": GREETING}


def greeting(word):
    return {"modules/words/main.tf": GREETING.replace("hello", word)}


def connect(tenant, forge):
    tenant.credential("git", **(forge.app or forge).credential)
    webhook = tenant.api.call("POST", f"{tenant.path}git-webhook/")
    forge.secret = webhook["secret"]
    return lambda event: httpx.post(webhook["url"], headers=event[0], content=event[1], trust_env=False, timeout=60)


def next_run(workspace, number):
    eventually(workspace.runs, lambda runs: len(runs) >= number)
    return workspace.run


@pytest.mark.parametrize("service", [FORGES[0], *map(further, FORGES[1:])])
def test_a_pull_request_is_reported_and_its_merge_applied(connected, tenant, host, service):
    forge = service(host, FILES)
    repository, send = forge.repository, connect(tenant, forge)
    app = tenant.workspace(git={"url": repository.url, "path": "app", "pullRequests": True}, autoPlan=False)
    app.patch(autoPlan=True)
    head = push(repository, greeting("marker"), "change")

    assert send(opened := forge.pull_event(head)).status_code == 200

    eventually(lambda: forge.said, lambda said: "1 to add" in str(said))
    assert forge.statuses[head][f"terrace/{tenant.name}/app"]["target_url"] == app.run.read()["url"]
    assert (forge.state(head, "app"), len(forge.said), "marker" in forge.said[0]) == ("success", 1, False)
    assert "module.words.terraform_data.greeting" in forge.said[0]
    assert app.run.reaches("planned")["trigger"]["kind"] == "pull_request"

    repository.git("merge", "--quiet", "change")
    secret, forge.secret = forge.secret, "wrong"
    assert send(forge.push_event(repository.head, head)).status_code == 401
    forge.secret = secret
    assert send(pushed := forge.push_event(repository.head, head)).status_code == 200

    trigger = next_run(app, 2).reaches("applied")["trigger"]
    assert (trigger["kind"], trigger["commit"], app.outputs()) == ("push", head, {"greeting": "marker world"})
    assert all("delivered before" in send(event).text for event in (opened, pushed))
    assert len(app.runs()) == 2
    assert secret.encode() not in connected.database_files + connected.logs.encode()


def test_a_pull_request_elsewhere_in_a_monorepo_plans_nothing(tenant, host):
    forge = GitHub(host, FILES)
    # Its runners clone the private repository with the App's tokens.
    GitHubApp(forge)
    send = connect(tenant, forge)
    source = {"url": forge.repository.url, "pullRequests": True}
    workspaces = [tenant.workspace(name, git={**source, "path": name}, autoPlan=False) for name in ("app", "newer")]
    head = push(forge.repository, {"README.md": "Words"}, "change")
    push(forge.repository, greeting("later") | {"newer/main.tf": GREETING})

    send(forge.pull_event(head))

    eventually(lambda: [forge.state(head, name) for name in ("app", "newer")], lambda seen: seen == ["success"] * 2)
    assert ([workspace.runs() for workspace in workspaces], forge.said) == ([[], []], [])


@pytest.mark.slow
def test_a_pull_request_concerns_whoever_may_read_its_files(tenant, host):
    computed = 'output "words" { value = file("${dirname(path.cwd)}/words.txt") }\nresource "terraform_data" "x" {}'
    forge = GitHub(host, FILES | {"computed/main.tf": computed, "words.txt": "old"})
    send = connect(tenant, forge)
    extras = {"computed": {"path": "computed"}, "listed": {"triggerPaths": ["*.txt"]}, "other": {"triggerPaths": ["a"]}}
    source = {"url": forge.repository.url, "path": "app", "pullRequests": True}
    workspaces = [tenant.workspace(name, git=source | extra, autoPlan=False) for name, extra in extras.items()]
    setup = [{"for": ["setup"], "script": {"inline": "exit 1"}}]
    unplanned = {"paused": ([], {"suspend": True}), "vague": ([], {"tasks": setup})}
    unplanned |= {"declared": (["a"], {"tasks": setup}), "touched": (["*.txt"], {"tasks": setup})}
    for name, (globs, spec) in unplanned.items():
        tenant.workspace(name, git=source | {"triggerPaths": globs}, autoPlan=False, **spec)
    head = push(forge.repository, {"words.txt": "new"}, "change")

    send(forge.pull_event(head))

    eventually(lambda: [forge.state(head, name) for name in extras], lambda seen: seen == ["success"] * 3)
    assert [len(workspace.runs()) for workspace in workspaces] == [1, 1, 0]
    states = ["success", "error", "success", "error"]
    eventually(lambda: [forge.state(head, name) for name in unplanned], lambda seen: seen == states)


@pytest.fixture(scope="module")
def polling(tmp_path_factory):
    env = {"TERRACE_GIT_POLL_SECONDS": "1", "TERRACE_SWEEP_SECONDS": "2"}
    with LocalTerrace(tmp_path_factory.mktemp("polling"), env=env) as server:
        yield server
    assert "Traceback" not in server.logs


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["git", "module"])
def test_polling_plans_only_the_pushes_that_count(polling, repository, tmp_path, kind):
    vendor = Repository(tmp_path / "vendor")
    vendor.commit({"main.tf": GREETING})
    repository.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", vendor.url, "modules/words")
    repository.commit({"app/main.tf": ROOT})
    source = {"git": {"url": repository.url, "path": "app"}, "module": {"source": f"git::{repository.url}//app"}}
    app = polling.api.tenant().workspace(**{kind: source[kind]})
    first = app.run
    first.reaches("needs_approval")

    elsewhere = repository.commit({"README.md": "Words"})
    eventually(lambda: seen_commits(polling), lambda seen: elsewhere in seen)
    assert [run["status"] for run in app.runs()] == ["needs_approval"]

    vendor.commit({"main.tf": GREETING.replace("hello", "welcome")})
    repository.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--remote")
    repository.commit({})
    next_run(app, 2).apply()
    assert (first.read()["status"], app.outputs()) == ("superseded", {"greeting": "welcome world"})


def seen_commits(server):
    """A push that concerns nobody shows nowhere else."""
    with closing(sqlite3.connect(server.data / "terrace.sqlite3")) as database:
        return [seen for (seen,) in database.execute("SELECT seen FROM triggers_subscription")]
