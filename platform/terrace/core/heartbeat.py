from pathlib import Path

from django.conf import settings


def beat() -> None:
    """For the probes of a process that serves no HTTP."""
    if settings.HEARTBEAT_FILE:
        Path(settings.HEARTBEAT_FILE).touch()
