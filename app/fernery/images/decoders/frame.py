"""What every decoder gives, and the conventions that they share."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array

_ORIENTATION_TAG = 0x0112
_BAND_PIXELS = 1 << 16


class Picture(NamedTuple):
    """Samples as the file stores them: HxW, or HxWxC with grey or RGB first and alpha last."""

    samples: Array
    white: int | None = None
    """The value of full brightness, where the file gives one for unsigned samples."""


class Frame(NamedTuple):
    """One page of a file, known by its header alone until `read(color)` is called."""

    width: int
    height: int
    read: Callable[[bool], Picture]
    orientation: int = 1
    """As in EXIF and TIFF, from 1 (upright) to 8."""
    frames_before: int = 0
    """Of an animation: how many frames are decoded on the way to this one."""
    frames_held: int = 1
    """How many frames of this size are in memory while this one is read."""

    @property
    def held_pixels(self) -> int:
        return self.width * self.height * self.frames_held


def exif_orientation(exif: bytes) -> int:
    """The orientation in an EXIF block. Like viewers, take a broken block for upright."""
    tiff = exif.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", tiff, entry)
            if tag == _ORIENTATION_TAG:
                short_or_long = "H" if kind == 3 else "I"
                return int(struct.unpack_from(order + short_or_long, tiff, entry + 8)[0])
    except struct.error:
        pass
    return 1


def inks_to_rgb(cmyk: Array, white: int) -> Array:
    """Each colour is the light that its own ink and the black ink let through."""
    rgb = np.empty((*cmyk.shape[:2], 3), cmyk.dtype)
    for rows in row_bands(cmyk):
        past_black = (white - cmyk[rows, :, 3:4].astype(np.float64)) / white
        rgb[rows] = np.rint((white - cmyk[rows, :, :3]) * past_black)
    return rgb


def row_bands(image: Array) -> list[slice]:
    """A few rows at a time, so that arithmetic in floats needs no copy of the whole image."""
    step = max(1, _BAND_PIXELS // max(1, image.shape[1]))
    return [slice(top, top + step) for top in range(0, len(image), step)]
