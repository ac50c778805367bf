"""PNG. Plain files take libdeflate and our own filter kernel, at twice libpng's speed."""

import logging
import struct
import zlib
from functools import partial
from typing import Any

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import inline, kernel
from fernery.images.decoders.frame import Frame, Picture, exif_orientation
from fernery.images.decoders.pillow import pillow_frames

_CHUNK = struct.Struct(">I4s")
_HEADER = struct.Struct(">IIBB2xBI")
_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type; 3 is a palette
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)

# libpng warns about every interlaced file, and about colour profiles that we do not use.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def png_frames(data: bytes) -> list[Frame]:
    width, height, depth, colour_type, interlaced, checksum = _HEADER.unpack_from(data, 16)
    if zlib.crc32(data[12:29]) != checksum:
        raise ValueError("its header has a wrong checksum")
    chunks = _chunks(data)
    if b"acTL" in chunks and int.from_bytes(chunks[b"acTL"][0][:4]) > 1:
        return pillow_frames("PNG", data)
    if interlaced or depth not in (8, 16) or colour_type not in _CHANNELS:
        samples = partial(imagecodecs.png_decode, data)
    else:
        shape = (height, width, _CHANNELS[colour_type])
        samples = partial(_plain_samples, chunks[b"IDAT"], shape, depth // 8)
    orientation = exif_orientation(bytes(chunks[b"eXIf"][0])) if b"eXIf" in chunks else 1
    return [Frame(width, height, lambda _color: Picture(samples()), orientation)]


def _chunks(data: bytes) -> dict[bytes, list[memoryview]]:
    chunks: dict[bytes, list[memoryview]] = {b"IDAT": []}
    view, at = memoryview(data), 8
    while at + 12 <= len(data):
        size, kind = _CHUNK.unpack_from(data, at)
        if kind == b"IEND":
            return chunks
        if size and kind in (b"IDAT", b"eXIf", b"acTL"):
            chunks.setdefault(kind, []).append(view[at + 8 : at + 8 + size])
        at += size + 12
    raise ValueError("it ends early")


def _plain_samples(parts: list[memoryview], shape: tuple[int, int, int], sample_size: int) -> Array:
    height, width, channels = shape
    pixel_size = channels * sample_size
    row_size = width * pixel_size
    rows = np.empty(height * (row_size + 1), np.uint8)
    inflated = imagecodecs.deflate_decode(b"".join(parts), out=rows.data)
    if len(inflated) != rows.size or not _unfilter(rows, height, row_size, pixel_size):
        raise ValueError("its rows do not match its header")
    samples = rows[: height * row_size]
    if sample_size == 2:
        samples = samples.view(">u2").byteswap(inplace=True).view("<u2")
    return samples.reshape(shape)


@inline
def _paeth(left: int, above: int, corner: int) -> int:
    """Of the three, the nearest to `left + above - corner`, in a form that needs no branch."""
    pivot = 3 * corner - above - left
    low, high = min(left, above), max(left, above)
    nearest = low if high <= pivot else corner
    return high if pivot <= low else nearest


@kernel
def _unfilter(rows: Array, height: int, row_size: int, pixel_size: int) -> bool:
    """Undo each row's filter and close the gaps that the filter bytes leave, in place."""
    above = np.zeros(row_size, np.uint8)
    step, end = np.uint64(pixel_size), np.uint64(row_size)  # unsigned indices need no wrapping
    row = np.empty(row_size, np.uint8)
    for y in range(height):
        method = rows[y * (row_size + 1)]
        stored = rows[y * (row_size + 1) + 1 : (y + 1) * (row_size + 1)]
        if method > _PAETH:
            return False
        if method == _NONE:
            for i in range(row_size):
                row[i] = stored[i]
        elif method == _UP:
            for i in range(row_size):
                row[i] = stored[i] + above[i]
        else:
            for first in range(pixel_size):
                left = corner = 0
                at = np.uint64(first)
                while at < end:
                    up: Any = np.int64(above[at])
                    if method == _SUB:
                        guess = left
                    elif method == _AVERAGE:
                        guess = (left + up) >> 1
                    else:
                        guess = _paeth(left, up, corner)
                    left, corner = (stored[at] + guess) & 255, up
                    row[at] = left
                    at += step
        done = rows[y * row_size : (y + 1) * row_size]
        for i in range(row_size):
            done[i] = row[i]
        above, row = row, above
    return True
