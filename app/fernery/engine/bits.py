"""Bit counts and random numbers, inside kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fernery.engine.jit import inline


def _type_popcount(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


popcount: Callable[[int], int] = intrinsic(_type_popcount)


@inline
def random_below(limit: int, seed: int, draw: int) -> Any:
    """Draw number `draw` of the SplitMix64 stream `seed`, from 0 to a `limit` under 2**32."""
    z = np.uint64(seed) + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((z >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))
