"""Reads the `TERRACE_*` variables. A bad one stops the process with a line that names it."""

import os
from typing import Any, NoReturn

import environ

ENGINES = ("django.db.backends.postgresql", "django.db.backends.sqlite3")


def refuse(name: str, why: str) -> NoReturn:
    raise SystemExit(f"Terrace cannot start: TERRACE_{name} {why}.")


def text(name: str, default: str | None = None) -> str:
    """Required unless it has a default. An empty value counts as none."""
    value = os.environ.get(f"TERRACE_{name}") or default
    if value is None:
        refuse(name, "is not set")
    return value


def words(name: str, default: str | None = None) -> list[str]:
    return text(name, default).replace(",", " ").split()


def number(name: str, default: int) -> int:
    value = text(name, str(default)).strip()
    if not (value.isascii() and value.isdigit() and int(value)):
        refuse(name, f"must be a whole number above 0, not {value}")
    return int(value)


def choice(name: str, default: str, *others: str) -> str:
    value = text(name, default)
    if value not in (default, *others):
        refuse(name, f"must be one of {', '.join((default, *others))}, not {value}")
    return value


def database() -> dict[str, Any]:
    url = text("DATABASE_URL")
    try:
        config = environ.Env.db_url_config(url) if url.startswith(("postgres", "sqlite")) else {}
    except ValueError:
        config = {}
    if config.get("ENGINE") not in ENGINES:
        refuse("DATABASE_URL", "must be a postgres:// or sqlite:// address, with special characters percent-encoded")
    if "sqlite" in config["ENGINE"]:
        # IMMEDIATE takes the write lock at BEGIN, which stands in for the row locks that SQLite lacks.
        options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"}
        return {**config, "OPTIONS": options}
    pool = {"min_size": 1, "max_size": number("DATABASE_POOL_SIZE", 12), "timeout": 10}
    options = {"connect_timeout": 5, **config.get("OPTIONS", {}), "pool": pool}
    return {**config, "CONN_HEALTH_CHECKS": True, "OPTIONS": options}
