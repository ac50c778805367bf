"""The fast routine for trees of pair tests on supports up to 9x9, for CPUs with byte permutes.

A window 16 bytes wide, held in registers, contains the patches of a tile 8 positions wide. Each
position is a lane that walks its own path: permutes fetch its node's two offsets from the level's
table, and then the two pixels from the window.

      window                 lane = 16 * row + column
    +--------+-------+       a    = window[lane + table_a[code]]
    | lanes  |       |       b    = window[lane + table_b[code]]
    +--------+       |       code = 2 * code + (a >= b)
    |  their patches |
    +----------------+       Wider pixels have a window for each byte, and colour for each channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from llvmlite import ir

from fernery.engine.arrays import Array
from fernery.engine.simd import permutes
from fernery.engine.simd.ir import I8, Value, Writer, constants, type_of, vector
from fernery.engine.simd.permutes import INDEX_BITS, Permutes, Vbmi, look_up
from fernery.engine.simd.questions import Margin, Question, Sign, within_margin
from fernery.engine.simd.routines import BLOCK_COLUMNS, STAGE_COLUMNS, Arguments, staged_rows
from fernery.engine.simd.sweep import HEADER_BYTES, Walk, deepened, make_program

TILE, WINDOW = 8, 16
_CHANNEL_PIXELS = STAGE_COLUMNS * staged_rows(1)


@dataclass(frozen=True)
class TreeTiles:
    question: Sign
    code: str
    permutes: Permutes
    window_rows: int
    channels: int

    @classmethod
    def suiting(
        cls, question: Question, code: str, support: tuple[int, int], color: bool
    ) -> Self | None:
        """The routine for such a tree on this CPU, if there is one."""
        best = permutes.best_permutes()
        if best is None or not isinstance(question, Sign) or max(support) > WINDOW - TILE + 1:
            return None
        widest = 1 if color or isinstance(question, Margin) else best.widest_pixel
        if np.dtype(question.pixel).itemsize > widest:
            return None
        return cls(question, code, best, best.window_rows(support[0]), 3 if color else 1)

    @property
    def levels(self) -> int:
        """The levels walked in registers. Tables double with each; deeper ones descend singly."""
        return 8 if self.code == "uint8" else 10

    @property
    def first_level(self) -> int:
        """Where a level takes many permutes, it is cheaper to blend the top ones."""
        size = np.dtype(self.question.pixel).itemsize
        return (
            0
            if isinstance(self.permutes, Vbmi) and size * self.channels <= 2
            else 4
            if size > 1
            else 5
        )

    def program(self, depth: int, records: Array) -> Array:
        """Tables of bytes: two of channels, then one for each word of a record.

        Level l starts at index 2**l. It is ordered by a code's last bits and then by the first
        ones, which are those that a permute takes as its index.
        """
        records = deepened(records, self.levels)
        words = records[: 2**self.levels - 1].T
        pixels = words[:2] // np.dtype(self.question.pixel).itemsize
        channels, rows, columns = np.unravel_index(pixels, (3, staged_rows(1), STAGE_COLUMNS))
        entries = np.vstack([channels, rows * WINDOW + columns, words[2:]])
        tables = np.zeros((len(entries), 2**self.levels), np.uint8)
        for level in range(self.levels):
            nodes = entries[:, 2**level - 1 : 2 ** (level + 1) - 1]
            by_head = nodes.reshape(len(nodes), 2 ** min(level, INDEX_BITS), -1)
            tables[:, 2**level : 2 ** (level + 1)] = by_head.swapaxes(1, 2).reshape(nodes.shape)
        return make_program(depth, records, tables)

    def emit(self, w: Writer, args: Arguments) -> None:
        walk, rows = Walk(w, args, self.question, self.code), self.permutes.tile_rows
        width = self.permutes.lanes // rows
        # A level waits for the one before it, so tiles go side by side as far as registers allow.
        together = max(1, 32 // width // (walk.pixel_bytes * self.channels))
        lanes = np.arange(together * self.permutes.lanes).reshape(-1, rows, TILE).swapaxes(0, 1)
        row_bytes = BLOCK_COLUMNS * walk.code_bytes
        if self.first_level:
            walk.blend(self.first_level, final=False)
        with w.loop(0, args.rows, rows) as y, w.loop(0, args.columns, width * together) as x:
            pixels, codes = walk.place(y, x)
            corners = [w.at(pixels, n * width * walk.pixel_bytes) for n in range(together)]
            tiles = [_Tile(w, self.permutes, self._windows(w, corner)) for corner in corners]
            if self.first_level:
                line = vector(walk.code, together * width)
                heads = w.resize(
                    w.join([w.read(line, codes, r * row_bytes) for r in range(rows)]), I8
                )
                for tile, own in zip(tiles, lanes.argsort(None).reshape(together, -1), strict=True):
                    tile.head = w.shuffle(heads, heads, own.tolist())
            for level in range(self.first_level, self.levels):
                tables = [
                    w.at(args.program, HEADER_BYTES + table * 2**self.levels + 2**level)
                    for table in range(6 if isinstance(self.question, Margin) else 4)
                ]
                for tile in tiles:
                    tile.step(tables, level)
            found = w.join([walk.trim(tile.codes(walk.code), self.levels) for tile in tiles])
            for row, own in enumerate(lanes.reshape(rows, -1)):
                w.write(w.shuffle(found, found, own.tolist()), codes, row * row_bytes)
        if self.code != "uint8":
            walk.descend(self.levels)

    def _windows(self, w: Writer, corner: Value) -> list[list[list[Value]]]:
        """Registers by byte of a pixel, from the least significant, and then by channel."""
        pixel, lanes = np.dtype(self.question.pixel), self.permutes.lanes
        size, piece = pixel.itemsize, vector(type_of(pixel), WINDOW)
        lefts = range(0, lanes // self.permutes.tile_rows, TILE)

        def registers(start: int) -> list[Value]:
            tops = range(start, start + self.window_rows * STAGE_COLUMNS, STAGE_COLUMNS)
            rows = [[w.read(piece, corner, (top + left) * size) for left in lefts] for top in tops]
            keys = (_in_order(w, pixel, part) for part in self.permutes.window(w, rows))
            return [w.bitcast(key, vector(I8, lanes * size)) for key in keys]

        channels = [registers(channel * _CHANNEL_PIXELS) for channel in range(self.channels)]
        return [
            [[w.shuffle(r, r, range(byte, lanes * size, size)) for r in own] for own in channels]
            for byte in range(size)
        ]


class _Tile:
    """Positions on their way down: the bits that fit an index in `head`, later ones in `tail`."""

    def __init__(self, w: Writer, permutes: Permutes, windows: list[list[list[Value]]]) -> None:
        self.w, self.permutes, self.windows = w, permutes, windows
        self.head = self._all(0)
        self.tail: list[Value] = []

    def step(self, tables: Sequence[Value], level: int) -> None:
        w = self.w
        channel_a, channel_b, offset_a, offset_b, *bounds = (  # LLVM drops those that go unused
            look_up(w, self.permutes, self.permutes.table(w, table, 2**level), self.head, self.tail)
            for table in tables
        )
        a, b = self._pixel(channel_a, offset_a), self._pixel(channel_b, offset_b)
        bit = within_margin(w, *a, *b, *bounds) if bounds else w.icmp_unsigned(">=", a[0], b[0])
        for high_a, high_b in zip(a[1:], b[1:], strict=True):
            tied = w.and_(bit, w.icmp_unsigned("==", high_a, high_b))
            bit = w.or_(w.icmp_unsigned(">", high_a, high_b), tied)
        if level < INDEX_BITS:
            self.head = w.append_bit(self.head, bit)
        else:
            self.tail.append(bit)

    def codes(self, element: Value) -> Value:
        code = self.w.resize(self.head, element)
        for bit in self.tail:
            code = self.w.append_bit(code, bit)
        return code

    def _pixel(self, channel: Value, offset: Value) -> list[Value]:
        w, permutes = self.w, self.permutes
        lanes = np.arange(permutes.lanes) % (permutes.tile_rows * TILE)
        index = w.add(offset, constants(I8, (lanes // TILE * WINDOW + lanes % TILE).tolist()))
        upper = [w.icmp_signed("<", index, self._all(0))]

        def from_channels(first: Sequence[Value], *others: Sequence[Value]) -> Value:
            byte = look_up(w, permutes, first, index, upper)
            for number, window in enumerate(others, 1):
                asked = w.icmp_unsigned("==", channel, self._all(number))
                byte = w.select(asked, look_up(w, permutes, window, index, upper), byte)
            return byte

        return [from_channels(*channels) for channels in self.windows]

    def _all(self, byte: int) -> Value:
        return constants(I8, [byte] * self.permutes.lanes)


def _in_order(w: Writer, pixel: np.dtype[Any], values: Value) -> Value:
    """Unsigned integers that compare as the pixels do."""
    if pixel.kind == "u":
        return values
    integer, lanes = ir.IntType(8 * pixel.itemsize), values.type.count
    flip = w.splat(integer(-(1 << integer.width - 1)), lanes)
    if pixel.kind == "f":  # adding zero turns -0.0 into 0.0; negative floats count backwards
        values = w.bitcast(w.fadd(values, values.type(None)), flip.type)
        flip = w.or_(flip, w.ashr(values, w.splat(integer(integer.width - 1), lanes)))
    return w.xor(values, flip)
