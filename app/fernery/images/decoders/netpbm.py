"""PBM, PGM, PPM and PFM: a short text header, then the samples as they are."""

import io
import re

import numpy as np

from fernery.engine.arrays import Array
from fernery.images.decoders.frame import Frame, Picture

_COMMENT = rb"#[^\r\n]*+"
_GAP = rb"(?:\s|" + _COMMENT + rb")++"
_SIZE = _GAP + rb"(\d+)" + _GAP + rb"(\d+)"
_BITMAP_HEADER = re.compile(rb"P[14]" + _SIZE + rb"()\s")
_HEADER = re.compile(rb"P[2356fF]" + _SIZE + _GAP + rb"([-+.\deE]+)\s")


def netpbm_frames(data: bytes) -> list[Frame]:
    kind = chr(data[1])
    header = (_BITMAP_HEADER if kind in "14" else _HEADER).match(data)
    if header is None:
        raise ValueError("its header is incomplete")
    width, height = int(header[1]), int(header[2])
    shape = (height, width, 3 if kind in "36F" else 1)
    count = height * width * shape[2]
    body = memoryview(data)[header.end() :]

    def read(_color: bool) -> Picture:
        if kind in "14":
            ink = _text_bits(body, count) if kind == "1" else _packed_bits(body, height, width)
            return Picture(1 - ink.reshape(shape), white=1)
        if kind in "fF":  # the sign of the scale gives the byte order; rows go upwards
            samples = _binary(body, "<f4" if float(header[3]) < 0 else ">f4", count)
            return Picture(samples.reshape(shape)[::-1])
        white = int(header[3])
        dtype = "u1" if white < 256 else ">u2"
        samples = _text(body, count) if kind in "23" else _binary(body, dtype, count)
        if not 0 < white < 65536 or (white != 255 and samples.max(initial=0) > white):
            raise ValueError(f"its samples do not fit its maximum value of {white}")
        return Picture(samples.astype(dtype, copy=False).reshape(shape), white=white)

    return [Frame(width, height, read)]


def _binary(body: memoryview | bytes, dtype: str, count: int) -> Array:
    size = count * np.dtype(dtype).itemsize
    if len(body) < size:
        raise ValueError("it ends early")
    if len(body) == size + 1 and body[0] == ord("\n"):  # the header ended in "\r\n"
        body = body[1:]
    return np.require(np.frombuffer(body, dtype, count), requirements="A")


def _packed_bits(body: memoryview, height: int, width: int) -> Array:
    rows = _binary(body, "u1", height * -(-width // 8)).reshape(height, -1)
    return np.unpackbits(rows, axis=1, count=width)


def _without_comments(body: memoryview) -> bytes:
    """`re.sub` would hold an object for the text between each two of them."""
    kept, at = io.BytesIO(), 0
    for comment in re.finditer(_COMMENT, body):
        kept.write(body[at : comment.start()])
        at = comment.end()
    kept.write(body[at:])
    return kept.getvalue()


def _text_bits(body: memoryview, count: int) -> Array:
    return _binary(_without_comments(body).translate(None, b" \t\n\r\f\v"), "u1", count) & 1


def _text(body: memoryview, count: int) -> Array:
    samples = np.fromstring(_without_comments(body).strip(), np.uint32, sep=" ")
    if len(samples) < count:
        raise ValueError("it ends early")
    return samples[:count]
