"""Pages and lists, when there is much to show and when many wait."""

import asyncio
import hashlib
import secrets
import shutil
import time
from collections.abc import Iterator
from functools import partial

import httpx
from playwright.sync_api import sync_playwright

from benchmarks.figures import Ratio, in_turns, spread, timed
from benchmarks.fleet import COPY, RUNS_EACH, SCALE, Fleet
from benchmarks.stage import PATIENCE_SECONDS, Stage
from tests.support.api import signed_in_client
from tests.support.waiting import eventually

WAITERS = 500
# Each list is full at both sizes.
LISTS = {
    "The fleet page": "/",
    "The inbox": "/inbox/",
    "The API's first 50 runs": "/api/v1/runs/?limit=50",
    "The API's inbox": "/api/v1/inbox/?limit=50",
    "The API's first 5 workspaces of a tenant": "/api/v1/tenants/{tenant}/workspaces/?limit=5",
    "The API's first 50 workspaces of all tenants": "/api/v1/workspaces/?limit=50",
}


def fetch(browser: httpx.Client, path: str) -> float:
    return timed(lambda: browser.get(path, follow_redirects=False).raise_for_status())


def lists(stage: Stage) -> Iterator[object]:
    assert stage.sql("SELECT count(*) FROM workspaces_workspace").strip() == "0", "This needs a new installation."
    fleet, password = Fleet(stage), secrets.token_hex(16)
    stage.api.call("POST", "users/", {"username": "member", "password": password})
    token = stage.api.call("POST", "users/member/tokens/", {"name": "benchmark"})["token"]
    for tenant in fleet.tenants:
        stage.api.call("POST", f"{tenant.path}members/", {"username": "member", "role": "approver"})
    paths = [path.format(tenant=fleet.tenants[1].name) for path in LISTS.values()]

    def sample() -> list[list[float]]:
        """Over several resyncs."""
        time.sleep(10)
        with signed_in_client(stage.api.url, password, "member") as browser:
            browser.headers["Authorization"] = f"Bearer {token}"
            browser.timeout = PATIENCE_SECONDS
            assert all(COPY in browser.get(path).text for path in paths), "The member does not see the fleet."
            return in_turns(*(partial(fetch, browser, path) for path in paths), times=41, pause=0.15)

    size, stopped, running = max(round(100_000 * SCALE), 600), [], []
    for count, waiting in ((100, 60), (size, 600)):
        with stage.without_workers():
            fleet.grow(count)
            fleet.leave_waiting(waiting)
            stopped.append(sample())
        # The large fleet would take hours to place, so the worker is busy with that throughout, at its bounded rate.
        if count < size:
            fleet.place()
        time.sleep(30)
        running.append(sample())
    for title, small, large in zip(LISTS, *running, strict=True):
        yield Ratio(f"{title} at {size:,} workspaces and {size * RUNS_EACH:,} runs; against 100", large, small, 1.5)
    for title, small, large in zip(LISTS, *stopped, strict=True):
        stage.notes.append(f"{title}, without worker and controller: {spread(large, 's')} against {spread(small, 's')}")


def while_waiting(stage: Stage) -> Iterator[object]:
    fleet, token = Fleet(stage), secrets.token_hex(32)
    with stage.without_workers(), signed_in_client(stage.api.url, stage.password) as browser:
        fleet.grow(WAITERS // 2)
        fleet.leave_waiting(WAITERS // 2)
        rows = stage.sql(f"""
            INSERT INTO runs_runner SELECT copy.*
              FROM (SELECT * FROM runs_runner LIMIT 1) original, runs_run r
              JOIN workspaces_workspace w ON w.id = r.workspace_id, jsonb_populate_record(NULL::runs_runner,
                to_jsonb(original) || jsonb_build_object('id', r.id, 'run_id', r.id, 'ended_at', NULL,
                'token_hash', '{hashlib.sha256(token.encode()).hexdigest()}')) copy
              WHERE r.finished_at IS NULL AND w.name LIKE '{COPY}%';
            SELECT id, revision, log_size FROM runs_run WHERE finished_at IS NULL;
        """)
        waits = [
            path
            for run, revision, size in (line.split("|") for line in rows.split())
            for path in (
                f"/runner/v1/{run}/directive?known=continue",
                f"/runs/{run}/wait?revision={revision}&logSize={size}",
            )
        ]
        assert len(waits) == WAITERS
        headers = f"Authorization: Bearer {token}\r\nCookie: terrace_session={browser.cookies['terrace_session']}"

        def sample(seconds: float) -> list[float]:
            (samples,) = in_turns(partial(fetch, browser, "/"), times=int(seconds * 5), pause=0.15)
            return samples

        async def crowded() -> list[float]:
            async def wait_for_ever(path: str, delay: float) -> None:
                await asyncio.sleep(delay)
                reader, writer = await asyncio.open_connection("127.0.0.1", stage.release.port)
                try:
                    while True:
                        writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n\r\n".encode())
                        assert b" 200 " in await reader.readuntil(b"}")
                finally:
                    writer.close()

            # Spread over the 20 s after which each asks again, as they would be.
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(wait_for_ever(path, 20 * n / WAITERS)) for n, path in enumerate(waits)]
                await asyncio.sleep(21)
                samples = await asyncio.to_thread(sample, 40)
                for task in tasks:
                    task.cancel()
            return samples

        time.sleep(10)
        alone, busy = sample(10), asyncio.run(crowded())
        time.sleep(21)
        alone += sample(10)
        fleet.remove()
    yield Ratio("The fleet page while 250 runners and 250 run pages wait; against none", busy, alone, 1.2)


def run_page(stage: Stage) -> Iterator[object]:
    tenant = stage.tenant(approval={"required": 1})
    code = 'resource "terraform_data" "each" {{\n  count = {}\n  input = count.index\n}}'
    runs = [tenant.workspace(f"w{n}", inline=code.format(n), runner={"holdSeconds": 0}).run for n in (5000, 50)]
    for run in runs:
        eventually(lambda run=run: run.read()["status"] == "needs_approval", seconds=900)
    with sync_playwright() as playwright, signed_in_client(stage.api.url, stage.password) as browser:
        context = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context()
        context.add_cookies(
            [{"name": name, "value": value, "url": stage.api.url} for name, value in browser.cookies.items()]
        )
        page = context.new_page()

        def first_screen(path: str) -> float:
            page.goto("about:blank")
            seconds = timed(lambda: page.goto(f"{stage.api.url}/{path}"))
            assert page.locator(".change").first.is_visible()
            return seconds

        sides = in_turns(*(partial(first_screen, run.path) for run in runs), times=15, pause=1)
    yield Ratio("The run page, loaded in Chromium, for 5,000 changes; against 50", *sides, 2)
