"""How much an image resembles the training images of the class that it is given.

Scores only compare classes, so a stranger can score well. Four things are measured instead:

    purity       how nearly the scores are those of this one class and no other
    closeness    the angle to the class's nearest training vector, once the ways in which the images
                 of a class vary have been scaled down
    distance     to that nearest vector, which matters most where there are few classes
    colour       the distance to the class's nearest mean colour, which grey features cannot see

The first three are added in units of their spread over held-out training images. Familiarity is 0.5
where a set share of those images would score lower, so it means the same on every dataset. A
distance or a colour well outside every held-out one lowers it further.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.images.raster import Raster, sampled
from fernery.learning.classify.folds import assign_folds, ranks_in_class
from fernery.learning.classify.tables import Rows

FAMILIAR = 0.5
SKETCH = 1024

_REJECTED = 0.07  # of known images
_MAX_KEPT = 256  # vectors or colours of one class
_AXES, _FOLDS = 128, 5
_WEAK_SCORES = 0.3  # of their usual length: shorter scores are impure, even of two classes
_MOST_CREDIT = 2.0  # a high mark in one measure makes up for only so much of the other
_LEAST_SPREADS = 0.3, 0.05, 0.02
_FAR, _SHARPNESS = 1.5, 8
_SAME_COLOR = 0.03  # one channel may drift by about a tenth


class Norms(NamedTuple):
    """What held-out images of the known classes measure."""

    score_length: float
    radius: float
    mark_spread: float
    edge: float


class Familiarity(NamedTuple):
    signs: Array
    """One for each value of a vector, to fold it to a sketch."""
    centre: Array
    axes: Array
    """Rows along which a class varies, each as long as the root of the share that is taken out."""
    sketches: Array
    """Whitened, and of length 1."""
    lengths: Array
    """That they had before."""
    owners: Array
    """The class of each sketch, in rising order."""
    means: Array
    spreads: Array
    """These two are of the held-out images' purity, closeness and distance."""
    norms: Array
    """The fields of `Norms`."""

    @classmethod
    def fit(cls, sketched: Rows, signs: Array, held: Array, scores: Array) -> Self:
        """`scores` are those of the images `held`, each from a fit without its unit."""
        step, classes = sketched.per_image, sketched.classes.repeat(sketched.per_image)
        units, copy_numbers = sketched.units.repeat(step), np.arange(len(classes)) % step
        order = np.lexsort((copy_numbers, classes))
        kept = order[
            np.arange(len(order)) - classes[order].searchsorted(classes[order]) < _MAX_KEPT
        ]
        vectors, owners = sketched.vectors[kept], classes[kept].astype(np.intp)

        # The whitening is learned without each fold, or it would draw a fold's images together.
        folds = assign_folds(sketched.classes, sketched.units, _FOLDS, np.random.default_rng(0))
        guesses, (closeness, gaps) = scores.argmax(axis=1), np.zeros((2, len(held)))
        for fold in np.unique(folds[held]):
            learned = folds.repeat(step)[kept] != fold
            whitening = _whitening(vectors[learned], owners[learned])
            tested = np.flatnonzero(folds[held] == fold)
            own, own_lengths = _whitened(sketched.vectors[held[tested] * step], *whitening)
            known, lengths = _whitened(vectors, *whitening)
            fair = sketched.units[held[tested], None] != units[kept]
            cosines = np.where(fair & (guesses[tested, None] == owners), own @ known.T, -1)
            closeness[tested], gaps[tested] = _nearest(cosines, own_lengths, lengths)

        length = np.linalg.norm(scores - scores.mean(axis=1, keepdims=True), axis=1).mean() + 1e-9
        measures = _measures(scores, length, closeness, gaps)
        means, spreads = measures.mean(axis=0), np.maximum(measures.std(axis=0), _LEAST_SPREADS)
        marks = _marks((measures - means) / spreads, scores.shape[1])
        radius = _FAR * np.quantile(gaps, 0.98) + 1e-9
        norms = Norms(length, radius, max(marks.std(), 0.5), _edge(marks))
        whitening = _whitening(vectors, owners)
        white = _whitened(vectors, *whitening)
        return cls(
            signs,
            *whitening,
            *white,
            owners,
            *(np.array(v, np.float32) for v in (means, spreads, norms)),
        )

    def of(self, vector: Array, scores: Array, index: int) -> float:
        start, stop = self.owners.searchsorted([index, index + 1]).tolist()
        norms = Norms(*self.norms.tolist())
        # Unlike a matrix product, `vecdot` and `einsum` start no threads of their own.
        own = sketch(vector, self.signs) - self.centre
        own -= np.einsum("a,av->v", np.vecdot(self.axes, own), self.axes)
        length = np.sqrt(np.vecdot(own, own)) + 1e-20
        cosines = np.vecdot(self.sketches[start:stop], own) / length
        closeness, gap = _nearest(cosines, length, self.lengths[start:stop])
        measures = _measures(scores, norms.score_length, closeness, gap)
        mark = _marks((measures - self.means) / self.spreads, len(scores))
        marked = 0.5 + 0.5 * math.tanh((mark - norms.edge) / norms.mark_spread)
        return min(marked, _inside(float(gap), norms.radius))


class Distances(NamedTuple):
    """The familiarity of a file of format 1: the distance to the class's nearest sketch."""

    signs: Array
    sketches: Array
    owners: Array
    reaches: Array
    """For each class, the distance at its edge."""

    def of(self, vector: Array, scores: Array, index: int) -> float:
        start, stop = self.owners.searchsorted([index, index + 1])
        gaps = self.sketches[start:stop] - sketch(vector, self.signs, self.sketches.shape[1])
        return _inside(float(np.vecdot(gaps, gaps).min()) ** 0.5, float(self.reaches[index]))


class Colors(NamedTuple):
    tints: Array
    tint_owners: Array
    """The class of each, in rising order."""
    tint_radii: Array
    """For each class."""

    @classmethod
    def fit(cls, tints: Array, classes: Array, units: Array) -> Self:
        """The images are sorted by class."""
        kept = ranks_in_class(classes, np.random.default_rng(0)) < _MAX_KEPT
        tints, classes, units = tints[kept], classes[kept], units[kept]
        gaps = []
        for own in (classes == index for index in range(classes.max() + 1)):
            apart = np.linalg.norm(tints[own, None] - tints[own], axis=2)
            others = units[own, None] != units[own]
            gaps.append(np.quantile(np.where(others | ~others.any(), apart, 9).min(axis=1), 0.95))
        # A few images can understate their class's spread, so none is tighter than the usual.
        radii = np.maximum(3 * np.maximum(gaps, np.median(gaps)), _SAME_COLOR)
        return cls(tints.astype(np.float32), classes.astype(np.intp), radii.astype(np.float32))

    def of(self, tint: Array, index: int) -> float:
        start, stop = self.tint_owners.searchsorted([index, index + 1])
        gaps = self.tints[start:stop] - tint
        return _inside(float(np.vecdot(gaps, gaps).min()) ** 0.5, float(self.tint_radii[index]))


def tint_of(raster: Raster) -> Array:
    """Red and blue against green, as shares of the light, and how much those vary in the image."""
    if raster.pixels.ndim == 2:
        return np.zeros(3, np.float32)
    values = sampled(raster.pixels).T.astype(np.float64, order="C") - (raster.levels or (0,))[0]
    excess = (values[::2] - values[1]) / (3 * abs(values).mean() + 1e-300)
    means = excess.mean(axis=1)
    spread = np.sqrt(np.square(excess - means[:, None]).mean())
    return np.array([*means, spread / 2], np.float32)


def random_signs(length: int) -> Array:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), length)


def sketch(vector: Array, signs: Array, size: int = SKETCH) -> Array:
    """A vector folded with random signs, which keeps its distances to a few percent."""
    signed = vector * signs
    whole = len(signed) // size * size
    if not whole and size == SKETCH:
        return signed
    folded: Array = signed[:whole].reshape(-1, size).sum(axis=0)
    folded[: len(signed) - whole] += signed[whole:]
    return folded


def sketched(rows: Rows, signs: Array) -> Rows:
    return rows._replace(vectors=np.stack([sketch(vector, signs) for vector in rows.vectors]))


def _whitening(vectors: Array, owners: Array) -> tuple[Array, Array]:
    """The centre, and the main axes of the scatter within classes. `owners` are in order."""
    _, starts, sizes = np.unique(owners, return_index=True, return_counts=True)
    means = np.add.reduceat(vectors, starts) / sizes[:, None].astype(np.float32)
    scatter = vectors - means.repeat(sizes, axis=0)
    scatter /= np.linalg.norm(scatter) + 1e-20
    count = min(_AXES, *scatter.shape)
    basis = np.random.default_rng(0).standard_normal((scatter.shape[1], count), np.float32)
    for _ in range(3):  # subspace iteration
        basis = np.linalg.qr(scatter.T @ (scatter @ basis))[0]
    projected = scatter @ basis
    variances, turn = np.linalg.eigh(projected.T @ projected)
    # Each axis is scaled by (1 + its variance over the mean variance) ** -0.5.
    taken = 1 - (1 + variances.clip(0) * scatter.shape[1]) ** -0.5
    return vectors.mean(axis=0), np.ascontiguousarray((basis @ turn * np.sqrt(taken)).T)


def _whitened(vectors: Array, centre: Array, axes: Array) -> tuple[Array, Array]:
    """Their directions and their lengths."""
    white = vectors - centre
    white -= white @ axes.T @ axes
    lengths = np.linalg.norm(white, axis=1) + 1e-20
    return white / lengths[:, None], lengths


def _nearest(cosines: Array, own_lengths: Any, lengths: Array) -> tuple[Array, Array]:
    """The closeness and the distance to the nearest of the vectors along the last axis."""
    squares = (lengths * (lengths - 2 * own_lengths[..., None] * cosines)).min(axis=-1)
    return _stretched(cosines.max(axis=-1)), np.sqrt(abs(squares + own_lengths**2))


def _measures(scores: Array, score_length: float, closeness: Array, gaps: Array) -> Array:
    return np.array([_purity(scores, score_length), closeness, -np.log(gaps + 1e-9)]).T


def _marks(measures: Array, classes: int) -> Array:
    """Few classes have few directions between them, and any stranger lies near one of those."""
    few = 3 / classes**2
    marks: Array = np.vecdot(np.minimum(measures, _MOST_CREDIT), (1 - few, 1 - few, 2 * few))
    return marks


def _purity(scores: Array, usual_length: float) -> Array:
    """From the cosine between the centred scores and those of their best class alone."""
    count = scores.shape[-1]
    centred = (scores - scores.sum(axis=-1, keepdims=True) / count) / usual_length
    length = np.sqrt((np.vecdot(centred, centred) + _WEAK_SCORES**2) * (1 - 1 / count))
    return _stretched(centred.max(axis=-1) / length)


def _stretched(cosines: Array) -> Array:
    """Spread about evenly, where cosines crowd towards 1."""
    stretched: Array = -np.log(np.maximum(1 - cosines, 1e-4))
    return stretched


def _edge(marks: Array) -> float:
    """The mark that a new known image falls below with the chance `_REJECTED`."""
    from scipy.special import stdtrit

    count = len(marks)
    spread = max(marks.std(ddof=1), 0.5) * np.sqrt(1 + 1 / count)
    normal = marks.mean() + stdtrit(count - 1, _REJECTED) * spread
    # A few marks say little of their own tail, and are taken to be normal.
    trust = count / (count + 50)
    return float(trust * np.quantile(marks, _REJECTED, method="weibull") + (1 - trust) * normal)


def _inside(distance: float, radius: float) -> float:
    return float(1 / (1 + min(distance / radius, 1e6) ** _SHARPNESS))
