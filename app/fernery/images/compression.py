"""Single files that are compressed whole, such as `scan.tif.gz`."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

SUFFIXES = (".gz", ".bz2", ".xz")
DAMAGE = (zlib.error, lzma.LZMAError, EOFError, OSError)

OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def decompressing(file: IO[bytes], start: bytes) -> Any:
    """A reader of what a compressed file holds. Any other file is returned as it is."""
    opener = next((each for magic, each in OPENERS.items() if start.startswith(magic)), None)
    return opener(file) if opener else file


def uncompressed_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name
