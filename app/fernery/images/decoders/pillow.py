"""The formats of at most 8 bits a sample, which Pillow reads right."""

import io
from functools import partial

import numpy as np
from PIL import Image, ImageFile

from fernery.images.decoders.frame import Frame, Picture, exif_orientation

_GREY_MODES = ("1", "L", "LA")
_STORED_MODES = ("L", "LA", "I;16", "RGB", "RGBA")


def open_header(format_name: str, data: bytes) -> ImageFile.ImageFile:
    """As `Image.open`, less its process-wide pixel limit: ours is checked by the caller."""
    Image.init()
    opener, _ = Image.OPEN[format_name]
    return opener(io.BytesIO(data), "")


def pillow_frames(format_name: str, data: bytes) -> list[Frame]:
    image = open_header(format_name, data)
    count = getattr(image, "n_frames", 1)
    if count > len(data):
        raise ValueError(f"it is too short for {count} frames")
    turn = exif_orientation(image.info.get("exif", b""))
    return [Frame(*image.size, partial(_read, image, index), turn) for index in range(count)]


def _read(image: Image.Image, index: int, _color: bool) -> Picture:
    image.seek(index)
    if image.mode not in _STORED_MODES:
        image = image.convert("L" if image.mode in _GREY_MODES else "RGBA")
    return Picture(np.asarray(image))
