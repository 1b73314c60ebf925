"""No request or task waits for a lock without end. session.py sets PostgreSQL's limit, config/env.py SQLite's."""

import sqlite3
import time
from collections.abc import Callable
from typing import TypeVar

from django.conf import settings
from django.db import OperationalError, connection, transaction
from psycopg.errors import DeadlockDetected, LockNotAvailable
from psycopg_pool import PoolTimeout

T = TypeVar("T")

# An engine repeats the write of a state only twice, so the server tries for this long each time.
STATE_WAIT_SECONDS = 120
BRIEF_SECONDS = 0.2


def gave_up_waiting(error: BaseException | None) -> bool:
    """For a lock or a connection. The transaction has then changed nothing, so it can be tried again."""
    cause = error.__cause__ if isinstance(error, OperationalError) else None
    if isinstance(cause, sqlite3.OperationalError):
        return cause.sqlite_errorname.startswith("SQLITE_BUSY")
    return isinstance(cause, LockNotAvailable | DeadlockDetected | PoolTimeout)


def patiently(action: Callable[[], T], seconds: float = STATE_WAIT_SECONDS) -> T:
    """Repeats a transaction that gave up waiting."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except OperationalError as error:
            if not gave_up_waiting(error) or time.monotonic() > deadline:
                raise
        time.sleep(BRIEF_SECONDS)


def holding_nobody_up(statement: Callable[[], object]) -> None:
    """For one that locks many rows. If one of them is taken for long, it lets go of the others and starts again."""

    @transaction.atomic
    def attempt() -> None:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT current_setting('lock_timeout'), set_config('lock_timeout', %s, true)", [f"{BRIEF_SECONDS}s"]
            )
            usual = cursor.fetchone()[0]
            statement()
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [usual])

    if connection.vendor == "postgresql":
        patiently(attempt, settings.LOCK_WAIT_SECONDS)
    else:
        statement()
