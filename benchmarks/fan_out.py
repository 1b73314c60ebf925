"""One change that reaches many workspaces, and what another tenant notices of it.

It runs outside the cluster, to read the worker's processor time. Every run fails as it is admitted, because it asks
for a pod, so no engine competes for the machine.
"""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import psycopg

from benchmarks.figures import HEADER, Ratio, row, timed, verdict
from tests.support.api import UNATTENDED, Resource, Tenant, Workspace, signed_in_client
from tests.support.local import LocalTerrace
from tests.support.services import POSTGRES
from tests.support.waiting import eventually

NEEDS_A_POD = {"inline": "#", "runner": {"nodeSelector": {"a": "b"}}}
UPSTREAM = 'variable "v" {}\noutput "v" { value = var.v }'
EDITS, ROUNDS, PAUSE_SECONDS, PATIENCE_SECONDS = 5, 3, 0.1, 1800
BEHIND = """
    SELECT EXISTS (SELECT FROM runs_run WHERE finished_at IS NULL) OR EXISTS (SELECT FROM workspaces_fanout) OR EXISTS (
      SELECT FROM workspaces_dependency d JOIN workspaces_workspace w ON w.id = d.workspace_id
      JOIN workspaces_workspace up ON up.tenant_id = w.tenant_id AND up.name = d.upstream
      JOIN outputs_outputset o ON o.workspace_id = up.id WHERE o.revision > d.seen_revision)
"""


class Scene:
    def __init__(self, server: LocalTerrace, database: psycopg.Connection, browser: httpx.Client) -> None:
        self.api, self.worker, self.database, self.browser = (
            server.api,
            server.child("config.worker"),
            database,
            browser,
        )
        self.neighbour = self.api.tenant().workspace(inline="#", autoPlan=False)
        self.errors, self._values = 0, map(str, itertools.count(1))

    def fill(self, tenant: Tenant, size: int, **spec: object) -> None:
        for number in range(size):
            tenant.workspace(f"w{number}", **NEEDS_A_POD, **spec)
        self.settle()
        self.database.execute("VACUUM ANALYZE")

    def with_a_set(self, size: int) -> Resource:
        tenant = self.api.tenant(approval=UNATTENDED)
        shared = tenant.variable_set("all", allWorkspaces=True, variables=[{"key": "v", "value": "0"}])
        self.fill(tenant, size)
        return shared

    def with_dependants(self, size: int) -> Workspace:
        tenant = self.api.tenant(approval=UNATTENDED)
        upstream = tenant.workspace("up", inline=UPSTREAM, variables=[{"key": "v", "value": "0"}])
        upstream.run.reaches("applied")
        self.fill(tenant, size, variables=[{"key": "v", "dependencyRef": {"name": "up", "key": "v"}}])
        return upstream

    def edit(self, owner: Resource) -> float:
        """Seconds until the answer."""
        return timed(partial(self.api.call, "PUT", f"{owner.path}variables/v/", {"value": next(self._values)}))

    def is_behind(self) -> bool:
        return self.database.execute(BEHIND).fetchone()[0]

    def settle(self) -> None:
        eventually(lambda: not self.is_behind(), seconds=PATIENCE_SECONDS)

    def runs(self) -> int:
        return self.database.execute("SELECT count(*) FROM runs_run").fetchone()[0]

    def answer_to_an_edit(self, shared: Resource) -> float:
        seconds = self.edit(shared)
        self.settle()
        return seconds

    def work_for_each_dependant(self, upstream: Workspace, size: int) -> float:
        """From the upstream's approval, so that its plan does not flatter the larger size."""
        runs = self.runs()
        upstream.patch(approval={"required": 1})
        self.edit(upstream)
        upstream.run.reaches("needs_approval")
        before = sum(self.worker.cpu_times()[:2])
        upstream.run.apply()
        self.settle()
        upstream.patch(approval=None)
        assert self.runs() == runs + 1 + size
        return (sum(self.worker.cpu_times()[:2]) - before) / size

    def pages_while(self, goes_on: Callable[[], bool]) -> list[float]:
        samples = []
        while goes_on():
            started = time.monotonic()
            self.errors += self.browser.get(f"/{self.neighbour.path}").status_code != 200
            samples.append(time.monotonic() - started)
            time.sleep(PAUSE_SECONDS)
        return samples

    def pages_when_idle(self) -> list[float]:
        left = itertools.count(50, -1)
        return self.pages_while(lambda: next(left) > 0)[1:]

    def pages_during(self, owner: Resource) -> list[float]:
        with ThreadPoolExecutor() as pool:
            edit = pool.submit(self.edit, owner)
            samples = self.pages_while(lambda: not edit.done() or self.is_behind())
        edit.result()
        return samples


def one_change_for_many(_: object, sets: int = 1000, dependants: int = 500) -> Iterator[object]:
    with POSTGRES.running() as postgres, tempfile.TemporaryDirectory() as folder:
        url = postgres.new_database()
        with (
            LocalTerrace(Path(folder), env={"TERRACE_DATABASE_URL": url}) as server,
            psycopg.connect(url, autocommit=True) as database,
            signed_in_client(server.url, server.password) as browser,
        ):
            yield from _measure(Scene(server, database, browser), sets, dependants)


def _measure(scene: Scene, sets: int, dependants: int) -> Iterator[object]:
    shared = [scene.with_a_set(size) for size in (sets, sets // 10)]
    answers = [[scene.answer_to_an_edit(each) for each in shared] for _ in range(EDITS)]
    title = f"Editing a set, until the answer, at {sets:,} workspaces; against {sets // 10:,}"
    yield Ratio(title, *map(list, zip(*answers, strict=True)), 2)

    upstreams = {size: scene.with_dependants(size) for size in (dependants, dependants // 10)}
    work = [[scene.work_for_each_dependant(each, size) for size, each in upstreams.items()] for _ in range(ROUNDS)]
    title = f"One changed output, the worker's CPU for each of {dependants} dependants; against {dependants // 10}"
    yield Ratio(title, *map(list, zip(*work, strict=True)), 1.3)

    for change, owner in (("a set is edited", shared[0]), ("an output changes", upstreams[dependants])):
        before, during, after = scene.pages_when_idle(), scene.pages_during(owner), scene.pages_when_idle()
        yield Ratio(f"Another tenant's page while {change}; against idle", during, before + after, 2)
    yield row("Errors on those pages", str(scene.errors), "", "", verdict("none", not scene.errors))


if __name__ == "__main__":
    print(HEADER)
    for figure in one_change_for_many(None):
        print(figure, flush=True)
