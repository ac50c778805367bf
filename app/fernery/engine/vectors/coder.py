"""Code maps and counts for quantizers that share one pass over an image's vectors."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fernery.engine.arrays import Array, code_type
from fernery.engine.cells import Cells, CodeMap, Size, count_block
from fernery.engine.jit import kernel
from fernery.engine.members import Border, CodeTile
from fernery.engine.threads import thread_map
from fernery.engine.vectors.features import Features, Field, OwnFeatures, Tile
from fernery.engine.vectors.sift import Sift
from fernery.errors import InvalidInputError

Source = Sift | OwnFeatures

_ALL = slice(None)


@dataclass(frozen=True)
class VectorCoder:
    source: Source
    members: int
    bins: int
    assign: Callable[[Array, slice], Array]
    """From (dimensions, positions) and a slice of the members to (members, positions)."""

    def positions(self, image_shape: Size) -> int:
        """Whether the shape is that of an image or of N x D features."""
        height, width = image_shape
        if isinstance(self.source, OwnFeatures):
            return height
        return max(height, -(-height // self.source.step) * -(-width // self.source.step))

    def codes(self, image: Array, member: int, border: Border) -> Array:
        """The map of the first patch size."""
        codes: Array = self._maps(self.source.fields(image, border)[0], slice(member, member + 1))[
            0
        ]
        return codes

    def code_maps(self, image: Array, border: Border) -> list[tuple[int, CodeMap]]:
        fields = self.source.fields(image, border)
        maps = [self._maps(field, _ALL) for field in fields]
        return [
            (member, CodeMap(codes[member], field.lattice))
            for member in range(self.members)
            for field, codes in zip(fields, maps, strict=True)
        ]

    def code_tiles(self, image: Array, border: Border) -> Iterator[CodeTile]:
        for field in self.source.fields(image, border):
            for tile in field.tiles():
                codes = self._tile_codes(field, tile, _ALL)
                yield CodeTile(codes, tile.top, tile.left, field.lattice)

    def count(self, image: Array, border: Border, cells: Cells) -> Array:
        needs_places = cells.grids != ((1, 1),) or cells.size or cells.mask is not None
        if needs_places and isinstance(image, Features):
            raise InvalidInputError(
                "Local features have no place in an image, so they take no grid, pyramid, cell "
                "or mask.",
                code="invalid_features",
            )
        # The largest patch first: it is the one that decides whether the image is too small.
        fields = sorted(self.source.fields(image, border), key=lambda f: -f.lattice.rows.span)
        total = cells.count(fields[0].lattice, partial(self._count, fields[0]))
        for field in fields[1:]:
            total += cells.count(field.lattice, partial(self._count, field))
        return total

    def _tile_codes(self, field: Field, tile: Tile, members: slice) -> Array:
        return self.assign(field.vectors(tile), members).reshape(-1, *tile.shape)

    def _maps(self, field: Field, members: slice) -> Array:
        maps = np.empty((len(range(self.members)[members]), *field.shape), code_type(self.bins))

        def fill(tile: Tile) -> None:
            maps[:, *tile.slices] = self._tile_codes(field, tile, members)

        thread_map(fill, field.tiles())
        return maps

    def _count(self, field: Field, rows: Array, columns: Array, mask: Array) -> Array:
        counts = np.zeros((self.members, len(rows) - 1, len(columns) - 1, self.bins), np.uint32)
        counting = threading.Lock()

        def add(tile: Tile) -> None:
            codes = self._tile_codes(field, tile, _ALL)
            with counting:
                _count_tile(codes, tile.top, tile.left, rows, columns, mask, counts)

        thread_map(add, field.tiles())
        return counts


@kernel
def _count_tile(
    codes: Array, top: int, left: int, rows: Array, columns: Array, mask: Array, counts: Array
) -> None:
    members, height, width = codes.shape
    for m in range(members):
        count_block(codes[m], top, top + height, left, left + width, rows, columns, mask, counts[m])
