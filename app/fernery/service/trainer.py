"""The process that does a worker's tasks: warm, low in priority, and safe to kill."""

import gc
import logging
import os
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path

from fernery.errors import FerneryError, UnavailableError
from fernery.logs import configure_logging
from fernery.service.children import Link
from fernery.service.messages import Failure, Ready, Report, Stop, Task
from fernery.settings import Settings

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 0.1


class _StoppedError(BaseException):
    """Not an Exception, so that no learning code takes it for a failure of its own."""


def _step_back(niceness: int) -> None:
    """Requests come first for the CPU, and this process first for the out-of-memory killer."""
    os.nice(niceness)
    with suppress(OSError):  # Linux only
        Path("/proc/self/oom_score_adj").write_text("1000")


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, FerneryError):
        return Failure(error.code, str(error), lasting=not isinstance(error, UnavailableError))
    if isinstance(error, MemoryError):
        return Failure("out_of_memory", f"The job ran out of memory. {error}", lasting=False)
    logger.exception("A job failed unexpectedly.")
    return Failure("internal_error", f"{type(error).__name__}: {error}", lasting=True)


class _Conversation:
    def __init__(self, link: Link) -> None:
        self.tasks = queue.SimpleQueue[Task]()
        self._link = link
        self._stopped = False
        self._next_report, self._stage = 0.0, ""
        self._speaking = threading.Lock()
        threading.Thread(target=self._listen, name="listener", daemon=True).start()

    def say(self, message: Ready | Report | Failure) -> None:
        with self._speaking, suppress(OSError):  # the listener is about to exit
            self._link.send(message)

    def report(self, fraction: float, stage: str) -> None:
        if self._stopped:
            raise _StoppedError
        if time.monotonic() >= self._next_report or stage != self._stage:
            self._next_report, self._stage = time.monotonic() + _REPORT_SECONDS, stage
            self.say(Report(fraction, stage))

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                message = self._link.recv()
                self._stopped = isinstance(message, Stop)
                if isinstance(message, Task):
                    self.tasks.put(message)
        os._exit(0)  # the worker is gone, and a kernel cannot be interrupted


def main(link: Link, settings: Settings, worker_id: str) -> None:
    _step_back(settings.job_niceness)  # before any thread starts, since each has its own
    configure_logging(settings.log_level)
    worker = _Conversation(link)

    # Imported only now: it takes a while, and the worker may be gone before it ends.
    from fernery.service.tasks import TaskRunner

    runner = TaskRunner(settings, worker_id)
    runner.warm()
    gc.freeze()  # or each collection during a job would walk all of numba's objects
    worker.say(Ready())
    while True:
        task = worker.tasks.get()
        try:
            with suppress(_StoppedError):
                runner.run(task, worker.report)
            worker.say(Ready())
        except Exception as error:
            worker.say(_as_failure(error))
