"""Routines: small compiled functions that kernels call by address.

All have the signature `(source, rows, columns, program, target)`. So a kernel that drives them is
compiled once, while each routine is compiled for its own pixel type and test family, and only when
an image needs it.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fernery.engine.jit import callback, step
from fernery.engine.simd.ir import I8, I64, Value, Writer

BLOCK_ROWS, BLOCK_COLUMNS = 32, 512
"""Images are encoded in blocks of this many positions, which stay in the first-level cache."""
MAX_SUPPORT = 129
STAGE_COLUMNS = BLOCK_COLUMNS + 192
"""Pixels in a row of a staged block: the widest support fits, and rows share no cache set."""

SIGNATURE = types.void(types.voidptr, types.int64, types.int64, types.voidptr, types.voidptr)


class Arguments(NamedTuple):
    source: Value
    rows: Value
    columns: Value
    program: Value
    target: Value


class Routine(Protocol):
    """A hashable description of a routine. Its `repr` names the compiled code."""

    def emit(self, w: Writer, args: Arguments) -> None: ...


@step
def staged_rows(support_height: int) -> int:
    """Rows in one channel of a staged block. Tiles read a margin of up to eight, needed or not."""
    return BLOCK_ROWS + max(support_height - 1, 8)


_described: dict[str, Routine] = {}
_compiled: dict[str, Any] = {}
_compiling = threading.Lock()


def compile_routine(name: str, function: Callable[..., None]) -> int:
    """The address of `function`, compiled once for each name."""
    with _compiling:
        if name not in _compiled:
            # numba names cache files and symbols after the function, so each needs its own.
            function.__name__ = function.__qualname__ = "".join(filter(str.isalnum, name))
            _compiled[name] = callback(function, SIGNATURE)
    return int(_compiled[name].address)


def address_of(routine: Routine) -> int:
    name = repr(routine)
    _described[name] = routine

    def function(source: Any, rows: int, columns: int, program: Any, target: Any) -> None:
        _emit(name, source, rows, columns, program, target)

    return compile_routine(name, function)


def _type_emit(
    _: Any, name: Any, source: Any, rows: Any, columns: Any, program: Any, target: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _described[name.literal_value].emit(Writer(builder), Arguments(*args[1:]))
        return context.get_dummy_value()

    return types.void(name, source, rows, columns, program, target), generate


def _type_run(
    _: Any, address: Any, source: Any, rows: Any, columns: Any, program: Any, target: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = I8.as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, I64, I64, pointer, pointer])
        operands = [
            value if expected == I64 else builder.inttoptr(value, pointer)
            for value, expected in zip(args[1:], kind.args, strict=True)
        ]
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), operands)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 6), generate


_emit = intrinsic(prefer_literal=True)(_type_emit)

run = intrinsic(_type_run)
"""In a kernel: `run(address, source, rows, columns, program, target)`, pointers as integers.

numba frees an array after its last mention, even if its address is still in use. So take
addresses only of arrays that the caller holds, or that the kernel goes on to use.
"""
