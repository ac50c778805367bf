"""Seeing a task through: watching the trainer, and trying again after a crash or an outage."""

import logging
import signal
import threading
import time
from contextlib import suppress

import psutil

from fernery.errors import UnavailableError
from fernery.service import lifecycle
from fernery.service.children import Child
from fernery.service.messages import Failure, Ready, Report, Stop, Task
from fernery.settings import Settings
from fernery.store import holds
from fernery.store.failures import OutageError
from fernery.store.storage import Storage

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.2
_STOP_SECONDS = 0.4
"""How long a cancelled task has to stop by itself, which spares warming a new trainer."""
_REST_SECONDS = 3
"""Before an idle worker warms a new trainer: whoever cancelled a job wanted the CPU."""
_OUTAGE_SECONDS = 3600
_BLOATED_BYTES = 1 << 30


def _crash(status: int) -> Failure:
    if status == -signal.SIGKILL:
        cause = "was killed (SIGKILL), as the system does when memory runs out"
    elif status < 0:
        cause = f"crashed ({signal.Signals(-status).name})"
    else:
        cause = f"exited with status {status}"
    return Failure("crashed", f"The training process {cause}.", lasting=False)


class Overseer:
    def __init__(self, storage: Storage, settings: Settings, stopping: threading.Event) -> None:
        self.busy = threading.Lock()
        self._storage = storage
        self._settings = settings
        self._stopping = stopping
        self._trainer: Child | None = None
        self._warm = False
        self._rest_until = 0.0

    def tend(self, patience: float = 0) -> bool:
        """Between tasks, keep a trainer waiting. Returns whether it is warm."""
        if self.busy.acquire(blocking=False):
            try:
                message = self._hear(patience) if time.monotonic() >= self._rest_until else None
                if isinstance(message, Failure):
                    logger.warning("Replacing an idle trainer. %s", message.detail)
            finally:
                self.busy.release()
        return self._warm

    def see_through(self, job_id: str, parts: range) -> bool:
        """Returns false if the worker is stopping, and another must take the task."""
        with self.busy:
            failures, patient_until = 0, time.monotonic() + _OUTAGE_SECONDS
            failure = None
            while not self._stopping.is_set():
                try:
                    if failure and (failure.lasting or failures >= self._settings.max_job_attempts):
                        self._fail(job_id, failure, failures)
                        return True
                    failure = self._attempt(Task(job_id, parts))
                except UnavailableError:
                    self._stopping.wait(1)
                    continue
                if failure is None:
                    return not self._stopping.is_set()
                logger.warning("A task failed: %s", failure.detail, extra={"job": job_id})
                if failure.code == OutageError.code and time.monotonic() < patient_until:
                    self._stopping.wait(1)
                else:
                    failures += 1
            return False

    def close(self) -> None:
        with self.busy:
            self._dismiss()

    def _attempt(self, task: Task) -> Failure | None:
        """None if there is no more to do here: done, cancelled, or the worker is stopping."""
        with self._storage.write() as session:
            holds.release(session, self._storage.process_id)  # a killed trainer's drafts
            if (job := lifecycle.active_job(session, task.job_id)) is None:
                return None
            lifecycle.report(session, job, 0, "starting")
        sent, report, next_watch = False, None, time.monotonic() + _WATCH_SECONDS
        while not self._stopping.is_set():
            if not sent and self._warm:
                self._tell(task)
                sent = True
            message = self._hear(_WATCH_SECONDS)
            if isinstance(message, Report):
                report = message
            elif isinstance(message, Failure):
                return message
            elif isinstance(message, Ready) and sent:
                self._dismiss_if_bloated()
                return None
            if time.monotonic() >= next_watch:
                if not self._still_wanted(task.job_id, report):
                    break
                report, next_watch = None, time.monotonic() + _WATCH_SECONDS
        if sent:
            self._interrupt()
        return None

    def _still_wanted(self, job_id: str, report: Report | None) -> bool:
        """An outage of the database is no reason to throw work away."""
        transaction = self._storage.write if report else self._storage.read
        with suppress(UnavailableError), transaction() as session:
            if (job := lifecycle.active_job(session, job_id)) is None:
                return False
            if report:
                lifecycle.report(session, job, *report)
        return True

    def _fail(self, job_id: str, failure: Failure, failures: int) -> None:
        tries = f" It was tried {failures} times." if failures > 1 else ""
        with self._storage.freeing() as session:
            holds.release(session, self._storage.process_id)
            lifecycle.fail(session, job_id, failure.code, failure.detail + tries)

    def _interrupt(self) -> None:
        self._tell(Stop())
        deadline = time.monotonic() + _STOP_SECONDS
        while self._trainer and (left := deadline - time.monotonic()) > 0:
            if isinstance(self._hear(left), Ready | Failure):
                return
        self._dismiss()
        self._rest_until = time.monotonic() + _REST_SECONDS
        with self._storage.write() as session:
            holds.release(session, self._storage.process_id)

    def _tell(self, message: Task | Stop) -> None:
        with suppress(OSError):  # `_hear` finds out why
            if self._trainer:
                self._trainer.link.send(message)

    def _hear(self, patience: float) -> Ready | Report | Failure | None:
        """The trainer's next message. This starts one if there is none."""
        if self._trainer is None:
            self._trainer = Child("trainer", self._settings, self._storage.process_id)
        try:
            message = self._trainer.link.recv() if self._trainer.link.poll(patience) else None
        except (EOFError, OSError):
            self._rest_until = time.monotonic() + _REST_SECONDS
            return _crash(self._dismiss(patience=1))
        self._warm = self._warm or isinstance(message, Ready)
        return message

    def _dismiss_if_bloated(self) -> None:
        """The allocator keeps what a large job used; a new process gives it back."""
        with suppress(psutil.Error):
            if (
                self._trainer
                and psutil.Process(self._trainer.process.pid).memory_info().rss > _BLOATED_BYTES
            ):
                self._dismiss()

    def _dismiss(self, patience: float = 0) -> int:
        trainer, self._trainer, self._warm = self._trainer, None, False
        return trainer.stop(patience) if trainer else 0
