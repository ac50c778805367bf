"""The training sample of vector trees, held as bits.

A question is "is this dimension at least this threshold?". Each sampled vector answers a pool of
questions once, and a leaf is a bit mask over the vectors. Trying a split is then an AND and a
population count for every 64 vectors, whatever the type and width of the features.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.bits import popcount
from fernery.engine.jit import kernel

WORD = 64


@dataclass(frozen=True)
class Answers:
    dimensions: Array
    thresholds: Array
    bits: Array
    """(questions, words, images): images run along a vector register."""
    present: Array
    """(words, images): which bits stand for a vector."""

    @classmethod
    def blank(cls, dimensions: Array, thresholds: Array, images: int, each: int) -> Self:
        """Room for `each` vectors of every image."""
        present = np.zeros((-(-each // WORD), images), np.int64)
        bits = np.zeros((len(dimensions), *present.shape), np.int64)
        return cls(dimensions, thresholds, bits, present)

    @property
    def sizes(self) -> Array:
        """How many vectors each image has in the sample."""
        sizes: Array = np.bitwise_count(self.present.view(np.uint64)).sum(axis=0, dtype=np.float32)
        return sizes

    def trimmed(self) -> Self:
        """Without the words that no image filled."""
        words = int(self.present.any(axis=1).sum())
        bits = np.ascontiguousarray(self.bits[:, :words])
        return replace(self, bits=bits, present=self.present[:words])

    def record(self, image: int, vectors: Array) -> None:
        """Ask every question of an image's sampled vectors, which come by dimension."""
        count = vectors.shape[1]
        words = -(-count // WORD)
        answers = np.zeros((len(self.dimensions) + 1, words * WORD), np.bool_)
        np.greater_equal(vectors[self.dimensions], self.thresholds[:, None], answers[1:, :count])
        answers[0, :count] = True
        packed = np.packbits(answers, axis=1).view(np.int64)
        self.present[:words, image], self.bits[:, :words, image] = packed[0], packed[1:]


@kernel
def count_yes(masks: Array, leaves: Array, bits: Array, questions: Array) -> Array:
    """(candidates, images): how many vectors in each candidate's leaf answer its question yes."""
    _, words, images = masks.shape
    counts, total = np.empty((leaves.size, images), np.float32), np.empty(images, np.int64)
    for candidate in range(leaves.size):
        total[:] = 0
        for word in range(words):
            inside, yes = masks[leaves[candidate], word], bits[questions[candidate], word]
            for image in range(images):
                total[image] += popcount(inside[image] & yes[image])
        for image in range(images):
            counts[candidate, image] = np.int32(total[image])
    return counts
