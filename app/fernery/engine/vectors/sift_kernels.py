"""SIFT vectors on a regular grid (Lowe 2004), with the flat window of VLFeat's dense form.

A patch is 4 x 4 bins. A pixel's gradient magnitude is shared between the two nearest of 8
directions and, by a triangular filter, between the nearest bins:

    value[32 * bin row + 8 * bin column + direction],  direction 0 = rightwards, 2 = downwards

The vector is L2-normalised, clipped at 0.2, normalised again and stored as min(255, 512 * value).
Loops run across pixels or positions, never along a sum, so they vectorise without reordering any
arithmetic: every CPU gives the same bytes.
"""

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import kernel
from fernery.engine.vectors.sums import add_scaled

BINS, DIRECTIONS = 4, 8
WIDTH = BINS * BINS * DIRECTIONS

_f = np.float32
_BIN_WEIGHTS = np.array([0.79, 1, 1, 0.79], _f)  # a Gaussian window's mean over each bin


@kernel
def _gradients(above: Array, row: Array, below: Array, magnitudes: Array, angles: Array) -> None:
    """Central differences along a row, without its ends. A full turn is an angle of 8."""
    for x in range(magnitudes.size):
        dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
        magnitudes[x] = np.sqrt(dx * dx + dy * dy)
        slope = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), _f(1e-30))
        angle = slope + slope * (_f(1) - slope) * (_f(0.3116) + _f(0.0844) * slope)  # arctangent
        angle = _f(2) - angle if abs(dy) > abs(dx) else angle
        angle = _f(4) - angle if dx < 0 else angle
        angles[x] = _f(8) - angle if dy < 0 else angle


@kernel
def _share_between_directions(magnitudes: Array, angles: Array, shares: Array) -> None:
    for direction in range(DIRECTIONS):
        share = shares[direction * angles.size :]
        for x in range(angles.size):
            apart = abs(angles[x] - _f(direction))
            share[x] = magnitudes[x] * max(_f(0), _f(1) - apart, apart - _f(7))


@kernel
def _fill_bin_row(pooled: Array, bin_row: int, size: int, step: int, row: int, out: Array) -> None:
    """Pick one row of patches' bins from directions pooled around every pixel of a row."""
    width = pooled.size // DIRECTIONS
    for bin_column in range(BINS):
        weight = _BIN_WEIGHTS[bin_row] * _BIN_WEIGHTS[bin_column]
        for direction in range(DIRECTIONS):
            source = pooled[direction * width + bin_column * size :]
            value = (bin_row * BINS + bin_column) * DIRECTIONS + direction
            for column in range(out.shape[2]):
                out[value, row, column] = weight * source[np.uint64(column * step)]


@kernel
def _triangle_filter(recent: Array, top: int, down: Array, pooled: Array) -> None:
    """Pool the ring of `recent` rows that starts at `top`, first down and then across."""
    span = len(recent)
    down[:] = 0
    for t in range(span):
        add_scaled(down, recent[(top + t) % span], _f(min(t + 1, span - t)))
    pooled[:] = 0
    for t in range(span):
        add_scaled(pooled[: pooled.size - span + 1], down[t:], _f(min(t + 1, span - t)))


@kernel
def pool_gradients(pixels: Array, size: int, step: int, out: Array) -> None:
    """Fill `out` (128, rows, columns) for bins of `size` pixels.

    `pixels` reach `size` beyond the outermost bins' centres: a triangle, and one for a gradient.
    """
    rows, span, width = out.shape[1], 2 * size - 1, pixels.shape[1] - 2
    magnitudes, angles = np.empty(width, _f), np.empty(width, _f)
    recent = np.empty((span, DIRECTIONS * width), _f)
    down, pooled = np.empty(DIRECTIONS * width, _f), np.empty(DIRECTIONS * width, _f)
    ready = 0
    for top in range((rows - 1) * step + (BINS - 1) * size + 1):
        for bin_row in range(BINS):
            row, off_grid = divmod(top - bin_row * size, step)
            if off_grid or not 0 <= row < rows:
                continue
            if ready < top + span:
                for y in range(max(ready, top), top + span):
                    _gradients(pixels[y], pixels[y + 1], pixels[y + 2], magnitudes, angles)
                    _share_between_directions(magnitudes, angles, recent[y % span])
                _triangle_filter(recent, top, down, pooled)
                ready = top + span
            _fill_bin_row(pooled, bin_row, size, step, row, out)


@kernel
def _inverse_norms(values: Array) -> Array:
    squares = np.zeros(values.shape[1], _f)
    for dimension in range(WIDTH):
        for i in range(squares.size):
            squares[i] += values[dimension, i] * values[dimension, i]
    for i in range(squares.size):
        squares[i] = _f(1) / np.sqrt(squares[i]) if squares[i] > 0 else _f(0)
    return squares


@kernel
def to_bytes(values: Array) -> Array:
    """Bytes from pooled gradients (128, positions), which it overwrites. A flat patch is all 0."""
    scales = _inverse_norms(values)
    for dimension in range(WIDTH):
        for i in range(scales.size):
            values[dimension, i] = min(values[dimension, i] * scales[i], _f(0.2))
    scales = _inverse_norms(values)
    out = np.empty(values.shape, np.uint8)
    for dimension in range(WIDTH):
        for i in range(scales.size):
            out[dimension, i] = np.int32(min(values[dimension, i] * scales[i] * _f(512), _f(255)))
    return out
