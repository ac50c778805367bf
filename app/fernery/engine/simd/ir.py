"""A few words for writing vector code with llvmlite."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

Value = Any
Type = Any

I8, I32, I64 = (ir.IntType(bits) for bits in (8, 32, 64))


def type_of(dtype: np.dtype[Any]) -> Type:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)


def vector(element: Type, lanes: int) -> Type:
    """One lane is a plain scalar, so that the same generator writes vector and scalar code."""
    return element if lanes == 1 else ir.VectorType(element, lanes)


def constants(element: Type, values: Sequence[int]) -> Value:
    return ir.Constant(ir.VectorType(element, len(values)), list(values))


def lanes_of(value: Value) -> int:
    return int(getattr(value.type, "count", 1))


class Writer:
    """An IR builder with unaligned memory access and loops. Offsets are in bytes."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self._builder, instruction)

    def at(self, pointer: Value, offset: Value | int, times: int = 1) -> Value:
        offset = I64(offset) if isinstance(offset, int) else self.resize(offset, I64)
        return self.gep(pointer, [self.mul(offset, I64(times))])

    def read(self, kind: Type, pointer: Value, offset: Value | int = 0) -> Value:
        return self.load(self.bitcast(self.at(pointer, offset), kind.as_pointer()), align=1)

    def write(self, value: Value, pointer: Value, offset: Value | int = 0) -> None:
        self.store(value, self.bitcast(self.at(pointer, offset), value.type.as_pointer()), align=1)

    def prefetch(self, pointer: Value) -> None:
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(self.module, kind, "llvm.prefetch.p0")
        self.call(function, [pointer, I32(0), I32(3), I32(1)])  # to read, soon, as data

    def resize(self, value: Value, element: Type) -> Value:
        """Unsigned integers in another width."""
        widens = getattr(value.type, "element", value.type).width < element.width
        return (self.zext if widens else self.trunc)(value, vector(element, lanes_of(value)))

    def splat(self, scalar: Value, lanes: int) -> Value:
        if lanes == 1:
            return scalar
        first = self.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
        return self.shuffle(first, first, [0] * lanes)

    def shuffle(self, first: Value, second: Value, order: Sequence[int]) -> Value:
        return self.shuffle_vector(first, second, constants(I32, order))

    def join(self, parts: Sequence[Value]) -> Value:
        """One vector from a power of two of shorter ones."""
        if len(parts) == 1:
            return parts[0]
        low, high = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return self.shuffle(low, high, range(2 * lanes_of(low)))

    def intrinsic(self, name: str, *operands: Value) -> Value:
        """Call an LLVM intrinsic whose result has the type of its first operand."""
        kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        return self.call(cgutils.get_or_insert_function(self.module, kind, name), operands)

    def minus_or_zero(self, first: Value, second: Value) -> Value:
        lanes, element = lanes_of(first), getattr(first.type, "element", first.type)
        suffix = f"v{lanes}{element}" if lanes > 1 else str(element)
        return self.intrinsic(f"llvm.usub.sat.{suffix}", first, second)

    def append_bit(self, code: Value, bit: Value) -> Value:
        return self.add(self.add(code, code), self.zext(bit, code.type))

    def variable(self, value: Value) -> Value:
        """A slot for a value that a loop changes. LLVM keeps it in registers."""
        return cgutils.alloca_once_value(self._builder, value)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        start, stop = (I64(n) if isinstance(n, int) else self.resize(n, I64) for n in (start, stop))
        with cgutils.for_range_slice(self._builder, start, stop, I64(step)) as (index, _):
            yield index
