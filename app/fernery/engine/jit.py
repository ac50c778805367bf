"""The ways that we compile with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

from fernery.engine.cache import keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, to run without the GIL. Kernels check no bounds."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    keep_on_disk(dispatcher, function)
    return cast(Function, dispatcher)


def callback(function: Callable[..., None], signature: Any) -> Any:
    """Compile now, to be called at its `address` for as long as the result is held."""
    types = signature.args, signature.return_type
    compiled = CFunc(function, types, locals={}, options={"error_model": "numpy"})
    keep_on_disk(compiled, function)
    compiled.compile()
    return compiled


def inline(function: Function) -> Function:
    """A step of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(function, error_model="numpy", forceinline=True))


def step(function: Function) -> Function:
    """Like `inline`, but still a plain function, which a cached closure can be keyed on."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))
