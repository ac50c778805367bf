"""The array type of every signature."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def read_only(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """A contiguous, read-only view. numba would compile again for each other layout or flag."""
    view = np.ascontiguousarray(array).view(array.dtype if dtype is None else dtype)
    view.setflags(write=False)
    return view


def code_type(bins: int) -> np.dtype[Any]:
    """The smallest unsigned integer that holds every code below `bins`."""
    return np.min_scalar_type(bins - 1)
