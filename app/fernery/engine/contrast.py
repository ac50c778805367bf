"""Taking the lighting out of an 8-bit plane, as a whole or place by place."""

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.jit import kernel

_MEAN_REACH, _CONTRAST_REACH = 4, 7
_NOISE = 2  # grey levels of contrast that are not worth amplifying


def standardise(plane: Array) -> Array:
    """The plane with a mean of 128 and a deviation of about 40."""
    out = np.empty(plane.shape, np.uint8)
    _standardise(read_only(plane).reshape(-1), out.reshape(-1))
    return out


def normalise_locally(plane: Array) -> Array:
    """Each pixel's distance from its neighbours' mean, in units of the contrast around it."""
    out = np.empty(plane.shape, np.uint8)
    _normalise_locally(read_only(plane), out)
    return out


@kernel
def _standardise(pixels: Array, out: Array) -> None:
    total = squares = 0
    for i in range(pixels.size):
        total += np.int64(pixels[i])
        squares += np.int64(pixels[i]) ** 2
    mean = total / pixels.size
    gain = 40 / (np.sqrt(max(squares / pixels.size - mean * mean, 0.0)) + _NOISE)
    slope, offset = np.float32(gain), np.float32(128.5 - mean * gain)
    for i in range(pixels.size):
        out[i] = np.int32(min(max(pixels[i] * slope + offset, np.float32(0)), np.float32(255)))


@kernel
def _box_mean(plane: Array, reach: int, out: Array) -> None:
    """Over a square of 2 * reach + 1 pixels, repeating the edges."""
    height, width = plane.shape
    padded = np.zeros(width + 2 * reach, np.float32)
    columns, share = padded[reach : reach + width], np.float32(1 / (2 * reach + 1) ** 2)
    for y in range(-reach - 1, reach):
        row = plane[min(max(y, 0), height - 1)]
        for x in range(width):
            columns[x] += row[x]
    for y in range(height):
        entering, leaving = plane[min(y + reach, height - 1)], plane[max(y - reach - 1, 0)]
        for x in range(width):
            columns[x] += entering[x] - leaving[x]
        padded[:reach], padded[reach + width :] = columns[0], columns[-1]
        sums = out[y]
        sums[:] = 0
        for tap in range(2 * reach + 1):
            shifted = padded[tap:]
            for x in range(width):
                sums[x] += shifted[x] * share


@kernel
def _normalise_locally(plane: Array, out: Array) -> None:
    levels = plane.astype(np.float32)
    mean, contrast = np.empty_like(levels), np.empty_like(levels)
    _box_mean(levels, np.int64(_MEAN_REACH), mean)
    _box_mean(np.abs(levels - mean), np.int64(_CONTRAST_REACH), contrast)
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            ratio = (levels[y, x] - mean[y, x]) / (contrast[y, x] + np.float32(_NOISE))
            level = ratio * np.float32(30) + np.float32(128.5)
            out[y, x] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
