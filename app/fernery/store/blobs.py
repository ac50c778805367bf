"""Bytes that never change, in a folder or an object store."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore

from fernery.errors import InvalidInputError
from fernery.settings import Settings
from fernery.store.failures import BlobGoneError, failing_as
from fernery.store.reserve import require_room
from fernery.store.s3 import Bucket


def _open_store(settings: Settings) -> LocalStore | Bucket:
    url = settings.blob_url or str(settings.data_dir / "blobs")
    scheme, found, _ = url.partition("://")
    if not found:
        return LocalStore(Path(url), mkdir=True)
    if scheme == "file":
        return LocalStore.from_url(url, mkdir=True)
    if scheme == "s3":
        return Bucket(url)
    raise InvalidInputError("FERNERY_BLOB_URL must be s3://BUCKET/PREFIX or a folder.")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Blobs:
    def __init__(self, settings: Settings) -> None:
        with self._failures():
            self._place = _open_store(settings)
            self._store = self._store_for(0)
        self._folder = self._store.prefix if isinstance(self._store, LocalStore) else None
        self._copies: Path | None = None
        self._copying = threading.Lock()

    def require_room(self, size: int) -> None:
        """Fail if a blob of this size would leave the disk too full for a deletion."""
        if self._folder:
            with self._failures():
                require_room(self._folder, size)

    def put(self, key: str, data: bytes) -> None:
        """On return the blob would survive a power cut."""
        with self._failures():
            self._store_for(len(data)).put(key, data, use_multipart=False)
            if self._folder:  # obstore does not sync
                _sync(self._folder / key)
                _sync(self._folder)

    def get(self, key: str) -> bytes:
        with self._failures(key):
            return self._store.get(key).bytes().to_bytes()

    def get_span(self, key: str, offset: int, size: int) -> bytes:
        with self._failures(key):
            if (path := self._on_disk(key)) is None:
                return self._store.get_range(key, start=offset, length=size).to_bytes()
            with path.open("rb") as file:
                file.seek(offset)
                return file.read(size)

    def delete(self, keys: Sequence[str]) -> None:
        with self._failures():
            for key in keys:
                with suppress(FileNotFoundError):
                    self._store.delete(key)
                if self._folder:  # what obstore leaves if it is killed while writing
                    (self._folder / f"{key}#1").unlink(missing_ok=True)

    def probe(self) -> None:
        """Fail unless a blob can be written."""
        with self._failures():
            self._store.put("probe", b"probe")
            with suppress(FileNotFoundError):  # another process probes too
                self._store.delete("probe")

    @contextmanager
    def copied_to(self, folder: Path) -> Iterator[None]:
        """Meanwhile, fetch a remote blob once, and not with a request for each span."""
        self._copies = folder
        try:
            yield
        finally:
            self._copies = None
            for copy in folder.iterdir():
                copy.unlink()

    def _store_for(self, upload_size: int) -> ObjectStore:
        return self._place.client(upload_size) if isinstance(self._place, Bucket) else self._place

    def _on_disk(self, key: str) -> Path | None:
        if self._folder:
            return self._folder / key
        if self._copies is None:
            return None
        copy = self._copies / key
        with self._copying:
            if not copy.exists():
                partial = copy.with_suffix(".partial")
                partial.write_bytes(self._store.get(key).bytes())
                partial.rename(copy)
        return copy

    @contextmanager
    def _failures(self, key: str | None = None) -> Iterator[None]:
        with failing_as("blob store", BaseError, OSError):
            try:
                yield
            except FileNotFoundError as error:
                if key is None:
                    raise
                raise BlobGoneError(key) from error
