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
        width = max(map(len, weights))
        return cls(
            np.array([[*row, *[row[0]] * (width - len(row))] for row in taps], np.int32),
            np.array([[*row, *[0] * (width - len(row))] for row in weights], np.int64),
            np.array(thresholds, np.float64),
        )

    def __len__(self) -> int:
        return len(self.thresholds)

    def __getitem__(self, indices: Array) -> Self:
        return type(self)(self.taps[indices], self.weights[indices], self.thresholds[indices])

    @cached_property
    def are_pairs(self) -> bool:
        return self.weights.shape[1] == 2 and bool((self.weights == PAIR_WEIGHTS).all())

    @cached_property
    def are_signs(self) -> bool:
        """Multiplying every pixel by one positive number changes no bit."""
        return not self.thresholds.any()
