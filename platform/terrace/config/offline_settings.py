"""Settings for what reads no stored data and so gets no keys: the controller, mypy, makemigrations, generate."""

import os
import secrets

os.environ.setdefault("TERRACE_SECRET_KEY", secrets.token_urlsafe(48))
os.environ.setdefault("TERRACE_ENCRYPTION_KEYS", secrets.token_urlsafe(48))
os.environ.setdefault("TERRACE_DATABASE_URL", "sqlite://:memory:")
os.environ.setdefault("TERRACE_REDIS_URL", "redis+socket:///dev/null")

from terrace.config.settings import *  # noqa: F403
