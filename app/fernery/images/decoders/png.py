"""PNG. Plain files take libdeflate and our own filter kernel, at twice libpng's speed."""

import logging
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import inline, kernel
from fernery.images.decoders.apng import Animation
from fernery.images.decoders.frame import Frame, Picture, exif_orientation

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_LIBPNG_SIDE = 1_000_000
_CHUNK = struct.Struct(">I4s")
_HEADER = struct.Struct(">IIBB2xBI")
_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type; 3 is a palette
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)

# libpng warns about every interlaced file, and about colour profiles that we do not use.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    colour_type: int
    interlaced: int


def png_frames(data: bytes) -> list[Frame]:
    *fields, checksum = _HEADER.unpack_from(data, 16)
    if zlib.crc32(data[12:29]) != checksum:
        raise ValueError("its header has a wrong checksum")
    header, first = _Header(*fields), dict[bytes, memoryview]()
    stream = bytearray()
    for kind, body in _chunks(data):
        if kind == b"IDAT":
            stream += body
        elif body and kind in (b"eXIf", b"acTL", b"PLTE", b"tRNS"):
            first.setdefault(kind, body)
    orientation = exif_orientation(bytes(first[b"eXIf"])) if b"eXIf" in first else 1
    samples = partial(_samples, header, first)
    if b"acTL" not in first or (count := int.from_bytes(first[b"acTL"][:4])) < 2:
        size = header.width, header.height
        return [Frame(*size, lambda _color: Picture(samples(*size, stream)), orientation)]
    animation = Animation(header.width, header.height, _chunks(data), samples)
    if len(animation) < count:
        raise ValueError("it ends early")
    return [
        Frame(header.width, header.height, partial(animation.read, index), orientation, index)
        for index in range(len(animation))
    ]


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    view, at = memoryview(data), 8
    while at + 12 <= len(data):
        size, kind = _CHUNK.unpack_from(data, at)
        if kind == b"IEND":
            return
        yield kind, view[at + 8 : at + 8 + size]
        at += size + 12
    raise ValueError("it ends early")


def _samples(
    header: _Header, first: dict[bytes, memoryview], width: int, height: int, stream: bytearray
) -> Array:
    """HxWxC, of the image or of one frame."""
    if not width or not height:
        raise ValueError("it has no pixels")
    is_plain = header.depth in (8, 16) and header.colour_type in _CHANNELS and not header.interlaced
    if is_plain and not (b"acTL" in first and b"tRNS" in first):  # only blending needs that
        shape = (height, width, _CHANNELS[header.colour_type])
        return _plain_samples(stream, shape, header.depth // 8)
    if max(width, height) > _LIBPNG_SIDE:
        raise NotImplementedError(
            f"a side of over {_LIBPNG_SIDE:,} pixels needs plain 8 or 16 bits"
        )
    # libpng gets only the chunks that make pixels: it would inflate every text and profile too.
    chunks = [
        (b"IHDR", _HEADER.pack(width, height, *header[2:], 0)[:-4]),
        *((kind, bytes(first[kind])) for kind in (b"PLTE", b"tRNS") if kind in first),
        (b"IDAT", bytes(stream)),
        (b"IEND", b""),
    ]
    file = SIGNATURE + b"".join(piece for chunk in chunks for piece in chunk_pieces(*chunk))
    return np.atleast_3d(imagecodecs.png_decode(file))


def chunk_pieces(kind: bytes, body: bytes | memoryview) -> list[bytes | memoryview]:
    checksum = imagecodecs.deflate_crc32(kind)
    checksum = imagecodecs.deflate_crc32(cast(bytes, body), checksum) if body else checksum
    return [_CHUNK.pack(len(body), kind), body, checksum.to_bytes(4)]


def _plain_samples(stream: bytearray, shape: tuple[int, int, int], sample_size: int) -> Array:
    height, width, channels = shape
    pixel_size = channels * sample_size
    row_size = width * pixel_size
    rows = np.empty(height * (row_size + 1), np.uint8)
    inflated = imagecodecs.deflate_decode(stream, out=rows.data)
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
