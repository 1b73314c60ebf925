"""Settings, all from the environment. docs/configuration.md describes each variable."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from csp.constants import NONE, SELF

from terrace.config.logs import logging_config
from terrace.paths import FRONTEND

django_stubs_ext.monkeypatch()
env = environ.Env()
env.prefix = "TERRACE_"


def text(name: str) -> str:
    """A required value, taken literally: django-environ would read a leading `$` as a reference."""
    value = os.environ.get(f"TERRACE_{name}", "")
    if not value:
        raise SystemExit(f"Terrace cannot start: TERRACE_{name} is not set.")
    return value


SECRET_KEY = text("SECRET_KEY")
ENCRYPTION_KEYS = text("ENCRYPTION_KEYS").replace(",", " ").split()
REDIS_URL = text("REDIS_URL")
PUBLIC_URL: str = env.str("PUBLIC_URL", "http://127.0.0.1:8000").rstrip("/")
RUNNER_URL: str = env.str("RUNNER_URL", PUBLIC_URL).rstrip("/")

IN_CLUSTER_MODE: bool = env.str("EXECUTOR", "kubernetes") != "local"
EXECUTOR = "terrace.cluster.executor.JobExecutor" if IN_CLUSTER_MODE else "terrace.executors.local.LocalExecutor"
ALLOW_LOCAL_SOURCES: bool = env.bool("ALLOW_LOCAL_SOURCES", False)
DATA_DIR = Path(env.str("DATA_DIR", ".terrace"))
ENGINE: str = env.str("ENGINE", "")
KUBECONFIG: str = env.str("KUBECONFIG", "")
OWN_NAMESPACE: str = env.str("NAMESPACE", "")
RUNNER_IMAGE: str = env.str("RUNNER_IMAGE", "")
SWEEP_SECONDS: float = env.float("SWEEP_SECONDS", 15)

MIB = 1024 * 1024
MAX_SPEC_BYTES: int = env.int("MAX_SPEC_BYTES", MIB)
MAX_VALUE_BYTES: int = env.int("MAX_VALUE_BYTES", 256 * 1024)
MAX_VARIABLES: int = env.int("MAX_VARIABLES", 2000)
MAX_BUNDLE_BYTES: int = env.int("MAX_BUNDLE_BYTES", 1024 * MIB)
MAX_STATE_BYTES: int = env.int("MAX_STATE_BYTES", 256 * MIB)
MAX_PLAN_CHANGES: int = env.int("MAX_PLAN_CHANGES", 50_000)
MAX_LOG_BYTES: int = env.int("MAX_LOG_BYTES", 64 * MIB)
MAX_START_SECONDS: int = env.int("MAX_START_SECONDS", 600)
MAX_PHASE_SECONDS: int = env.int("MAX_PHASE_SECONDS", 7200)
# Room for the envelope around a spec, so that the spec's own limit is the one that gets named.
MAX_REQUEST_BYTES: int = env.int("MAX_REQUEST_BYTES", 4 * MAX_SPEC_BYTES)
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES

database: dict[str, Any] = env.db_url_config(text("DATABASE_URL"))
if "sqlite" in database["ENGINE"]:
    # IMMEDIATE takes the write lock at BEGIN, which stands in for the row locks that SQLite lacks.
    database["OPTIONS"] = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"}
else:
    database["CONN_HEALTH_CHECKS"] = True
    database.setdefault("OPTIONS", {}).update(
        pool={"min_size": 1, "max_size": env.int("DATABASE_POOL_SIZE", 12), "timeout": 10}, connect_timeout=5
    )
DATABASES = {"default": database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_cotton",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "terrace.blobs",
    "terrace.audit",
    "terrace.accounts",
    "terrace.tenants",
    "terrace.workspaces",
    "terrace.state",
    "terrace.outputs",
    "terrace.runs",
    "terrace.cluster",
    "terrace.ui",
    "terrace.operations",
]
MIDDLEWARE = [
    "terrace.core.health.probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
ROOT_URLCONF = "terrace.config.urls"
# A redirect would drop the body of a POST; a 404 that names the missing slash does not.
APPEND_SLASH = False
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [FRONTEND / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "terrace.ui.context.installation",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [FRONTEND / "static"]
WHITENOISE_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "workspaces"
LOGOUT_REDIRECT_URL = "login"

ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname or "", "localhost", "127.0.0.1", *env.list("ALLOWED_HOSTS", default=[])]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_NAME = "terrace_session"
CSRF_COOKIE_NAME = "terrace_csrf"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["terrace.accounts.authentication.BearerToken"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["terrace.core.http.StrictJSONParser", "terrace.core.http.MergePatchParser"],
    "DEFAULT_RENDERER_CLASSES": ["terrace.core.http.ExactJSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "terrace.core.http.AlwaysAnswer",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "terrace.core.http.error_response",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Terrace",
    "DESCRIPTION": "Tenants, workspaces, runs, state and outputs.",
    "VERSION": "v1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [],
}

CELERY_BROKER_URL = REDIS_URL
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY: int = env.int("WORKER_THREADS", 8)
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0}
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_retries": 0}

LOGGING = logging_config(env.str("LOG_LEVEL", "INFO"), env.str("LOG_FORMAT", "json"))
