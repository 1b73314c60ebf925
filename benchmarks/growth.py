"""Web's time and memory for ten times the input. It runs outside the cluster, to watch the process closely."""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.figures import Ratio
from benchmarks.limits import MIB, Bench, as_file, before_plan, large_state, plan_report
from tests.support.api import signed_in_client
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING
from tests.support.services import POSTGRES


def states_and_plans(_: object) -> Iterator[object]:
    cases = [
        ("A state of 100 MiB, uploaded and downloaded; against 10 MiB", through_a_state, (100, 10)),
        ("A plan of 50,000 changes, reported, shown and read; against 5,000", through_a_plan, (50_000, 5000)),
    ]
    with POSTGRES.running() as postgres:
        for title, case, sizes in cases:
            seconds, memory = zip(*(measure(postgres.new_database(), case, size) for size in sizes), strict=True)
            yield Ratio(f"{title}: time", *seconds, 10)
            yield Ratio(f"{title}: memory above idle", *memory, 10, "MiB")


def measure(database: str, case: Callable[[Bench, str, int], None], size: int) -> tuple[list[float], list[float]]:
    """In a new process, whose peak owes nothing to another size."""
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalTerrace(Path(folder), env={"TERRACE_DATABASE_URL": database}) as server,
    ):
        bench = Bench(server, report=lambda line: None)
        with bench.case("idle"):
            pass
        for attempt in range(4):
            case(bench, f"w{attempt}", size)
    (_, idle), _, *warm = bench.results
    return [seconds for seconds, _ in warm], [(peak - idle) / MIB for _, peak in warm]


def through_a_state(bench: Bench, name: str, mebibytes: int) -> None:
    workspace, state = bench.tenant.workspace(name, inline="#", autoPlan=False), large_state(1, mebibytes)
    with bench.case(name):
        bench.api.http.post(f"{workspace.path}state-versions/", content=as_file(state)).raise_for_status()
        assert bench.api.http.get(f"{workspace.path}state/").content == state


def through_a_plan(bench: Bench, name: str, changes: int) -> None:
    workspace = bench.tenant.workspace(name, inline=GREETING, approval={"required": 1}, tasks=before_plan("sleep 999"))
    report = plan_report(changes)
    with (
        bench.as_the_runner_of(workspace) as runner,
        signed_in_client(bench.server.url, bench.server.password) as browser,
    ):
        runner.put("bundle", content=b"bundle").raise_for_status()
        with bench.case(name):
            runner.post("plan", content=as_file(report)).raise_for_status()
            assert f"+{changes}" in browser.get(f"/{workspace.run.path}").text
            plan = bench.api.http.get(f"{workspace.run.path}plan/").content
    assert len(json.loads(plan)["resources"]) == changes
    workspace.run.do("cancel")
