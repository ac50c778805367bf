"""A tree or a fern of binary tests on a patch of pixels, and the coder that runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from fernery.engine import blocks
from fernery.engine.arrays import Array, code_type, read_only
from fernery.engine.binary_tests import BinaryTests
from fernery.engine.cells import Axis, Cells, CodeMap, Lattice, Size
from fernery.engine.mappings import Mapping, relabelling_routine
from fernery.engine.members import Border
from fernery.engine.planes import to_planes
from fernery.engine.ranges import to_range, without_padding_bits
from fernery.engine.resample import resample, scaled_length
from fernery.engine.simd import routines, tiles
from fernery.engine.simd.questions import question_for
from fernery.engine.simd.routines import BLOCK_ROWS, STAGE_COLUMNS
from fernery.engine.simd.sweep import FernSweep, TreeSweep
from fernery.engine.threads import free_threads, thread_map

Structure = Literal["tree", "fern"]
Result = TypeVar("Result")

_CODES_A_THREAD = 400_000  # below this, waking a thread costs more than it saves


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

    def walker(self, pixel: np.dtype[Any]) -> FernSweep | TreeSweep | tiles.TreeTiles:
        """The fastest routine for this member, pixel type and CPU. All give the same bits."""
        question, code = question_for(self.tests, pixel), code_type(1 << self.depth).name
        if self.structure == "fern":
            return FernSweep(question, code)
        fits = not self.color and tiles.suits(question, self.source.support)
        fast = fits and routines.has_byte_permutes()
        return (tiles.TreeTiles if fast else TreeSweep)(question, code)


class PatchCoder:
    """Runs members that share a source, so that each block is staged once for all of them."""

    def __init__(self, members: Sequence[PatchMember]) -> None:
        self._members = members
        self._source, self._bins = members[0].source, members[0].bins
        self._code = code_type(self._bins)
        self._mapping_data = [m.mapping and m.mapping.data for m in members]
        self._plans: dict[np.dtype[Any], tuple[Array, list[Array]]] = {}

    def codes(self, image: Array, member: int, border: Border) -> Array:
        maps: Array = self._write(image, border, slice(member, member + 1))[0][0]
        return maps

    def code_maps(self, image: Array, border: Border) -> list[tuple[int, CodeMap]]:
        maps, lattice = self._write(image, border, slice(None))
        return [(member, CodeMap(codes, lattice)) for member, codes in enumerate(maps)]

    def count(self, image: Array, border: Border, cells: Cells) -> Array:
        lattice = _lattice(self._source, cells.image_shape, border)
        mode = blocks.BORDERS[border]

        def counter(rows: Array, columns: Array, mask: Array) -> Array:
            plane, plan = self._prepare(image)

            def count_band(first: int, last: int) -> Array:
                counts = np.zeros((len(plan), len(rows) - 1, len(columns) - 1, self._bins), "u4")
                blocks.count_codes(
                    plane, plan, mode, first, last, rows, columns, mask, self._code, counts
                )
                return counts

            total, *others = _in_bands(count_band, lattice, len(plan))
            for counts in others:
                total += counts
            return total

        return cells.count(lattice, counter)

    def _write(self, image: Array, border: Border, members: slice) -> tuple[Array, Lattice]:
        shape = image.shape[0], image.shape[1]
        lattice = _lattice(self._source, shape, border)
        lattice.require((1, 1), shape)
        plane, plan = self._prepare(image)
        plan, mode = plan[members], blocks.BORDERS[border]
        out = np.empty((len(plan), lattice.rows.length, lattice.columns.length), self._code)

        def write_band(first: int, last: int) -> None:
            blocks.write_codes(plane, plan, mode, first, last, out)

        _in_bands(write_band, lattice, len(plan))
        return out, lattice

    def _prepare(self, image: Array) -> tuple[Array, Array]:
        """The bytes of the planes that the members read, and the plan for their pixel type."""
        _, scale, color, top = self._source
        planes = to_planes(image if top is None else to_range(image, top), color)
        if scale != 1:
            if top is None and all(member.tests.are_signs for member in self._members):
                planes = without_padding_bits(planes)
            planes = resample(planes, scale)
        pixel = planes.dtype
        plan, _ = self._plans.get(pixel) or self._plans.setdefault(pixel, self._plan(pixel))
        return read_only(planes).view(np.uint8), plan

    def _plan(self, pixel: np.dtype[Any]) -> tuple[Array, list[Array]]:
        """The plan, and the programs that its addresses point into."""
        height, width = self._source.support
        strides = [STAGE_COLUMNS, 1, STAGE_COLUMNS * blocks.staged_rows(height)]
        plan, programs = [], []
        for member, data in zip(self._members, self._mapping_data, strict=True):
            walker, offsets = member.walker(pixel), member.tests.taps @ strides * pixel.itemsize
            program = walker.program(member.depth, walker.question.records(member.tests, offsets))
            mapper = [0, 0]
            if member.mapping and data is not None:
                mapper = [relabelling_routine(member.mapping, walker.code), data.ctypes.data]
            walk = [routines.address_of(walker), program.ctypes.data]
            plan.append([*walk, *mapper, height, width, pixel.itemsize])
            programs.append(program)
        return np.array(plan, np.int64), programs


@lru_cache(maxsize=1024)
def _lattice(source: Source, image_shape: Size, border: Border) -> Lattice:
    def axis(pixels: int, side: int) -> Axis:
        side = side if border == "valid" else 1
        scaled = scaled_length(pixels, source.scale)
        step = pixels / scaled if scaled >= side else source.scale
        return Axis(scaled - side + 1, (side // 2 + 0.5) * step - 0.5, step, side * source.scale)

    return Lattice(*map(axis, image_shape, source.support))


def _in_bands(work: Callable[[int, int], Result], lattice: Lattice, members: int) -> list[Result]:
    """Share the rows of a code map between as many threads as it has work for."""
    rows = lattice.rows.length
    worthwhile = rows * lattice.columns.length * members // _CODES_A_THREAD
    if worthwhile < 2 or (threads := min(worthwhile, free_threads())) < 2:
        return [work(0, rows)]
    band = -(-rows // (threads * BLOCK_ROWS)) * BLOCK_ROWS
    return thread_map(lambda first: work(first, min(first + band, rows)), range(0, rows, band))
