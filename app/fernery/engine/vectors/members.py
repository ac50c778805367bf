"""Two ways from a vector to a code: a tree of thresholds, and the nearest of k centres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fernery.engine.arrays import Array, code_type
from fernery.engine.jit import kernel
from fernery.engine.vectors.coder import Source, VectorCoder
from fernery.engine.vectors.sums import RUN, squared_distances


@dataclass(frozen=True, eq=False)
class VectorTree:
    """Splits in the order they were made, starting from the single leaf 0.

    Split i moves the vectors of `leaves[i]` with `vector[dimensions[i]] >= thresholds[i]` to the
    new leaf i + 1. Nothing here checks them: a member from outside comes through the model file.
    """

    source: Source
    leaves: Array
    dimensions: Array
    thresholds: Array

    color: ClassVar[bool] = False

    @property
    def bins(self) -> int:
        return len(self.leaves) + 1

    @classmethod
    def coder(cls, members: Sequence[Self]) -> VectorCoder:
        source, bins = members[0].source, members[0].bins
        leaves = np.array([member.leaves for member in members], code_type(bins))
        dimensions = np.array([member.dimensions for member in members], np.uint32)
        thresholds = np.array([member.thresholds for member in members], source.dtype)

        def assign(vectors: Array, chosen: slice) -> Array:
            return _descend(vectors, leaves[chosen], dimensions[chosen], thresholds[chosen])

        return VectorCoder(source, len(members), bins, assign)


@kernel
def _descend(vectors: Array, leaves: Array, dimensions: Array, thresholds: Array) -> Array:
    """Put every split to every vector: 64 bytes at a stroke beat walking them down one by one."""
    trees, splits = leaves.shape
    count = vectors.shape[1]
    codes = np.zeros((trees, count), leaves.dtype)
    for tree in range(trees):
        for split in range(splits):
            leaf, new = leaves[tree, split], leaves.dtype.type(split + 1)
            dimension, threshold = dimensions[tree, split], thresholds[tree, split]
            for i in range(count):
                code = codes[tree, i]
                moves = (code == leaf) & (vectors[dimension, i] >= threshold)
                codes[tree, i] = max(code, new if moves else leaves.dtype.type(0))
    return codes


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The code is the nearest of the `centers` (words, dimensions), and the first of equals."""

    source: Source
    centers: Array

    color: ClassVar[bool] = False

    @property
    def bins(self) -> int:
        return len(self.centers)

    @classmethod
    def coder(cls, members: Sequence[Self]) -> VectorCoder:
        bins = members[0].bins

        def assign(vectors: Array, chosen: slice) -> Array:
            words = [nearest(vectors, member.centers) for member in members[chosen]]
            return np.array(words, code_type(bins))

        return VectorCoder(members[0].source, len(members), bins, assign)


@kernel
def nearest(vectors: Array, centers: Array) -> Array:
    """The index of the nearest of the float32 `centers` to each column of `vectors`."""
    width, count = vectors.shape
    run, distances = np.zeros((width, RUN), np.float32), np.empty(RUN, np.float32)
    words = np.zeros(count, np.int32)
    for start in range(0, count, RUN):
        found, least = words[start : start + RUN], np.full(RUN, np.inf, np.float32)
        for dimension in range(width):
            for i in range(found.size):
                run[dimension, i] = vectors[dimension, np.uint64(start + i)]
        for word in range(len(centers)):
            squared_distances(run, centers[word], distances, width)
            for i in range(found.size):
                found[i] = word if distances[i] < least[i] else found[i]
                least[i] = min(distances[i], least[i])
    return words
