"""Shrinking and enlarging planes, with the same result on every CPU.

A triangle filter as wide as the step between new pixels, down the columns and then along the rows.
Weights are multiples of 1/256 and apply to differences, so integer images are summed exactly and a
flat area stays flat.
"""

import math

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.jit import kernel

_PARTS = 256


def scaled_length(pixels: int, scale: float) -> int:
    return max(1, int(pixels / scale + 0.5))


def resample(planes: Array, scale: float) -> Array:
    """(channels, height, width) planes at 1/`scale` of their size, in their own type."""
    channels, height, width = planes.shape
    shape = channels, scaled_length(height, scale), scaled_length(width, scale)
    out = np.empty(shape, planes.dtype)
    line = np.empty(width, np.float32 if planes.itemsize == 1 else np.float64)
    _resample(read_only(planes), line, planes.dtype.kind != "f", out)
    return out


@kernel
def _filters(old: int, new: int, like: Array) -> tuple[Array, Array]:
    """For each new pixel, the first old pixel that it reads; and the weights, by tap."""
    step = old / new
    reach = max(step, 1.0)
    taps = min(math.ceil(2 * reach), old)
    starts, weights = np.empty(new, np.uint32), np.empty((taps, new), like.dtype)
    sums = np.zeros(taps + 1)
    for i in range(new):
        centre = (i + 0.5) * step - 0.5
        start = min(max(math.floor(centre - reach) + 1, 0), old - taps)
        for tap in range(taps):
            sums[tap + 1] = sums[tap] + max(0.0, reach - abs(start + tap - centre))
        starts[i], scale = start, _PARTS / sums[taps]
        for tap in range(taps):  # rounding the running sum keeps the total at one
            weights[tap, i] = (np.rint(sums[tap + 1] * scale) - np.rint(sums[tap] * scale)) / _PARTS
    return starts, weights


@kernel
def _resample(planes: Array, line: Array, integers: bool, out: Array) -> None:
    tops, down = _filters(planes.shape[1], out.shape[1], line)
    lefts, along = _filters(planes.shape[2], out.shape[2], line)
    real, sums = line.dtype.type, np.empty(out.shape[2], line.dtype)
    for channel in range(len(planes)):
        for y in range(out.shape[1]):
            first = planes[channel, tops[y]]
            for x in range(line.size):
                line[x] = first[x]
            for tap in range(1, len(down)):
                row, weight = planes[channel, tops[y] + tap], down[tap, y]
                for x in range(line.size):
                    line[x] += weight * (real(row[x]) - real(first[x]))
            for x in range(sums.size):
                left = np.uint64(lefts[x])
                total = line[left]
                for tap in range(1, len(along)):
                    total += along[tap, x] * (line[left + np.uint64(tap)] - line[left])
                sums[x] = total
            for x in range(sums.size):
                out[channel, y, x] = np.rint(sums[x]) if integers else sums[x]
