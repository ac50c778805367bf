"""Dense SIFT of an image of any size and depth, one tile at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Axis, Lattice
from fernery.engine.members import Border
from fernery.engine.planes import as_image, to_grey
from fernery.engine.threads import thread_map
from fernery.engine.vectors.features import Features, Field, Tile, listed, transposed
from fernery.engine.vectors.sift_kernels import BINS, WIDTH, pool_gradients, to_bytes
from fernery.errors import InvalidInputError

PATCHES, STEP = (4, 8, 16, 24, 32), 8
LARGEST_PATCH, LARGEST_STEP, MOST_SIZES = 256, 64, 8


@dataclass(frozen=True)
class Sift:
    """Square patches of each size, `step` pixels apart from the image's top left corner."""

    patches: tuple[int, ...] = PATCHES
    step: int = STEP

    width: ClassVar[int] = WIDTH
    dtype: ClassVar[type[np.uint8]] = np.uint8

    def __post_init__(self) -> None:
        sizes, allowed = set(self.patches), range(BINS, LARGEST_PATCH + 1, BINS)
        if not (0 < len(sizes) == len(self.patches) <= MOST_SIZES and sizes <= set(allowed)):
            raise InvalidInputError(
                f"`patch` is up to {MOST_SIZES} different multiples of {BINS}, from {BINS} to "
                f"{LARGEST_PATCH}, not {list(self.patches)}."
            )
        if self.step not in range(1, LARGEST_STEP + 1):
            raise InvalidInputError(f"`step` is from 1 to {LARGEST_STEP}, not {self.step}.")

    def fields(self, image: Array, border: Border) -> list[Field]:
        """One for each patch size. `Features` are taken to be the image's SIFT already."""
        if isinstance(image, Features):
            return [listed(_as_bytes(image), self.width, self.dtype)]
        plane = to_grey(image)
        lattices = [
            Lattice(*(self._axis(side, patch, border) for side in plane.shape))
            for patch in self.patches
        ]
        lattices[np.argmax(self.patches)].require((1, 1), (plane.shape[0], plane.shape[1]))
        levels = _Levels(plane, max(self.patches) + self.step, border)
        return [
            Field(lattice, partial(self._vectors, levels, patch, lattice))
            for patch, lattice in zip(self.patches, lattices, strict=True)
        ]

    def _axis(self, pixels: int, patch: int, border: Border) -> Axis:
        """With a border, a patch is centred on every block of `step` pixels."""
        span = patch if border == "valid" else 1
        centre = (patch if border == "valid" else self.step) // 2
        return Axis((pixels - span) // self.step + 1, centre, self.step, span)

    def _vectors(self, levels: "_Levels", patch: int, lattice: Lattice, tile: Tile) -> Array:
        size = patch // BINS

        def reach(axis: Axis, start: int, stop: int) -> tuple[int, int]:
            first_bin = int(axis.first) - patch // 2 + size // 2
            last_bin = first_bin + (BINS - 1) * size
            return first_bin + start * self.step - size, last_bin + (stop - 1) * self.step + size

        rows, columns = reach(lattice.rows, *tile[:2]), reach(lattice.columns, *tile[2:])
        pooled = np.empty((WIDTH, *tile.shape), np.float32)
        pool_gradients(levels.window(*rows, *columns), size, self.step, pooled)
        return to_bytes(pooled.reshape(WIDTH, -1))


class _Levels:
    """A padded plane, with the shift and scale that bring its values safely into single floats.

    SIFT ignores both. They are exact wherever they can be, so that an 8-bit image and its 16-bit
    copy (x257) give the same bytes.
    """

    def __init__(self, plane: Array, margin: int, border: Border) -> None:
        self._padded = np.pad(plane, margin, "edge" if border == "valid" else border)
        self._margin = margin
        if plane.dtype in (np.uint8, np.uint16):
            self._low, self._unit = 0.0, np.iinfo(plane.dtype).max / 255
        else:
            self._low, high = float(plane.min()), float(plane.max())
            self._unit = math.ldexp(1, math.frexp(high / 256 - self._low / 256)[1])

    def window(self, top: int, bottom: int, left: int, right: int) -> Array:
        """All four limits are included, and are counted from the unpadded corner."""
        m = self._margin
        pixels = self._padded[m + top : m + bottom + 1, m + left : m + right + 1]
        if (self._low, self._unit) != (0, 1):
            pixels = pixels / np.float64(self._unit) - self._low / self._unit
        return pixels.astype(np.float32, order="C")


def _as_bytes(features: Features) -> Array:
    if features.dtype != np.uint8 and not np.array_equal(features, features.clip(0, 255) // 1):
        raise InvalidInputError(
            "This quantizer was learned on SIFT, whose values are whole numbers from 0 to 255. "
            'For other features, learn one with "features": "own".',
            code="invalid_features",
        )
    return features


def dense_sift(image: Any, patch: int | Sequence[int] = PATCHES, step: int = STEP) -> Features:
    """The N x 128 bytes that a quantizer sees: patch size by patch size, each in reading order.

    >>> dense_sift(np.zeros((64, 64), np.uint8), patch=16, step=8).shape
    (49, 128)
    """
    fields = Sift(tuple(np.ravel(patch).tolist()), step).fields(as_image(image), "valid")
    ends = np.cumsum([math.prod(field.shape) for field in fields])
    vectors = np.empty((ends[-1], WIDTH), np.uint8)

    def fill(field: Field, rows: Array, tile: Tile) -> None:
        found = transposed(field.vectors(tile)).reshape(*tile.shape, WIDTH)
        rows.reshape(*field.shape, WIDTH)[tile.slices] = found

    for field, rows in zip(fields, np.split(vectors, ends[:-1]), strict=True):
        thread_map(partial(fill, field, rows), field.tiles())
    return vectors.view(Features)
