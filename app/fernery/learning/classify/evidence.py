"""Which pixels argued for a class.

A linear score is a sum over features, and each feature counts some positions. Its term is shared
evenly among those positions, and each position's share among the pixels around it. So the map adds
up to the score, whatever the norm.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fernery.engine.arrays import Array, read_only
from fernery.engine.cells import Axis, Size
from fernery.engine.jit import kernel
from fernery.images.sources import as_raster
from fernery.learning.classify.features import VIEWS, Block

_FOR, _AGAINST, _OPACITY = (255, 48, 32), (32, 96, 255), 180
_PIECE_PIXELS, _LONGEST_SIDE = 1 << 18, 4096


def evidence_map(
    blocks: Sequence[Block], image: Array, terms: Array, bias: float, shape: Size
) -> Array:
    """Spread a score's `terms`, one for each feature of `image`, and its `bias` over `shape`."""
    evidence = np.full(shape, bias / math.prod(shape), np.float32)
    for block in blocks:
        own, terms = np.split(terms, [block.length((len(image), image.shape[1]))])
        _add_block(block, image, own, evidence)
    return evidence


def _add_block(block: Block, image: Array, terms: Array, evidence: Array) -> None:
    """A tile of codes at a time, so that only the view and the map are of the image's size."""
    view = VIEWS[block.view](image)
    size = view.shape[0], view.shape[1]
    counts = block.posed.pool(view, block.counting).astype(np.float64)
    worth = _per_position(block, terms, counts)
    cells = block.pooling.cells(size)
    cell_count = sum(rows * columns for rows, columns in cells.grids)
    starts = np.cumsum([0, *(member.bins * cell_count for member in block.posed.members)])

    for members, (codes, top, left, lattice) in block.posed.code_tiles(view, block.pooling.border):
        _, height, width = codes.shape
        rows, columns = np.arange(top, top + height), np.arange(left, left + width)
        values, bins = np.zeros((height, width)), block.posed.members[members[0]].bins
        first = starts[members]
        for row_edges, column_edges in cells.edges(lattice):
            row_bins = (len(column_edges) - 1) * bins
            down = (row_edges.searchsorted(rows, "right") - 1) * row_bins
            along = (column_edges.searchsorted(columns, "right") - 1) * bins
            _add_worth(np.ascontiguousarray(codes), first, down, along, worth, values)
            first = first + (len(row_edges) - 1) * row_bins
        down_tents, along_tents = map(_tents, lattice, (rows, columns), size, evidence.shape)
        _spread(values, down_tents, along_tents, evidence)


@kernel
def _add_worth(
    codes: Array, starts: Array, down: Array, along: Array, worth: Array, values: Array
) -> None:
    """`starts`, `down` and `along` say where each member, row and column begins in `worth`."""
    for member in range(len(codes)):
        for y in range(len(down)):
            table = worth[starts[member] + down[y] :]
            for x in range(len(along)):
                values[y, x] += table[np.uint64(along[x]) + np.uint64(codes[member, y, x])]


def _per_position(block: Block, terms: Array, counts: Array) -> Array:
    """What one position is worth, for each member, cell and code."""
    if block.is_plain:
        worth: Array = terms / np.maximum(counts, 1)
        return worth
    from scipy.ndimage import correlate1d

    trees, (rows, columns) = len(block.descriptor.members), block.pooling.grid
    counts = counts.reshape(len(block.scales) or 1, trees, block.poses, rows, columns, -1)
    terms = terms.reshape(trees, -1, *counts.shape[3:]).sum(axis=1, keepdims=True)
    area = 1 / counts.sum(axis=(2, 3, 4, 5), keepdims=True)  # a coarse position stands for more

    def mirrored(values: Array) -> Array:
        odd = np.arange(block.poses).reshape(-1, 1, 1, 1) % 2 == 1
        return np.where(odd, values[..., ::-1, :], values)

    def overlapped(values: Array) -> Array:
        for axis in (-3, -2):
            values = correlate1d(values, [block.overlap, 1, block.overlap], axis, mode="constant")
        return values

    covered = overlapped(mirrored(counts * area).sum(axis=(0, 2)))[:, None]
    return np.ravel(area * mirrored(overlapped(terms / np.where(covered > 0, covered, 1))))


class _Tents(NamedTuple):
    """Along one axis, the pixels that each position is shared among."""

    firsts: Array
    """Each position's first pixel. Shares that lie outside the image go to its edge."""
    weights: Array
    """(positions, pixels), with rows that sum to 1."""


def _tents(axis: Axis, positions: Array, canvas_pixels: int, pixels: int) -> _Tents:
    zoom = pixels / canvas_pixels
    centres = (axis.first + positions * axis.step + 0.5) * zoom - 0.5
    reach = max(axis.span / 2 * zoom, axis.step * zoom, 1)
    firsts = np.floor(centres).astype(np.int64) + 1 - math.ceil(reach)
    weights = np.empty((len(positions), 2 * math.ceil(reach)), np.float32)
    _fill_tents(centres - firsts, reach, weights)
    return _Tents(firsts, weights)


@kernel
def _fill_tents(centres: Array, reach: float, weights: Array) -> None:
    for position, centre in enumerate(centres):
        total = 0.0
        for tap in range(weights.shape[1]):
            total += max(reach - abs(tap - centre), 0.0)
        for tap in range(weights.shape[1]):
            weights[position, tap] = max(reach - abs(tap - centre), 0.0) / total


@kernel
def _spread(values: Array, down: _Tents, along: _Tents, evidence: Array) -> None:
    """Spread each row of values along a line of pixels, then add the line to the rows it covers."""
    height, width = evidence.shape
    start, stop = along.firsts[0], along.firsts[-1] + along.weights.shape[1]
    left = min(max(start, 0), width - 1)
    right = min(max(stop, left + 1), width)
    start, stop = min(start, left), max(stop, right)
    line = np.empty(stop - start, np.float32)
    inside = line[left - start : right - start]
    for y in range(len(values)):
        line[:] = 0
        for tap in range(along.weights.shape[1]):
            for x in range(values.shape[1]):
                pixel = np.uint64(along.firsts[x] - start + tap)
                line[pixel] += along.weights[x, tap] * np.float32(values[y, x])
        inside[0] += line[: left - start].sum()
        inside[-1] += line[right - start :].sum()
        for tap in range(down.weights.shape[1]):
            row = evidence[min(max(down.firsts[y] + tap, 0), height - 1), left:right]
            weight = down.weights[y, tap]
            for x in range(inside.size):
                row[x] += weight * inside[x]


def overlay(image: Any, evidence: Array) -> Array:
    """The image in grey, tinted red where it argues for the class and blue where against."""
    grey = as_raster(image, color=False).pixels
    low, high = (0.0, 255.0) if grey.dtype == np.uint8 else (float(grey.min()), float(grey.max()))
    strength, (height, width) = _strength(evidence), grey.shape
    masks = [
        (tint, Image.fromarray((_OPACITY * cover.clip(0)).astype(np.uint8)))
        for tint, cover in ((_FOR, strength), (_AGAINST, -strength))
    ]
    down, along = len(strength) / height, strength.shape[1] / width
    tinted = np.empty((height, width, 3), np.uint8)
    for rows, columns in _pieces(height, width):
        levels = (grey[rows, columns] / 2 - low / 2) * (255 / (high / 2 - low / 2 or 1))
        picture = Image.fromarray(levels.astype(np.uint8)).convert("RGB")
        box = columns.start * along, rows.start * down, columns.stop * along, rows.stop * down
        for tint, mask in masks:
            picture.paste(tint, mask=mask.resize(picture.size, Image.Resampling.BILINEAR, box))
        tinted[rows, columns] = np.asarray(picture)
    return tinted


def _strength(evidence: Array) -> Array:
    """A smaller map from -1 to 1, smoothed because regions can be read and pixels cannot."""
    from scipy.ndimage import gaussian_filter

    step = max(min(evidence.shape) // 256, 1)
    steps = [max(step, side // _LONGEST_SIDE) for side in evidence.shape]
    coarse = np.zeros([-(-side // n) for side, n in zip(evidence.shape, steps, strict=True)])
    _block_means(read_only(evidence), steps[0], steps[1], coarse)
    smooth = gaussian_filter(coarse, min(coarse.shape) / 48)
    strength: Array = (smooth / (np.quantile(abs(smooth), 0.995) or 1)).clip(-1, 1)
    return strength


@kernel
def _block_means(plane: Array, down: int, along: int, means: Array) -> None:
    for row, column in np.ndindex(means.shape):
        block = plane[row * down : (row + 1) * down, column * along : (column + 1) * along]
        means[row, column] = block.mean()


def _pieces(height: int, width: int) -> Iterator[tuple[slice, slice]]:
    columns = min(width, _PIECE_PIXELS)
    rows = _PIECE_PIXELS // columns
    for top, left in product(range(0, height, rows), range(0, width, columns)):
        yield slice(top, min(top + rows, height)), slice(left, min(left + columns, width))
