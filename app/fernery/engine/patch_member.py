"""A tree or a fern of binary tests on a patch of pixels, and the coder that runs it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from fernery.engine import blocks
from fernery.engine.arrays import Array, code_type, read_only
from fernery.engine.binary_tests import BinaryTests
from fernery.engine.cells import Axis, Cells, CodeMap, Lattice, Size
from fernery.engine.mappings import Mapping, relabelling_routine
from fernery.engine.members import Border, CodeTile
from fernery.engine.planes import to_planes
from fernery.engine.ranges import to_range, without_padding_bits
from fernery.engine.resample import resample, scaled_length
from fernery.engine.simd import routines
from fernery.engine.simd.questions import question_for
from fernery.engine.simd.routines import BLOCK_ROWS, STAGE_COLUMNS
from fernery.engine.simd.sweep import FernSweep, TreeSweep
from fernery.engine.simd.tiles import TreeTiles
from fernery.engine.threads import free_threads, thread_map

Structure = Literal["tree", "fern"]
Result = TypeVar("Result")

_BYTE = np.dtype(np.uint8)
_CODES_A_THREAD = 400_000  # below this, waking a thread costs more than it saves
_TILE_POSITIONS, _TILE_CODES = 1 << 18, 1 << 22


class Source(NamedTuple):
    """The pixels that a member reads."""

    support: Size
    scale: float = 1.0
    color: bool = False
    range_top: int | None = None
    """Images are brought to the range from 0 to this. With None, thresholds are in their units."""


@dataclass(frozen=True, eq=False)
class PatchMember:
    """Tree tests are in heap order: after test i comes test 2i + 1 + bit. A fern has one a level.

    The first test gives the most significant bit. Nothing here checks that the tests fit the
    support and the depth: a member from outside must come through the model file.
    """

    structure: Structure
    depth: int
    tests: BinaryTests
    source: Source
    mapping: Mapping | None = None

    @property
    def bins(self) -> int:
        return 1 << self.depth if self.mapping is None else self.mapping.bins

    @property
    def color(self) -> bool:
        return self.source.color

    @property
    def scale(self) -> float:
        return self.source.scale

    @classmethod
    def coder(cls, members: Sequence[Self]) -> "PatchCoder":
        return PatchCoder(members)

    def walker(self, pixel: np.dtype[Any]) -> FernSweep | TreeSweep | TreeTiles:
        """The fastest routine for this member, pixel type and CPU. All give the same bits."""
        question, code = question_for(self.tests, pixel), code_type(1 << self.depth).name
        if self.structure == "fern":
            return FernSweep(question, code)
        tiles = TreeTiles.suiting(question, code, self.source.support, self.color)
        return tiles or TreeSweep(question, code)


class _Plans(NamedTuple):
    whole: Array
    single: list[Array]
    programs: list[Array]
    """Held because the plans' addresses point into them."""


class PatchCoder:
    """Runs members that share a source, so that each block is staged once for all of them."""

    def __init__(self, members: Sequence[PatchMember]) -> None:
        self._members = members
        self._source, self._bins = members[0].source, members[0].bins
        self._code = code_type(self._bins)
        self._mapping_data = [None if m.mapping is None else m.mapping.data for m in members]
        self._plans: dict[np.dtype[Any], _Plans] = {}

    def positions(self, image_shape: Size) -> int:
        return math.prod(scaled_length(side, self._source.scale) for side in image_shape)

    def codes(self, image: Array, member: int, border: Border) -> Array:
        rows, columns = _map_shape(self._source, image.shape[:2], border)
        plane, plans = self._prepare(image)
        out = np.empty((rows, columns), self._code)
        _in_bands(blocks.write_codes, plane, plans.single[member], border, rows, columns, out)
        return out

    def code_maps(self, image: Array, border: Border) -> list[tuple[int, CodeMap]]:
        rows, columns = _map_shape(self._source, image.shape[:2], border)
        plane, plans = self._prepare(image)
        maps = np.empty((len(self._members), rows, columns), self._code)
        out = maps.reshape(-1, columns)
        _in_bands(blocks.write_codes, plane, plans.whole, border, rows, columns, out)
        lattice = _lattice(self._source, image.shape[:2], border)
        return [(member, CodeMap(codes, lattice)) for member, codes in enumerate(maps)]

    def code_tiles(self, image: Array, border: Border) -> Iterator[CodeTile]:
        rows, columns = _map_shape(self._source, image.shape[:2], border)
        lattice, mode = _lattice(self._source, image.shape[:2], border), blocks.BORDERS[border]
        plane, plans = self._prepare(image)
        positions = max(1, min(_TILE_POSITIONS, _TILE_CODES // len(self._members)))
        width = min(columns, max(1, positions // min(rows, BLOCK_ROWS)))
        height = positions // width
        for top, left in product(range(0, rows, height), range(0, columns, width)):
            shape = len(self._members), min(height, rows - top), min(width, columns - left)
            codes = np.empty(shape, self._code)
            out = codes.reshape(-1, shape[2])
            blocks.write_tile(plane, plans.whole, mode, 0, shape[1], top, left, out)
            yield CodeTile(codes, top, left, lattice)

    def count(self, image: Array, border: Border, cells: Cells) -> Array:
        lattice = _lattice(self._source, cells.image_shape, border)

        def counter(rows: Array, columns: Array, mask: Array) -> Array:
            def count_band(plane: Array, plan: Array, mode: int, first: int, last: int) -> Array:
                counts = np.zeros((len(plan), len(rows) - 1, len(columns) - 1, self._bins), "u4")
                blocks.count_codes(
                    plane, plan, mode, first, last, rows, columns, mask, self._code, counts
                )
                return counts

            plane, plans = self._prepare(image)
            shape = lattice.rows.length, lattice.columns.length
            total, *others = _in_bands(count_band, plane, plans.whole, border, *shape)
            for counts in others:
                total += counts
            return total

        return cells.count(lattice, counter)

    def _prepare(self, image: Array) -> tuple[Array, _Plans]:
        """The bytes of the planes that the members read, and the plans for their pixel type."""
        _, scale, color, top = self._source
        if top is not None:
            image = to_range(image, top)
        if color or scale != 1 or image.ndim == 3:
            planes = to_planes(image, color)
            if scale != 1:
                if top is None and all(member.tests.are_signs for member in self._members):
                    planes = without_padding_bits(planes)
                planes = resample(planes, scale)
            image = planes.reshape(-1, planes.shape[2])
        pixel = image.dtype
        plans = self._plans.get(pixel) or self._plans.setdefault(pixel, self._plan(pixel))
        return read_only(image, _BYTE), plans

    def _plan(self, pixel: np.dtype[Any]) -> _Plans:
        height, width = self._source.support
        strides = [STAGE_COLUMNS, 1, STAGE_COLUMNS * routines.staged_rows(height)]
        geometry = [height, width, 3 if self._source.color else 1, pixel.itemsize]
        rows, programs = [], []
        for member, data in zip(self._members, self._mapping_data, strict=True):
            walker, offsets = member.walker(pixel), member.tests.taps @ strides * pixel.itemsize
            program = walker.program(member.depth, walker.question.records(member.tests, offsets))
            mapper = [0, 0]
            if member.mapping and data is not None:
                mapper = [relabelling_routine(member.mapping, walker.code), data.ctypes.data]
            rows.append([routines.address_of(walker), program.ctypes.data, *mapper, *geometry])
            programs.append(program)
        plan = np.array(rows, np.int64)
        return _Plans(plan, list(plan[:, None]), programs)


@lru_cache(maxsize=1024)
def _lattice(source: Source, image_shape: Size, border: Border) -> Lattice:
    def axis(pixels: int, side: int) -> Axis:
        side = side if border == "valid" else 1
        scaled = scaled_length(pixels, source.scale)
        step = pixels / scaled if scaled >= side else source.scale
        return Axis(scaled - side + 1, (side // 2 + 0.5) * step - 0.5, step, side * source.scale)

    return Lattice(*map(axis, image_shape, source.support))


@lru_cache(maxsize=1024)
def _map_shape(source: Source, image_shape: Size, border: Border) -> Size:
    lattice = _lattice(source, image_shape, border)
    lattice.require((1, 1), image_shape)
    return lattice.rows.length, lattice.columns.length


def _in_bands(
    work: Callable[..., Result],
    plane: Array,
    plan: Array,
    border: Border,
    rows: int,
    columns: int,
    *rest: Array,
) -> list[Result]:
    """`work(plane, plan, mode, first, last, *rest)`, on as many threads as it has rows for."""
    mode, worthwhile = blocks.BORDERS[border], rows * columns * len(plan) // _CODES_A_THREAD
    if worthwhile < 2 or (threads := min(worthwhile, free_threads())) < 2:
        return [work(plane, plan, mode, 0, rows, *rest)]
    band = -(-rows // (threads * BLOCK_ROWS)) * BLOCK_ROWS
    bands = [(first, min(first + band, rows)) for first in range(0, rows, band)]
    return thread_map(lambda band: work(plane, plan, mode, *band, *rest), bands)
