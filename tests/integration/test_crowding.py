"""No wait for a lock is endless, no tenant takes every connection, and no token makes requests without limit."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psycopg
import pytest
import redis
from django.db import connection
from django.db.backends.signals import connection_created
from django.test import Client

from terrace.accounts import request_rate
from terrace.config.asgi import application
from terrace.core.db import session
from terrace.runs import tasks
from terrace.state.models import current_state
from terrace.tfe.finding import public_id
from tests.support.modules import state_file
from tests.support.waiting import eventually, free_port

APP = "tenants/acme/workspaces/app/"
with_real_locks = pytest.mark.django_db(transaction=True)


@pytest.fixture
def bounded(settings):
    """As in the web and worker processes."""

    def bound(seconds):
        settings.LOCK_WAIT_SECONDS = seconds
        session.configure_sessions()
        connection.close()

    yield bound
    connection_created.disconnect(session._configure)
    connection.close()
    connection.close_pool()


def other_connection(**options):
    return psycopg.connect(**connection.get_connection_params(), **options)


@contextmanager
def held(row):
    with other_connection() as other:
        other.execute(f"SELECT 1 FROM {row._meta.db_table} WHERE id = %s FOR NO KEY UPDATE", [row.pk])
        yield


def lock_waiters():
    """When each of their statements began."""
    waiting = "SELECT query_start FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with other_connection(autocommit=True) as other:
        return other.execute(waiting).fetchall()


def has_tried_again():
    first = eventually(lock_waiters)
    return eventually(lambda: lock_waiters() not in ([], first))


def in_thread(pool, action, *arguments):
    def call():
        try:
            return action(*arguments)
        finally:
            connection.close()

    return pool.submit(call)


@with_real_locks
def test_every_surface_gives_up_with_503_and_an_engines_state_does_not(cast, applying, bounded):
    workspace, browser, bearer = applying.run.workspace, cast.admin.browser(), f"Bearer {cast.admin.secret}"
    idle = cast.workspace("idle", autoPlan=False)
    bounded(0.05)

    def put_state():
        headers = {"Authorization": f"Bearer {applying.work['token']}"}
        runner = httpx.AsyncClient(transport=httpx.ASGITransport(application), headers=headers)
        return asyncio.run(runner.put(f"http://localhost/runner/v1/{applying.row.id}/state", content=state_file(1)))

    with held(workspace):
        answers = [
            cast.editor.send("PUT", f"{APP}variables/a/", {"value": "1"}),
            browser.post(f"/{APP}lock/", {"reason": "Why"}),
            Client().post(
                f"/api/v2/workspaces/{public_id('ws', workspace.id)}/actions/lock",
                "{}",
                "application/json",
                headers={"Authorization": bearer},
            ),
            put_state(),
        ]
    for answer in answers:
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2")
        assert b"Terrace is busy" in answer.content
    assert put_state().status_code == 200
    with held(cast.tenant):
        cast.root("POST", "tenants/other/workspaces/", {"name": "w", "spec": {"inline": "#"}})
        cast.editor("POST", "tenants/acme/workspaces/idle/runs/", {"planOnly": True})
        # It leaves its work to the resync.
        tasks.dispatch_runs.run(str(cast.tenant.id))

    with ThreadPoolExecutor() as pool:
        with held(idle):
            write = in_thread(pool, cast.admin.send, "POST", "tenants/acme/workspaces/idle/state/", state_file(7))
            has_tried_again()
        assert (write.result().status_code, current_state(idle).serial) == (200, 7)


@with_real_locks
def test_writes_that_wait_for_one_tenant_leave_connections_and_locks_for_others(cast, bounded):
    first, second = cast.workspace("first"), cast.workspace("second")
    # One client is one web process.
    web = Client(headers={"Authorization": f"Bearer {cast.root.secret}"})
    bounded(60)

    def write(method, path, body):
        return web.generic(method, f"/api/v1/tenants/{path}", json.dumps(body), "application/json").status_code

    with ThreadPoolExecutor(14) as pool:
        with held(cast.tenant):
            edits = [
                in_thread(pool, write, "PUT", f"acme/workspaces/first/variables/v{number}/", {"value": "1"})
                for number in range(14)
            ]
            eventually(lambda: len(lock_waiters()) >= 4)
            assert write("POST", "other/workspaces/", {"name": "w", "spec": {"inline": "#"}}) == 201
            assert (web.get("/readyz").status_code, len(lock_waiters())) == (200, 4)
        assert [edit.result() for edit in edits] == [200] * 14

        # While the edit of a set waits for one workspace, the others' runners go on.
        everywhere = {"name": "all", "spec": {"allWorkspaces": True, "variables": [{"key": "a", "value": "1"}]}}
        with held(second):
            edit = in_thread(pool, write, "POST", "acme/variable-sets/", everywhere)
            has_tried_again()
            with held(first):
                pass
        assert edit.result() == 201


def test_a_token_over_its_rate_waits_but_can_still_save_a_state(cast, settings):
    workspace = cast.workspace(autoPlan=False)
    settings.TOKEN_REQUESTS_PER_MINUTE = 2
    cast.admin("LOCK", f"{APP}state/", {"ID": "mine"})
    cast.admin("GET", APP)

    stock = Client().get("/api/v2/account/details", headers={"Authorization": f"Bearer {cast.admin.secret}"})
    for answer in (cast.admin.send("GET", APP), stock):
        assert answer.status_code == 429
        assert 0 < int(answer["Retry-After"]) <= 60
        assert b"TERRACE_TOKEN_REQUESTS_PER_MINUTE" in answer.content
    cast.admin("POST", f"{APP}state/?ID=mine", state_file(3))
    cast.admin("UNLOCK", f"{APP}state/", {"ID": "mine"})
    assert current_state(workspace).serial == 3
    cast.viewer("GET", APP)
    settings.TOKEN_REQUESTS_PER_MINUTE = 0
    cast.admin("GET", APP)


def test_without_redis_every_request_passes(cast, settings, monkeypatch):
    settings.TOKEN_REQUESTS_PER_MINUTE, tries = 1, []
    gone = redis.Redis.from_url(f"redis://127.0.0.1:{free_port()}")
    monkeypatch.setattr(request_rate, "redis_client", lambda: tries.append(1) or gone)
    monkeypatch.setattr(request_rate, "_resting_until", 0.0)
    monkeypatch.setattr(request_rate, "REST_SECONDS", 600)
    for _ in range(3):
        cast.viewer("GET", "tenants/")
    assert tries == [1]


@with_real_locks
def test_no_query_waits_for_a_compiler(bounded):
    bounded(5)
    with connection.cursor() as cursor:
        assert cursor.execute("SHOW jit").fetchone() == ("off",)
