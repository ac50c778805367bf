"""Distances from one histogram to many."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from fernery.engine.arrays import Array, read_only
from fernery.engine.jit import kernel

Metric = Literal["l1", "chi2"]

_TINY = np.float32(1e-30)


def distances(vector: Array, rows: Array, metric: Metric) -> Array:
    """sum |a - b|, or sum (a - b)^2 / (a + b), for float32 `rows`."""
    out = np.empty(len(rows), np.float32)
    _distances(read_only(vector), read_only(rows), metric == "chi2", out)
    return out


def _summing_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A float sum is vectorised only if its terms may be added in any order."""
    compiled: Callable[..., None] = kernel(function, fastmath={"reassoc"})
    return compiled


@_summing_kernel
def _distances(vector: Array, rows: Array, chi_square: bool, out: Array) -> None:
    for row in range(len(rows)):
        other, total = rows[row], np.float32(0)
        if chi_square:
            for i in range(vector.size):
                total += (vector[i] - other[i]) ** 2 / (vector[i] + other[i] + _TINY)
        else:
            for i in range(vector.size):
                total += abs(vector[i] - other[i])
        out[row] = total
