"""JPEG 2000, AVIF and HEIC, whose deep samples Pillow would cut to 8 bits."""

import io
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import imagecodecs
import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import UnsupportedFormatError
from fernery.images.decoders.frame import Frame, Picture, exif_orientation, inks_to_rgb
from fernery.images.decoders.isolation import isolated
from fernery.images.decoders.pillow import frame_count, open_header, read_frame

_CODESTREAM = b"\xff\x4f\xff\x51"
_IMAGE_AND_TILE_SIZE = struct.Struct(">8x4I16xHB")
_CMYK_BOX = b"colr\x01\0\0\0\0\0\x0c"
_AV1_HIGH_DEPTH, _AV1_TWELVE_BITS = 0x40, 0x20


def jpeg2000_frames(data: bytes) -> list[Frame]:
    return isolated(_jpeg2000_frames, data)


def avif_frames(data: bytes) -> list[Frame]:
    return isolated(_avif_frames, data)


def heic_frames(data: bytes) -> list[Frame]:
    return isolated(_heic_frames, data)


def _jpeg2000_frames(data: bytes) -> list[Frame]:
    start = data.find(_CODESTREAM)
    if start < 0:
        raise ValueError("it ends early")
    right, bottom, left, top, channels, depth = _IMAGE_AND_TILE_SIZE.unpack_from(data, start)
    if channels > 4:
        raise UnsupportedFormatError(f"This JPEG 2000 has {channels} bands. Save one, or RGB.")
    white = None if depth & 0x80 else (2 << depth) - 1  # the top bit marks signed samples

    def read(_color: bool) -> Picture:
        samples = imagecodecs.jpeg2k_decode(data, planar=False)
        if white and data.find(_CMYK_BOX, 0, start) >= 0:
            samples = inks_to_rgb(samples, white)
        return Picture(samples, white=white)

    return [Frame(right - left, bottom - top, read)]


def _avif_frames(data: bytes) -> list[Frame]:
    header = open_header("AVIF", data)
    orientation = exif_orientation(header.info.get("exif", b""))  # from its rotation boxes
    flags = data[data.index(b"av1C") + 6]
    white = 255 if not flags & _AV1_HIGH_DEPTH else 4095 if flags & _AV1_TWELVE_BITS else 1023
    count = frame_count(header, data)

    # Given an `index`, imagecodecs writes the later frames past the end of its array. So Pillow
    # reads 8-bit animations frame by frame, and a deep one is decoded whole.
    if count > 1 and white == 255:
        read, together = partial(read_frame, header), 1
    else:
        read, together = (
            partial(_avif_picture, cache(partial(_avif_stack, data, count)), white),
            count,
        )
    return [
        Frame(*header.size, partial(read, index), orientation, index, together)
        for index in range(count)
    ]


def _avif_stack(data: bytes, count: int) -> Array:
    samples = imagecodecs.avif_decode(data)
    return samples if count > 1 else samples[np.newaxis]


def _avif_picture(stack: Callable[[], Array], white: int, index: int, _color: bool) -> Picture:
    return Picture(stack()[index], white)


def _heic_frames(data: bytes) -> list[Frame]:
    try:
        import pillow_heif
    except ImportError:
        raise UnsupportedFormatError(
            "HEIC images need the `heic` extra: install `fernery[heic]`, or send a JPEG or PNG."
        ) from None

    def read(image: Any, _color: bool) -> Picture:
        return Picture(np.array(image))  # upright, and shifted to fill 8 or 16 bits

    images = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    primary_first = sorted(images, key=lambda image: not image.info["primary"])
    return [Frame(each.size[0], each.size[1], partial(read, each)) for each in primary_first]
