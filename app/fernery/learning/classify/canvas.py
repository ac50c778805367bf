"""Bringing any image to the 8 bits and the sizes that a designed classifier works at."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, to_grey
from fernery.engine.ranges import range_top, to_range, without_padding_bits
from fernery.errors import InvalidInputError

_HEADROOM = 0.1  # for levels that the sampled images do not reach


class Window(BaseModel):
    """The levels that become black and white."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: FiniteFloat
    high: FiniteFloat
    relative: bool
    """In shares of the image type's range. If not, in the image's own numbers."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high <= self.low:
            raise ValueError("high must be above low")
        return self

    @classmethod
    def around(cls, images: Sequence[Array]) -> Self | None:
        """None where 8 bits of the whole range do: not so for a 12-bit camera, or for heights."""
        if all(without_padding_bits(image).dtype == np.uint8 for image in images):
            return None
        relative = all(range_top(image) for image in images)
        values = [to_range(image, 1) if relative else image for image in images]
        ends = np.array([np.percentile(levels, [0.1, 99.9]) for levels in values], np.float64)
        low, high = ends.min(), ends.max()
        white = 1 if relative else 255
        if low >= 0 and high <= white and high - low > white / 2:
            return None if relative else cls(low=0, high=white, relative=False)
        if not relative and len(types := {str(image.dtype) for image in images}) > 1:
            raise InvalidInputError(
                f"The images mix {' and '.join(sorted(types))} pixels, and not all have a known "
                "range. Convert them to one type.",
                code="unknown_range",
            )
        margin = _HEADROOM * (high - low) or max(abs(high), 1.0)
        return cls(low=low - margin, high=high + margin, relative=relative)

    def apply(self, image: Array) -> Array:
        values = to_range(image, 1) if self.relative else image.astype(np.float64)
        shares = (values.clip(self.low, self.high) - self.low) / (self.high - self.low)
        levels: Array = np.rint(shares * 255).astype(np.uint8)
        return levels


class Canvas(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    window: Window | None = None
    color: bool = False
    refused_below: int = Field(1, ge=1, description="A shorter side would be all guesswork.")
    min_side: int = Field(1, ge=1, le=1024, description="A shorter side is stretched to this.")
    max_area: int | None = Field(None, ge=1, description="A larger image is shrunk to this.")

    def prepare(self, pixels: Any) -> Array:
        image = as_image(pixels)
        height, width = image.shape[:2]
        if min(height, width) < self.refused_below:
            raise InvalidInputError(
                f"The image is {height}x{width} pixels (height x width). The smallest size for "
                f"this classifier is {self.refused_below}x{self.refused_below}.",
                code="image_too_small",
            )
        image = self.window.apply(image) if self.window else to_range(image, 255)
        image = image if self.color else to_grey(image)
        zoom = min(math.sqrt(self.max_area / (height * width)), 1) if self.max_area else 1
        size = max(round(width * zoom), self.min_side), max(round(height * zoom), self.min_side)
        if size == (width, height):
            return image
        picture = Image.fromarray(image)
        return np.asarray(picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
