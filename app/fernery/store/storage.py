"""The database and the blob store, kept in step."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import delete
from sqlalchemy.orm import Session

from fernery.errors import UnavailableError
from fernery.settings import Settings
from fernery.store import holds
from fernery.store.blobs import Blobs
from fernery.store.database import Database
from fernery.store.tables import Blob, new_id

PROCESS_PREFIX = "proc"


class Storage:
    def __init__(self, settings: Settings, process_id: str | None = None) -> None:
        self.process_id = process_id or new_id(PROCESS_PREFIX)
        self.database = Database(settings)
        self.blobs = Blobs(settings)
        self.read = self.database.read
        self.write = self.database.write
        self._abandoned: set[str] = set()

    @contextmanager
    def draft(self, *, freeing: bool = False) -> Iterator["Draft"]:
        """Blobs written in this block are erased after it, unless a committed `give` kept them.

        With `freeing` they replace larger ones, and so may take the last of the disk.
        """
        if freeing:
            self.database.reserve.release_if_full()
        draft = Draft(self, freeing)
        try:
            yield draft
        finally:
            self._abandoned.update(draft.keys)
            with suppress(UnavailableError):  # the next sweep does what is left
                self.blobs.delete(sorted(draft.keys - draft.given))  # first: the disk may be full
            with suppress(UnavailableError):
                self.sweep()

    def sweep(self) -> None:
        """Erase every blob that nobody holds."""
        if abandoned := self._abandoned.copy():
            with self.write() as session:
                holds.release(session, self.process_id, abandoned)
            self._abandoned -= abandoned
        while True:
            with self.read() as session:
                keys = holds.unheld(session)
            if not keys:
                return
            self.blobs.delete(keys)
            with self.write() as session:
                session.execute(delete(Blob).where(Blob.key.in_(keys)))
            self.database.shrink()

    @contextmanager
    def freeing(self) -> Iterator[Session]:
        """A write that releases blobs. The disk is free on return, or soon if that fails."""
        self.database.reserve.release_if_full()
        with self.write() as session:
            yield session
        with suppress(UnavailableError):
            self.sweep()


class Draft:
    """Blobs that this process has written, and that have no owner yet."""

    def __init__(self, storage: Storage, freeing: bool) -> None:
        self._storage = storage
        self._freeing = freeing
        self.keys: set[str] = set()
        self.given: set[str] = set()

    def put(self, data: bytes) -> str:
        if not self._freeing:
            self._storage.blobs.require_room(len(data))
        key = new_id("blob")
        self.keys.add(key)
        with self._storage.write() as session:
            holds.announce(session, self._storage.process_id, [key])
        self._storage.blobs.put(key, data)
        return key

    def give(self, session: Session, owner: str, keys: Collection[str]) -> None:
        holds.hold(session, owner, keys)
        self.given.update(keys)
