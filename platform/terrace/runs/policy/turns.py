"""Shares a few of the worker's threads among tenants, so that a slow policy holds up no other task or tenant."""

import logging
import threading
from collections.abc import Callable, Hashable

from django.conf import settings

logger = logging.getLogger(__name__)

# Does a bounded part of a job, and says whether more is left.
Step = Callable[[], bool]
_guard = threading.Lock()
# By owner and job, the longest waiting first.
_waiting: dict[tuple[Hashable, Hashable], Step] = {}
_at_work: set[Hashable] = set()


def take_turns(owner: Hashable, job: Hashable, step: Step) -> None:
    """Returns at once if the owner has a thread already, or none is free. Those at work then come to the job."""
    with _guard:
        _waiting.setdefault((owner, job), step)
    while turn := _next_turn():
        key, step = turn
        try:
            has_more = step()
        except Exception:
            # The resync finds the job again, and this thread may be the only one that would come to the others.
            logger.exception("Judging by policies failed.")
            has_more = False
        with _guard:
            _at_work.remove(key[0])
            if has_more:
                _waiting.setdefault(key, step)
            # Other owners go first.
            for own in [each for each in _waiting if each[0] == key[0]]:
                _waiting[own] = _waiting.pop(own)


def _next_turn() -> tuple[tuple[Hashable, Hashable], Step] | None:
    places = max(min(settings.POLICY_PROCESSES, settings.CELERY_WORKER_CONCURRENCY // 2), 1)
    with _guard:
        for key in _waiting if len(_at_work) < places else ():
            if key[0] not in _at_work:
                _at_work.add(key[0])
                return key, _waiting.pop(key)
    return None
