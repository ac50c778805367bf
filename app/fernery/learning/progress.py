"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done, from 0 to 1, and a few words on the current stage."""


def silent(fraction: float, stage: str) -> None:
    """The progress of a caller who does not watch."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """Progress for a step that takes up the span from `start` to `end` of the whole."""
    return lambda fraction, stage: progress(start + fraction * (end - start), stage)
