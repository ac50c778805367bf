"""Ridge in bounded memory, a batch of images at a time.

Each batch fits what the fit so far leaves unexplained, which is one pass of block coordinate
descent. The successive fits are averaged, with more weight on the later, to still the noise of the
last batch. Time grows with the number of images, and memory does not.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.calibration import calibrate, can_mix
from fernery.learning.classify.familiarity import Familiarity, random_signs, sketched
from fernery.learning.classify.heads import Linear
from fernery.learning.classify.picks import without_luck
from fernery.learning.classify.ridge import USUAL_PENALTY, Ridge, folds_of
from fernery.learning.classify.tables import Rows
from fernery.learning.stages import Arrays, Staged, one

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
    rows_of: Callable[[Array], Staged[Callable[[], Rows]]],
    batches: Sequence[Array],
    classes: Array,
    units: Array,
    penalty: float = USUAL_PENALTY,
    head_only: bool = False,
) -> Staged[Fitted]:
    """Every batch of images must hold every class. The first settles the penalty."""
    held_out = np.empty((len(classes), classes.max() + 1), np.float32)
    unseen, met = np.zeros(len(classes), bool), np.zeros(units.max() + 1, bool)

    images, alone = batches[0], len(batches) == 1
    rows = yield from rows_of(images)
    first = yield from one(partial(_first_batch, rows, penalty, alone, head_only))
    penalty, mean = float(first["penalty"]), Linear(first["weights"], first["bias"])
    held_out[images], unseen[images], met[units[images]] = first["held_out"], True, True
    latest = mean
    for step, batch in enumerate(batches[1:], start=1):
        rows, share = (yield from rows_of(batch)), 2 / (step + 2)
        later = yield from one(partial(_later_batch, rows, penalty, latest, mean, share))
        latest = Linear(later["weights"], later["bias"])
        mean = Linear(*(m + share * (new - m) for m, new in zip(mean, latest, strict=True)))
        fresh = ~met[units[batch]]  # earlier batches have learned from the others
        held_out[batch[fresh]], unseen[batch[fresh]] = later["held_out"][fresh], True
        met[units[batch]] = True

    calibration = calibrate(held_out[unseen], classes[unseen])
    head, guesses = calibration.applied_to(mean), np.full(len(classes), -1)
    if head_only:
        return Fitted(head, penalty, guesses, None)
    if alone:
        guesses[images] = first["guesses"]
    else:  # among so many images, one fold's labels barely move the outputs of the others
        folds = folds_of(classes[unseen], units[unseen])
        hidden = [held_out[unseen]] * (folds.max() + 1)
        guesses[unseen] = _calibrated_apart(hidden[0], hidden, classes[unseen], folds)
    sketches = Rows(first["sketches"], classes[images], units[images])
    scores, signs = calibration.scores(first["held_out"]), random_signs(mean.weights.shape[1])
    return Fitted(
        head, penalty, guesses, Familiarity.fit(sketches, signs, np.arange(len(images)), scores)
    )


def _first_batch(
    make_rows: Callable[[], Rows], start: float, alone: bool, head_only: bool
) -> Arrays:
    rows = make_rows()
    ridge = Ridge(rows, hiding=alone and not head_only)
    solution, _, (best, *others) = ridge.tune(start)
    found = ridge.head(solution)._asdict() | {
        "penalty": solution.penalty,
        "held_out": solution.held_out,
    }
    if not head_only:
        found["sketches"] = sketched(rows, random_signs(rows.vectors.shape[1])).vectors
    if not head_only and alone:
        guesses = _calibrated_apart(solution.held_out, solution.hidden, rows.classes, ridge.folds)
        found["guesses"] = without_luck(guesses, best, others, ridge.folds)
    return found


def _later_batch(
    make_rows: Callable[[], Rows], penalty: float, latest: Linear, mean: Linear, share: float
) -> Arrays:
    rows = make_rows()
    ridge = Ridge(rows, latest)
    solution = ridge.solve(penalty)
    outputs = share * solution.held_out + (1 - share) * ridge.outputs(mean)[:: rows.per_image]
    return ridge.head(solution)._asdict() | {"held_out": outputs}


def _calibrated_apart(
    held_out: Array, hidden: Iterable[Array], classes: Array, folds: Array
) -> Array:
    """Each image's guess, by a calibration that its fold's labels had no part in."""
    guesses: Array = held_out.argmax(axis=1)
    if can_mix(*held_out.shape):  # otherwise it only scales the outputs
        for fold, outputs in enumerate(hidden):
            own = folds == fold
            calibration = calibrate(outputs[~own], classes[~own], mixes=True)
            guesses[own] = calibration.scores(held_out[own]).argmax(axis=1)
    return guesses
