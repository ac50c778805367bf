"""Bounds on heavy work: so many requests run, so many more wait, and the rest are turned away."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from fernery.api import metrics
from fernery.engine.threads import sharing_cores
from fernery.errors import UnavailableError
from fernery.settings import Settings

Result = TypeVar("Result")

_QUICK_SECONDS = 0.001
_MOST_KINDS = 1000


class Lane:
    """Hold a place with `with lane:`, from before the body is read. For the event loop only."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._threads = ThreadPoolExecutor(settings.max_running_requests, thread_name_prefix=name)
        self._running, self._waiting = settings.max_running_requests, settings.max_waiting_requests
        self._taken = 0
        self._quick: set[Hashable] = set()
        metrics.in_lane.labels(name).set_function(lambda: self._taken)

    @property
    def is_full(self) -> bool:
        """Whether one more request would wait."""
        return self._taken >= self._running

    def __enter__(self) -> None:
        if self._taken >= self._running + self._waiting:
            raise UnavailableError(
                f"The server is busy: {self._waiting} requests are waiting already "
                "(FERNERY_MAX_WAITING_REQUESTS). Try again shortly.",
                code="busy",
            )
        self._taken += 1

    def __exit__(self, *failure: object) -> None:
        self._taken -= 1

    async def run(self, work: Callable[[], Result], kind: Hashable = None) -> Result:
        """On a thread, unless the last work of this `kind` was quick.

        A hand-off and the fight for the GIL that follows cost more than a small image does.
        """
        if not kind:
            return await self._on_thread(work)
        timed = partial(self._timed, work, kind)
        return timed() if kind in self._quick else await self._on_thread(timed)

    def _on_thread(self, work: Callable[[], Result]) -> Awaitable[Result]:
        shared = partial(_sharing_cores, work)
        return asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, shared)

    def _timed(self, work: Callable[[], Result], kind: Hashable) -> Result:
        started = time.thread_time()
        result = work()
        if len(self._quick) > _MOST_KINDS:
            self._quick.clear()
        was_quick = time.thread_time() - started < _QUICK_SECONDS
        (self._quick.add if was_quick else self._quick.discard)(kind)
        return result


def _sharing_cores(work: Callable[[], Result]) -> Result:
    with sharing_cores():
        return work()
