"""Drives routines over an image, one block at a time.

    plane --stage--> padded block --walk--> raw codes --relabel--> labels --copy or count--> out

Staging copies a block and its margin into scratch memory, applying the border mode on the way.
Routines can then read whole vectors without ever leaving an array, and a histogram never needs the
whole code map. A plane comes as bytes, whatever its type, with one channel below the other; so do
code maps, with one member below the other.

A plan is a row of integers for each member, with the addresses of its routines and programs.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fernery.engine.arrays import Array
from fernery.engine.cells import count_block
from fernery.engine.jit import inline, kernel
from fernery.engine.simd.ir import I8
from fernery.engine.simd.routines import BLOCK_COLUMNS, BLOCK_ROWS, STAGE_COLUMNS, run, staged_rows

BORDERS = {"valid": 0, "reflect": 1, "edge": 2, "wrap": 3}
_VALID, _REFLECT, _EDGE, _WRAP = BORDERS.values()
_WALKER, _PROGRAM, _MAPPER, _MAPPER_DATA, _HEIGHT, _WIDTH, _CHANNELS, _PIXEL_BYTES = range(8)
_CODE_BLOCK_BYTES = BLOCK_ROWS * BLOCK_COLUMNS * 4
_ALIGNMENT = 64


def _type_copy(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, source = (builder.inttoptr(address, I8.as_pointer()) for address in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


copy_bytes = intrinsic(_type_copy)
"""In a kernel: `copy_bytes(target, source, size)`, with addresses as integers."""


@inline
def address(array: Array) -> Any:
    return np.int64(array.ctypes.data)


@inline
def _inside(index: int, size: int, border: int) -> int:
    """The pixel that stands in for `index`, as in `numpy.pad`."""
    if 0 <= index < size:
        return index
    if border == _WRAP:
        return index % size
    if border == _EDGE or size == 1:
        return min(max(index, 0), size - 1)
    index %= 2 * size - 2
    return min(index, 2 * size - 2 - index)


@inline
def _scratch(plan: Array) -> tuple[Array, int]:
    """Memory for two blocks of codes and a staged block, and an aligned start in it."""
    staged = plan[0, _CHANNELS] * staged_rows(plan[0, _HEIGHT])
    staged *= STAGE_COLUMNS * plan[0, _PIXEL_BYTES]
    memory = np.empty(_ALIGNMENT + 2 * _CODE_BLOCK_BYTES + staged, np.uint8)
    return memory, -address(memory) % _ALIGNMENT


@kernel
def _stage(
    plane: Array, plan: Array, border: int, top: int, rows: int, left: int, columns: int, to: Array
) -> None:
    """Copy the pixels under a block of positions to the scratch memory `to`."""
    height, width, size = plan[0, _HEIGHT], plan[0, _WIDTH], plan[0, _PIXEL_BYTES]
    if border != _VALID:
        top, left = top - height // 2, left - width // 2
    plane_height, plane_width = len(plane) // plan[0, _CHANNELS], plane.shape[1] // size
    right = left + columns + width - 1
    start, stop = max(left, 0), min(right, plane_width)
    for channel in range(plan[0, _CHANNELS]):
        for y in range(rows + height - 1):
            row = channel * plane_height + _inside(top + y, plane_height, border)
            source = address(plane) + row * plane.shape[1]
            target = address(to) + 2 * _CODE_BLOCK_BYTES
            target += ((channel * staged_rows(height) + y) * STAGE_COLUMNS - left) * size
            copy_bytes(target + start * size, source + start * size, (stop - start) * size)
            for margin in (range(left, start), range(stop, right)):
                for x in margin:
                    stand_in = _inside(x, plane_width, border)
                    copy_bytes(target + x * size, source + stand_in * size, size)


@inline
def _walk(plan: Array, member: int, rows: int, columns: int, scratch: Array) -> None:
    """Leave one member's codes for the staged block at the start of `scratch`."""
    codes = address(scratch)
    raw = codes + _CODE_BLOCK_BYTES if plan[member, _MAPPER] else codes
    staged = codes + 2 * _CODE_BLOCK_BYTES
    run(plan[member, _WALKER], staged, rows, columns, plan[member, _PROGRAM], raw)
    if plan[member, _MAPPER]:
        run(plan[member, _MAPPER], raw, rows, columns, plan[member, _MAPPER_DATA], codes)


@kernel
def write_codes(plane: Array, plan: Array, border: int, first: int, last: int, out: Array) -> None:
    """Fill rows `first` to `last` of each code map in `out`."""
    write_tile(plane, plan, border, first, last, 0, 0, out)


@kernel
def write_tile(
    plane: Array, plan: Array, border: int, first: int, last: int, down: int, along: int, out: Array
) -> None:
    """As `write_codes`, where `out` holds the part of each map from position (down, along) on."""
    memory, start = _scratch(plan)
    scratch, size = memory[start:], out.itemsize
    height, width = len(out) // len(plan), out.shape[1]
    for top in range(first, last, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, last - top)
        for left in range(0, width, BLOCK_COLUMNS):
            columns = min(BLOCK_COLUMNS, width - left)
            _stage(plane, plan, border, down + top, rows, along + left, columns, scratch)
            for member in range(len(plan)):
                _walk(plan, member, rows, columns, scratch)
                for y in range(rows):
                    position = (member * height + top + y) * width + left
                    source = address(scratch) + y * BLOCK_COLUMNS * size
                    copy_bytes(address(out) + position * size, source, columns * size)


@kernel
def count_codes(
    plane: Array,
    plan: Array,
    border: int,
    first: int,
    last: int,
    row_edges: Array,
    column_edges: Array,
    mask: Array,
    code: np.dtype[Any],
    counts: Array,
) -> None:
    """Add the codes of rows `first` to `last` to `counts` (members, rows, columns, bins)."""
    memory, start = _scratch(plan)
    scratch, width = memory[start:], column_edges[-1]
    codes = scratch[:_CODE_BLOCK_BYTES].view(code).reshape(-1, BLOCK_COLUMNS)
    for top in range(first, last, BLOCK_ROWS):
        bottom = min(top + BLOCK_ROWS, last)
        for left in range(0, width, BLOCK_COLUMNS):
            right = min(left + BLOCK_COLUMNS, width)
            _stage(plane, plan, border, top, bottom - top, left, right - left, scratch)
            for m in range(len(plan)):
                _walk(plan, m, bottom - top, right - left, scratch)
                count_block(
                    codes, top, bottom, left, right, row_edges, column_edges, mask, counts[m]
                )
