"""Decoding in a child process, for the codecs that a damaged file can crash or stall.

Their streams also state sizes of their own, which need not be those that the file's header gave
for the pixel limit. So a child gets memory and time in proportion to the header's size. Children
are kept for the next file, and leave when they have been idle for a while.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from fernery.errors import UnavailableError
from fernery.images.decoders.frame import Frame, Picture

_BASE_BYTES, _BYTES_A_PIXEL, _BYTES_A_CORE = 256 << 20, 64, 32 << 20
_BASE_SECONDS, _SECONDS_A_PIXEL = 15, 1e-5
_IDLE_SECONDS = 30
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from fernery.images.decoders.isolation import serve; serve()"
)
_MEMORY_USE = Path("/proc/self/statm")


class _Request(NamedTuple):
    file: tuple[Callable[[bytes], Sequence[Frame]], bytes] | None
    """What lists a file's frames, and the file. None means the file of the last request."""
    frame: int
    color: bool
    pixels: int


class IsolatedFile:
    """A file whose frames, as `frames_of(data)` lists them, are read in a child."""

    def __init__(self, frames_of: Callable[[bytes], Sequence[Frame]], data: bytes) -> None:
        self._file, self._id = (frames_of, data), uuid.uuid4()

    def read(self, frame: int, pixels: int, color: bool) -> Picture:
        """`pixels` is how many the codec has to hold at once."""
        request = _Request(self._file, frame, color, pixels)
        with suppress(IndexError, ChildProcessError):  # a used child may end for other reasons
            return _idle.pop().read(request, self._id)
        try:
            child = _Child()
        except OSError as failure:  # no fault of the file's
            raise UnavailableError(f"A decoder cannot be started: {failure}.") from failure
        return child.read(request, self._id)


def isolated(frames_of: Callable[[bytes], Sequence[Frame]], data: bytes) -> list[Frame]:
    """`frames_of(data)`, with the headers read here and the pixels in a child."""
    file = IsolatedFile(frames_of, data)
    return [
        frame._replace(read=partial(file.read, index, frame.held_pixels))
        for index, frame in enumerate(frames_of(data))
    ]


class _Child:
    def __init__(self) -> None:
        self._file_id: uuid.UUID | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=1 << 20,
            # Each further arena or thread would reserve address space that the limit counts.
            env=os.environ | {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"},
        )

    def read(self, request: _Request, file_id: uuid.UUID) -> Picture:
        if file_id == self._file_id:
            request = request._replace(file=None)
        try:
            _send(request, cast(IO[bytes], self._process.stdin))
            reply: Picture | Exception = pickle.load(cast(IO[bytes], self._process.stdout))
        except BaseException as failure:
            self.end()
            if isinstance(failure, OSError | EOFError | pickle.UnpicklingError):
                raise ChildProcessError("its decoder crashed or did not finish") from failure
            raise
        self._file_id = file_id if isinstance(reply, Picture) else None
        _idle.append(self)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def end(self) -> None:
        with suppress(OSError), self._process:  # leaving closes the pipes and waits
            self._process.kill()


_idle: list[_Child] = []


@atexit.register
def _end_children() -> None:
    while _idle:
        _idle.pop().end()


if hasattr(os, "register_at_fork"):  # two processes must not talk to one child
    os.register_at_fork(after_in_child=_idle.clear)


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    """The child's loop. It ends when its input does."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # some codecs print their complaints
    frames: Sequence[Frame] = ()
    while True:
        _exit_after(_IDLE_SECONDS)
        _limit_memory(None)
        request: _Request = pickle.load(sys.stdin.buffer)
        _exit_after(_BASE_SECONDS + _SECONDS_A_PIXEL * request.pixels)
        try:
            if request.file:
                frames_of, data = request.file
                frames = frames_of(data)
            _limit_memory(_BASE_BYTES + _BYTES_A_PIXEL * request.pixels)
            _send(frames[request.frame].read(request.color), replies)
        except MemoryError:
            _send(ValueError("it needs more memory than its size calls for"), replies)
        except NotImplementedError as failure:
            _send(NotImplementedError(str(failure)), replies)
        except Exception as failure:  # the libraries' own classes do not all survive pickling
            _send(ValueError(str(failure)), replies)


def _exit_after(seconds: float) -> None:
    """faulthandler's timer needs no GIL, so it also ends a codec that never returns."""
    faulthandler.dump_traceback_later(seconds, exit=True)


def _limit_memory(more_bytes: int | None) -> None:
    """Allow this much beyond what is in use, or with None all that we may. Linux only."""
    if not _MEMORY_USE.exists():
        return
    import resource

    limit = hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    if more_bytes is not None:
        used = int(_MEMORY_USE.read_text().split()[0]) * resource.getpagesize()
        limit = used + more_bytes + _BYTES_A_CORE * (os.cpu_count() or 1)
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
