"""From an array as the user holds it to the planes that kernels read."""

from typing import Any

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.jit import kernel
from fernery.errors import InvalidInputError

_USUAL = frozenset(map(np.dtype, (np.uint8, np.uint16)))
_WIDENED = {np.dtype(np.bool_): np.uint8, np.dtype(np.float16): np.float32}


def as_image(pixels: Any) -> Array:
    """A checked HxW or HxWx3 array in native byte order, without alpha."""
    image = np.asarray(pixels)
    if image.ndim == 2 and image.dtype in _USUAL and image.size:
        return image
    if image.ndim == 3 and 1 <= image.shape[2] <= 4:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    elif image.ndim != 2:
        raise InvalidInputError(
            f"An image has shape (height, width) or (height, width, 3), not {image.shape}.",
            code="invalid_image",
        )
    if image.size == 0:
        raise InvalidInputError(f"The image is empty: {image.shape}.", code="invalid_image")
    return as_samples(image)


def as_samples(pixels: Array) -> Array:
    """The same finite values, in a type that kernels take."""
    dtype = pixels.dtype
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise InvalidInputError(f"Pixels are real numbers, not {dtype}.", code="invalid_image")
    if not dtype.isnative or dtype in _WIDENED:
        native = dtype.newbyteorder("=")
        pixels = pixels.astype(_WIDENED.get(native, native))
    if dtype.kind == "f" and not np.isfinite(pixels).all():
        at = tuple(np.argwhere(~np.isfinite(pixels))[0].tolist())
        what = "a NaN" if np.isnan(pixels[at]) else "an infinite"
        raise InvalidInputError(f"The image has {what} pixel at {at}.", code="invalid_image")
    return pixels


def to_grey(image: Array) -> Array:
    """The luma of a colour image, at its own depth.

    >>> to_grey(np.array([[[255, 0, 0]]], np.uint8)).item()
    76
    """
    if image.ndim == 2:
        return image
    grey = np.empty(image.shape[:2], image.dtype)
    luma = _float_luma if image.dtype.kind == "f" else _integer_luma
    luma(read_only(image).reshape(-1), grey.reshape(-1))
    return grey


def to_planes(image: Array, color: bool) -> Array:
    """(1, height, width) in grey, or (3, height, width) in colour."""
    if not color:
        return to_grey(image)[None]
    if image.ndim == 2:
        return np.stack([image] * 3)
    if (planes := image.transpose(2, 0, 1)).flags.c_contiguous:
        return planes
    planes = np.empty((3, *image.shape[:2]), image.dtype)
    _separate(read_only(image).reshape(-1), *planes.reshape(3, -1))
    return planes


@kernel
def _separate(rgb: Array, red: Array, green: Array, blue: Array) -> None:
    for i in range(red.size):
        red[i], green[i], blue[i] = rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]


@kernel
def _integer_luma(rgb: Array, grey: Array) -> None:
    for i in range(grey.size):
        grey[i] = (299 * rgb[3 * i] + 587 * rgb[3 * i + 1] + 114 * rgb[3 * i + 2] + 500) // 1000


@kernel
def _float_luma(rgb: Array, grey: Array) -> None:
    for i in range(grey.size):
        grey[i] = (299.0 * rgb[3 * i] + 587.0 * rgb[3 * i + 1] + 114.0 * rgb[3 * i + 2]) / 1000
