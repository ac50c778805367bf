"""Other ways to look at an 8-bit plane: without its lighting, or by its edges alone."""

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.jit import kernel

_MEAN_REACH, _CONTRAST_REACH = 4, 7
_NOISE = 2  # grey levels of contrast that are not worth amplifying


def equalise(plane: Array) -> Array:
    """Each level as its rank in the plane, which no increasing change of levels moves."""
    out = np.empty(plane.shape, np.uint8)
    _equalise(read_only(plane).reshape(-1), out.reshape(-1))
    return out


def edge_strength(plane: Array) -> Array:
    """The square root of Sobel's gradient. Coarse trees on it see how fine detail is arranged."""
    out = np.empty(plane.shape, np.uint8)
    _edge_strength(read_only(plane), out)
    return out


def normalise_locally(plane: Array) -> Array:
    """Each pixel's distance from its neighbours' mean, in units of the contrast around it."""
    out = np.empty(plane.shape, np.uint8)
    _normalise_locally(read_only(plane), out)
    return out


@kernel
def _equalise(pixels: Array, out: Array) -> None:
    counts, ranks, below = np.zeros(256, np.int64), np.empty(256, np.uint8), 0
    for i in range(pixels.size):
        counts[pixels[i]] += 1
    for level in range(256):
        ranks[level] = (2 * below + counts[level]) * 255 // (2 * pixels.size)
        below += counts[level]
    for i in range(pixels.size):
        out[i] = ranks[pixels[i]]


@kernel
def _edge_strength(plane: Array, out: Array) -> None:
    height, width = plane.shape
    sums, rises = np.empty(width + 2, np.float32), np.empty(width + 2, np.float32)
    for y in range(height):
        above, row, below = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        for x in range(width):
            sums[x + 1] = np.float32(above[x]) + np.float32(row[x]) * np.float32(2) + below[x]
            rises[x + 1] = np.float32(below[x]) - np.float32(above[x])
        sums[0], sums[-1], rises[0], rises[-1] = sums[1], sums[-2], rises[1], rises[-2]
        for x in range(width):
            across = sums[x + 2] - sums[x]
            down = rises[x] + rises[x + 1] + rises[x + 1] + rises[x + 2]
            strength = np.sqrt(np.sqrt(across * across + down * down)) * np.float32(9)
            out[y, x] = np.int32(min(strength, np.float32(255)))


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
    _box_mean(levels, _MEAN_REACH, mean)
    _box_mean(np.abs(levels - mean), _CONTRAST_REACH, contrast)
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            ratio = (levels[y, x] - mean[y, x]) / (contrast[y, x] + np.float32(_NOISE))
            level = ratio * np.float32(30) + np.float32(128.5)
            out[y, x] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
