"""The array type of every signature."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
