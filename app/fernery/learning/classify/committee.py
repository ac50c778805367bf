"""Ridge in bounded memory: one fit for each batch of images, and the mean of their weights.

Averaging keeps nearly all that one large fit would learn (Zhang, Duchi and Wainwright call it
divide and conquer), in time that grows with the images and memory that does not.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.calibration import calibrate
from fernery.learning.classify.familiarity import Memory
from fernery.learning.classify.folds import assign_folds
from fernery.learning.classify.heads import Linear
from fernery.learning.classify.ridge import USUAL_PENALTY, Ridge
from fernery.learning.classify.tables import Rows

_MAX_ROWS, _MAX_VALUES = 6000, 2**29
FEWEST_ROWS, _FOLDS = 64, 5


class Fitted(NamedTuple):
    head: Linear
    memory: Memory
    penalty: float
    right: Array
    """For each image, whether a ridge and a calibration that had not seen it got it right."""


def batch_rows(length: int) -> int:
    """How many vectors of this length one batch may hold."""
    return max(min(_MAX_ROWS, _MAX_VALUES // length), FEWEST_ROWS)


def fit_committee(
    rows_of: Callable[[Array], Rows],
    batches: Sequence[Array],
    classes: Array,
    units: Array,
    penalty: float = USUAL_PENALTY,
) -> Fitted:
    """Every batch of images must hold every class. The first settles the penalty."""
    held_out = np.empty((len(classes), classes.max() + 1), np.float32)
    memory = None
    weights: Array = np.zeros(1, np.float32)
    bias: Array = np.zeros(1, np.float32)
    for batch in batches:
        rows = rows_of(batch)
        ridge = Ridge(rows)
        solution = ridge.solve(penalty) if memory else ridge.tune(penalty)[0]
        memory = memory or Memory.of(rows)
        penalty, held_out[batch], member = solution.penalty, solution.held_out, ridge.head(solution)
        weights, bias = weights + member.weights / len(batches), bias + member.bias / len(batches)
        del rows, ridge  # before the next batch is made
    assert memory is not None
    calibration = calibrate(held_out, classes)
    head = Linear(
        calibration.matrix.T.astype(np.float32) @ weights,
        calibration.scores(bias).astype(np.float32),
    )
    return Fitted(head, memory, penalty, _right_when_unseen(held_out, classes, units))


def _right_when_unseen(held_out: Array, classes: Array, units: Array) -> Array:
    folds = assign_folds(classes, units, _FOLDS, np.random.default_rng(0))
    right = np.empty(len(classes), bool)
    for unseen in (folds == fold for fold in np.unique(folds)):
        seen = unseen if unseen.all() else ~unseen
        scores = calibrate(held_out[seen], classes[seen]).scores(held_out[unseen])
        right[unseen] = scores.argmax(axis=1) == classes[unseen]
    return right
