"""Tables from a member's raw code to its label.

A mapping is a function `label(code, data)` and its array of data, so that codes of 24 or 32 bits
need no table to be built or stored.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numba
import numpy as np

from fernery.engine.arrays import Array, code_type
from fernery.engine.bits import popcount
from fernery.engine.jit import step
from fernery.engine.simd.routines import BLOCK_COLUMNS, compile_routine

CircleLabels = Literal["u2", "ri", "riu2"]
WORD_SCALE = 255
"""A codebook's entries run from 0, where a word's bit is never set, to this, where it always is."""

_UNBOUNDED = 2**40


@step
def _look_up(code: int, table: Array) -> Any:
    return table[np.uint64(code)]


@step
def _turn(code: int, points: int) -> int:
    """Each bit moved one place up the circle."""
    return (code << 1 | code >> (points - 1)) & ((1 << points) - 1)


@step
def _is_uniform(code: int, points: int) -> bool:
    return popcount(code ^ _turn(code, points)) <= 2


@step
def _ri(code: int, data: Array) -> int:
    """The smallest of a pattern's rotations."""
    smallest = code
    for _ in range(data[0] - 1):
        code = _turn(code, data[0])
        smallest = min(smallest, code)
    return smallest


@step
def _riu2(code: int, data: Array) -> Any:
    """The length of a uniform pattern's run of ones; one more label for all the others."""
    return popcount(code) if _is_uniform(code, data[0]) else data[0] + 1


@step
def _u2(code: int, data: Array) -> Any:
    """Uniform patterns by the length of their run and then its rotation; the others come last."""
    points, ones = data[0], popcount(code)
    run_start = popcount((code & ~_turn(code, points)) - 1)
    rotation = points - run_start if 0 < run_start < points else 0
    label = 1 + (ones - 1) * points + rotation if ones else 0
    return label if _is_uniform(code, points) else points * (points - 1) + 2


@step
def _nearest_word(code: int, data: Array) -> Any:
    words, places = data[0], data[1]
    memo = 2 + places * 256 * words + code
    if data[memo] == 0:  # threads may race here, but they write the same value
        best = _UNBOUNDED * words
        for word in range(words):
            distance = 0
            for place in range(places):
                start = 2 + (place * 256 + (code >> 8 * place & 255)) * words
                distance += data[np.uint64(start + word)]
            best = min(best, distance * words + word)
        data[memo] = best % words + 1
    return data[memo] - 1


@dataclass(frozen=True, eq=False)
class Table:
    """Any mapping, with one label for each raw code."""

    data: Array
    label = staticmethod(_look_up)

    @cached_property
    def bins(self) -> int:
        return int(self.data.max()) + 1


@dataclass(frozen=True)
class Circle:
    """The mappings of circular LBP, with scikit-image's label numbers."""

    name: CircleLabels
    points: int

    @property
    def label(self) -> Any:
        return {"u2": _u2, "ri": _ri, "riu2": _riu2}[self.name]

    @property
    def bins(self) -> int:
        p = self.points
        return {"u2": p * (p - 1) + 3, "ri": 1 << p, "riu2": p + 2}[self.name]

    @cached_property
    def data(self) -> Array:
        return np.array([self.points], np.int32)


@dataclass(frozen=True, eq=False)
class Codebook:
    """The nearest of some words, by squared distance from the code's bits; the first on a tie."""

    words: Array
    """(words, bits), with the most significant bit first."""
    label = staticmethod(_nearest_word)

    @property
    def bins(self) -> int:
        return len(self.words)

    @property
    def data_bytes(self) -> int:
        count, bits = map(int, self.words.shape)
        return 4 * (2 + -(-bits // 8) * 256 * count + (1 << bits))

    @property
    def data(self) -> Array:
        """Two sizes, each byte's share of each distance, and a memo of the codes met so far.

        The memo takes memory only in the pages that get written.
        """
        count, bits = self.words.shape
        places = -(-bits // 8)
        words = np.zeros((count, 8 * places), np.int32)
        words[:, :bits] = self.words[:, ::-1]
        data = np.zeros(self.data_bytes // 4, np.int32)
        data[:2] = count, places
        shares = data[2 : -(2**bits)].reshape(places, 256, count)
        for bit in range(8 * places):
            levels = (np.arange(256, dtype=np.int32) >> bit % 8 & 1) * WORD_SCALE
            shares[bit // 8] += (levels[:, None] - words[:, bit]) ** 2
        return data


Mapping = Table | Circle | Codebook


def relabelling_routine(mapping: Mapping, raw: str) -> int:
    """The address of a routine that maps a block of raw codes. Its program is `mapping.data`."""
    label: Any = mapping.label
    raw_type, label_type = np.dtype(raw).type, code_type(mapping.bins).type

    def function(source: Any, rows: int, columns: int, program: Any, target: Any) -> None:
        codes = numba.carray(source, (rows, BLOCK_COLUMNS), raw_type)
        labels = numba.carray(target, (rows, BLOCK_COLUMNS), label_type)
        data = numba.carray(program, _UNBOUNDED, np.int32)
        for y in range(rows):
            for x in range(columns):
                labels[y, x] = label(np.int64(codes[y, x]), data)

    return compile_routine(f"{label.__name__} {raw} {label_type.__name__}", function)
