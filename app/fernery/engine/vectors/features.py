"""Local feature vectors: the user's own, and how any kind is handed to a quantizer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Axis, Lattice
from fernery.engine.jit import kernel
from fernery.engine.members import Border
from fernery.errors import InvalidInputError

MAX_WIDTH = 65_536
LARGEST = 1e15  # squared distances of single floats stay finite
_TILE_POSITIONS, _TILE_COLUMNS = 2048, 64  # a tile of SIFT fits the second-level cache


class Features(np.ndarray[Any, Any]):
    """Marks an N x D array as N local features of one image, where an image would be expected.

    >>> Features([[1, 2, 3], [4, 5, 6]]).shape
    (2, 3)
    """

    def __new__(cls, vectors: Any) -> Self:
        array = np.asarray(vectors)
        if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "buif":
            raise InvalidInputError(
                "Local features are an N x D array of real numbers with at least one row, "
                f"not {array.dtype} of shape {array.shape}.",
                code="invalid_features",
            )
        if not -LARGEST <= float(array.min()) <= float(array.max()) <= LARGEST:
            raise InvalidInputError(
                f"The local features hold a NaN, or a value beyond {LARGEST:g}.",
                code="invalid_features",
            )
        return array.view(cls)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic keeps the mark. Sums and the like are plain arrays and numbers."""
        return array.view(Features) if array.ndim == 2 else np.asarray(array)[()]


class Tile(NamedTuple):
    """A block of positions."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


class Field(NamedTuple):
    """A vector at every position of a lattice, made a tile at a time to bound the memory."""

    lattice: Lattice
    vectors: Callable[[Tile], Array]
    """Gives (dimensions, positions), with the positions in reading order."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.lattice.rows.length, self.lattice.columns.length

    def tiles(self) -> list[Tile]:
        rows, columns = self.shape
        height = _TILE_POSITIONS // min(columns, _TILE_COLUMNS)
        return [
            Tile(top, min(top + height, rows), left, min(left + _TILE_COLUMNS, columns))
            for top in range(0, rows, height)
            for left in range(0, columns, _TILE_COLUMNS)
        ]


@kernel
def transposed(array: Array) -> Array:
    """`array.T.copy()`, but in bands of rows that stay in the cache."""
    rows, columns = array.shape
    out = np.empty((columns, rows), array.dtype)
    for start in range(0, rows, 64):
        band = array[start : start + 64]
        for column in range(columns):
            run = out[column, start : start + 64]
            for row in range(len(band)):
                run[row] = band[row, column]
    return out


def listed(features: Array, width: int, dtype: type) -> Field:
    """N x D features as one column of N positions."""
    rows = np.asarray(features)
    if rows.shape[1] != width:
        raise InvalidInputError(
            f"Expected N x {width} local features, but got {rows.shape[0]} x {rows.shape[1]}.",
            code="feature_width",
        )
    return Field(
        Lattice(Axis(len(rows), 0, 1, 1), Axis(1, 0, 1, 1)),
        lambda tile: transposed(np.array(rows[tile.top : tile.bottom], dtype, order="C")),
    )


@dataclass(frozen=True)
class OwnFeatures:
    """Every array is taken as N x `width` features, marked or not."""

    width: int

    dtype: ClassVar[type[np.float32]] = np.float32

    def __post_init__(self) -> None:
        if self.width > MAX_WIDTH:
            raise InvalidInputError(
                f"Local features have {MAX_WIDTH:,} dimensions at most, not {self.width:,}.",
                code="feature_width",
            )

    def fields(self, image: Array, border: Border) -> list[Field]:
        return [listed(Features(image), self.width, self.dtype)]
