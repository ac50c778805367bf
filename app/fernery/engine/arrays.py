"""The array type of every signature."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def read_only(array: Array) -> Array:
    """A contiguous, read-only view. numba would compile again for each other layout or flag."""
    view = np.ascontiguousarray(array).view()
    view.setflags(False)
    return view


def code_type(bins: int) -> np.dtype[Any]:
    """The smallest unsigned integer that holds every code below `bins`."""
    return np.min_scalar_type(bins - 1)
