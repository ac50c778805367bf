"""From a vector to a score for each class, and to how familiar it looks."""

from typing import NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.distances import Metric, distances

_REACH_MARGIN, _EDGE_SHARPNESS = 1.1, 8


class Linear(NamedTuple):
    weights: Array
    """(classes, length), float32."""
    bias: Array

    def scores(self, vector: Array) -> Array:
        # Unlike a matrix product, this starts no threads of its own.
        scores: Array = np.vecdot(self.weights, vector) + self.bias
        return scores


class Nearest(NamedTuple):
    """A class scores minus the distance to its nearest training image."""

    vectors: Array
    classes: Array
    """In rising order, with every class present."""
    metric: Metric

    def distances(self, vector: Array) -> Array:
        return distances(vector, self.vectors, self.metric)

    def scores(self, vector: Array) -> Array:
        return self.scores_at(self.distances(vector))

    def scores_at(self, distances: Array) -> Array:
        starts = self.classes.searchsorted(np.arange(self.classes[-1] + 1))
        scores: Array = -np.minimum.reduceat(distances, starts)
        return scores


Head = Linear | Nearest


class Extents(NamedTuple):
    """Where each class lies. Scores only compare classes, so they cannot tell a stranger."""

    centres: Array
    reaches: Array

    @classmethod
    def of(cls, vectors: Array, classes: Array, per_image: int = 1) -> Self:
        """`vectors` has `per_image` rows for each entry of `classes`."""
        centres = np.zeros((classes.max() + 1, vectors.shape[1]), np.float32)
        reaches = np.empty(len(centres), np.float32)
        for index, centre in enumerate(centres):
            rows = np.flatnonzero(classes.repeat(per_image) == index)
            for row in rows:
                centre += vectors[row].astype(np.float32) / len(rows)
            far = np.quantile([np.linalg.norm(vectors[row] - centre) for row in rows], 0.95)
            images = len(rows) // per_image
            reaches[index] = far * images / max(images - 1, 1)  # as seen from the others' centre
        # A few images can understate their class's spread, so none is tighter than the usual.
        return cls(centres, _REACH_MARGIN * np.maximum(reaches, max(np.median(reaches), 1e-6)))

    def familiarity(self, vector: Array, index: int) -> float:
        """Near 1 well inside the class, 0.5 at its edge, and near 0 beyond."""
        ratio = float(np.linalg.norm(vector - self.centres[index])) / float(self.reaches[index])
        return 1 / (1 + min(ratio, 1e6) ** _EDGE_SHARPNESS)
