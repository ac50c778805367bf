"""Which processes are alive, and clearing up after those that are not.

Each process counts heartbeats in the database and locks a file in the data folder. A free lock
proves a death at once; from another machine, only a count that stands still shows it.
Being wrongly taken for dead loses nothing: an upload is refused, or a task is done twice.
"""

import fcntl
import logging
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from fernery.errors import UnavailableError
from fernery.settings import Settings
from fernery.store.failures import failing_as
from fernery.store.storage import PROCESS_PREFIX, Storage
from fernery.store.tables import Hold, Process

logger = logging.getLogger(__name__)


def scratch_folder(settings: Settings, process_id: str) -> Path:
    """Removed when the process ends, however it ends."""
    return settings.data_dir / "run" / process_id


def worker_count(session: Session) -> int:
    return session.execute(select(func.count()).where(Process.takes_jobs)).scalar_one()


def _is_locked(path: Path) -> bool:
    try:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:  # held, or cleared up by another process already
        return True
    return False


class Presence:
    """While entered, a thread beats for this process, buries the dead and sweeps up blobs."""

    def __init__(self, storage: Storage, settings: Settings, *, reserving: bool = True) -> None:
        """If `reserving`, it also keeps the disk's reserve filled."""
        self.takes_jobs = False
        self.last_beat_failed = False
        self._storage = storage
        self._timeout = settings.heartbeat_timeout
        self._interval = min(1.0, self._timeout / 5)
        self._scratch = scratch_folder(settings, storage.process_id)
        self._chores = [self.beat, self._bury_the_dead, storage.sweep]
        if reserving:
            self._chores.append(storage.database.reserve.refill)
        self._beats = 0
        self._rounds_still: dict[tuple[str, int], int] = {}
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)

    def __enter__(self) -> Self:
        with failing_as("data folder", OSError):
            self._scratch.parent.mkdir(exist_ok=True)
            unnamed = self._scratch.with_suffix(".new")  # never seen unlocked under its real name
            self._lock = unnamed.open("wb")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            unnamed.rename(self._scratch.with_suffix(".lock"))
            self._scratch.mkdir()
        self.beat()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        with suppress(UnavailableError):
            self._bury(ended={self._storage.process_id}, silent=set())
            self._storage.sweep()
        self._lock.close()

    def beat(self) -> None:
        self._beats += 1
        try:
            with self._storage.write() as session:
                me = self._storage.process_id
                session.merge(Process(id=me, takes_jobs=self.takes_jobs, beats=self._beats))
        except UnavailableError:
            self.last_beat_failed = True
            self._rounds_still = {}  # nobody could beat, so the silence says nothing
            raise
        self.last_beat_failed = False

    def _keep_up(self) -> None:
        while not self._leaving.wait(self._interval):
            for chore in self._chores:
                try:
                    chore()
                except UnavailableError:
                    continue
                except Exception:
                    logger.exception("Upkeep failed, and will be tried again.")

    def _bury_the_dead(self) -> None:
        with self._storage.read() as session:
            counts = [(row.id, row.beats) for row in session.scalars(select(Process))]
        # Counted in rounds, not seconds: a pause of the whole machine is nobody's silence.
        self._rounds_still = {count: self._rounds_still.get(count, -1) + 1 for count in counts}
        silent = {
            process
            for (process, _), rounds in self._rounds_still.items()
            if rounds * self._interval >= self._timeout
        }
        ended = {lock.stem for lock in self._scratch.parent.glob("*.lock") if not _is_locked(lock)}
        if dead := (silent | ended) - {self._storage.process_id}:
            logger.warning("Clearing up after dead processes.", extra={"processes": sorted(dead)})
            self._bury(ended & dead, silent & dead)

    def _bury(self, ended: set[str], silent: set[str]) -> None:
        with self._storage.write() as session:
            session.execute(delete(Process).where(Process.id.in_(ended | silent)))
            by_a_process = Hold.holder.startswith(PROCESS_PREFIX)
            session.execute(
                delete(Hold).where(by_a_process, Hold.holder.not_in(select(Process.id)))
            )
        for process in ended:  # a silent one may wake, and want its files
            scratch = self._scratch.with_name(process)
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.with_suffix(".lock").unlink(missing_ok=True)
