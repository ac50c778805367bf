"""Scoring a choice without the luck that made it.

Of many attempts, the best on some images owes part of its lead to those very images. So the choice
is made again for each fold, with that fold's labels hidden, and the fold is scored by its own pick.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array

FOLDS = 5
_SCALES = (0.5, 2, 4, 8, 16)  # at 0 all attempts would tie, and the chosen one would win


class Attempt(NamedTuple):
    losses: Array
    """For each fold, the loss of the other images when its labels are hidden."""
    guesses: Array
    """For each image, from a fit without its unit."""

    @classmethod
    def of(cls, held_out: Array, hidden: Array, classes: Array, folds: Array) -> Self:
        """`hidden` is like `held_out`, but for each fold."""
        losses = []
        for fold, outputs in enumerate(hidden):
            outputs, own = outputs[folds != fold], classes[folds != fold]
            outputs = outputs - outputs.max(axis=1, keepdims=True)
            outputs /= np.sqrt(outputs.var(axis=1).mean() * outputs.shape[1]) + 1e-3
            shortfall = -outputs[np.arange(len(own)), own].sum()
            # The log loss at the best of a few scales stands in for a calibration.
            totals = (
                np.log(np.exp(s * outputs).sum(axis=1)).sum() + s * shortfall for s in _SCALES
            )
            losses.append(min(totals))
        return cls(np.array(losses), held_out.argmax(axis=1))


def without_luck(guesses: Array, chosen: Attempt, tried: Sequence[Attempt], folds: Array) -> Array:
    """`guesses` come from what was made of the `chosen` attempt. Where a fold's own pick would have
    guessed otherwise than that attempt, its guess counts."""
    picks = np.argmin([attempt.losses for attempt in (chosen, *tried)], axis=0)
    picked = np.array([attempt.guesses for attempt in (chosen, *tried)])
    picked = picked[picks[folds], np.arange(len(folds))]
    return np.where(picked == chosen.guesses, guesses, picked)
