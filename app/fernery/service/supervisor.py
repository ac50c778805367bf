"""Keeping some workers running beside the API."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fernery.service.children import Child
from fernery.settings import Settings

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_STOP_SECONDS = 10


@contextmanager
def supervise(settings: Settings, count: int) -> Iterator[None]:
    """Start `count` workers and replace any that dies. On leaving, they hand their jobs back."""
    workers = [Child("worker", settings) for _ in range(count)]
    leaving = threading.Event()

    def replace_the_dead() -> None:
        while not leaving.wait(_CHECK_SECONDS):
            for place, worker in enumerate(workers):
                if worker.process.poll() is not None:
                    logger.warning(
                        "Replacing a worker that ended.", extra={"status": worker.stop()}
                    )
                    workers[place] = Child("worker", settings)

    watcher = threading.Thread(target=replace_the_dead, name="supervisor", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        leaving.set()
        watcher.join()
        for worker in workers:
            worker.link.close()
        for worker in workers:
            worker.stop(_STOP_SECONDS)
