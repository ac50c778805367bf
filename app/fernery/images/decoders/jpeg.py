"""JPEG. Grey is the file's own Y plane, which needs no colour conversion."""

import re
import struct
from functools import partial

import imagecodecs
import numpy as np
import simplejpeg

from fernery.errors import UnsupportedFormatError
from fernery.images.decoders.frame import Frame, Picture, exif_orientation, inks_to_rgb, row_bands

_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd9\xff])(..)", re.DOTALL)
_FRAME_HEADER = struct.Struct(">BHHB")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_MARKERS, _LOSSLESS_MARKERS = (0xC0, 0xC1), (0xC3, 0xCB)
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_SEGMENT_OR_END = re.compile(_SEGMENT.pattern + b"|" + _END_OF_IMAGE, re.DOTALL)
_MOST_SCANS = 500  # encoders write about ten, and each can be a pass over the whole image
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
_HARMLESS = re.compile(
    # What cameras and phones write, and libjpeg warns about, with every pixel intact.
    r"Invalid SOS parameters|unknown JFIF revision|Unknown Adobe color transform"
    r"|\b\d\d? extraneous bytes|extraneous bytes before marker 0x(?!d[0-79])"
    r"|Could not determine subsampling"
)


def jpeg_frames(data: bytes) -> list[Frame]:
    """One frame: any further pictures in a phone's file are previews and depth maps."""
    header, exif, at = None, b"", 2
    while segment := _SEGMENT.search(data, at):
        marker, body = segment[1][0], segment.end()
        at = body + max(int.from_bytes(segment[2]) - 2, 0)
        if marker in _FRAME_MARKERS:
            header = header or (marker, *_FRAME_HEADER.unpack_from(data, body))
        elif marker == _APP1 and data.startswith(b"Exif\0\0", body):
            exif = exif or data[body:at]
        elif marker == _START_OF_SCAN:
            break
    if header is None or data.rfind(_END_OF_IMAGE, at) < 0:
        raise ValueError("it ends early")
    kind, depth, height, width, channels = header
    has_one_scan = kind in _SEQUENTIAL_MARKERS and data[body] == channels
    if not has_one_scan:
        _check_scans(data, at)
    read = _read_lossless if kind in _LOSSLESS_MARKERS else _read
    orientation = exif_orientation(exif) if exif else 1
    return [Frame(width, height, partial(read, data, depth, channels), orientation)]


def _check_scans(data: bytes, at: int) -> None:
    """Count those of the first picture. Whatever follows its end is never decoded."""
    for _ in range(_MOST_SCANS):
        while (found := _SEGMENT_OR_END.search(data, at)) and found[1]:
            at = found.end() + max(int.from_bytes(found[2]) - 2, 0)
            if found[1][0] == _START_OF_SCAN:
                break
        else:
            return
    raise UnsupportedFormatError(f"This JPEG has over {_MOST_SCANS} scans. Save it again.")


def _read(data: bytes, depth: int, channels: int, color: bool) -> Picture:
    """libjpeg fills a damaged part with grey and only warns, so most warnings are errors here."""
    space = "RGB" if color and channels > 1 else "GRAY"
    if depth == 8:
        try:
            return Picture(simplejpeg.decode_jpeg(data, space, strict=True))
        except ValueError as warning:
            if not _HARMLESS.search(str(warning)):
                raise
    white = (1 << depth) - 1
    if channels == 4:
        inks = white - imagecodecs.jpeg8_decode(data, outcolorspace="CMYK")  # stored inverted
        return Picture(inks_to_rgb(inks, white), white)
    samples = imagecodecs.jpeg8_decode(data, outcolorspace=space.replace("GRAY", "GRAYSCALE"))
    return Picture(samples, white)


def _read_lossless(data: bytes, depth: int, channels: int, color: bool) -> Picture:
    """libjpeg converts no colours of a lossless file, so it is read in the space that it has."""
    try:
        return _read(data, depth, channels, color=True)
    except (ValueError, imagecodecs.Jpeg8Error) as failure:
        if channels != 3 or "color conversion" not in str(failure):
            raise
    white = (1 << depth) - 1
    samples = imagecodecs.jpeg8_decode(data, outcolorspace="YCbCr")
    if not color:
        return Picture(samples[..., 0], white)
    middle = (white + 1) // 2
    for rows in row_bands(samples):
        rgb = (samples[rows] - (0, middle, middle)) @ _YCBCR_TO_RGB
        samples[rows] = np.rint(rgb).clip(0, white)
    return Picture(samples, white)
