"""Reading a multipart form as it arrives.

Starlette's reader gives each file a megabyte of memory or a descriptor of its own, which 10,000
files would exhaust.
"""

import re
from collections.abc import Callable
from typing import IO
from urllib.parse import unquote

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fernery.api.problems import RefusalError
from fernery.errors import InvalidInputError

OnFile = Callable[[str, int, bool], None]
"""Takes a file's name, where it starts in the spool, and whether it is a mask."""

_MOST_FIELDS = 100
_LONGEST_FIELD = 4096
_FILE_FIELDS = ("files", "file", "files[]", "mask")
_EXTENDED_FILENAME = re.compile(
    rb""";\s*filename\*\s*=\s*"?(utf-8|iso-8859-1)'[\w-]*'([^;"\s]+)""", re.IGNORECASE
)


class FormReader:
    """Keeps the text fields. Each file is appended to `spool`, and then announced."""

    def __init__(self, content_type: str, spool: IO[bytes], on_file: OnFile) -> None:
        self.fields: list[tuple[str, str]] = []
        self._spool, self._on_file = spool, on_file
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
            self._disposition = _disposition_of(bytes(self._header))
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
            if len(self.fields) == _MOST_FIELDS:
                raise _malformed(f"it has over {_MOST_FIELDS} text fields")
            self.fields.append((field, self._text.decode(errors="replace")))
        elif filename or self._spool.tell() > self._start:  # not a browser's empty file input
            if field not in _FILE_FIELDS:
                raise InvalidInputError(f"Send files in the form field 'files', not {field!r}.")
            self._on_file(filename, self._start, field == "mask")
        self._disposition = {}

    def _on_end(self) -> None:
        self._ended = True


def _disposition_of(header: bytes) -> dict[bytes, bytes]:
    """.NET and some other clients send a name outside ASCII as `filename*` (RFC 8187).

    python-multipart ignores it, and the `filename` beside it is missing or garbled.
    """
    parameters = parse_options_header(header)[1]
    if extended := _EXTENDED_FILENAME.search(header):
        parameters[b"filename"] = unquote(extended[2], encoding=extended[1].decode()).encode()
    return parameters


def _malformed(reason: str) -> RefusalError:
    return RefusalError(400, "malformed_form", f"The form cannot be read: {reason}.")
