"""Long work as stages of independent parts, for a caller who may save them or share them out.

Such work is a generator. It yields a stage, and is sent a function for each part that gives its
result. Given the same results it yields the same stages, so it can be taken up again anywhere.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
Arrays = dict[str, Any]
"""Arrays and numbers. A number may come back as an array of no axes."""
Part = Callable[[], Arrays]

_PART_SECONDS = 2


class Stage(NamedTuple):
    parts: Sequence[Part]
    seconds: float = 0
    """Roughly, of CPU time in all."""


Staged = Generator[Stage, Sequence[Part], Result]


def run_here(staged: Staged[Result]) -> Result:
    """Each part is done when its result is asked for."""
    try:
        stage = next(staged)
        while True:
            stage = staged.send(stage.parts)
    except StopIteration as end:
        result: Result = end.value
        return result


def part_count(seconds: float, items: int) -> int:
    """Into how many parts to cut work of this CPU time."""
    return max(min(round(seconds / _PART_SECONDS), items), 1)


def one(part: Part) -> Staged[Arrays]:
    (result,) = yield Stage([part])
    return result()
