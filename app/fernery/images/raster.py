"""An image as every model takes it, and the options that say how to read one."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError

Range = tuple[float, float]
"""The values that are black and white."""

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}(?:[-\u2013,:]|to){_NUMBER}")
_LARGEST_LEVEL = 1e100
_SAMPLED_PIXELS = 4096


class ReadOptions(NamedTuple):
    levels: Range | None = None
    bands: tuple[int, ...] | None = None

    @classmethod
    def of(cls, levels: Any = None, bands: Any = None) -> Self:
        """From the user's text or numbers.

        >>> ReadOptions.of("-1000-400", "3,2,1")
        ReadOptions(levels=(-1000.0, 400.0), bands=(3, 2, 1))
        """
        return cls(
            None if levels is None else _parse_levels(levels),
            None if bands is None else _parse_bands(bands),
        )


AS_STORED = ReadOptions()


@dataclass(slots=True)
class Raster:
    pixels: Array
    """HxW or HxWx3, as `as_image` gives."""
    levels: Range | None = None
    """Where the file or the user says what they are."""
    missing: Array | None = None
    """HxW, true where a pixel is declared missing. Its value is then zero."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    def with_levels(self, levels: Range | None) -> "Raster":
        """The user's `levels` apply unless the file has its own, as 8 bits beside 12 do."""
        if levels is None or self.levels is not None:
            return self
        black, white = levels
        if self.pixels.dtype == np.uint8 and white > 255:
            return replace(self, levels=(0, 255))
        if np.median(sampled(self.pixels)) > white + (white - black) / 2:
            raise InvalidInputError(
                f"`levels` is {black:g}-{white:g}, but most of this image is far above that: its "
                f"values run from {self.pixels.min():g} to {self.pixels.max():g}.",
                code="range_mismatch",
            )
        return replace(self, pixels=clipped(self.pixels, levels), levels=levels)


def sampled(pixels: Array) -> Array:
    """A few thousand pixels from all over an image, as (pixels, channels)."""
    height, width = pixels.shape[:2]
    rows = min(height, max(math.isqrt(_SAMPLED_PIXELS), _SAMPLED_PIXELS // width))
    # Odd steps do not fall in with a pattern that repeats every few pixels.
    some = pixels[:: height // rows | 1, :: max(width * rows // _SAMPLED_PIXELS, 1) | 1]
    return some.reshape(some.shape[0] * some.shape[1], -1)


def clipped(pixels: Array, levels: Range) -> Array:
    black, white = levels
    if pixels.dtype == bool:
        return pixels
    if pixels.dtype.kind != "f":
        limits = np.iinfo(pixels.dtype)
        black, white = (min(max(round(level), limits.min), limits.max) for level in levels)
    within: Array = pixels.clip(black, white)
    return within


def _parse_levels(levels: Any) -> Range:
    try:
        found = _RANGE.fullmatch(levels) if isinstance(levels, str) else None
        black, white = map(float, found.groups() if found else np.ravel(levels))
        if -_LARGEST_LEVEL < black < white < _LARGEST_LEVEL:
            return black, white
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInputError(
        f"`levels` is the value of black and the higher one of white, as in 0-4095, not {levels!r}."
    )


def _parse_bands(bands: Any) -> tuple[int, ...]:
    text = bands if isinstance(bands, str) else ",".join(map(str, np.ravel(bands)))
    if not re.fullmatch(r"\s*[0-9]{1,4}\s*(?:(?:,\s*[0-9]{1,4}\s*){2})?", text):
        raise InvalidInputError(
            f"`bands` is one band, or three for red, green and blue, counted from 0: 2 or 3,2,1. "
            f"It cannot be {bands!r}."
        )
    return tuple(map(int, text.split(",")))
