"""The AVX-512 VBMI routine for trees of pair tests on grey supports up to 9x9.

A 16x16 window of bytes fills four registers and holds the patches of 8x8 positions. Each position
is a lane that walks its own path: byte permutes fetch its node's two offsets from the level's
table, and then the two pixels from the window.

      window                 lane = 16 * row + column
    +--------+-------+       a    = window[lane + table_a[code]]
    | 8x8    |       |       b    = window[lane + table_b[code]]
    | lanes  |       |       code = 2 * code + (a >= b)
    +--------+       |
    |  their patches |       Wider pixels are split into one window a byte,
    +----------------+       and compared as words are in a dictionary.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from fernery.engine.arrays import Array
from fernery.engine.simd.ir import I8, Value, Writer, constants, type_of, vector
from fernery.engine.simd.questions import Margin, Question, Sign, within_margin
from fernery.engine.simd.routines import BLOCK_COLUMNS, STAGE_COLUMNS, Arguments
from fernery.engine.simd.sweep import HEADER_BYTES, Walk, deepened, make_program

TILE, WINDOW, LANES = 8, 16, 64
_HEAD_LEVELS = 7  # a two-register permute takes an index of seven bits
_BYTES = vector(I8, LANES)


def suits(question: Question, support: tuple[int, int]) -> bool:
    widest = {Sign: 4, Margin: 1}.get(type(question), 0)
    return np.dtype(question.pixel).itemsize <= widest and max(support) <= WINDOW - TILE + 1


@dataclass(frozen=True)
class TreeTiles:
    question: Question
    code: str

    @property
    def levels(self) -> int:
        """The levels walked in registers. Tables double with each; deeper ones descend singly."""
        return 8 if self.code == "uint8" else 10

    def program(self, depth: int, records: Array) -> Array:
        """One table of bytes for each word of a record, with level l at index 2**l."""
        records = deepened(records, self.levels)
        tables = np.zeros((records.shape[1], 2**self.levels), np.uint8)
        for level in range(self.levels):
            words = records[2**level - 1 : 2 ** (level + 1) - 1].T.copy()
            row, column = np.divmod(
                words[:2] // np.dtype(self.question.pixel).itemsize, STAGE_COLUMNS
            )
            words[:2] = row * WINDOW + column
            by_head = words.reshape(len(words), 2 ** min(level, _HEAD_LEVELS), -1)
            tables[:, 2**level : 2 ** (level + 1)] = by_head.swapaxes(1, 2).reshape(words.shape)
        return make_program(depth, records, tables)

    def emit(self, w: Writer, args: Arguments) -> None:
        walk = Walk(w, args, self.question, self.code)
        # A level waits for the one before it, so tiles go side by side as far as registers allow.
        together = {1: 4, 2: 2}.get(walk.pixel_bytes, 1)
        row_bytes = STAGE_COLUMNS * walk.pixel_bytes
        with w.loop(0, args.rows, TILE) as y, w.loop(0, args.columns, TILE * together) as x:
            pixels, codes = walk.place(y, x)
            tiles = [
                _Tile(w, _windows(w, np.dtype(self.question.pixel), corner, row_bytes))
                for corner in (w.at(pixels, n * TILE * walk.pixel_bytes) for n in range(together))
            ]
            for level in range(self.levels):
                tables = [
                    w.at(args.program, HEADER_BYTES + word * 2**self.levels + 2**level)
                    for word in range(4 if isinstance(self.question, Margin) else 2)
                ]
                for tile in tiles:
                    tile.step(tables, level)
            found = w.join([walk.trim(tile.codes(walk.code), self.levels) for tile in tiles])
            for row in range(TILE):
                order = [n * LANES + row * TILE + i for n in range(together) for i in range(TILE)]
                w.write(
                    w.shuffle(found, found, order), codes, row * BLOCK_COLUMNS * walk.code_bytes
                )
        if self.code != "uint8":
            walk.descend(self.levels)


class _Tile:
    """64 positions on their way down: the first seven bits in `head`, later ones in `tail`."""

    def __init__(self, w: Writer, windows: list[list[Value]]) -> None:
        self.w, self.windows = w, windows
        self.head: Value = _BYTES(None)
        self.tail: list[Value] = []

    def step(self, tables: Sequence[Value], level: int) -> None:
        w = self.w
        offset_a, offset_b, *bounds = (self._from_table(table, level) for table in tables)
        a, b = self._from_windows(offset_a), self._from_windows(offset_b)
        bit = within_margin(w, *a, *b, *bounds) if bounds else w.icmp_unsigned(">=", a[0], b[0])
        for high_a, high_b in zip(a[1:], b[1:], strict=True):
            tied = w.and_(bit, w.icmp_unsigned("==", high_a, high_b))
            bit = w.or_(w.icmp_unsigned(">", high_a, high_b), tied)
        if level < _HEAD_LEVELS:
            self.head = w.append_bit(self.head, bit)
        else:
            self.tail.append(bit)

    def codes(self, element: Value) -> Value:
        code = self.w.resize(self.head, element)
        for bit in self.tail:
            code = self.w.append_bit(code, bit)
        return code

    def _from_table(self, table: Value, level: int) -> Value:
        registers = [self.w.read(_BYTES, table, start) for start in range(0, 2**level, LANES)]
        return _look_up(self.w, registers, self.head, self.tail)

    def _from_windows(self, offset: Value) -> list[Value]:
        w = self.w
        index = w.add(offset, constants(I8, [i // TILE * WINDOW + i % TILE for i in range(LANES)]))
        lower_half = w.icmp_signed("<", index, _BYTES(None))
        return [_look_up(w, window, index, [lower_half]) for window in self.windows]


def _look_up(w: Writer, table: Sequence[Value], index: Value, upper: Sequence[Value]) -> Value:
    """Bytes from a table in registers. `upper` holds the index's bits above its lowest seven."""
    if len(table) == 1:
        return w.intrinsic("llvm.x86.avx512.permvar.qi.512", table[0], index)
    if len(table) == 2:
        return w.intrinsic("llvm.x86.avx512.vpermi2var.qi.512", table[0], index, table[1])
    halves = table[len(table) // 2 :], table[: len(table) // 2]
    return w.select(upper[0], *(_look_up(w, half, index, upper[1:]) for half in halves))


def _windows(
    w: Writer, pixel: np.dtype[np.generic], corner: Value, stride: int
) -> list[list[Value]]:
    """Four registers for each byte of a pixel, from the least significant."""
    size, rows_a_register = pixel.itemsize, LANES // WINDOW
    rows = [w.read(vector(type_of(pixel), WINDOW), corner, row * stride) for row in range(WINDOW)]
    quarters = [
        w.bitcast(
            _in_order(w, pixel, w.join(rows[i : i + rows_a_register])), vector(I8, LANES * size)
        )
        for i in range(0, WINDOW, rows_a_register)
    ]
    return [
        [w.shuffle(q, q, range(byte, LANES * size, size)) for q in quarters] for byte in range(size)
    ]


def _in_order(w: Writer, pixel: np.dtype[np.generic], values: Value) -> Value:
    """Unsigned integers that compare as the pixels do."""
    if pixel.kind == "u":
        return values
    bits = 8 * pixel.itemsize
    integer = ir.IntType(bits)
    flip = w.splat(integer(-(1 << bits - 1)), LANES)
    if pixel.kind == "f":  # adding zero turns -0.0 into 0.0; negative floats count backwards
        values = w.bitcast(w.fadd(values, values.type(None)), flip.type)
        flip = w.or_(flip, w.ashr(values, w.splat(integer(bits - 1), LANES)))
    return w.xor(values, flip)
