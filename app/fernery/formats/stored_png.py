"""Writing a PNG without compression, which takes 20 times as long and barely shrinks codes.

imagecodecs' writer guesses too small a buffer for narrow images, and libpng refuses a side of over
a million pixels.
"""

import io
import struct
from collections.abc import Iterator
from typing import cast

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array
from fernery.images.decoders.png import SIGNATURE, chunk_pieces

_GREY, _RGB, _PALETTE = 0, 2, 3
_ZLIB_HEADER = b"\x78\x01"
_BLOCK = struct.Struct("<?HH")  # whether it is the last, its length, and that length inverted
_BLOCK_BYTES, _BAND_BYTES = 0xFFFF, 1 << 20


def stored_png(pixels: Array, palette: bytes = b"") -> bytes:
    """Of HxW or HxWx3 samples in 8 or 16 bits. With RGB triples as `palette`, they are indices."""
    colour_type = _PALETTE if palette else _RGB if pixels.ndim == 3 else _GREY
    header = struct.pack(">IIBB3x", pixels.shape[1], len(pixels), 8 * pixels.itemsize, colour_type)
    file = io.BytesIO()
    file.writelines([SIGNATURE, *chunk_pieces(b"IHDR", header)])
    if palette:
        file.writelines(chunk_pieces(b"PLTE", palette))
    for part in _zlib_stream(pixels):
        file.writelines(chunk_pieces(b"IDAT", part))
    file.writelines(chunk_pieces(b"IEND", b""))
    return file.getvalue()


def _zlib_stream(pixels: Array) -> Iterator[bytes]:
    """A band of rows at a time, so that only the file is of the image's size."""
    row_bytes, checksum = 1 + pixels.nbytes // len(pixels), 1
    step = max(1, _BAND_BYTES // row_bytes)
    yield _ZLIB_HEADER
    for top in range(0, len(pixels), step):
        band = pixels[top : top + step]
        rows = np.empty((len(band), row_bytes), np.uint8)
        rows[:, 0] = 0  # no filter
        rows[:, 1:].view(f">u{pixels.itemsize}")[:] = band.reshape(len(band), -1)
        raw = rows.reshape(-1).data
        checksum = imagecodecs.deflate_adler32(cast(bytes, raw), checksum)
        for start in range(0, len(raw), _BLOCK_BYTES):
            block = raw[start : start + _BLOCK_BYTES]
            yield _BLOCK.pack(False, len(block), len(block) ^ 0xFFFF) + block
    yield _BLOCK.pack(True, 0, 0xFFFF) + checksum.to_bytes(4)
