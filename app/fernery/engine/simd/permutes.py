"""Looking bytes up in registers, with the instructions that each CPU has for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numba
from llvmlite import binding

from fernery.engine.simd.ir import I8, Value, Writer, vector

INDEX_BITS = 7
"""One `fetch` reaches 128 bytes."""


@dataclass(frozen=True)
class Vbmi:
    """AVX-512 VBMI: 64 lanes, each of which can fetch any of the 128 bytes of two registers."""

    lanes = 64
    registers_a_fetch = 2
    tile_rows = 8
    widest_pixel = 4

    def window_rows(self, support_height: int) -> int:
        return 16

    def table(self, w: Writer, pointer: Value, size: int) -> list[Value]:
        return [w.read(vector(I8, 64), pointer, start) for start in range(0, size, 64)]

    def window(self, w: Writer, rows: Sequence[Sequence[Value]]) -> list[Value]:
        return [w.join([row[0] for row in rows[top : top + 4]]) for top in range(0, len(rows), 4)]

    def fetch(self, w: Writer, registers: Sequence[Value], index: Value) -> Value:
        if len(registers) == 1:
            return w.intrinsic("llvm.x86.avx512.permvar.qi.512", registers[0], index)
        return w.intrinsic("llvm.x86.avx512.vpermi2var.qi.512", registers[0], index, registers[1])


@dataclass(frozen=True)
class Avx2:
    """AVX2: two halves of 16 lanes, each of which can fetch from its own half of one register."""

    lanes = 32
    registers_a_fetch = 8
    tile_rows = 2
    widest_pixel = 2

    def window_rows(self, support_height: int) -> int:
        return max(6, support_height // 2 * 2 + 2)

    def table(self, w: Writer, pointer: Value, size: int) -> list[Value]:
        halves = (w.read(vector(I8, 16), pointer, start) for start in range(0, size, 16))
        return [w.join([half, half]) for half in halves]

    def window(self, w: Writer, rows: Sequence[Sequence[Value]]) -> list[Value]:
        return [w.join(row) for row in rows]

    def fetch(self, w: Writer, registers: Sequence[Value], index: Value) -> Value:
        """A shuffle gives zero for a negative index. So if the index falls by 16 a register, the
        differences between neighbouring registers add up to the one that holds the byte."""
        index = w.and_(index, w.splat(I8(127), self.lanes))
        found = previous = index.type(None)
        for register in registers:
            step = w.intrinsic("llvm.x86.avx2.pshuf.b", w.xor(register, previous), index)
            found, previous = w.xor(found, step), register
            index = w.sub(index, w.splat(I8(16), self.lanes))
        return found


Permutes = Vbmi | Avx2


@cache
def best_permutes() -> Permutes | None:
    """What the CPU that numba compiles for offers."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    offers: dict[str, Permutes] = {"+avx512vbmi": Vbmi(), "+avx2": Avx2()}
    return next((offers[name] for name in offers if name in features.split(",")), None)


def look_up(
    w: Writer, permutes: Permutes, table: Sequence[Value], index: Value, upper: Sequence[Value]
) -> Value:
    """Bytes from a table of any size. `upper` holds the bits that `index` has no room for."""
    if not upper:
        return permutes.fetch(w, table, index)
    half = permutes.registers_a_fetch << len(upper) - 1
    low = look_up(w, permutes, table[:half], index, upper[1:])
    if len(table) <= half:
        return low
    return w.select(upper[0], look_up(w, permutes, table[half:], index, upper[1:]), low)
