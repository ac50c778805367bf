"""The questions that trees and ferns ask of a patch.

Every test is a weighted sum of a few pixels, its taps, held against a threshold:

    bit = weights[0] * patch[taps[0]] + weights[1] * patch[taps[1]] + ... >= threshold

A pair test has weights (1, -1), a trio (1, 1, -2), an LBP sample its bilinear weights and the
centre's, and an LPQ or BSIF filter one weight a pixel. Weights are integers, so that a test gives
the same bit on every CPU.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fernery.engine.arrays import Array

PAIR_WEIGHTS = (1, -1)


@dataclass(frozen=True, eq=False)
class BinaryTests:
    """A table of tests. One with fewer taps than the widest ends in weights of zero."""

    taps: Array
    """(tests, taps, 3): row, column and channel, from the patch's top left."""
    weights: Array
    """(tests, taps) integers."""
    thresholds: Array
    """(tests,) floats."""

    @classmethod
    def signs(cls, taps: Array, weights: Any = PAIR_WEIGHTS) -> Self:
        """Tests against zero. `weights` may be one row for all."""
        return cls(taps, np.broadcast_to(weights, taps.shape[:2]), np.zeros(len(taps)))

    @classmethod
    def padded(
        cls,
        taps: Sequence[Sequence[Sequence[int]]],
        weights: Sequence[Sequence[int]],
        thresholds: Sequence[float],
    ) -> Self:
        """From one list of (row, column, channel) and one of weights for each test."""
        counts = np.array(list(map(len, weights)))
        flat = np.concatenate(taps), np.concatenate(weights)
        return cls.from_runs(counts, *flat, np.array(thresholds, np.float64))

    @classmethod
    def from_runs(cls, counts: Array, taps: Array, weights: Array, thresholds: Array) -> Self:
        """From every test's taps and weights in a row, and how many of them each test has."""
        used = np.arange(counts.max()) < counts[:, None]
        padded_taps = taps[counts.cumsum() - counts, None].repeat(used.shape[1], axis=1)
        padded_weights = np.zeros(used.shape, weights.dtype)
        padded_taps[used], padded_weights[used] = taps, weights
        return cls(padded_taps, padded_weights, thresholds)._packed()

    def _packed(self) -> Self:
        """In the least memory: a pair test against zero takes six bytes."""
        weights, thresholds = _shared(self.weights.astype(np.int32)), _shared(self.thresholds)
        return type(self)(self.taps.astype(np.uint8), weights, thresholds)

    def __len__(self) -> int:
        return len(self.thresholds)

    def __getitem__(self, indices: Array) -> Self:
        chosen = self.taps[indices], self.weights[indices], self.thresholds[indices]
        return type(self)(*chosen)._packed()

    @cached_property
    def are_pairs(self) -> bool:
        return self.weights.shape[1] == 2 and bool((self.weights == PAIR_WEIGHTS).all())

    @cached_property
    def are_signs(self) -> bool:
        """Multiplying every pixel by one positive number changes no bit."""
        return not self.thresholds.any()


def _shared(rows: Array) -> Array:
    """Equal rows as one that is repeated without a copy."""
    return np.broadcast_to(rows[:1].copy(), rows.shape) if (rows == rows[:1]).all() else rows
