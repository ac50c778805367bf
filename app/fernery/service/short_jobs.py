"""Doing short jobs beside a long task, whose part in hand may take many seconds.

Their own tasks stay on the queue, and find nothing left to do. If this process fails at one, that
task is its next try.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import select

from fernery.errors import InvalidInputError, UnavailableError
from fernery.learning.progress import Progress, silent
from fernery.service import lifecycle
from fernery.service.messages import Task
from fernery.store.storage import Storage
from fernery.store.tables import Job, now

logger = logging.getLogger(__name__)

_SHORT_SECONDS = 3  # of CPU time, as a job is estimated
_WAIT_SECONDS = 0.5  # in which an idle worker would have taken it


@contextmanager
def doing_short_jobs(storage: Storage, run: Callable[[Task, Progress], None]) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_WAIT_SECONDS):
            with suppress(UnavailableError):
                while not ended.is_set() and (task := _take(storage)):
                    _attempt(storage, run, task)

    thread = threading.Thread(target=watch, name="short jobs", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _take(storage: Storage) -> Task | None:
    waiting = select(Job).where(
        Job.status == "queued",
        Job.created_at < now() - timedelta(seconds=_WAIT_SECONDS),
        Job.inputs["cost"].as_float() <= _SHORT_SECONDS,
    )
    oldest = waiting.order_by(Job.id).limit(1)
    with storage.read() as session:  # first, since there is seldom one, and writers take turns
        if session.scalar(oldest) is None:
            return None
    with storage.write() as session:
        if job := session.scalar(oldest):
            lifecycle.report(session, job, 0, "running beside another job")
    return Task(job.id, range(job.parts)) if job else None


def _attempt(storage: Storage, run: Callable[[Task, Progress], None], task: Task) -> None:
    try:
        run(task, silent)
    except InvalidInputError as error:
        with storage.freeing() as session:
            lifecycle.fail(session, task.job_id, error.code, str(error))
    except Exception:
        logger.exception("A short job is left to the queue.", extra={"job": task.job_id})
