import threading
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Generic, TypeVar

T = TypeVar("T")


class once(Generic[T]):
    """For a client that threads share.

    Under `cache` alone, threads that ask first each build their own, and all but one are dropped. A dropped Redis
    client closes its connections, even those that a pipeline is reading from.
    """

    def __init__(self, build: Callable[[], T]) -> None:
        self._build, self._turn = cache(build), threading.Lock()
        update_wrapper(self, build)

    def __call__(self) -> T:
        with self._turn:
            return self._build()

    def cache_clear(self) -> None:
        self._build.cache_clear()
