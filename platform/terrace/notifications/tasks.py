"""Threads of their own wait for receivers, so that the worker's, which start runs, never do."""

import logging
import threading

from django.db import Error, connection
from django.utils import timezone

from terrace.core.queue import Task
from terrace.core.worker_task import worker_task
from terrace.notifications import attempts
from terrace.notifications.models import Delivery

logger = logging.getLogger(__name__)

THREADS = 8
_free = threading.BoundedSemaphore(THREADS)


@worker_task(Task.RESYNC_NOTIFICATIONS)
def resync_notifications() -> None:
    """Also enqueued for each new delivery."""
    if Delivery.objects.filter(due_at__lte=timezone.now()).exists():
        attempts.tidy()
        _start_sender()


def _start_sender() -> None:
    """With every thread at work, one of them will find what is due."""
    if _free.acquire(blocking=False):
        try:
            # If the worker stops meanwhile, the claim lapses and the delivery is sent again.
            threading.Thread(target=_send_what_is_due, name="notifications", daemon=True).start()
        except RuntimeError:
            _free.release()
            raise


def _send_what_is_due() -> None:
    try:
        while delivery := attempts.claim():
            connection.close()
            _start_sender()
            attempts.record(delivery, attempts.transmit(delivery))
    except Error as error:
        logger.warning("Notifications wait for the next resync: %s", error)
    finally:
        _free.release()
        connection.close()
