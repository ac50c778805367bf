"""Request bodies: one raw file, or a form of many.

All the files of a body share one spool, in memory while it is small and on disk after that, so
10,000 files cost one descriptor and no memory. The spool has no name: a crash leaves nothing.
"""

import asyncio
import io
import threading
from collections.abc import AsyncIterator, Mapping
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, Self, cast

import xxhash
from fastapi import Request

from fernery.api.forms import FormReader
from fernery.api.problems import RefusalError
from fernery.errors import TooLargeError
from fernery.formats.uploads import Upload
from fernery.settings import Settings

PATIENCE_SECONDS = 60
"""How long a client may neither send nor read before it is dropped."""

_BLOCK, _MOST_MEMORY = 1 << 20, 16 << 20
_SLIGHT_BYTES, _SLIGHT_PARTS = 1 << 17, 6


async def limited_chunks(request: Request, settings: Settings, limit: str) -> AsyncIterator[bytes]:
    """The body as it arrives, refused as soon as it is known to pass the setting `limit`."""
    most, received = getattr(settings, limit), 0
    announced = int(request.headers.get("content-length", 0))
    more = True
    while more and announced <= most:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                message = await request.receive()
        except TimeoutError:
            detail = f"No part of the body came for {PATIENCE_SECONDS} seconds."
            raise RefusalError(408, "stalled", detail) from None
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "disconnected", "The client left before its body arrived.")
        received += len(message["body"])
        if received > most:
            break
        more = message["more_body"]
        yield message["body"]
    if more:
        name = f"FERNERY_{limit.upper()}"
        raise TooLargeError(f"The body is over the limit of {most:,} bytes ({name}).")


class Body:
    """`receive` it on the event loop, then `finish` it on the thread that will read it."""

    def __init__(self, headers: Mapping[str, str], settings: Settings, *, waiting: bool) -> None:
        """A body that is `waiting` its turn may take less memory than one about to be read."""
        fits = int(headers.get("content-length", 0)) <= _MOST_MEMORY
        self._memory = _MOST_MEMORY if fits and not waiting else _BLOCK
        self.fields: list[tuple[str, str]] = []
        self.uploads: list[Upload] = []
        self.masks: list[Upload] = []
        self._max_files = settings.max_files
        self._spool = SpooledTemporaryFile(self._memory, dir=str(settings.data_dir))  # noqa: SIM115
        self._reading = threading.Lock()
        self._pending: list[bytes] = []
        self._received = 0
        content_type = headers.get("content-type", "")
        is_form = content_type.lower().startswith("multipart/form-data")
        self._form = FormReader(content_type, self._spool, self._add_file) if is_form else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._form = None  # it refers back here, and would keep the files until a collection
        self._spool.close()

    async def receive(self, chunks: AsyncIterator[bytes]) -> None:
        flushed = 0
        async for chunk in chunks:
            self._pending.append(chunk)
            self._received += len(chunk)
            if self._received > self._memory and self._received - flushed >= _BLOCK:
                await asyncio.to_thread(self._flush)
                flushed = self._received

    def is_slight(self) -> bool:
        """Small and of few parts, so that the event loop may finish it."""
        if self._received > _SLIGHT_BYTES:
            return False
        return not self._form or b"".join(self._pending).count(b"\r\n--") <= _SLIGHT_PARTS

    def finish(self) -> None:
        if self._form:
            self._flush()
            self._form.check_ended()
            self.fields = self._form.fields
        elif self._received > self._memory:
            self._flush()
            self._add_file("", 0, is_mask=False)
        elif self._received:
            self.uploads.append(Upload("", io.BytesIO(b"".join(self._pending))))
            self._pending.clear()

    def digest(self) -> str:
        """Of the files' names and content, and so the same under any form boundary."""
        digest = xxhash.xxh3_128()
        for upload in self.uploads:
            while block := upload.file.read(_BLOCK):
                digest.update(block)
            digest.update(repr((upload.name, upload.file.tell())).encode())
            upload.file.seek(0)
        return digest.hexdigest()

    def _add_file(self, name: str, start: int, is_mask: bool) -> None:
        """Name what has been spooled since `start`."""
        files = self.masks if is_mask else self.uploads
        if len(files) == self._max_files:
            raise TooLargeError(
                f"The form is over the limit of {self._max_files:,} files (FERNERY_MAX_FILES)."
            )
        span = _Span(self._spool, self._reading, start, self._spool.tell() - start)
        files.append(Upload(name, cast(BinaryIO, span)))

    def _flush(self) -> None:
        for chunk in self._pending:
            (self._form or self._spool).write(chunk)
        self._pending.clear()


class _Span(io.BufferedIOBase):
    """A stretch of the spool, as a file of its own."""

    def __init__(self, spool: IO[bytes], reading: threading.Lock, start: int, size: int) -> None:
        self._spool, self._reading, self._start, self._size = spool, reading, start, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, self._size)[whence] + offset
        if position < 0:
            raise OSError("Cannot seek to before the start of the file.")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = self._size - self._position
        if left <= 0:
            return b""
        with self._reading:
            self._spool.seek(self._start + self._position)
            data = self._spool.read(left if size is None or size < 0 else min(size, left))
        self._position += len(data)
        return data
