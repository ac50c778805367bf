"""Disk space that is kept back, so that a full disk can still be cleared.

SQLite must write in order to delete. So blobs may not take a disk's last bytes, and in case another
program does, a file beside the database holds some that a deletion can take.
"""

import errno
import math
import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 32 << 20


def _free_bytes(folder: Path) -> float:
    usage = shutil.disk_usage(folder)
    return usage.free if usage.total else math.inf  # some network file systems report no size


def require_room(folder: Path, size: int) -> None:
    if _free_bytes(folder) < size + RESERVE_BYTES:
        raise OSError(errno.ENOSPC, f"No space left but the last {RESERVE_BYTES >> 20} MiB")


class Reserve:
    """Any process may call either method at any time. Neither fails."""

    def __init__(self, sqlite_file: str | None) -> None:
        self._file = Path(f"{sqlite_file}-reserve") if sqlite_file else None

    def release_if_full(self) -> None:
        with suppress(OSError):
            if self._file and _free_bytes(self._file.parent) < RESERVE_BYTES / 2:
                self._file.unlink()

    def refill(self) -> None:
        with suppress(OSError):
            if self._file and _free_bytes(self._file.parent) >= 2 * RESERVE_BYTES:
                _allocate(self._file)


def _allocate(path: Path) -> None:
    if path.exists() and path.stat().st_size == RESERVE_BYTES:
        return
    with path.open("wb") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)
        else:  # macOS
            file.write(bytes(RESERVE_BYTES))
