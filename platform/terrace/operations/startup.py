"""What web and worker do before they serve. Any number of replicas may do it at once."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from psycopg.errors import DeadlockDetected, LockNotAvailable

from terrace.accounts.actions import create_user
from terrace.accounts.models import User
from terrace.accounts.schemas import NewUser
from terrace.blobs.keys import check_keys
from terrace.core.crypto.sealing import CannotDecrypt
from terrace.core.db.connection import check_not_newer, why_unreachable
from terrace.core.errors import Refusal
from terrace.core.queue import refuse_redis_cluster

logger = logging.getLogger(__name__)

STARTUP_LOCK = int.from_bytes(b"terrace")
# While a migration queues for a table, so does every query of the running replicas.
LOCK_TIMEOUT = "3s"


def prepare() -> None:
    try:
        _wait_for_database()
        # After that wait, in which a Redis that starts with the database has come up too.
        refuse_redis_cluster()
        with _one_replica_at_a_time():
            if MigrationRecorder(connection).has_table():
                check_not_newer()
            # Before too: a release with the wrong key must leave the database as it found it.
            check_keys()
            _migrate()
            check_keys()
            _add_first_administrator()
    except DatabaseError as error:
        raise SystemExit(f"Terrace cannot start: the database cannot be used: {error}") from None
    except CannotDecrypt as error:
        raise SystemExit(f"Terrace cannot start: {error}") from None
    finally:
        connection.close()


def spare_the_collector() -> None:
    """Call once all code is loaded. Each full collection would otherwise walk through that again."""
    gc.collect()
    gc.freeze()


def _wait_for_database() -> None:
    deadline = time.monotonic() + settings.DATABASE_WAIT_SECONDS
    while cause := why_unreachable():
        if time.monotonic() > deadline:
            raise cause
        logger.warning("Waiting for the database: %s", cause)
        time.sleep(1)


@contextmanager
def _one_replica_at_a_time() -> Iterator[None]:
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        # Not a blocking call: its open snapshot would stall an index that is built concurrently.
        while not cursor.execute("SELECT pg_try_advisory_lock(%s)", [STARTUP_LOCK]).fetchone()[0]:
            time.sleep(0.2)
        cursor.execute(f"SET lock_timeout = '{LOCK_TIMEOUT}'")
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("RESET lock_timeout")
            cursor.execute("SELECT pg_advisory_unlock(%s)", [STARTUP_LOCK])


def _migrate() -> None:
    while True:
        executor = MigrationExecutor(connection)
        if not (plan := executor.migration_plan(executor.loader.graph.leaf_nodes())):
            return
        logger.info("Applying %s migration(s).", len(plan))
        try:
            call_command("migrate", verbosity=0, skip_checks=True)
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable | DeadlockDetected):
                raise
            logger.warning("A table is in use, so the migration will try again.")
            time.sleep(2)


def _add_first_administrator() -> None:
    if settings.ADMIN_PASSWORD and not User.objects.exists():
        try:
            new = NewUser.parse({"username": "admin", "password": settings.ADMIN_PASSWORD, "platformAdmin": True})
            create_user(new, acting_user=None)
        except Refusal as refusal:
            raise SystemExit(f"Terrace cannot start: TERRACE_ADMIN_PASSWORD is refused: {refusal}") from None
