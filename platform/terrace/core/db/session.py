"""The settings of each PostgreSQL session that serves requests or tasks."""

from typing import Any
from weakref import WeakSet

from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

_configured = WeakSet[Any]()


def configure_sessions() -> None:
    """For the rest of this process. Migrations and an operator's commands take as long as they need."""
    connection_created.connect(_configure)


def _configure(connection: BaseDatabaseWrapper, **_: object) -> None:
    # The pool lends the same connection many times. Poolers refuse these settings in the address.
    if connection.vendor == "postgresql" and connection.connection not in _configured:
        # The planner charges every row for subqueries that few rows need. From a few thousand workspaces on, JIT
        # would spend seconds on compiling a query that takes milliseconds.
        connection.connection.execute(f"SET lock_timeout = '{settings.LOCK_WAIT_SECONDS}s'; SET jit = off")
        _configured.add(connection.connection)
