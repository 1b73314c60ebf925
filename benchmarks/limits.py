"""Each limit, at its default and just past it, under a cap on memory and time: `python -m benchmarks.limits`."""

import hashlib
import io
import json
import secrets
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.support.api import UNATTENDED, Workspace, signed_in_client
from tests.support.local import LocalTerrace, frozen
from tests.support.modules import GREETING, running
from tests.support.services import POSTGRES
from tests.support.waiting import eventually

MIB = 2**20
# The chart's default limit for web. The worker's is higher only for policies, which no case has.
MEMORY_CAP, TIME_CAP = 1024 * MIB, 300
CHANGES = 50_000


class Bench:
    def __init__(self, server: LocalTerrace, report: Callable[[str], None] = print) -> None:
        self.server, self.api, self.report = server, server.api, report
        self.results: list[tuple[float, int]] = []
        self.api.http.timeout = httpx.Timeout(TIME_CAP)
        self.tenant = self.api.tenant(approval=UNATTENDED)
        self.processes = [server.child("config.web"), server.child("config.worker")]
        for process in self.processes:
            process.rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    @contextmanager
    def case(self, title: str) -> Iterator[None]:
        """Memory is that of the larger process, without the files that it has mapped."""
        done, peak = threading.Event(), [0]

        def sample() -> None:
            while True:
                peak[0] = max(
                    peak[0], *(used.rss - used.shared for used in (it.memory_info() for it in self.processes))
                )
                if done.wait(0.05):
                    return

        sampler, started = threading.Thread(target=sample), time.monotonic()
        sampler.start()
        try:
            yield
        finally:
            done.set()
            sampler.join()
        seconds = time.monotonic() - started
        self.results.append((seconds, peak[0]))
        self.report(f"| {title} | {seconds:.{seconds < 10:d}f} s | {peak[0] / MIB:.0f} MiB |")
        assert seconds < TIME_CAP

    def specs(self) -> None:
        def variables(count: int, size: int) -> dict[str, object]:
            return {"inline": "#", "variables": [{"key": f"v{n}", "value": "x" * size} for n in range(count)]}

        largest = [{"inline": "#" * (MIB - 100)}, variables(1, 256 * 1024), variables(2000, 1)]
        too_large = {
            "MAX_SPEC_BYTES": {"inline": "#" * MIB},
            "MAX_VALUE_BYTES": variables(1, 256 * 1024 + 1),
            "MAX_VARIABLES": variables(2001, 1),
        }
        with self.case("A spec of 1 MiB, a value of 256 KiB and 2,000 variables: save and plan each"):
            for number, spec in enumerate(largest):
                self.tenant.workspace(f"spec-{number}", **spec).run.reaches("no_changes")
        with self.case("One more of each: refused"):
            for limit, spec in too_large.items():
                refused(self.api.http.post(f"{self.tenant.path}workspaces/", json={"name": "x", "spec": spec}), limit)

    def files(self) -> None:
        workspace = self.tenant.workspace("files", inline="#", autoPlan=False)

        def send(text: str) -> httpx.Response:
            return self.api.http.post(f"{workspace.path}import-variables/?format=tfvars", content=text)

        with self.case("A tfvars file with a list of 2 MB, then of 1 MB: refused"):
            refused(send("a = [" + "1," * 1_000_000 + "]"), "MAX_SPEC_BYTES")
            refused(send("a = [" + "1," * 500_000 + "]"), "MAX_VALUE_BYTES")
        with self.case("A malformed list of 250 kB: refused"):
            refused(send("a = [" + "? " * 125_000 + "]"), "not valid HCL")
        with self.case("Four lists of 250 kB, with 500,000 numbers in all: import"):
            send("".join(f"{key} = [{'1,' * 125_000}]\n" for key in "abcd")).raise_for_status()
        state = large_state(1, 127).decode().encode("utf-16")
        with self.case("A state of 254 MiB in UTF-16: upload"):
            self.api.http.post(f"{workspace.path}state-versions/", content=as_file(state)).raise_for_status()

    def state(self) -> None:
        workspace, http = self.tenant.workspace("state", inline="#", autoPlan=False), self.api.http
        first, second = large_state(1), large_state(2)
        with self.case("A state of 256 MiB, with 50,000 resources: upload"):
            answer = http.post(f"{workspace.path}state-versions/", content=as_file(first))
            version = answer.raise_for_status().json()["id"]
        with self.case("Write another through the backend"):
            http.post(f"{workspace.path}state/", content=as_file(second)).raise_for_status()
        with self.case("Download it four times at once"), ThreadPoolExecutor() as pool:
            copies = pool.map(lambda _: http.get(f"{workspace.path}state/").content == second, range(4))
            assert all(copies)
        with self.case("Compare the two, which differ in every resource"):
            assert workspace.read(f"state-versions/{workspace.state_versions()[0]['id']}/compare/")["next"]
        with signed_in_client(self.server.url, self.server.password) as browser, self.case("Open its Resources tab"):
            assert "of 50000" in browser.get(f"/{workspace.path}resources/").text
        with self.case("Restore the first"):
            assert self.api.call("POST", f"{workspace.path}state-versions/{version}/restore/")["serial"] == 3
        with self.case("One byte more: refused"):
            too_large = as_file(first.ljust(256 * MIB + 1))
            refused(http.post(f"{workspace.path}state/", content=too_large), "MAX_STATE_BYTES")

    def plan(self) -> None:
        workspace = self.tenant.workspace(
            "plan", inline=GREETING, approval={"required": 1}, tasks=before_plan("sleep 999")
        )
        bodies = [plan_report(CHANGES + 1), plan_report(CHANGES)]
        with self.as_the_runner_of(workspace) as runner:
            runner.put("bundle", content=b"bundle").raise_for_status()
            with self.case("A plan of 50,001 changes: refused"):
                refused(runner.post("plan", content=as_file(bodies[0])), "MAX_PLAN_CHANGES")
            title = "A plan of 50,000 changes with 10 attributes each: report it and open its page"
            with signed_in_client(self.server.url, self.server.password) as browser, self.case(title):
                runner.post("plan", content=as_file(bodies[1])).raise_for_status()
                assert "+50000" in browser.get(f"/{workspace.run.path}").text
            with self.case("Read it through the API"):
                assert len(workspace.run.read("plan/")["resources"]) == CHANGES
            workspace.run.do("approve", planDigest=workspace.run.read()["planDigest"])
            with self.case("Begin its apply, which freezes the evidence, and read that"):
                runner.post("apply").raise_for_status()
                assert workspace.run.read("evidence/")["frozenAt"]
            with self.case("Interrupt it, which lists what the state may lack"):
                runner.post("finish", json={"outcome": "interrupted"}).raise_for_status()
                assert workspace.run.read()["leftovers"]["unreportedCount"] == CHANGES

    @contextmanager
    def as_the_runner_of(self, workspace: Workspace) -> Iterator[httpx.Client]:
        """An engine would need far longer than the server for a plan of this size."""
        workspace.run.logs("==> preplan")
        token = secrets.token_hex(32)
        with psycopg.connect(self.server.env["TERRACE_DATABASE_URL"]) as database:
            take_over = "UPDATE runs_runner SET token_hash = %s WHERE run_id = %s RETURNING id"
            (row,) = database.execute(take_over, [hashlib.sha256(token.encode()).hexdigest(), workspace.run.id])
        address, headers = f"{self.server.url}/runner/v1/{row[0]}/", {"Authorization": f"Bearer {token}"}
        client = httpx.Client(base_url=address, headers=headers, timeout=TIME_CAP, trust_env=False)
        with frozen(self.server.runners_of(workspace.run)[0]), client:
            yield client

    def bundle(self) -> None:
        handed_over = {"approval": {"required": 1}, "runner": {"holdSeconds": 0}}
        with self.case("A bundle of 1,020 MiB of noise: plan, then apply in a second runner"):
            tasks = before_plan("head -c 1020M /dev/urandom > noise")
            run = self.tenant.workspace("bundle", inline=GREETING, tasks=tasks, **handed_over).run
            eventually(lambda: run.read()["planDigest"] and not self.server.runners_of(run), seconds=TIME_CAP)
            run.apply()
        with self.case("A bundle of 1,025 MiB: the run fails"):
            run = self.tenant.workspace("larger", inline=GREETING, tasks=before_plan("truncate -s 1025M noise")).run
            assert "MAX_BUNDLE_BYTES" in run.reaches("failed")["message"]

    def log(self) -> None:
        with self.case("A log of 100 MiB: apply, then download the 64 MiB that are kept"):
            tasks = before_plan("head -c 75M /dev/urandom | base64")
            run = self.tenant.workspace("log", inline=GREETING, tasks=tasks).run
            run.reaches("applied")
            text = run.log()
            assert len(text) < 65 * MIB
            assert "bytes were dropped here" in text
            assert "Apply complete!" in text

    def phase(self) -> None:
        with self.case("An apply past a time limit of 5 s: the run fails, and its state is saved"):
            workspace = self.tenant.workspace("slow", inline=running("sleep 999"), runner={"timeoutSeconds": 5})
            assert "limit of 5 s" in workspace.run.reaches("failed")["message"]
            assert "first" in workspace.resources()


def as_file(body: bytes) -> io.BytesIO:
    """As the command sends it. Given bytes, httpx copies the rest after each partial send, in quadratic time."""
    return io.BytesIO(body)


def before_plan(script: str) -> list[dict[str, object]]:
    return [{"for": ["preplan"], "script": {"inline": script}}]


def refused(answer: httpx.Response, limit: str) -> None:
    assert answer.is_client_error, answer.status_code
    assert limit in answer.text, answer.text


def plan_report(count: int) -> bytes:
    attributes = [{"path": f"setting_{n}", "after": '"some value"'} for n in range(10)]
    change = {"type": "terraform_data", "action": "create", "attributes": attributes}
    changes = [{"address": f"terraform_data.many[{n}]", **change} for n in range(count)]
    report = {"hasChanges": True, "planSha256": "0" * 64, "commit": "", "engineVersion": "1.11.5"}
    return json.dumps({**report, "plan": {"resources": changes, "outputs": []}}).encode()


def large_state(serial: int, mebibytes: int = 256) -> bytes:
    instances = [
        {"index_key": n, "attributes": {"id": str(n), "noise": secrets.token_urlsafe(3975)}}
        for n in range(CHANGES * mebibytes // 256)
    ]
    resource = {"mode": "managed", "type": "terraform_data", "name": "many", "instances": instances}
    state = {"version": 4, "serial": serial, "lineage": "large", "resources": [resource]}
    return json.dumps(state).encode().ljust(mebibytes * MIB)


def main() -> None:
    with (
        POSTGRES.running() as postgres,
        tempfile.TemporaryDirectory() as folder,
        LocalTerrace(Path(folder), env={"TERRACE_DATABASE_URL": postgres.new_database()}) as server,
    ):
        bench = Bench(server)
        print("| Case | Time | Peak memory |\n|---|---|---|")
        try:
            for name in sys.argv[1:] or ["specs", "files", "state", "bundle", "log", "phase", "plan"]:
                getattr(bench, name)()
        finally:
            print(*(line for line in server.logs.splitlines() if "Error" in line), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
