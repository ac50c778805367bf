"""Seeing a task through: passing on progress, and trying again after a crash or an outage."""

import logging
import threading
import time
from contextlib import suppress

from fernery.errors import UnavailableError
from fernery.service import lifecycle
from fernery.service.messages import Failure, Ready, Report, Task
from fernery.service.trainer_handle import TrainerHandle
from fernery.settings import Settings
from fernery.store import holds
from fernery.store.failures import FullError, OutageError
from fernery.store.storage import Storage

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.2
_WAIT_SECONDS = {OutageError.code: 3600, FullError.code: 60}
"""How long these failures cost no attempt. A disk may stay full until this very job ends."""


class Overseer:
    def __init__(self, storage: Storage, settings: Settings, stopping: threading.Event) -> None:
        self.busy = threading.Lock()
        self._storage = storage
        self._max_attempts = settings.max_job_attempts
        self._stopping = stopping
        self._trainer = TrainerHandle(settings, storage.process_id)

    def tend(self) -> bool:
        """Between tasks, keep a trainer waiting. Returns whether it is warm."""
        if self.busy.acquire(blocking=False):
            try:
                message = None if self._trainer.resting else self._trainer.hear(until=0)
                if isinstance(message, Failure):
                    logger.warning("Replacing an idle trainer. %s", message.detail)
            finally:
                self.busy.release()
        return self._trainer.warm

    def see_through(self, task: Task) -> bool:
        """Returns false if the worker is stopping, and another must take the task."""
        failure: Failure | None = None
        failures, saved = 0, 0
        first_seen: dict[str, float] = {}
        with self.busy:
            while not self._stopping.is_set():
                try:
                    if (now_saved := self._count_saved(task)) > saved:  # it is getting somewhere
                        failures, saved = min(failures, 1), now_saved
                        first_seen.clear()
                    if failure and (failure.lasting or failures >= self._max_attempts):
                        self._fail(task, failure, failures)
                        return True
                    failure = self._attempt(task, failure)
                except UnavailableError:
                    self._stopping.wait(1)
                    continue
                if failure is None:
                    return not self._stopping.is_set()
                logger.warning("A task failed: %s", failure.detail, extra={"job": task.job_id})
                since = first_seen.setdefault(failure.code, time.monotonic())
                if time.monotonic() - since < _WAIT_SECONDS.get(failure.code, 0):
                    self._stopping.wait(1)
                else:
                    failures += 1
        return False

    def close(self) -> None:
        with self.busy:
            self._trainer.dismiss()

    def _attempt(self, task: Task, previous: Failure | None) -> Failure | None:
        """None if there is no more to do here: done, cancelled, or the worker is stopping."""
        stage = f"trying again: {previous.detail}" if previous else "starting"
        try:
            return self._watch(task) if self._update(task, Report(0, stage)) else None
        finally:  # the trainer may have been killed, or cut off, while writing a blob
            with suppress(UnavailableError), self._storage.write() as session:
                holds.release(session, self._storage.process_id)

    def _watch(self, task: Task) -> Failure | None:
        sent = False
        while not self._stopping.is_set():
            report, next_update = None, time.monotonic() + _WATCH_SECONDS
            while time.monotonic() < next_update:
                if not sent and self._trainer.warm:
                    self._trainer.tell(task)
                    sent = True
                match message := self._trainer.hear(next_update):
                    case Report():
                        report = message
                    case Failure():
                        return message
                    case Ready() if sent:
                        self._trainer.dismiss_if_bloated()
                        return None
            with suppress(UnavailableError):  # an outage is no reason to throw work away
                if not self._update(task, report):
                    break
        if sent:
            self._trainer.interrupt()
        return None

    def _update(self, task: Task, report: Report | None) -> bool:
        """Returns whether the job is still wanted."""
        with (self._storage.write if report else self._storage.read)() as session:
            job = lifecycle.active_job(session, task.job_id)
            if job and report:
                lifecycle.report(session, job, *report)
        return job is not None

    def _count_saved(self, task: Task) -> int:
        with self._storage.read() as session:
            return len(lifecycle.saved_parts(session, task.job_id).intersection(task.parts))

    def _fail(self, task: Task, failure: Failure, failures: int) -> None:
        tries = f" It was tried {failures} times." if failures > 1 else ""
        with self._storage.freeing() as session:
            lifecycle.fail(session, task.job_id, failure.code, failure.detail + tries)
