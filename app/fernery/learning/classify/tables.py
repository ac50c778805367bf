"""The vectors of many images, as the rows of one table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import threadpool_limits

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_count, thread_map
from fernery.errors import InvalidInputError, LimitError
from fernery.learning.progress import Progress, silent

MAX_TABLE_VALUES = 2**30


class Rows(NamedTuple):
    """Vectors to learn from: for each image its own, then those of its copies."""

    vectors: Array
    classes: Array
    units: Array
    """These two have one entry an image."""

    @property
    def per_image(self) -> int:
        return len(self.vectors) // len(self.classes)


@contextmanager
def capped_threads() -> Iterator[None]:
    """Hold linear algebra to `FERNERY_THREADS`."""
    import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded to be capped

    with threadpool_limits(thread_count()):
        yield


def require_room(rows: int, length: int) -> None:
    if rows * length > MAX_TABLE_VALUES:
        raise LimitError(
            f"{rows:,} vectors of {length:,} values are more than the {MAX_TABLE_VALUES:,} values "
            "that can be held at once. Use fewer cells or codes, or a classifier's auto method."
        )


def require_one_length(lengths: set[int]) -> None:
    if len(lengths) > 1:
        raise InvalidInputError("With `cell`, the images must be of one size. Use `grid`.")


def tabulate(
    vectors_of: Callable[[int], Iterable[Array]],
    images: Array,
    dtype: DTypeLike = np.float32,
    progress: Progress = silent,
) -> Array:
    """Each of `images` gives equally many vectors, which become neighbouring rows."""
    first = np.stack(list(vectors_of(int(images[0]))))
    require_room(len(images) * len(first), first.shape[1])
    table = np.empty((len(images), *first.shape), dtype)
    table[0] = first

    def fill(place: int) -> None:
        progress(place / len(images), "encoding images")
        for row, vector in zip(table[place], vectors_of(int(images[place])), strict=True):
            require_one_length({len(vector), len(row)})
            row[:] = vector

    thread_map(fill, range(1, len(images)))
    return table.reshape(-1, first.shape[1])
