"""The client on its own: logins, options, and servers that are not a healthy Terrace."""

import io
import json
import ssl
import subprocess
import sys

import pytest
import trustme

from terrace_cli.api import client
from terrace_cli.api.finding import find_run
from terrace_cli.api.logins import Login, logins_file
from terrace_cli.commands.common import connect
from terrace_cli.runs import following
from terrace_cli.runs.variables import run_variables
from terrace_cli.terminal import harmless, one_line
from tests.support.command import alone_in, command, write_files
from tests.support.hosts import Loopback, Quiet
from tests.support.waiting import free_port

RUN = "0a1b2c3d-0000-4000-8000-000000000001"


class Answers(Quiet):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        status, content, headers = self.server.answers.pop(0)
        self.answer(status, content if isinstance(content, bytes) else json.dumps(content).encode(), **headers)

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()


class Scripted(Loopback):
    """Gives its answers in order."""

    def __init__(self, *answers, ca=None):
        super().__init__(("127.0.0.1", 0), Answers)
        self.answers, self.seen = [item if isinstance(item, tuple) else (200, item, {}) for item in answers], []
        self.bodies = []
        self.url = f"{'https' if ca else 'http'}://127.0.0.1:{self.server_port}"
        if ca:
            ca.issue_cert("127.0.0.1").configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            self.socket = context.wrap_socket(self.socket, server_side=True)


def listing(*names, following=None):
    return {"results": [{"name": name} for name in names], "next": following}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    return alone_in(tmp_path, monkeypatch)


def test_a_stored_token_is_private_and_goes_only_to_its_address(monkeypatch):
    with Scripted() as other, Scripted() as home:
        home.answers = [
            (200, listing("a", following=f"{other.url}/api/v1/tenants/?cursor=2"), {}),
            (200, listing("b"), {}),
            (307, b"", {"Location": f"{other.url}/api/v1/runs/"}),
        ]
        assert command("login", f"{home.url}/api/v1/", "--json", stdin=b"secret\r\n").json["tenants"] == ["a", "b"]
        assert logins_file().stat().st_mode & 0o777 == 0o600
        assert "redirect" in command("runs", "list", expect=1).err
        monkeypatch.setenv("TERRACE_URL", other.url)
        assert f"No token is stored for {other.url}" in command("runs", "list", expect=6).err

    assert (other.seen, {token for _, token in home.seen}) == ([], {"Bearer secret"})
    command("logout", home.url)
    assert "secret" not in logins_file().read_text()


def test_a_private_ca_is_trusted_once_it_is_given(folder):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    with Scripted(listing(), listing(), ca=ca) as server:
        assert "--ca-file" in command("login", server.url, stdin=b"secret", expect=1).err
        assert (server.seen, logins_file().exists()) == ([], False)
        command("login", server.url, "--ca-file", "ca.pem", stdin=b"secret")
        (folder / "ca.pem").unlink()
        assert command("runs", "list", "--json").json == []


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("plan --no-such-option", 1, "No such option"),
        ("plan -refresh-all", 1, "No such option: -refresh-all"),
        ("plna", 1, "No such command"),
        ("runs list --limit 0", 1, "--limit"),
        ("plan --var novalue", 1, "KEY=VALUE"),
        ("plan --var-file missing.tfvars", 1, "missing.tfvars: No such file"),
        ("plan --var a=1 --sensitive b", 1, "--sensitive"),
        ("plan -w a/../b", 1, "TENANT/NAME"),
        ("runs show ../users", 1, "not a run's id"),
        ("login https://user:password@127.0.0.1", 1, "without a user"),
        ("output -w a/b", 7, "does not answer"),
    ],
)
def test_a_failure_is_json_too_and_never_passes_for_changes(monkeypatch, arguments, code, cause):
    monkeypatch.setenv("TERRACE_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("TERRACE_TOKEN", "secret")

    answer = command(*arguments.split(), "--json", expect=code).json

    assert (cause in answer["error"], answer["exitCode"]) == (True, code)


def test_a_log_goes_on_where_it_broke_off(monkeypatch):
    log = "one é two\n".encode()
    run = {"id": RUN, "tenant": "a", "workspace": "b", "number": 1, "statusMessage": "", "logSize": len(log)}
    run |= {"status": "failed", "finishedAt": "2026-01-01T00:00:00Z"}
    torn = (200, log[:5], {"Content-Length": len(log)})
    monkeypatch.setattr(following, "FIRST_PAUSE_SECONDS", 0.01)
    with Scripted(run, (502, b"<html>", {}), (404, b"no backend", {}), run, torn, log[5:]) as server:
        monkeypatch.setenv("TERRACE_URL", server.url)
        monkeypatch.setenv("TERRACE_TOKEN", "secret")

        assert command("runs", "log", "--follow", RUN, expect=3).data == log

    assert server.seen[-1][0].endswith("log/?offset=5")


def test_text_cannot_steer_the_terminal():
    text = "\x1b[31mred\x1b[0m\x1b[2J\x1b]0;title\x07\x9b1A\u202e\tok\r\nover\rwritten\x08"

    assert harmless(text) == "red\\x1b[2J\\x1b]0;title\\x07\\x9b1A\\u202e\tok\nover\nwritten\\x08"
    assert one_line("a\n  + b\r\x1b[8m") == "a\\n  + b\\r\\x1b[8m"


def test_an_option_beats_the_files_and_a_later_file_an_earlier(folder):
    write_files(folder, {"a.tfvars": 'a = "1"\r\nb = [1]\r\nc = "1"', "b.json": '\ufeff{"a": "007", "c": 2}'})

    options = [
        "--var",
        "c=x=${y}",
        "--var-file",
        "a.tfvars",
        "--var-file",
        "b.json",
        "--hcl-var",
        "d={}",
        "--env",
        "a=",
        "--sensitive",
        "c",
    ]

    found = run_variables(list(zip(options[::2], options[1::2], strict=True)))

    assert found == [
        {"key": "c", "value": "x=${y}", "sensitive": True},
        {"key": "a", "value": "007", "hcl": False, "sensitive": False},
        {"key": "b", "value": "[1]", "hcl": True, "sensitive": False},
        {"key": "d", "value": "{}", "hcl": True, "sensitive": False},
        {"key": "a", "value": "", "environmentVariable": True, "sensitive": False},
    ]


def test_the_shell_completes_workspaces_without_loading_the_server(monkeypatch):
    with Scripted(listing("acme", "other"), listing("app", "db", "$(odd)")) as server:
        settings = {"TERRACE_URL": server.url, "TERRACE_TOKEN": "secret", "_TERRACE_COMPLETE": "complete_bash"}
        for name, value in (settings | {"COMP_WORDS": "terrace plan -w ac", "COMP_CWORD": "3"}).items():
            monkeypatch.setenv(name, value)
        ended = subprocess.run([sys.executable, "-Ximporttime", "-m", "terrace_cli"], capture_output=True, text=True)

    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert ended.stdout.split() == ["acme/app", "acme/db"]
    assert imported & {"typer", "django", "terrace", "rattler"} == {"typer"}


def test_a_number_finds_a_drift_check_too(monkeypatch):
    runs, checks = ({"results": [{"id": RUN, "number": number}], "next": None} for number in (11, 12))
    with Scripted(runs, checks) as server:
        monkeypatch.setenv("TERRACE_URL", server.url)
        monkeypatch.setenv("TERRACE_TOKEN", "secret")

        assert find_run(connect(), "12", "a/b")["number"] == 12

    assert "driftChecks=true" in server.seen[-1][0]


def test_a_state_is_sent_again_while_terrace_says_that_it_is_busy_but_not_after_a_proxys_503(monkeypatch, capsys):
    refusal, pauses = {"detail": "Busy.", "errors": []}, []
    monkeypatch.setattr(client.time, "sleep", pauses.append)
    answers = [(503, refusal, {"Retry-After": "2"}), (429, refusal, {"Retry-After": "30"}), {"number": 1}]
    answers += [(503, b"no upstream", {"Retry-After": "2"}), (429, refusal, {"Retry-After": "500"})]
    with Scripted(*answers) as server:
        terrace = client.Client(Login(url=server.url, token="token"))
        assert terrace.send("state-versions/", io.BytesIO(b"state"), "application/json") == {"number": 1}
        for _ in range(2):
            with pytest.raises(client.NoAnswer):
                terrace.post("runs/", {})
    assert (server.bodies, pauses) == ([b"state"] * 3 + [b"{}"] * 2, [2, 30])
    assert capsys.readouterr() == ("", "Waiting 30 s, because Terrace answered: Busy.\n")
