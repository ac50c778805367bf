"""Ridge in bounded memory, a batch of images at a time.

Each batch fits what the fit so far leaves unexplained, which is one pass of block coordinate
descent. The successive fits are averaged, with more weight on the later, to still the noise of the
last batch. Time grows with the number of images, and memory does not.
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
    """Whether a ridge and a calibration that had not seen an image got it right."""


def batch_rows(length: int) -> int:
    """How many vectors of this length one batch may hold."""
    return max(min(_MAX_ROWS, _MAX_VALUES // length), FEWEST_ROWS)


def fit_in_batches(
    rows_of: Callable[[Array], Rows],
    batches: Sequence[Array],
    classes: Array,
    units: Array,
    penalty: float = USUAL_PENALTY,
) -> Fitted:
    """Every batch of images must hold every class. The first settles the penalty."""
    held_out = np.empty((len(classes), classes.max() + 1), np.float32)
    unseen, met = np.zeros(len(classes), bool), np.zeros(units.max() + 1, bool)
    latest = mean = memory = None
    for step, batch in enumerate(batches):
        rows = rows_of(batch)
        ridge = Ridge(rows, latest)
        solution = ridge.solve(penalty) if step else ridge.tune(penalty)[0]
        penalty, outputs, latest = solution.penalty, solution.held_out, ridge.head(solution)
        if mean is None:
            mean, memory = latest, Memory.of(rows)
        else:
            share = 2 / (step + 2)
            outputs = share * outputs + (1 - share) * ridge.outputs(mean)[:: rows.per_image]
            mean = Linear(*(m + share * (new - m) for m, new in zip(mean, latest, strict=True)))
        fresh = ~met[rows.units]  # earlier batches have learned from the others
        held_out[batch[fresh]], unseen[batch[fresh]], met[rows.units] = outputs[fresh], True, True
        del rows, ridge  # before the next batch is made
    assert mean is not None and memory is not None
    held_out, classes, units = held_out[unseen], classes[unseen], units[unseen]
    calibration = calibrate(held_out, classes)
    head = Linear(
        calibration.matrix.T.astype(np.float32) @ mean.weights,
        calibration.scores(mean.bias).astype(np.float32),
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
