"""Limits how many requests a token makes in a minute. The counts are in Redis, and without it every request passes."""

import logging
import time

import redis
from django.conf import settings

from terrace.accounts.models import Token
from terrace.core.errors import TooManyRequests
from terrace.core.queue import redis_client

logger = logging.getLogger(__name__)

WINDOW_SECONDS = 60
# A Redis that has vanished would otherwise cost every request its timeout.
REST_SECONDS = 10
_resting_until = 0.0


def count_request(token: Token) -> None:
    global _resting_until
    if not (limit := settings.TOKEN_REQUESTS_PER_MINUTE) or time.monotonic() < _resting_until:
        return
    key = f"terrace:requests:{token.id}"
    try:
        commands = redis_client().pipeline()
        # A token's minute begins with its first request.
        commands.set(key, 0, nx=True, ex=WINDOW_SECONDS)
        commands.incr(key)
        commands.ttl(key)
        _, count, seconds_left = commands.execute()
    except redis.RedisError as error:
        _resting_until = time.monotonic() + REST_SECONDS
        logger.warning("Requests are not counted for %s s: %s", REST_SECONDS, error)
        return
    if count > limit:
        seconds = max(seconds_left, 1)
        raise TooManyRequests(
            f"This token has made {limit:,} requests in a minute (TERRACE_TOKEN_REQUESTS_PER_MINUTE). "
            f"Try again in {seconds} s.",
            seconds,
        )
