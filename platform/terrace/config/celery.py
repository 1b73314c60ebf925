"""The worker's entry point: `celery -A terrace.config.celery worker`."""

import os

from celery.signals import setup_logging

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "terrace.config.settings")
# The checks import every view, which the worker never serves.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

from terrace.core.nudges import app


@setup_logging.connect
def keep_django_logging(**_: object) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


app.autodiscover_tasks()
