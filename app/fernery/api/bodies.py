"""Request bodies: one raw file, or a form of many.

All the files of a body share one spool, in memory while it is small and on disk after that, so
10,000 files cost one descriptor and no memory. The spool has no name: a crash leaves nothing.
"""

import asyncio
import io
import threading
from collections.abc import AsyncIterator
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, Self, cast

import xxhash
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fernery.api.problems import RefusalError
from fernery.errors import InvalidInputError, TooLargeError
from fernery.formats.uploads import Upload
from fernery.settings import Settings

PATIENCE_SECONDS = 60
"""How long a client may neither send nor read before it is dropped."""

_BLOCK, _MOST_MEMORY = 1 << 20, 16 << 20
_SLIGHT_BYTES, _SLIGHT_PARTS = 1 << 17, 6
_MOST_FIELDS = 100
_LONGEST_FIELD = 4096
_FILE_FIELDS = {"files": "files", "file": "files", "files[]": "files", "mask": "mask"}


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

    def __init__(self, content_type: str, settings: Settings, *, waiting: bool) -> None:
        """A body that is `waiting` its turn may take less memory than one about to be read."""
        self._memory = _BLOCK if waiting else _MOST_MEMORY
        self.fields: list[tuple[str, str]] = []
        self.uploads: list[Upload] = []
        self.masks: list[Upload] = []
        self._max_files = settings.max_files
        self._spool = SpooledTemporaryFile(self._memory, dir=str(settings.data_dir))  # noqa: SIM115
        self._reading = threading.Lock()
        self._pending: list[bytes] = []
        self._received = 0
        is_form = content_type.lower().startswith("multipart/form-data")
        self._form = _FormReader(self, self._spool, content_type) if is_form else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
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
        elif self._received > self._memory:
            self._flush()
            self.add_file("files", "", 0)
        elif self._received:
            self.uploads.append(Upload("", io.BytesIO(b"".join(self._pending))))
            self._pending.clear()

    def add_file(self, field: str, name: str, start: int) -> None:
        """Name what has been spooled since `start`."""
        if field not in _FILE_FIELDS:
            raise InvalidInputError(f"Send files in the form field 'files', not {field!r}.")
        files = self.masks if _FILE_FIELDS[field] == "mask" else self.uploads
        if len(files) == self._max_files:
            raise TooLargeError(
                f"The form is over the limit of {self._max_files:,} files (FERNERY_MAX_FILES)."
            )
        span = _Span(self._spool, self._reading, start, self._spool.tell() - start)
        files.append(Upload(name, cast(BinaryIO, span)))

    def digest(self) -> str:
        """Of the files' names and content, and so the same under any form boundary."""
        digest = xxhash.xxh3_128()
        for upload in self.uploads:
            while block := upload.file.read(_BLOCK):
                digest.update(block)
            digest.update(repr((upload.name, upload.file.tell())).encode())
            upload.file.seek(0)
        return digest.hexdigest()

    def _flush(self) -> None:
        for chunk in self._pending:
            (self._form or self._spool).write(chunk)
        self._pending.clear()


class _FormReader:
    """Sorts the parts of a form into a body's fields and files."""

    def __init__(self, body: Body, spool: IO[bytes], content_type: str) -> None:
        self._body, self._spool = body, spool
        self._header = bytearray()
        self._disposition: dict[bytes, bytes] = {}
        self._text: bytearray | None = None
        self._start = 0
        self._ended = False
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise _malformed("its Content-Type gives no boundary")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_text,
                    "on_header_value": self._on_header_text,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_headers_finished,
                    "on_part_data": self._on_part_data,
                    "on_part_end": self._on_part_end,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as failure:
            raise _malformed(str(failure)) from None

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as failure:
            raise _malformed(str(failure)) from None

    def check_ended(self) -> None:
        if not self._ended:
            raise _malformed("it is cut off before its last boundary")

    def _parameter(self, name: bytes) -> str:
        return self._disposition.get(name, b"").decode(errors="replace")

    def _on_header_text(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            self._disposition = parse_options_header(bytes(self._header))[1]
        self._header.clear()

    def _on_headers_finished(self) -> None:
        is_file = b"filename" in self._disposition or self._parameter(b"name") in _FILE_FIELDS
        self._text = None if is_file else bytearray()
        self._start = self._spool.tell()

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._text is None:
            self._spool.write(memoryview(data)[start:end])
        elif len(self._text) + end - start <= _LONGEST_FIELD:
            self._text += data[start:end]
        else:
            raise _malformed(f"{self._parameter(b'name')!r} is over {_LONGEST_FIELD} bytes long")

    def _on_part_end(self) -> None:
        field, filename = self._parameter(b"name"), self._parameter(b"filename")
        if self._text is not None:
            if len(self._body.fields) == _MOST_FIELDS:
                raise _malformed(f"it has over {_MOST_FIELDS} text fields")
            self._body.fields.append((field, self._text.decode(errors="replace")))
        elif filename or self._spool.tell() > self._start:  # not a browser's empty file input
            self._body.add_file(field, filename, self._start)
        self._disposition = {}

    def _on_end(self) -> None:
        self._ended = True


def _malformed(reason: str) -> RefusalError:
    return RefusalError(400, "malformed_form", f"The form cannot be read: {reason}.")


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
