"""What the axes of a bare array mean. Where two readings are possible, neither is guessed."""

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError

MAX_BANDS = 32
_OPAQUE = (1, 255, 65535)


def is_stack(shape: tuple[int, ...], bands: tuple[int, ...] | None = None) -> bool:
    """Whether an array holds many images. With `bands`, the last axis is always bands.

    >>> is_stack((1000, 7, 7)), is_stack((1000, 3, 3)), is_stack((64, 64, 3))
    (True, True, False)
    """
    if len(shape) != 3 or bands:
        return len(shape) == 4
    count, height, width = shape
    if width <= 4:
        return height == width and count > 4
    if width <= MAX_BANDS and min(count, height) >= 2 * width:
        raise InvalidInputError(
            f"An array of shape {shape} may be one image of {width} bands, or {count} images of "
            f"{height}x{width}. For one image, choose its `bands`. For many, give the array the "
            f"shape {(*shape, 1)}.",
            code="bands_required",
        )
    return True


def choose_bands(samples: Array, bands: tuple[int, ...]) -> Array:
    """Of an array whose last axis is bands."""
    if max(bands) >= (count := samples.shape[-1]):
        raise InvalidInputError(
            f"There is no band {max(bands)}: the image has {count}, counted from 0.",
            code="unknown_band",
        )
    return samples[..., list(bands)]


def require_grey_or_rgb(samples: Array) -> None:
    """An array does not say whether its second or fourth band is alpha, but its values do."""
    count = samples.shape[-1]
    if count in (1, 3) or not samples.size or (count in (2, 4) and _is_alpha(samples[..., -1])):
        return
    if count > MAX_BANDS and samples.ndim > 2 and samples.shape[-3] <= 4:
        raise InvalidInputError(
            f"The array has shape {samples.shape}. An image's bands go on its last axis: move them "
            "there with numpy.moveaxis.",
            code="bands_required",
        )
    raise InvalidInputError(
        f"The array has shape {samples.shape}, so {count} bands, which are not grey or RGB with "
        "or without alpha. Choose one or three with `bands`, such as 0 or 0,1,2.",
        code="bands_required",
    )


def _is_alpha(band: Array) -> bool:
    """Constant, or opaque and clear in most places."""
    if band.dtype.kind not in "buif" or band.min() == (top := band.max()):
        return True
    opaque = np.count_nonzero(band == top) / band.size
    clear = 1 - np.count_nonzero(band) / band.size
    return bool(top in _OPAQUE and opaque > 0.02 and opaque + clear > 0.6)
