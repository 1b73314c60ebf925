import logging
import warnings
from typing import Any

import structlog

from terrace.core.http.signed_urls import without_signatures

# At DEBUG, kubernetes prints response bodies, Secrets included, and authlib prints PKCE verifiers.
CHATTY = (
    "celery.app.trace",
    "celery.worker.strategy",
    "celery.worker.request",
    "httpx",
    "httpcore",
    "kubernetes",
    "authlib",
)


def logging_config(level: str, style: str) -> dict[str, Any]:
    """One format for every library's records: a JSON object a line, or text for a terminal."""
    logging.captureWarnings(True)
    # WhiteNoise serves the small static files this way.
    warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
    renderer = structlog.processors.JSONRenderer() if style == "json" else structlog.dev.ConsoleRenderer(colors=False)
    formatter = {
        "()": structlog.stdlib.ProcessorFormatter,
        "foreign_pre_chain": [
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            structlog.processors.TimeStamper(fmt="iso"),
            # Plain tracebacks: the richer renderers print local variables, which hold secrets.
            structlog.processors.format_exc_info,
        ],
        # A failed request is logged with its address, which may be a signed one.
        "processor": lambda *event: without_signatures(str(renderer(*event))),
    }
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"main": formatter},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "main"}},
        "root": {"handlers": ["stderr"], "level": level},
        "loggers": {
            "django": {"handlers": [], "level": level},
            "django.request": {"level": "ERROR"},
            **{name: {"level": "WARNING"} for name in CHATTY},
        },
    }
