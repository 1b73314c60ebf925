"""Settings, all from the environment. docs/reference/settings.md describes each variable."""

from pathlib import Path
from ssl import CERT_REQUIRED
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONE, SELF

from terrace.config import env
from terrace.config.logs import logging_config
from terrace.core.crypto.sealing import key_id
from terrace.mirror.sources import ENGINE_SOURCE, PROVIDER_SOURCE
from terrace.paths import FRONTEND

django_stubs_ext.monkeypatch()

SECRET_KEY = env.text("SECRET_KEY")
ENCRYPTION_KEYS = env.encryption_keys()
REDIS_URL = env.redis_url()
PUBLIC_URL = env.address("PUBLIC_URL", "http://127.0.0.1:8000")
RUNNER_URL = env.address("RUNNER_URL", PUBLIC_URL)
RUNNER_TLS_DIR = env.text("RUNNER_TLS_DIR", "")
if RUNNER_TLS_DIR and not RUNNER_URL.startswith("https://"):
    env.refuse("RUNNER_URL", "must be an https:// address when TERRACE_RUNNER_TLS_DIR is set")

IN_CLUSTER_MODE = env.choice("EXECUTOR", "kubernetes", "local") == "kubernetes"
EXECUTOR = "terrace.cluster.jobs.executor.JobExecutor" if IN_CLUSTER_MODE else "terrace.executors.local.LocalExecutor"
ALLOW_LOCAL_SOURCES = env.choice("ALLOW_LOCAL_SOURCES", "false", "true") == "true"
DATA_DIR = Path(env.text("DATA_DIR", ".terrace"))
ENGINE = env.text("ENGINE", "")
OPA = env.text("OPA", "opa")
POLICY_PROCESSES = env.number("POLICY_PROCESSES", 3)
KUBECONFIG = env.text("KUBECONFIG", "")
OWN_NAMESPACE = env.text("NAMESPACE", "")
RUNNER_IMAGE = env.text("RUNNER_IMAGE", "")
RUNNER_POD = env.document("RUNNER_POD")
ASSIGNED_IDS = env.choice("ASSIGNED_IDS", "false", "true") == "true"
PULL_SECRETS = env.words("PULL_SECRETS", "")
WORKER_ACCOUNT = env.text("WORKER_ACCOUNT", "")
RESTART_CONSUMERS = env.choice("RESTART_CONSUMERS", "false", "true") == "true"
SERIAL_CONFIG_MAP = env.text("SERIAL_CONFIG_MAP", "")
PRIVATE_CA = env.file_content("CA_FILE")
KNOWN_HOSTS = env.text("KNOWN_HOSTS", "")
MIRROR_DIR = Path(env.text("MIRROR_DIR", str(DATA_DIR / "mirror")))
ENGINE_SOURCES = {
    "terraform": env.words_like("TERRAFORM_SOURCES", "official conda-forge", ENGINE_SOURCE),
    "tofu": env.words_like("TOFU_SOURCES", "official conda-forge", ENGINE_SOURCE),
}
GPGV = env.text("GPGV", "gpgv")
PROVIDER_HOSTS = env.words_like("PROVIDER_HOSTS", "registry.terraform.io registry.opentofu.org", "[-a-z0-9.]+")
PROVIDER_SOURCES = env.words_like("PROVIDER_SOURCES", "registry", PROVIDER_SOURCE)
ADMIN_PASSWORD = env.text("ADMIN_PASSWORD", "").strip()
OPEN_METRICS = env.choice("OPEN_METRICS", "false", "true") == "true"
METRICS_TOKEN = env.text("METRICS_TOKEN", "").strip()
HEARTBEAT_FILE = env.text("HEARTBEAT_FILE", "")
DATABASE_WAIT_SECONDS = env.number("DATABASE_WAIT_SECONDS", 120)
LOCK_WAIT_SECONDS = env.number("LOCK_WAIT_SECONDS", 10)
SWEEP_SECONDS = env.number("SWEEP_SECONDS", 15)
# Runs are swept more often: it is cheap, and people wait for them.
RUN_RESYNCS_PER_RESYNC = 3
# 0 leaves it to webhooks.
GIT_POLL_SECONDS = env.number("GIT_POLL_SECONDS", 60, least=0)
OUTBOUND_ALLOW = env.hosts_and_networks("OUTBOUND_ALLOW")
CANCEL_GRACE_SECONDS = env.number("CANCEL_GRACE_SECONDS", 60)
# 0 keeps them for good.
KEEP_LOG_DAYS = env.number("KEEP_LOG_DAYS", 0, least=0)
KEEP_BUNDLE_DAYS = env.number("KEEP_BUNDLE_DAYS", 30, least=0)
KEEP_STATE_DAYS = env.number("KEEP_STATE_DAYS", 0, least=0)
KEEP_STATE_VERSIONS = env.number("KEEP_STATE_VERSIONS", 20)

SMTP_HOST = env.text_like("SMTP_HOST", "", r"[-\w.]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", "a host, without a port")
SMTP_SECURITY = env.choice("SMTP_SECURITY", "starttls", "tls", "none")
SMTP_PORT = env.port("SMTP_PORT", {"starttls": 587, "tls": 465, "none": 25}[SMTP_SECURITY])
SMTP_FROM = env.sender("SMTP_FROM") if SMTP_HOST else ""
SMTP_USERNAME = env.text_like("SMTP_USERNAME", "", "[ -~]*", "ASCII text")
SMTP_PASSWORD = env.text_like("SMTP_PASSWORD", None if SMTP_USERNAME else "", "[ -~]*", "ASCII text")
if SMTP_USERNAME and SMTP_SECURITY == "none":
    env.refuse("SMTP_SECURITY", "cannot be none with a username, since the password would travel in clear")

PASSWORD_LOGIN = env.choice("PASSWORD_LOGIN", "true", "false") == "true"
LOGIN_FAILURES_PER_USER = env.number("LOGIN_FAILURES_PER_USER", 10)
LOGIN_FAILURES_PER_ADDRESS = env.number("LOGIN_FAILURES_PER_ADDRESS", 100)
LOGIN_WINDOW_SECONDS = env.number("LOGIN_WINDOW_SECONDS", 900)
# 0 turns the limit off.
TOKEN_REQUESTS_PER_MINUTE = env.number("TOKEN_REQUESTS_PER_MINUTE", 6000, least=0)
TRUSTED_PROXIES = env.number("TRUSTED_PROXIES", 0, least=0)
OIDC_ISSUER = env.issuer("OIDC_ISSUER")
OIDC_CLIENT_ID = env.text("OIDC_CLIENT_ID", None if OIDC_ISSUER else "")
OIDC_CLIENT_SECRET = env.text("OIDC_CLIENT_SECRET", "").strip()
OIDC_SCOPES = env.words("OIDC_SCOPES", "openid profile email")
OIDC_USERNAME_CLAIM = env.text("OIDC_USERNAME_CLAIM", "preferred_username")
OIDC_GROUPS_CLAIM = env.text("OIDC_GROUPS_CLAIM", "groups")
OIDC_LABEL = env.text("OIDC_LABEL", "single sign-on")
OIDC_ADMIN_GROUP = env.text("OIDC_ADMIN_GROUP", "")
OIDC_ROLE_SECONDS = env.number("OIDC_ROLE_SECONDS", 24 * 3600)

IDENTITY_ISSUER = env.issuer("IDENTITY_ISSUER").rstrip("/") or PUBLIC_URL
IDENTITY_TOKEN_SECONDS = env.number("IDENTITY_TOKEN_SECONDS", 3600)

MIB = 1024 * 1024
MAX_SPEC_BYTES = env.number("MAX_SPEC_BYTES", MIB)
MAX_VALUE_BYTES = env.number("MAX_VALUE_BYTES", 256 * 1024)
MAX_VARIABLES = env.number("MAX_VARIABLES", 2000)
MAX_BUNDLE_BYTES = env.number("MAX_BUNDLE_BYTES", 1024 * MIB)
MAX_STATE_BYTES = env.number("MAX_STATE_BYTES", 256 * MIB)
MAX_PLAN_CHANGES = env.number("MAX_PLAN_CHANGES", 50_000)
MAX_POLICY_PLAN_BYTES = env.number("MAX_POLICY_PLAN_BYTES", 32 * MIB)
MAX_POLICY_MEMORY_BYTES = env.number("MAX_POLICY_MEMORY_BYTES", 512 * MIB)
MAX_POLICY_SECONDS = env.number("MAX_POLICY_SECONDS", 10)
MAX_LOG_BYTES = env.number("MAX_LOG_BYTES", 64 * MIB)
MAX_MIRROR_BYTES = env.number("MAX_MIRROR_BYTES", 8192 * MIB)
MAX_START_SECONDS = env.number("MAX_START_SECONDS", 600)
MAX_PHASE_SECONDS = env.number("MAX_PHASE_SECONDS", 7200)
# Room for the envelope around a spec, so that the spec's own limit is the one that gets named.
MAX_REQUEST_BYTES = env.number("MAX_REQUEST_BYTES", 4 * MAX_SPEC_BYTES)
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
# A form has several fields for each variable, and the limit on variables should be the one that gets named.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10 * MAX_VARIABLES + 100

# The name lets a key rotation see which key each process encrypts with.
DATABASES = {"default": env.database(f"terrace {key_id(ENCRYPTION_KEYS[0])}")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_cotton",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "terrace.core",
    "terrace.blobs",
    "terrace.audit",
    "terrace.accounts",
    "terrace.tenants",
    "terrace.variables",
    "terrace.workspaces",
    "terrace.identity",
    "terrace.policies",
    "terrace.state",
    "terrace.uploads",
    "terrace.registry",
    "terrace.outputs",
    "terrace.runs",
    "terrace.drift",
    "terrace.fleet",
    "terrace.inventory",
    "terrace.vcs",
    "terrace.notifications",
    "terrace.cluster",
    "terrace.ui",
    "terrace.tfe",
    "terrace.operations",
]
MIDDLEWARE = [
    "terrace.core.http.middleware.probes",
    "terrace.core.http.middleware.PlainHttp",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "terrace.gateway.crowding.TakingTurns",
    "terrace.ui.submissions.repeats.ActOnce",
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
                "terrace.ui.common.pages.installation",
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

ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname or "", "localhost", "127.0.0.1", *env.words("ALLOWED_HOSTS", "")]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_NAME = "terrace_session"
CSRF_COOKIE_NAME = "terrace_csrf"
CSRF_FAILURE_VIEW = "terrace.ui.submissions.signed_out.csrf_failure"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
SECURE_HSTS_SECONDS = 365 * 24 * 3600
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Whether a domain enters the browsers' HSTS preload list is for its owner to decide.
SILENCED_SYSTEM_CHECKS = ["security.W021"]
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
    "DEFAULT_PARSER_CLASSES": [
        "terrace.core.http.messages.StrictJSONParser",
        "terrace.core.http.messages.MergePatchParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["terrace.core.http.messages.ExactJSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "terrace.core.http.messages.AlwaysAnswer",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "URL_FORMAT_OVERRIDE": None,
    "EXCEPTION_HANDLER": "terrace.core.http.messages.error_response",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Terrace",
    "DESCRIPTION": "Tenants, workspaces, runs, state and outputs.",
    "VERSION": "v1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],
}

CELERY_BROKER_URL = REDIS_URL
# Celery would otherwise accept any certificate.
CELERY_BROKER_USE_SSL = REDIS_URL.startswith("rediss:") and {"ssl_cert_reqs": CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = env.number("WORKER_THREADS", 8)
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0}
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_retries": 0}

LOGGING = logging_config(
    env.choice("LOG_LEVEL", "INFO", "DEBUG", "WARNING", "ERROR"), env.choice("LOG_FORMAT", "json", "text")
)
