"""Other ways to look at an 8-bit plane: without its lighting, or by its edges alone."""

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.jit import inline, kernel

_MEAN_REACH, _CONTRAST_REACH = 4, 7
_KEPT_ROWS, _STRIP_COLUMNS = 2 * _CONTRAST_REACH + 2, 2048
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
    out, plane, width = np.empty(plane.shape, np.uint8), read_only(plane), plane.shape[1]
    for left in range(0, width, _STRIP_COLUMNS):
        _normalise_strip(plane, left, min(left + _STRIP_COLUMNS, width), out)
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


@inline
def _box_mean(padded: Array, reach: int, out: Array) -> None:
    """From the column sums of a square of 2 * reach + 1 pixels, repeating those at the edges."""
    for x in range(reach):
        padded[x], padded[reach + out.size + x] = padded[reach], padded[reach + out.size - 1]
    share = np.float32(1 / (2 * reach + 1) ** 2)
    for x in range(out.size):
        total = np.float32(0)
        for tap in range(2 * reach + 1):
            total += padded[np.uint64(x + tap)] * share
        out[x] = total


@kernel
def _normalise_strip(plane: Array, left: int, right: int, out: Array) -> None:
    """Columns `left` to `right`. Both means slide down them, so only the last rows are kept."""
    margin, last = _MEAN_REACH + _CONTRAST_REACH, len(plane) - 1
    start, stop = max(left - margin, 0), min(right + margin, plane.shape[1])
    width = stop - start
    padded_levels = np.zeros(width + 2 * _MEAN_REACH, np.float32)
    padded_distances = np.zeros(width + 2 * _CONTRAST_REACH, np.float32)
    levels, distances = padded_levels[_MEAN_REACH:], padded_distances[_CONTRAST_REACH:]
    offsets, mean = np.empty((_KEPT_ROWS, width), np.float32), np.empty(width, np.float32)
    for y in range(-_MEAN_REACH - 1, _MEAN_REACH):
        row = plane[min(max(y, 0), last), start:stop]
        for x in range(width):
            levels[x] += np.float32(row[x])

    for y in range(-2 * _CONTRAST_REACH - 1, last + 1):
        ahead = max(y + _CONTRAST_REACH, 0)
        is_new_row = ahead <= last and (ahead > 0 or y == -2 * _CONTRAST_REACH - 1)
        newest = offsets[min(ahead, last) % _KEPT_ROWS]
        if is_new_row:
            entering = plane[min(ahead + _MEAN_REACH, last), start:stop]
            leaving = plane[max(ahead - _MEAN_REACH - 1, 0), start:stop]
            for x in range(width):
                levels[x] += np.float32(entering[x]) - np.float32(leaving[x])
            _box_mean(padded_levels, _MEAN_REACH, mean)
            row = plane[ahead, start:stop]
            for x in range(width):
                newest[x] = np.float32(row[x]) - mean[x]
        if y < 0:
            for x in range(width):
                distances[x] += abs(newest[x])
            continue
        oldest = offsets[max(y - _CONTRAST_REACH - 1, 0) % _KEPT_ROWS]
        for x in range(width):
            distances[x] += abs(newest[x]) - abs(oldest[x])
        _box_mean(padded_distances, _CONTRAST_REACH, mean)
        own, contrast = offsets[y % _KEPT_ROWS, left - start :], mean[left - start :]
        target = out[y, left:right]
        for x in range(target.size):
            level = own[x] / (contrast[x] + np.float32(_NOISE)) * np.float32(30) + np.float32(128.5)
            target[x] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
