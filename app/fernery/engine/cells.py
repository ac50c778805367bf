"""Where codes lie in an image, and counting them cell by cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import inline, kernel
from fernery.errors import InvalidInputError

Norm = Literal["l1", "none", "l2", "hellinger"]
Size = tuple[int, int]

_NO_MASK = np.zeros((0, 0), np.bool_)
_MOST_SHARED_CELLS = 4
"""How many times more cells than asked for are worth counting, to read the image only once."""


class Axis(NamedTuple):
    """The rows, or the columns, of a code map: position i is centred on pixel first + i * step."""

    length: int
    first: float
    step: float
    span: float
    """The image needs `span + (n - 1) * step` pixels along this axis to have n positions."""

    def pixels(self, limit: int) -> Array:
        """The nearest pixel to each position, in an image of `limit` pixels."""
        centres = self.first + np.arange(self.length) * self.step
        return np.clip(np.floor(centres + 0.5), 0, limit - 1).astype(np.intp)

    def pixels_for(self, positions: int) -> int:
        return math.ceil(self.span + (positions - 1) * self.step)


class Lattice(NamedTuple):
    """The positions at which a member looks at an image."""

    rows: Axis
    columns: Axis

    def require(self, grid: Size, image_shape: Size) -> None:
        """Refuse an image that leaves a cell of this grid without a position."""
        if self.rows.length < grid[0] or self.columns.length < grid[1]:
            what = "this descriptor" + (f" and a {grid[0]}x{grid[1]} grid" if max(grid) > 1 else "")
            raise InvalidInputError(
                f"The image is {image_shape[0]}x{image_shape[1]} pixels (height x width). The "
                f"smallest size for {what} is "
                f"{self.rows.pixels_for(grid[0])}x{self.columns.pixels_for(grid[1])}.",
                code="image_too_small",
            )


class CodeMap(NamedTuple):
    codes: Array
    lattice: Lattice


Counter = Callable[[Array, Array, Array], Array]
"""From row edges, column edges and a mask (empty for none) to (members, rows, columns, bins)."""


@dataclass(slots=True)
class Cells:
    """How one image is cut up: by one or more grids, or into cells of `size` pixels."""

    image_shape: Size
    grids: tuple[Size, ...] = ((1, 1),)
    size: Size | None = None
    mask: Array | None = None
    """Booleans of the image's shape. A position counts if the pixel at its centre is set."""

    def edges(self, lattice: Lattice) -> tuple[tuple[Array, Array], ...]:
        """For each grid, the positions at which its rows and its columns begin and end."""
        return _edges(lattice, self.image_shape, self.grids, self.size)

    def count(self, lattice: Lattice, counter: Counter) -> Array:
        """Counts of shape (members, cells, bins), from one pass where the grids allow it."""
        grids, mask = self.edges(lattice), self._mask_on(lattice)
        if len(grids) == 1:
            counts = counter(*grids[0], mask)
            return counts.reshape(len(counts), -1, counts.shape[-1])
        rows, columns = (np.unique(np.concatenate(edges)) for edges in zip(*grids, strict=True))
        cells = sum((len(down) - 1) * (len(along) - 1) for down, along in grids)
        if (len(rows) - 1) * (
            len(columns) - 1
        ) > _MOST_SHARED_CELLS * cells:  # such as 2000x1 with 1x2000
            each = (counter(*grid, mask) for grid in grids)
            return np.concatenate([c.reshape(len(c), -1, c.shape[-1]) for c in each], axis=1)
        finest = counter(rows, columns, mask)
        levels = []
        for row_edges, column_edges in grids:
            bands = np.add.reduceat(finest, rows.searchsorted(row_edges[:-1]), 1, np.uint32)
            level = np.add.reduceat(bands, columns.searchsorted(column_edges[:-1]), 2, np.uint32)
            levels.append(level.reshape(len(level), -1, level.shape[-1]))
        return np.concatenate(levels, axis=1)

    def _mask_on(self, lattice: Lattice) -> Array:
        if self.mask is None:
            return _NO_MASK
        rows, columns = map(Axis.pixels, lattice, self.image_shape)
        return self.mask.take(rows, axis=0).take(columns, axis=1)


@lru_cache(maxsize=1024)
def _edges(
    lattice: Lattice, image_shape: Size, grids: tuple[Size, ...], size: Size | None
) -> tuple[tuple[Array, Array], ...]:
    def by_count(axis: Axis, cells: int) -> Array:
        return np.arange(cells + 1) * axis.length // cells

    def by_pixels(axis: Axis, pixels: int, cell: int) -> Array:
        return axis.pixels(pixels).searchsorted(np.arange(0, pixels + cell, cell))

    if size is not None:
        lattice.require((1, 1), image_shape)
        rows, columns = map(by_pixels, lattice, image_shape, size)
        return ((rows, columns),)
    lattice.require((max(r for r, _ in grids), max(c for _, c in grids)), image_shape)
    return tuple((by_count(lattice.rows, r), by_count(lattice.columns, c)) for r, c in grids)


@inline
def _cell_of(edges: Array, position: int) -> int:
    low, high = 0, edges.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if edges[middle] <= position else (low, middle)
    return low


@kernel
def count_block(
    codes: Array,
    top: int,
    bottom: int,
    left: int,
    right: int,
    rows: Array,
    columns: Array,
    mask: Array,
    counts: Array,
) -> None:
    """Add to `counts` (rows, columns, bins) a block of a code map that starts at `codes[0, 0]`."""
    for row in range(_cell_of(rows, top), _cell_of(rows, bottom - 1) + 1):
        for column in range(_cell_of(columns, left), _cell_of(columns, right - 1) + 1):
            # Unsigned indices spare numba's test for negative ones.
            r, c, shift = np.uint64(row), np.uint64(column), np.uint64(left)
            start = np.uint64(max(columns[column], left) - left)
            stop = np.uint64(min(columns[column + 1], right) - left)
            for y in range(max(rows[row], top), min(rows[row + 1], bottom)):
                line = np.uint64(y - top)
                if mask.size:
                    for x in range(start, stop):
                        counts[r, c, codes[line, x]] += np.uint32(mask[np.uint64(y), x + shift])
                else:
                    for x in range(start, stop):
                        counts[r, c, codes[line, x]] += np.uint32(1)


def normalise(counts: Array, norm: Norm) -> Array:
    """Scale along the last axis, in the memory of `counts`. An empty cell stays zero."""
    if norm == "none":
        return counts
    cells = counts.reshape(-1, counts.shape[-1])
    values = cells.view(np.float32)
    _normalise(cells, norm == "l2", norm == "hellinger", values)
    return values.reshape(counts.shape)


@kernel
def _normalise(counts: Array, euclidean: bool, root: bool, values: Array) -> None:
    scaled = np.empty(counts.shape[1], np.float32)  # `values` overlaps `counts`
    for cell in range(len(counts)):
        total = np.uint64(0)
        for code in range(scaled.size):
            count = np.uint64(counts[cell, code])
            total += count * count if euclidean else count
        scale = 1.0 / max(math.sqrt(total) if euclidean else float(total), 1.0)
        for code in range(scaled.size):
            scaled[code] = counts[cell, code] * scale
        for code in range(scaled.size):
            values[cell, code] = np.sqrt(scaled[code]) if root else scaled[code]
