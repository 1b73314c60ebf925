"""Settings for tests that run Django in their own process. The services start when a test first needs them."""

import os

from terrace_cli import programs
from tests.support.services import POSTGRES, REDIS_SERVICE

# Nothing from the developer's own installation may steer a test.
KEPT = ("TERRACE_TEST_", "TERRACE_CACHE_DIR", "TERRACE_CONDA_CHANNEL")
for name in [name for name in os.environ if name.startswith("TERRACE_") and not name.startswith(KEPT)]:
    del os.environ[name]

OWN = {
    "TERRACE_SECRET_KEY": "the secret key of the tests, which signs nothing that matters",
    "TERRACE_ENCRYPTION_KEYS": "the-encryption-key-of-the-tests-which-guards-nothing",
    "TERRACE_DATABASE_URL": POSTGRES.url("terrace"),
    "TERRACE_REDIS_URL": REDIS_SERVICE.url,
    "TERRACE_TERRAFORM_SOURCES": "none",
    "TERRACE_TOFU_SOURCES": "none",
    "TERRACE_PROVIDER_SOURCES": "none",
    "TERRACE_EXECUTOR": "local",
    "TERRACE_LOG_FORMAT": "text",
    "TERRACE_LOG_LEVEL": "WARNING",
}
os.environ.update(OWN)

from terrace.config.settings import *  # noqa: E402, F403

for name in OWN:
    del os.environ[name]

OPA = str(programs.obtain(programs.OPA))
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Or each new test client would scan every static file.
WHITENOISE_AUTOREFRESH = True
