"""A worker's end of its trainer: starting it, talking to it, and ending it."""

import signal
import time
from contextlib import suppress

import psutil

from fernery.service.children import Child
from fernery.service.messages import Failure, Ready, Report, Stop, Task
from fernery.settings import Settings

_STOP_SECONDS = 0.4
"""How long a task has to stop by itself, which spares warming a new trainer."""
_REST_SECONDS = 3
"""Before an idle worker warms a new trainer: whoever cancelled a job wanted the CPU."""
_BLOATED_BYTES = 1 << 30


def _crash(status: int) -> Failure:
    if status == -signal.SIGKILL:
        cause = "was killed (SIGKILL), as the system does when memory runs out"
    elif status < 0:
        cause = f"crashed ({signal.Signals(-status).name})"
    else:
        cause = f"exited with status {status}"
    return Failure("crashed", f"The training process {cause}.", lasting=False)


class TrainerHandle:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        self.warm = False
        self._arguments = settings, worker_id
        self._child: Child | None = None
        self._rest_until = 0.0

    @property
    def resting(self) -> bool:
        return self._child is None and time.monotonic() < self._rest_until

    def tell(self, message: Task | Stop) -> None:
        with suppress(OSError):  # `hear` finds out why
            if self._child:
                self._child.link.send(message)

    def hear(self, until: float) -> Ready | Report | Failure | None:
        """Its next message before that monotonic time. This starts a trainer if there is none."""
        self._child = self._child or Child("trainer", *self._arguments)
        link = self._child.link
        try:
            message = link.recv() if link.poll(max(0, until - time.monotonic())) else None
        except (EOFError, OSError):
            return _crash(self.dismiss(patience=1))
        self.warm = self.warm or isinstance(message, Ready)
        return message

    def interrupt(self) -> None:
        self.tell(Stop())
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline:
            if isinstance(self.hear(deadline), Ready | Failure):
                return
        self.dismiss()

    def dismiss_if_bloated(self) -> None:
        """The allocator keeps what a large job used; a new process gives it back."""
        if self._child:
            with suppress(psutil.Error):
                if psutil.Process(self._child.process.pid).memory_info().rss > _BLOATED_BYTES:
                    self.dismiss()

    def dismiss(self, patience: float = 0) -> int:
        child, self._child, self.warm = self._child, None, False
        self._rest_until = time.monotonic() + _REST_SECONDS
        return child.stop(patience) if child else 0
