"""Ridge regression on one-hot targets, with every held-out prediction from one factorisation.

With G = (K + penalty I)^-1 and A = G Y, a fit without the rows u predicts Y_u - (G_uu)^-1 A_u for
them. A unit u is an image with its copies, repeats and group. The intercept is not penalised, which
takes the constant vector's share out of G.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.calibration import calibrate, log_losses
from fernery.learning.classify.folds import assign_folds
from fernery.learning.classify.heads import Linear
from fernery.learning.classify.picks import FOLDS, Attempt
from fernery.learning.classify.tables import Rows

PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
"""In units of the rows' mean squared distance from their centre."""
USUAL_PENALTY = 0.1
_SLAB_VALUES = 2**24


class Solution(NamedTuple):
    penalty: float
    duals: Array
    held_out: Array
    """(images, classes): the outputs for each image, of a fit without its unit."""
    hidden: Array
    """(folds, images, classes): the same, with the labels of each fold hidden in turn."""


def folds_of(classes: Array, units: Array) -> Array:
    return assign_folds(classes, units, FOLDS, np.random.default_rng(0))


class Ridge:
    def __init__(self, rows: Rows, base: Linear | None = None, hiding: bool = False) -> None:
        """With a `base`, it fits what that leaves unexplained, and its results include it.

        With `hiding` it also fits, from the same factorisation, targets that are zero for a fold.
        """
        from scipy.linalg.blas import ssyrk

        self._rows, count = rows, len(rows.vectors)
        self._centre = np.empty(rows.vectors.shape[1], np.float32)
        gram = np.zeros((count, count), np.float32, order="F")  # only its lower half is kept
        for columns, slab in self._slabs():
            self._centre[columns] = slab.mean(axis=0)
            slab -= self._centre[columns]
            ssyrk(1.0, slab.T, 1.0, gram, trans=True, lower=True, overwrite_c=True)
        self._spread = max(float(np.trace(gram)) / count, 1e-12)
        gram /= self._spread
        gram += 1  # lifts the constant vector's eigenvalue from 0 to the number of rows
        self._gram = gram
        self._classes = np.unique(rows.classes, return_inverse=True)[1]
        one_hot = np.eye(self._classes.max() + 1, dtype=np.float32)[self._classes]
        self._prior = one_hot.mean(axis=0)
        self._base = base or Linear(np.zeros((1, len(self._centre)), np.float32), 0 * self._prior)
        self._targets = (one_hot - self._prior).repeat(rows.per_image, axis=0)
        self._explained = np.zeros_like(self._targets)
        if base:
            self._explained = self.outputs(base)
            shift = self._explained.mean(axis=0)  # the targets must stay centred
            self._base = base._replace(bias=base.bias - shift)
            self._explained -= shift
            self._targets -= self._explained
        self.folds = folds_of(self._classes, rows.units)
        if hiding:
            shown = [(self.folds != fold)[:, None] for fold in range(self.folds.max() + 1)]
            targets = np.hstack([(one_hot - one_hot.mean(axis=0, where=s)) * s for s in shown])
            self._targets = np.hstack([self._targets, targets.repeat(rows.per_image, axis=0)])

    def outputs(self, head: Linear) -> Array:
        """Of any head, for each row."""
        products = (slab @ head.weights[:, columns].T for columns, slab in self._slabs())
        outputs: Array = sum(products, start=head.bias)
        return outputs

    def tune(self, start: float = USUAL_PENALTY) -> tuple[Solution, Array, list[Attempt]]:
        """The best penalty downhill from `start`, each image's loss, and all that were tried."""
        tried: dict[float, Attempt] = {}

        def attempt(place: int) -> tuple[Solution, Array]:
            solution = self.solve(PENALTIES[place])
            tried[solution.penalty] = Attempt.of(*solution[2:], self._classes, self.folds)
            scores = calibrate(solution.held_out, self._classes).scores(solution.held_out)
            return solution, log_losses(scores, self._classes)

        first = PENALTIES.index(start)
        best = attempt(first)
        for places in (range(first + 1, len(PENALTIES)), range(first - 1, -1, -1)):
            for place in places:
                other = attempt(place)
                if other[1].mean() > 0.99 * best[1].mean():
                    break
                best = other
            if best[0].penalty != start:
                break
        return *best, [tried.pop(best[0].penalty), *tried.values()]

    def solve(self, penalty: float) -> Solution:
        from scipy.linalg.blas import strmm
        from scipy.linalg.lapack import spotrf, strtri

        matrix = self._gram.copy(order="F")
        matrix[np.diag_indices_from(matrix)] += penalty
        factor, failed = spotrf(matrix, lower=True, overwrite_a=True)
        if failed:  # rounding outweighed so small a penalty
            return self.solve(3 * penalty)._replace(penalty=penalty)
        root = strtri(factor, lower=True, overwrite_c=True)[0]  # G = root.T @ root
        duals = strmm(1.0, root, strmm(1.0, root, self._targets, lower=1), lower=1, trans_a=1)

        units = self._rows.units.repeat(self._rows.per_image)
        order = units.argsort(kind="stable")
        step, count = self._rows.per_image, len(self._prior)
        held_out = np.empty((len(self._classes), self._targets.shape[1]), np.float32)
        constant = 1 / (len(units) * (len(units) + penalty))
        for unit in np.split(order, np.flatnonzero(np.diff(units[order])) + 1):
            columns, targets = root[unit[0] :, unit], self._targets[unit]
            inverse = np.linalg.inv(columns.T @ columns - constant)[::step]
            # Leaving a unit out makes its own class rarer, which would betray that class.
            drift = targets.sum(axis=0) / max(len(units) - len(unit), 1)
            held_out[unit[::step] // step] = targets[::step] - inverse @ duals[unit] + drift
        hidden = held_out[:, count:].reshape(len(held_out), -1, count).swapaxes(0, 1)
        own = self._explained[::step] + held_out[:, :count]
        return Solution(penalty, duals[:, :count].copy(), own, hidden)

    def head(self, solution: Solution) -> Linear:
        weights = np.empty((len(self._prior), len(self._centre)), np.float32)
        for columns, slab in self._slabs():
            weights[:, columns] = solution.duals.T @ (slab - self._centre[columns]) / self._spread
        return Linear(self._base.weights + weights, self._base.bias - weights @ self._centre)

    def _slabs(self) -> Iterator[tuple[slice, Array]]:
        """Copies of the vectors as float32, a few columns at a time."""
        vectors = self._rows.vectors
        width = max(_SLAB_VALUES // len(vectors), 1)
        for start in range(0, vectors.shape[1], width):
            columns = slice(start, start + width)
            yield columns, vectors[:, columns].astype(np.float32)
