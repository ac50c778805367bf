"""What makes a split good: the ranking of whole images, or the purity of patches.

A judge is given `memberships`, booleans of shape (targets, images): one row for a tree that tells
one class from the rest, and a row for each class for a tree that they share.
"""

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.jit import kernel
from fernery.engine.vectors.growing import Candidates
from fernery.engine.vectors.ranker import Planes, average_precision, cold_start, fit_ranker
from fernery.engine.vectors.sums import combine, dot, dots

PENALTY = 10_000.0  # the ranker's C: large, since the histograms sum to 1
TOLERANCE = 0.01
RIDGE = 1e-5  # for each image. Keeps the screen from leaves too small to be counted reliably


class PatchJudge:
    """Moosmann's score, 2 I / (H_class + H_split), times the share of patches in the leaf.

    Patches take their image's class. Every class weighs the same, and so does each of its images.
    """

    def __init__(self, memberships: Array, sizes: Array) -> None:
        classes = memberships if len(memberships) > 1 else np.vstack([memberships, ~memberships])
        self._weights = (classes / classes.sum(axis=1, keepdims=True) / sizes).astype(np.float32)

    def choose(self, candidates: Candidates) -> int:
        leaf = dots(candidates.counts, self._weights)[candidates.leaves].astype(np.float64)
        yes = dots(candidates.yes, self._weights).astype(np.float64)
        no = np.maximum(leaf - yes, 0)
        by_class, by_side = _entropy(leaf), _entropy(np.stack([yes.sum(1), no.sum(1)], axis=1))
        information = by_class + by_side - _entropy(np.hstack([yes, no]))
        return int(np.argmax(leaf.sum(1) * 2 * information / (by_class + by_side + 1e-12)))


def _entropy(masses: Array) -> Array:
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-30)
    entropy: Array = -(shares * np.log(np.maximum(shares, 1e-30))).sum(axis=1)
    return entropy


class Screen:
    """Ridge regression from the histograms to class membership, updated one column at a time.

    A split adds one column c. With an orthonormal `basis` of the columns so far, and residuals r,
    the squared error falls by (c.r)^2 / (|c|^2 + ridge - |basis @ c|^2). The ridge is a further
    row for each column.
    """

    def __init__(self, memberships: Array, leaves: int) -> None:
        self._images, self._rank = memberships.shape[1], 1
        self._ridge = RIDGE * self._images
        self._basis = np.zeros((leaves, self._images + leaves), np.float32)
        self._basis[0, : self._images] = 1 / np.sqrt(self._images)
        centred = memberships - memberships.mean(axis=1, keepdims=True)
        self._residuals = np.pad(centred, ((0, 0), (0, leaves))).astype(np.float32)

    def gains(self, columns: Array) -> Array:
        return _gains(columns, self._basis[: self._rank], self._residuals, self._ridge)

    def add(self, column: Array) -> None:
        known, new = self._basis[: self._rank], self._basis[self._rank : self._rank + 1]
        new[0, : self._images], new[0, self._images + self._rank] = column, np.sqrt(self._ridge)
        new -= combine(dots(new, known)[0], known)
        new /= np.sqrt(dots(new, new))
        self._residuals -= dots(self._residuals, new) * new
        self._rank += 1


@kernel
def _gains(columns: Array, basis: Array, residuals: Array, ridge: float) -> Array:
    gains = np.zeros(len(columns))
    for c in range(len(columns)):
        novelty = float(dot(columns[c], columns[c]))
        for k in range(len(basis)):
            novelty -= float(dot(columns[c], basis[k])) ** 2
        for target in range(len(residuals)):
            gains[c] += dot(columns[c], residuals[target]) ** 2 / (max(novelty, 0.0) + ridge)
    return gains


@kernel
def _contrasts(leaves: Array, yes: Array, counts: Array, unit: Array) -> Array:
    """Each candidate's new bin, less the part of it that its leaf's bin already tells."""
    columns = np.empty_like(yes)
    for c in range(leaves.size):
        parent = counts[leaves[c]]
        share = dot(unit, yes[c]) / max(dot(unit, parent), np.float32(1e-30))
        for image in range(unit.size):
            columns[c, image] = (yes[c, image] - share * parent[image]) * unit[image]
    return columns


class Trial:
    """Ranking one class above the rest: half of each side trains, and half validates."""

    def __init__(self, members: Array, leaves: int, rng: np.random.Generator) -> None:
        inside, outside = (rng.permutation(np.flatnonzero(side)) for side in (members, ~members))
        self.halves = [np.concatenate([inside[half::2], outside[half::2]]) for half in (0, 1)]
        self._positives = [len(inside[half::2]) for half in (0, 1)]
        self._bins = [np.ones((leaves, len(images)), np.float32) for images in self.halves]
        self._planes = cold_start(len(self.halves[0]), PENALTY)

    def test(self, leaf: int, new: int, children: Array) -> tuple[float, Planes]:
        """The validation AP if the bin of `leaf` gave way to two `children` (2, images)."""
        parents = [bins[leaf].copy() for bins in self._bins]
        self._place(leaf, new, children)
        training, validation = (bins[: new + 1] for bins in self._bins)
        ranker = fit_ranker(training, self._positives[0], self._planes, TOLERANCE)
        precision = average_precision(combine(ranker.weights, validation), self._positives[1])
        training[leaf], validation[leaf] = parents
        return precision, ranker.planes

    def keep(self, leaf: int, new: int, children: Array, planes: Planes) -> None:
        self._place(leaf, new, children)
        self._planes = planes

    def _place(self, leaf: int, new: int, children: Array) -> None:
        for bins, images in zip(self._bins, self.halves, strict=True):
            bins[leaf], bins[new] = children.take(images, axis=1)


class ImageJudge:
    """Krapac's criterion: the validation AP of the pairwise ranker on the enlarged histograms.

    Only the `shortlist` that the screen likes best are tried. As long as the candidates, it is
    the paper's own search.
    """

    def __init__(
        self,
        memberships: Array,
        sizes: Array,
        leaves: int,
        shortlist: int,
        rng: np.random.Generator,
    ) -> None:
        self._unit, self._shortlist = 1 / sizes, shortlist
        self._screen = Screen(memberships, leaves)
        self.trials = [Trial(members, leaves, rng) for members in memberships]

    def choose(self, candidates: Candidates) -> int:
        leaves, yes, counts = candidates
        columns = _contrasts(leaves, yes, counts, self._unit)
        # The screen's order also settles ties in AP, as when validation is already perfect.
        shortlist = np.argsort(-self._screen.gains(columns), kind="stable")[: self._shortlist]

        def split(c: int) -> tuple[int, int, Array]:
            children = np.stack([counts[leaves[c]] - yes[c], yes[c]]) * self._unit
            return leaves[c], len(counts), children

        results = {c: [trial.test(*split(c)) for trial in self.trials] for c in shortlist.tolist()}
        best: int = max(results, key=lambda c: sum(precision for precision, _ in results[c]))
        for trial, (_, planes) in zip(self.trials, results[best], strict=True):
            trial.keep(*split(best), planes)
        self._screen.add(columns[best])
        return best
