"""JPEG. Grey is the file's own Y plane, which needs no colour conversion."""

import re
import struct
from functools import partial

import imagecodecs
import simplejpeg

from fernery.images.decoders.frame import Frame, Picture, exif_orientation, inks_to_rgb

_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd9\xff])(..)", re.DOTALL)
_FRAME_HEADER = struct.Struct(">BHHB")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_END_OF_IMAGE = b"\xff\xd9"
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
            header = header or _FRAME_HEADER.unpack_from(data, body)
        elif marker == _APP1 and data.startswith(b"Exif\0\0", body):
            exif = exif or data[body:at]
        elif marker == _START_OF_SCAN:
            break
    if header is None or data.rfind(_END_OF_IMAGE, at) < 0:
        raise ValueError("it ends early")
    depth, height, width, channels = header
    orientation = exif_orientation(exif) if exif else 1
    return [Frame(width, height, partial(_read, data, depth, channels), orientation)]


def _read(data: bytes, depth: int, channels: int, color: bool) -> Picture:
    """libjpeg fills a damaged part with grey and only warns, so most warnings are errors here."""
    space = "RGB" if color and channels > 1 else "GRAY"
    if depth == 8:
        try:
            return Picture(simplejpeg.decode_jpeg(data, space, strict=True))
        except ValueError as warning:
            if not _HARMLESS.search(str(warning)):
                raise
    if channels == 4:
        inks = 255 - imagecodecs.jpeg8_decode(data, outcolorspace="CMYK")  # stored inverted
        return Picture(inks_to_rgb(inks, 255))
    samples = imagecodecs.jpeg8_decode(data, outcolorspace=space.replace("GRAY", "GRAYSCALE"))
    return Picture(samples, (1 << depth) - 1)
