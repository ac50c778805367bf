"""Bringing any image to the 8 bits and the sizes that a designed classifier works at."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.planes import to_grey
from fernery.engine.ranges import to_range
from fernery.errors import InvalidInputError, LimitError
from fernery.images.levels import Levels, usual_white

_HEADROOM = 0.1  # for levels that the training images do not reach
_WIDE_RATIO = 6  # between the window and a dim class, which would get too few of its 8 bits
_STRIP_PIXELS = 1 << 22
_BAND_PIXELS = 1 << 20
_MOST_TILES, _MOST_ENLARGED = 1024, 1 << 27


class Window(BaseModel):
    """The levels that become black and white."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: FiniteFloat
    high: FiniteFloat
    relative: bool
    """In shares of the image type's range. If not, in the image's own numbers."""
    knee: float | None = Field(None, ge=1e-12, le=1)
    """If given, levels above this share of the window are spaced by their logarithm."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high <= self.low:
            raise ValueError("high must be above low")
        return self

    @classmethod
    def around(cls, levels: Levels, ends: Array, classes: Array) -> Self | None:
        """From the low and high end of every image, on the scale of `levels`.

        Return None if the images fill their type's range, so that no window is needed.
        """
        if levels.is_eight_bit:
            return None
        relative = levels.type_white is not None
        ends = ends / (levels.type_white or 1)
        low, high = float(ends.min()), float(ends.max())
        heights = (ends[classes == index, 1] - low for index in range(classes.max() + 1))
        dim = min(float(np.quantile(own, 0.25)) for own in heights)
        if 0 < dim < (high - low) / _WIDE_RATIO:
            knee = max(dim / (high - low) / 4, 1e-12)
            return cls(low=low, high=high + _HEADROOM * (high - low), relative=relative, knee=knee)
        white = 1 if relative else 255
        if low >= 0 and high <= white and high - low > white / 2:
            return None if relative else cls(low=0, high=white, relative=False)
        margin = _HEADROOM * (high - low) or max(abs(high), 1.0)
        return cls(low=low - margin, high=high + margin, relative=relative)

    def apply(self, image: Array) -> Array:
        if image.dtype in (np.uint8, np.uint16):
            return _table(self, image.dtype)[image]
        bands = np.array_split(image, -(-image.size // _BAND_PIXELS))
        return np.concatenate([self.levels_of(band) for band in bands if band.size])

    def levels_of(self, image: Array) -> Array:
        values = to_range(image, 1) if self.relative else image.astype(np.float64)
        shares = (values.clip(self.low, self.high) - self.low) / (self.high - self.low)
        if self.knee:
            shares = np.log1p(shares / self.knee) / math.log1p(1 / self.knee)
        levels: Array = np.rint(shares * 255).astype(np.uint8)
        return levels


@lru_cache(maxsize=64)
def _table(window: Window, dtype: np.dtype[np.generic]) -> Array:
    return window.levels_of(np.arange(1 << 8 * dtype.itemsize).astype(dtype))


class Canvas(BaseModel):
    """With a `zoom`, every image is scaled by that, so a surface keeps its grain at any size.
    Without one, an image is a whole scene or object, and is brought to the area of the others."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window: Window | None = None
    color: bool = False
    refused_below: int = Field(1, ge=1, description="Images with a shorter side are refused.")
    min_side: int = Field(1, ge=1, le=1024, description="A shorter side is made this long.")
    zoom: float | None = Field(None, ge=1e-4, le=32)
    min_area: int | None = Field(None, ge=1, le=2**24, description="Of the training images.")
    max_area: int | None = Field(None, ge=1, description="Of the training images.")

    def prepare(self, image: Array) -> Array:
        height, width = image.shape[:2]
        if min(height, width) < self.refused_below:
            raise InvalidInputError(
                f"The image is {height}x{width} pixels (height x width). The smallest size for "
                f"this classifier is {self.refused_below}x{self.refused_below}.",
                code="image_too_small",
            )
        size = self.scaled((height, width))
        if math.prod(size) > max(height * width, _MOST_ENLARGED):
            raise LimitError(
                f"This classifier learned on tiny images, and would enlarge this one to "
                f"{math.prod(size):,} pixels; the limit is {_MOST_ENLARGED:,}. Send it in tiles."
            )
        image = self.window.apply(image) if self.window else to_range(image, 255)
        image = image if self.color else to_grey(image)
        if size != (height, width):
            picture = Image.fromarray(image)
            image = np.asarray(picture.resize(size[::-1], Image.Resampling.BICUBIC, reducing_gap=3))
        if min(size) < self.min_side:  # mirrored, since stretching would change the grain
            margins = [(0, max(self.min_side - side, 0)) for side in size]
            image = np.pad(image, margins + [(0, 0)] * (image.ndim - 2), "symmetric")
        return image

    def kept(self, size: Sequence[int]) -> tuple[slice, slice]:
        """The whole image, but for a long strip, which widening would make many times larger.
        The middle of that is read."""
        area, sides = size[0] * size[1], self.scaled(size[:2])
        widened = math.prod(max(side, self.min_side) for side in sides)
        if min(sides) > self.min_side or widened <= max(area, _STRIP_PIXELS):
            return slice(None), slice(None)
        length = max(max(size[:2]) * max(area // 4, _STRIP_PIXELS) // widened, 1)
        start = (max(size[:2]) - length) // 2
        middle = slice(start, start + length)
        return (middle, slice(None)) if size[0] > size[1] else (slice(None), middle)

    def scaled(self, size: Sequence[int]) -> Size:
        """An image's size here, before any mirroring."""
        (height, width), area = size, size[0] * size[1]
        if self.zoom:
            return max(round(height * self.zoom), 1), max(round(width * self.zoom), 1)
        zoom = min(math.sqrt(self.max_area / area), 1) if self.max_area else 1
        if self.min_area and area < self.min_area / 2:
            zoom = math.sqrt(self.min_area / area)
        return max(round(height * zoom), self.min_side), max(round(width * zoom), self.min_side)

    def tiles(self, shape: Sequence[int]) -> Size:
        """The grid that cuts a prepared surface into parts of about the training images' area.

        A histogram of more pixels is smoother, which a classifier would take for another texture.
        """
        if not (self.zoom and self.max_area):
            return 1, 1
        (height, width), most = shape[:2], [max(side // self.min_side, 1) for side in shape[:2]]
        count = min(height * width / self.max_area, _MOST_TILES)
        rows = min(max(round(math.sqrt(count * height / width)), 1), most[0], math.ceil(count))
        return rows, min(max(round(count / rows), 1), most[1])

    def implied_levels(self) -> Levels:
        """As much as the window of a file without levels tells."""
        if (window := self.window) is None:
            return Levels(type="uint8", white=255, certain=True, recorded=False)
        peak = max(window.high, -window.low) * (65535 if window.relative else 1)
        white = usual_white(peak / (1 + _HEADROOM))
        return Levels(
            type="uint16" if window.relative else "float",
            white=min(white, 65535) if window.relative else white,
            certain=window.relative and white >= 65535,
            dimmest=None if window.relative else peak / 4,
            brightest=peak,
            recorded=False,
        )
