"""From a vector to a score for each class."""

from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.distances import Metric, distances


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
