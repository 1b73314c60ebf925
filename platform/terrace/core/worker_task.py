"""Apart from the queue, so that the controller can send tasks without loading the database's driver."""

import logging
from collections.abc import Callable
from functools import wraps

import celery
from django.core.exceptions import ObjectDoesNotExist
from django.db import OperationalError

from terrace.core.db.lock_waits import gave_up_waiting
from terrace.core.errors import NotFound
from terrace.core.queue import Task, app

logger = logging.getLogger(__name__)


def worker_task(name: Task) -> Callable[[Callable[..., None]], "celery.Task[..., None]"]:
    """Register a task. Its rows can be deleted while it runs, which leaves it nothing to do and is no failure."""

    def register(work: Callable[..., None]) -> "celery.Task[..., None]":
        @wraps(work)
        def run(*arguments: str) -> None:
            try:
                work(*arguments)
            except (NotFound, ObjectDoesNotExist) as error:
                logger.warning("%s ended early, because a row was deleted: %s", name, error)
            except OperationalError as error:
                if not gave_up_waiting(error):
                    raise
                logger.warning("%s waits for the next resync: %s", name, error)

        return app.task(name=name.value)(run)

    return register
