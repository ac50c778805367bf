"""The formats of at most 8 bits a sample, which Pillow reads right."""

import io
from functools import cache, partial

import numpy as np
from PIL import Image, ImageFile

from fernery.images.decoders.frame import Frame, Picture, exif_orientation
from fernery.images.decoders.gif import gif_sizes

_GREY_MODES = ("1", "L", "LA")
_STORED_MODES = ("L", "LA", "I;16", "RGB", "RGBA")


def open_header(format_name: str, data: bytes) -> ImageFile.ImageFile:
    """As `Image.open`, less its process-wide pixel limit: ours is checked by the caller."""
    Image.init()
    opener, _ = Image.OPEN[format_name]
    return opener(io.BytesIO(data), "")


def pillow_frames(format_name: str, data: bytes) -> list[Frame]:
    if format_name == "GIF":
        return _gif_frames(data)
    image = open_header(format_name, data)
    turn = exif_orientation(image.info.get("exif", b""))
    return [
        Frame(*image.size, partial(read_frame, image, index), turn, frames_before=index)
        for index in range(frame_count(image, data))
    ]


def frame_count(image: Image.Image, data: bytes) -> int:
    count: int = getattr(image, "n_frames", 1)
    if count > len(data):
        raise ValueError(f"it is too short for {count} frames")
    return count


def read_frame(image: Image.Image, index: int, _color: bool) -> Picture:
    image.seek(index)
    if image.mode not in _STORED_MODES:
        image = image.convert("L" if image.mode in _GREY_MODES else "RGBA")
    return Picture(np.asarray(image))


def _gif_frames(data: bytes) -> list[Frame]:
    """Pillow may fill a whole frame as it opens a GIF, so that waits for the pixel limit."""
    opened = cache(partial(open_header, "GIF", data))

    def read(index: int, size: tuple[int, int], color: bool) -> Picture:
        picture = read_frame(opened(), index, color)
        if opened().size != size:
            raise ValueError("its blocks are out of step")
        return picture

    return [
        Frame(*size, partial(read, index, size), frames_before=index)
        for index, size in enumerate(gif_sizes(data))
    ]
