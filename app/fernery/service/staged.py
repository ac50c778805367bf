"""Work that learns of its later parts as it goes, as a job's saved parts."""

import io
from collections.abc import Callable
from functools import partial
from typing import Generic

import numpy as np

from fernery.learning.stages import Arrays, Result, Staged


class MoreParts(Exception):  # noqa: N818  # it is no failure
    """A job has `total` parts so far, and cannot finish without them."""

    def __init__(self, total: int, seconds: float) -> None:
        self.total, self.seconds = total, seconds


class StagedWork(Generic[Result]):
    """Parts are numbered through all stages. It is kept between a job's tasks, so that a worker
    goes through the earlier stages only once."""

    def __init__(self, staged: Staged[Result], saved: Callable[[int], bytes]) -> None:
        self._staged, self._saved = staged, saved
        self._first, self._stage = 0, next(staged)

    def run_part(self, number: int) -> bytes:
        while number >= self._end:
            self._advance()
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **self._stage.parts[number - self._first]())
        return file.getvalue()

    def finish(self, saved_count: int) -> Result:
        try:
            while self._end <= saved_count:
                self._advance()
        except StopIteration as end:
            result: Result = end.value
            return result
        raise MoreParts(self._end, self._stage.seconds)

    @property
    def _end(self) -> int:
        return self._first + len(self._stage.parts)

    def _advance(self) -> None:
        results = [partial(self._load, number) for number in range(self._first, self._end)]
        self._first, self._stage = self._end, self._staged.send(results)

    def _load(self, number: int) -> Arrays:
        with np.load(io.BytesIO(self._saved(number))) as arrays:
            return dict(arrays)
