"""Writing a PNG without compression, which takes 20 times as long and barely shrinks codes.

imagecodecs' writer guesses too small a buffer for narrow images, and libpng refuses a side of over
a million pixels.
"""

import struct
from typing import cast

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array
from fernery.images.decoders.png import SIGNATURE, chunk_pieces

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
    pieces = [
        SIGNATURE,
        *chunk_pieces(b"IHDR", header),
        *(chunk_pieces(b"PLTE", palette) if palette else ()),
    ]
    for start in range(0, len(stream), _CHUNK_BYTES):
        pieces += chunk_pieces(b"IDAT", stream[start : start + _CHUNK_BYTES])
    return b"".join([*pieces, *chunk_pieces(b"IEND", b"")])
