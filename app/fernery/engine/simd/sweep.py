"""The portable routines: any pixel type, test and support, on any CPU with vectors.

A fern asks each level's test of a run of pixels at once. In a tree, neighbours part ways, so the
top levels ask every node's test and blend the answers. Below them that would cost more than it
saves, and a row of pixels descends one level at a time, which lets the loads overlap.

A program is the depth, the words in a record and the number of bytes before the records, then the
records: a fern's by level, a tree's in heap order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.simd.ir import I8, I32, I64, Value, Writer, type_of, vector
from fernery.engine.simd.questions import WORD, Linear, Question
from fernery.engine.simd.routines import BLOCK_COLUMNS, STAGE_COLUMNS, Arguments

HEADER_BYTES = 64
_UNROLL = 4


def make_program(depth: int, records: Array, tables: Array | None = None) -> Array:
    """`tables` are bytes that a routine finds straight after the header."""
    extra = np.zeros(0, np.int32) if tables is None else tables.reshape(-1).view(np.int32)
    header = np.zeros(HEADER_BYTES // WORD, np.int32)
    header[:3] = depth, records.shape[1], HEADER_BYTES + extra.nbytes
    return np.concatenate([header, extra, records.reshape(-1)])


def deepened(records: Array, levels: int) -> Array:
    """A shallow tree's records, filled up to `levels` with tests whose bits get dropped."""
    missing = max(0, 2**levels - 1 - len(records))
    return np.concatenate([records, np.repeat(records[:1], missing, axis=0)])


class Walk:
    """The steps that routines share, on one staged block of pixels and its block of codes."""

    def __init__(self, w: Writer, args: Arguments, question: Question, code: str) -> None:
        self.w, self.args, self.question = w, args, question
        self.pixel_bytes = np.dtype(question.pixel).itemsize
        self.code_bytes, self.code = np.dtype(code).itemsize, type_of(np.dtype(code))
        self.depth, width, start = (w.read(I32, args.program, i * WORD) for i in range(3))
        self._records = w.at(args.program, start)
        self._record_bytes = question.record_bytes(w, width)

    def ask(self, test: Value, pixels: Value, lanes: int) -> Value:
        record = self.w.at(self._records, self.w.mul(test, self._record_bytes))
        return self.question.ask(self.w, record, pixels, lanes)

    def place(self, y: Value, x: Value) -> tuple[Value, Value]:
        """Pointers to the patch at a position and to its code."""
        w, args = self.w, self.args
        pixels = w.at(w.at(args.source, y, STAGE_COLUMNS * self.pixel_bytes), x, self.pixel_bytes)
        codes = w.at(w.at(args.target, y, BLOCK_COLUMNS * self.code_bytes), x, self.code_bytes)
        return pixels, codes

    @contextmanager
    def runs(self, lanes: int) -> Iterator[tuple[Value, Value]]:
        with self.w.loop(0, self.args.rows) as y, self.w.loop(0, self.args.columns, lanes) as x:
            yield self.place(y, x)

    def trim(self, codes: Value, levels: int) -> Value:
        """Drop the bits of the levels that `deepened` added."""
        excess = self.w.resize(self.w.minus_or_zero(I32(levels), self.depth), self.code)
        return self.w.lshr(codes, self.w.splat(excess, codes.type.count))

    def blend(self, levels: int, final: bool) -> None:
        """Fill the block's codes for the top levels, by asking every one of their nodes."""
        w, lanes, inner_nodes = self.w, _lanes(self.question), 2**levels - 1

        def subtree(node: int, pixels: Value) -> Value:
            if node >= inner_nodes:
                return w.splat(I8(node - inner_nodes), lanes)
            zero, one = subtree(2 * node + 1, pixels), subtree(2 * node + 2, pixels)
            return w.select(self.ask(I64(node), pixels, lanes), one, zero)

        with self.runs(lanes) as (pixels, codes):
            found = w.resize(subtree(0, pixels), self.code)
            w.write(self.trim(found, levels) if final else found, codes)

    def descend(self, start: int) -> None:
        """Take the block's codes from level `start` to the tree's depth."""
        w = self.w
        with w.loop(start, self.depth) as level:
            first_node = w.sub(w.shl(I64(1), level), I64(1))
            with self.runs(_UNROLL) as (pixels, codes):
                for lane in range(_UNROLL):
                    code = w.read(self.code, codes, lane * self.code_bytes)
                    node = w.add(first_node, w.zext(code, I64))
                    bit = self.ask(node, w.at(pixels, lane * self.pixel_bytes), 1)
                    w.write(w.append_bit(code, bit), codes, lane * self.code_bytes)


def _lanes(question: Question) -> int:
    if isinstance(question, Linear):
        return 256 // np.dtype(question.total).itemsize
    return 64


@dataclass(frozen=True)
class FernSweep:
    question: Question
    code: str

    def program(self, depth: int, records: Array) -> Array:
        return make_program(depth, records)

    def emit(self, w: Writer, args: Arguments) -> None:
        walk, lanes = Walk(w, args, self.question, self.code), _lanes(self.question)
        with walk.runs(lanes) as (pixels, codes):
            code = w.variable(vector(walk.code, lanes)(None))
            with w.loop(0, walk.depth) as level:
                w.store(w.append_bit(w.load(code), walk.ask(level, pixels, lanes)), code)
            w.write(w.load(code), codes)


@dataclass(frozen=True)
class TreeSweep:
    question: Question
    code: str

    @property
    def levels(self) -> int:
        """How many levels are blended: wider pixels fill fewer lanes, so it pays less far."""
        if isinstance(self.question, Linear):
            return 4
        return {1: 6, 2: 5}.get(np.dtype(self.question.pixel).itemsize, 4)

    def program(self, depth: int, records: Array) -> Array:
        return make_program(depth, deepened(records, self.levels))

    def emit(self, w: Writer, args: Arguments) -> None:
        walk = Walk(w, args, self.question, self.code)
        walk.blend(self.levels, final=True)
        walk.descend(self.levels)
