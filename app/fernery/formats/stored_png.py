"""Writing a PNG without compression, which takes 20 times as long and barely shrinks codes.

imagecodecs' writer guesses too small a buffer for narrow images, and libpng refuses a side of over
a million pixels.
"""

import struct
from typing import cast

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE = 0, 2, 3
_CHUNK_BYTES = 1 << 24


def stored_png(pixels: Array, palette: bytes = b"") -> bytes:
    """Of HxW or HxWx3 samples in 8 or 16 bits. With RGB triples as `palette`, they are indices."""
    height, width = pixels.shape[:2]
    rows = np.empty((height, 1 + pixels.nbytes // height), np.uint8)
    rows[:, 0] = 0  # no filter
    rows[:, 1:].view(f">u{pixels.itemsize}")[:] = pixels.reshape(height, -1)
    stream = memoryview(imagecodecs.deflate_encode(cast(bytes, rows.reshape(-1)), level=0))
    del rows

    colour_type = _PALETTE if palette else _RGB if pixels.ndim == 3 else _GREY
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type)
    pieces = [_SIGNATURE, *_chunk(b"IHDR", header), *(_chunk(b"PLTE", palette) if palette else ())]
    for start in range(0, len(stream), _CHUNK_BYTES):
        pieces += _chunk(b"IDAT", stream[start : start + _CHUNK_BYTES])
    return b"".join([*pieces, *_chunk(b"IEND", b"")])


def _chunk(kind: bytes, body: bytes | memoryview) -> list[bytes | memoryview]:
    checksum = imagecodecs.deflate_crc32(kind)
    checksum = imagecodecs.deflate_crc32(cast(bytes, body), checksum) if body else checksum
    return [len(body).to_bytes(4), kind, body, checksum.to_bytes(4)]
