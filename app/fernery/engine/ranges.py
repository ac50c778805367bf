"""Thresholds mean something only on a known range of pixel values.

uint8 runs to 255, uint16 to 65535 and floats to 1. For other data the range cannot be known.
"""

from typing import Any

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError

RANGE_TYPES: dict[int, np.dtype[Any]] = {
    255: np.dtype(np.uint8),
    65535: np.dtype(np.uint16),
    1: np.dtype(np.float32),
}
"""The type of each range, by its top, from the coarsest."""
_OVERSHOOT = 0.5  # filtering and resizing push floats a little past 0 and 1


def range_top(pixels: Array) -> int | None:
    if pixels.dtype.kind == "f":
        return 1 if pixels.min() >= -_OVERSHOOT and pixels.max() <= 1 + _OVERSHOOT else None
    return next((top for top, dtype in RANGE_TYPES.items() if dtype == pixels.dtype), None)


def to_range(pixels: Array, top: int) -> Array:
    """The same picture with white at `top`."""
    dtype = RANGE_TYPES[top]
    if pixels.dtype == dtype and top > 1:
        return pixels
    own_top = range_top(pixels)
    if own_top is None:
        raise InvalidInputError(
            f"The model has thresholds for levels from 0 to {top}, but the range of this "
            f"{pixels.dtype} image, with values from {pixels.min():g} to {pixels.max():g}, cannot "
            "be known. Give `levels`, the values that are black and white in it.",
            code="range_mismatch",
        )
    if own_top == top:
        return pixels.astype(dtype, copy=False)
    if own_top == 1:
        return np.asarray(np.rint(pixels.clip(0, 1) * top), dtype)
    levels = np.arange(own_top + 1) * top / own_top
    return np.asarray(levels if top == 1 else np.rint(levels), dtype)[pixels]


def without_padding_bits(pixels: Array) -> Array:
    """A 16-bit copy (x257) of an 8-bit image as that image, so that both round alike."""
    if pixels.dtype != np.uint16 or (pixels[..., -1, :] % 257).any():
        return pixels
    low = pixels.astype(np.uint8)
    return low if np.array_equal(pixels >> 8, low) else pixels
