"""Ridge in bounded memory, a batch of images at a time.

Each batch fits what the fit so far leaves unexplained, which is one pass of block coordinate
descent. The successive fits are averaged, with more weight on the later, to still the noise of the
last batch. Time grows with the number of images, and memory does not.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.calibration import calibrate, can_mix
from fernery.learning.classify.familiarity import Familiarity, random_signs, sketched
from fernery.learning.classify.heads import Linear
from fernery.learning.classify.picks import without_luck
from fernery.learning.classify.ridge import USUAL_PENALTY, Ridge, folds_of
from fernery.learning.classify.tables import Rows

_MAX_ROWS, _MAX_VALUES = 6000, 2**29
FEWEST_ROWS = 64


class Fitted(NamedTuple):
    head: Linear
    penalty: float
    guesses: Array
    """Of a ridge, a penalty and a calibration that had not seen the image; -1 if there is none."""
    familiarity: Familiarity | None


def batch_rows(length: int) -> int:
    """How many vectors of this length one batch may hold."""
    return max(min(_MAX_ROWS, _MAX_VALUES // length), FEWEST_ROWS)


def fit_in_batches(
    rows_of: Callable[[Array], Rows],
    batches: Sequence[Array],
    classes: Array,
    units: Array,
    penalty: float = USUAL_PENALTY,
    head_only: bool = False,
) -> Fitted:
    """Every batch of images must hold every class. The first settles the penalty."""
    held_out = np.empty((len(classes), classes.max() + 1), np.float32)
    unseen, met = np.zeros(len(classes), bool), np.zeros(units.max() + 1, bool)

    rows = rows_of(batches[0])
    ridge = Ridge(rows, hiding=len(batches) == 1 and not head_only)
    first, _, attempts = ridge.tune(penalty)
    mean = latest = ridge.head(first)
    held_out[batches[0]], unseen[batches[0]], met[rows.units] = first.held_out, True, True
    folds, signs = ridge.folds, random_signs(rows.vectors.shape[1])
    sketches = None if head_only else sketched(rows, signs)
    for step, batch in enumerate(batches[1:], start=1):
        del rows, ridge  # before the next batch is made
        rows = rows_of(batch)
        ridge = Ridge(rows, latest)
        solution, share = ridge.solve(first.penalty), 2 / (step + 2)
        outputs = share * solution.held_out + (1 - share) * ridge.outputs(mean)[:: rows.per_image]
        latest = ridge.head(solution)
        mean = Linear(*(m + share * (new - m) for m, new in zip(mean, latest, strict=True)))
        fresh = ~met[rows.units]  # earlier batches have learned from the others
        held_out[batch[fresh]], unseen[batch[fresh]], met[rows.units] = outputs[fresh], True, True

    calibration = calibrate(held_out[unseen], classes[unseen])
    head, guesses = calibration.applied_to(mean), np.full(len(classes), -1)
    if sketches is None:
        return Fitted(head, first.penalty, guesses, None)
    if len(batches) == 1:
        own = _calibrated_apart(first.held_out, first.hidden, sketches.classes, folds)
        guesses[batches[0]] = without_luck(own, attempts[0], attempts[1:], folds)
    else:  # among so many images, one fold's labels barely move the outputs of the others
        folds = folds_of(classes[unseen], units[unseen])
        hidden = [held_out[unseen]] * (folds.max() + 1)
        guesses[unseen] = _calibrated_apart(hidden[0], hidden, classes[unseen], folds)
    scores = calibration.scores(first.held_out)
    familiarity = Familiarity.fit(sketches, signs, np.arange(len(scores)), scores)
    return Fitted(head, first.penalty, guesses, familiarity)


def _calibrated_apart(
    held_out: Array, hidden: Iterable[Array], classes: Array, folds: Array
) -> Array:
    """Each image's guess, by a calibration of outputs that its fold's labels had no part in."""
    guesses: Array = held_out.argmax(axis=1)
    if can_mix(*held_out.shape):  # otherwise it only scales the outputs
        for fold, outputs in enumerate(hidden):
            own = folds == fold
            calibration = calibrate(outputs[~own], classes[~own], mixes=True)
            guesses[own] = calibration.scores(outputs[own]).argmax(axis=1)
    return guesses
