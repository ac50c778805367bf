"""Sums of single floats in one fixed order, so that every CPU learns the same quantizer.

BLAS and `fastmath` both choose the order by the width of the CPU's registers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fernery.engine.arrays import Array
from fernery.engine.jit import kernel
from fernery.engine.simd.ir import I8, Value, Writer, lanes_of, vector

_LANES = 32
RUN = 64
"""The vectors that `squared_distances` takes at once: their sums stay in registers."""


def _of_floats(write: Callable[..., Value], result: Any, arrays: Sequence[Any]) -> Any:
    """Type an intrinsic of contiguous float32 arrays and a length. `write` gets byte pointers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = (
            builder.bitcast(context.make_array(kind)(context, builder, array).data, I8.as_pointer())
            for kind, array in zip(arrays, args[:-1], strict=True)
        )
        return write(Writer(builder), *starts, args[-1]) or context.get_dummy_value()

    fits = all(array.dtype == types.float32 and array.layout == "C" for array in arrays)
    return (result(*arrays, types.int64), generate) if fits else None


def _write_dot(code: Writer, first: Value, second: Value, length: Value) -> Value:
    block = vector(ir.FloatType(), _LANES)
    sums = code.variable(block(None))
    with code.loop(0, length, _LANES) as i:
        factors = (code.read(block, code.at(start, i, 4)) for start in (first, second))
        code.store(code.fadd(code.load(sums), code.fmul(*factors)), sums)
    total = code.load(sums)
    while half := lanes_of(total) // 2:
        total = code.fadd(*(code.shuffle(total, total, range(i, i + half)) for i in (0, half)))
    return code.extract_element(total, I8(0))


def _write_distances(code: Writer, run: Value, center: Value, out: Value, width: Value) -> None:
    block = vector(ir.FloatType(), RUN)
    sums = code.variable(block(None))
    with code.loop(0, width) as k:
        coordinate = code.splat(code.read(ir.FloatType(), code.at(center, k, 4)), RUN)
        apart = code.fsub(code.read(block, code.at(run, k, 4 * RUN)), coordinate)
        code.store(code.fadd(code.load(sums), code.fmul(apart, apart)), sums)
    code.write(code.load(sums), out)


_dot_of_blocks: Callable[[Array, Array, int], np.float32] = intrinsic(
    lambda _, first, second, length: _of_floats(_write_dot, types.float32, (first, second))
)
squared_distances: Callable[[Array, Array, Array, int], None] = intrinsic(
    lambda _, run, center, out, width: _of_floats(_write_distances, types.void, (run, center, out))
)
"""From each column of `run` (width, RUN) to `center`, into `out`."""


@kernel
def dot(first: Array, second: Array) -> np.float32:
    """Over the length of `first`."""
    whole = first.size // _LANES * _LANES
    total = _dot_of_blocks(first, second, whole)
    for i in range(whole, first.size):
        total += first[np.uint64(i)] * second[np.uint64(i)]
    return total


@kernel
def dots(rows: Array, others: Array) -> Array:
    """`rows @ others.T`, over the length of `rows`' own."""
    out = np.empty((len(rows), len(others)), np.float32)
    for i in range(len(rows)):
        for j in range(len(others)):
            out[i, j] = dot(rows[i], others[j])
    return out


@kernel
def add_scaled(total: Array, values: Array, weight: np.float32) -> None:
    """`total += weight * values`, over the length of `total`."""
    for i in range(total.size):
        total[i] += weight * values[i]


@kernel
def combine(weights: Array, rows: Array) -> Array:
    """`weights @ rows`, over as many rows as there are weights."""
    total = np.zeros(rows.shape[1], np.float32)
    for i in range(weights.size):
        add_scaled(total, rows[i], np.float32(weights[i]))
    return total
