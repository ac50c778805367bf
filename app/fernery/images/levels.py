"""The scale of levels that a model learned on, and reading other images on that scale.

A type does not always give the scale: uint16 may hold 8, 10, 12, 14 or 16 bits, and floats may run
to 1 or to 255. So a model also records how bright its images were. An image is then read in the one
way that fits them, or refused.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError
from fernery.images.raster import Range, Raster, clipped, sampled

_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_TYPE_WHITES = {"uint8": 255, "uint16": 65535}
_PEAKS = "dimmest", "usual", "brightest"
_NAMES = {(k, n): np.dtype(f"{k}{n}").name for k in "ui" for n in (1, 2, 4, 8)}  # `name` is slow
_OVERSHOOT = 1.5  # filtering and resizing push floats a little past white
_PIXEL_TYPES = r"^(float|u?int(8|16|32|64))$"


class Brightness(NamedTuple):
    """What one image's values look like, in its own units."""

    type: str
    levels: Range | None
    least: float
    most: float
    low: float
    high: float
    """These two leave out a thousandth of the values at each end."""
    widened: bool
    """Its 16 bits are a copy of 8."""

    @classmethod
    def of(cls, raster: Raster) -> Self:
        pixels = raster.pixels
        present = pixels if raster.missing is None else pixels[~raster.missing][None]
        values = np.sort(sampled(present), axis=None)
        tail = len(values) // 1000
        widened = pixels.dtype == np.uint16 and not ((values % 257).any() and (values % 256).any())
        ends = present.min(), present.max(), values[tail], values[-1 - tail]
        least, most, low, high = map(float, ends)
        return cls(_type_of(pixels), raster.levels, least, most, low, high, widened)

    @property
    def peak(self) -> float:
        return max(self.high, -self.low)

    @property
    def type_white(self) -> int | None:
        """The white that goes with its type by convention."""
        if self.type == "float":
            return 1 if self.least >= 1 - _OVERSHOOT and self.most <= _OVERSHOOT else None
        return _TYPE_WHITES.get(self.type)


class Levels(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str = Field(pattern=_PIXEL_TYPES)
    black: FiniteFloat = 0
    white: FiniteFloat
    certain: bool = Field(description="If not, white is the least that holds the images.")
    dimmest: FiniteFloat | None = Field(None, ge=0)
    usual: FiniteFloat | None = Field(None, ge=0)
    brightest: FiniteFloat | None = Field(None, ge=0)
    """These three are of the images' peaks: their highest values, but for a few outliers."""
    recorded: bool = Field(True, description="If not, it is worked out from a file that has none.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.white <= self.black:
            raise ValueError("white must be above black")
        return self

    @classmethod
    def of(cls, images: Sequence[Brightness]) -> Self:
        """The scale of the deepest of these images. `range_of` tells whether the others fit it."""
        deepest = max(images, key=_depth)
        alike = [i for i in images if (i.type, i.levels) == (deepest.type, deepest.levels)]
        # Those that may be on a far lower scale must not pass for the dimmest of this one.
        lowest = _OVERSHOOT if deepest.type == "float" else 255
        alike = [image for image in alike if image.most > lowest] or alike
        black, white = deepest.levels or (0, white_above(deepest.type, alike))
        if deepest.levels is None and all(image.widened for image in alike):
            white = 65535
        certain = deepest.levels is not None or white == _type_white(deepest.type, white)
        scale = cls(type=deepest.type, black=black, white=white, certain=certain)
        return scale.with_peaks([image.peak for image in alike])

    def with_peaks(self, peaks: Sequence[float]) -> Self:
        found = np.quantile(peaks, [0, 0.5, 1]).tolist()
        return self.model_copy(update=dict(zip(_PEAKS, found, strict=True)))

    @property
    def type_white(self) -> int | None:
        return _type_white(self.type, self.white if self.black >= 0 else math.inf)

    @property
    def is_eight_bit(self) -> bool:
        return self.type == "uint8" and (self.black, self.white) == (0, 255)

    def read(self, raster: Raster) -> Array:
        """The pixels on this scale. A change from one type's range to another's is left to
        `to_range`, so that it rounds in one way everywhere."""
        pixels, own = raster.pixels, (self.black, self.white)
        if raster.levels is None and pixels.dtype == np.uint8 and self.is_eight_bit:
            return pixels
        image = Brightness.of(raster)
        black, white = self.range_of(image)
        theirs, ours = image.type_white, self.type_white
        by_type = theirs and ours and math.isclose(white / theirs, self.white / ours)
        if by_type and black == self.black == 0 and (white == theirs or not self.certain):
            return pixels
        if (black, white) == own and (image.type == self.type or not (ours or self.recorded)):
            return clipped(pixels, own) if self.certain else pixels
        return _rescaled(pixels, (black, white), own, self.type)

    def conformed(self, raster: Raster) -> Raster:
        """As `read`, with the levels that the result is known to have."""
        pixels, levels = self.read(raster), (self.black, self.white)
        if self.type_white and (type := _type_of(pixels)) != self.type:
            levels = 0, _TYPE_WHITES.get(type, 1)
        return Raster(pixels, levels if self.certain else None, raster.missing)

    def range_of(self, image: Brightness) -> Range:
        """The image's values that stand for this scale's black and white."""
        own = self.black, self.white
        if image.levels == (0, 1) and image.type == self.type == "uint8" and not self.recorded:
            return own  # such a file learned from booleans as 0 and 1
        if image.levels:
            return image.levels if self.certain else self._range_for_stated(image, image.levels)
        if (image.type == self.type or not self.type_white) and self._fits_as_it_is(image):
            return own
        if image.type != self.type and (white := image.type_white):
            if self.certain and self._fills_its_type(image, white):
                return 0, white
            by_type = 0, white * self.white / (self.type_white or self.white)
            too_bright = self._peak(image, by_type) > 1.25 * (self.brightest or math.inf)
            if not self.certain and self.type_white and not too_bright:
                return by_type
        raise self._mismatch(
            image, "Give `levels`, the values that are black and white in it, as in levels=0-4095."
        )

    def ends_of(self, image: Brightness) -> Range:
        """Its `low` and `high` on this scale."""
        return self._ends(image, self.range_of(image))

    def peak_of(self, image: Brightness) -> float:
        return self._peak(image, self.range_of(image))

    def exposure_gain(self, raster: Raster) -> float:
        """What brings an image that is far darker than all that were learned to their brightness.

        For others it is 1. In 16 bits such an image may be a dark frame or come from a camera of
        fewer bits, and nothing tells which. Depths differ by two bits, so its gain is a power of 4.
        """
        if not (self.dimmest and self.usual) or self.black:
            return 1
        pixels = raster.pixels
        plain = pixels.dtype == np.uint8 and self.is_eight_bit and raster.levels is None
        if plain and pixels[::8, ::8].max() >= self.dimmest / 3:  # quicker, and true of nearly all
            return 1
        peak = self.peak_of(Brightness.of(raster))
        if not self.usual / 4**8 < peak < self.dimmest / 3:
            return 1
        gain = self.usual / peak
        return float(4 ** round(math.log(gain, 4))) if pixels.dtype == np.uint16 else gain

    def _range_for_stated(self, image: Brightness, stated: Range) -> Range:
        """The image's levels are known, but ours are not: they may be higher than they seemed."""
        readings = [stated]
        if image.type == self.type and stated[1] >= (self.brightest or self.dimmest or 0):
            readings.append((self.black, self.white))
        elif self.type_white:
            share = self.white / self.type_white
            readings.append((stated[0], stated[0] + (stated[1] - stated[0]) * share))
        best, other = sorted((readings[0], readings[-1]), key=lambda r: self._misfit(image, r))
        if self._misfit(image, other) == 1 and not 0.9 < best[1] / (other[1] or 1) < 1.1:
            raise self._mismatch(
                image,
                "Its `levels` are given, but the model's were not, and it fits them in two ways. "
                "Learn the model again with `levels`.",
            )
        return best

    def _fits_as_it_is(self, image: Brightness) -> bool:
        if image.least == image.most or (image.type == "uint8" and self.is_eight_bit):
            return True
        bounded = self.certain or self.brightest is not None
        if bounded and image.peak > max(_OVERSHOOT * self.white, 2 * (self.brightest or 0)):
            return False
        dimmest = self.dimmest or 0
        if image.type != self.type and self.recorded:
            return image.peak >= dimmest / 4
        if self.type == "float":
            return self.white == 1 or image.most > _OVERSHOOT or image.peak >= dimmest / 16
        # A dark frame is faint noise on a pedestal, where 8-bit data spans most of 0 to 255.
        eight_bits = 64 <= image.most <= 255 and image.low < image.high / 2
        return not eight_bits or image.peak >= dimmest / 64

    def _fills_its_type(self, image: Brightness, white: int) -> bool:
        """Whether an image of another type than ours can be taken to have that type's range."""
        if image.type == "uint8" or image.widened or image.least == image.most:
            return True
        if self.usual and self._peak(image, (0, white)) >= (self.usual + self.black) / 2:
            return True
        return image.most > (1 / 64 if white == 1 else 16383 if self.recorded else 4095)

    def _ends(self, image: Brightness, reading: Range) -> Range:
        gain = (self.white - self.black) / (reading[1] - reading[0])
        low, high = ((end - reading[0]) * gain + self.black for end in (image.low, image.high))
        return low, high

    def _peak(self, image: Brightness, reading: Range) -> float:
        return max(map(abs, self._ends(image, reading)))

    def _misfit(self, image: Brightness, reading: Range) -> float:
        """By what factor the image would lie outside those that were learned; 1 if inside."""
        peak = self._peak(image, reading) or 1e-300
        return max((self.dimmest or 0) / peak, peak / (self.brightest or math.inf), 1)

    def _mismatch(self, image: Brightness, way_out: str) -> InvalidInputError:
        return InvalidInputError(
            f"The model learned on {self.type} levels from {self.black:g} to {self.white:g}, but "
            f"this {image.type} image, with values from {image.least:g} to {image.most:g}, seems "
            f"to be on another scale. {way_out}",
            code="range_mismatch",
        )


EIGHT_BITS = Levels(type="uint8", white=255, certain=True)


def white_above(type: str, images: Sequence[Brightness]) -> float:
    """The least of the usual whites that holds these images."""
    if type == "float" and all(image.type_white for image in images):
        return 1
    most = max(max(image.most, -image.least) for image in images)
    return usual_white(most / _OVERSHOOT if type == "float" else most)


def usual_white(value: float) -> float:
    return next((white for white in _WHITES[1:] if white >= value), value)


def full_range(raster: Raster) -> Array:
    """The pixels with their levels stretched to the range of their type, or of uint16."""
    pixels, type = raster.pixels, _type_of(raster.pixels)
    type = type if type in ("uint8", "float") else "uint16"
    whole = 0, _TYPE_WHITES.get(type, 1)
    if raster.levels is None or (raster.levels == whole and type == _type_of(pixels)):
        return pixels
    return _rescaled(pixels, raster.levels, whole, type)


def _type_of(pixels: Array) -> str:
    return "float" if pixels.dtype.kind == "f" else _NAMES[pixels.dtype.kind, pixels.itemsize]


def _type_white(type: str, white: float) -> int | None:
    return (1 if white <= _OVERSHOOT else None) if type == "float" else _TYPE_WHITES.get(type)


def _depth(image: Brightness) -> tuple[int, float]:
    rank = {255: 0, 65535: 1, 1: 2, None: 3}[image.type_white]
    black, white = image.levels or (0, 255 * (image.type == "uint8"))
    return rank, white - black


def _rescaled(pixels: Array, source: Range, target: Range, type: str) -> Array:
    def convert(values: Array) -> Array:
        scaled = (values - np.float64(source[0])) * (target[1] - target[0])
        scaled = scaled / (source[1] - source[0]) + target[0]
        if type == "float":
            return scaled
        limits = np.iinfo(type)
        return np.asarray(np.rint(scaled.clip(limits.min, limits.max)), type)

    if pixels.dtype in (np.uint8, np.uint16) and pixels.size >> 8 * pixels.itemsize:
        return convert(np.arange(1 << 8 * pixels.itemsize))[pixels]
    return convert(pixels)
