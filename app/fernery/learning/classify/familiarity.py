"""How much an image resembles the training images of a class.

Scores only compare classes, so a stranger can score well. This measures the distance to the class's
nearest training vector instead, against the distances among the class's own images. Vectors are
folded to a short sketch with random signs, which keeps distances to a few percent.
"""

from typing import NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.tables import Rows

SKETCH = 512
_MAX_KEPT = 256  # vectors of one class
_MARGIN, _SHARPNESS = 1.25, 8


class Memory(NamedTuple):
    signs: Array
    """One for each value of a vector."""
    sketches: Array
    owners: Array
    """The class of each sketch, in rising order."""
    reaches: Array
    """For each class, the distance at its edge."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        from scipy.spatial.distance import cdist

        signs = np.random.default_rng(0).choice(
            np.array([-1, 1], np.float32), rows.vectors.shape[1]
        )
        classes, units = rows.classes.repeat(rows.per_image), rows.units.repeat(rows.per_image)
        copy_numbers = np.arange(len(classes)) % rows.per_image
        sketches, reaches = [], []
        for index in range(classes.max() + 1):
            own = np.flatnonzero(classes == index)
            own = own[copy_numbers[own].argsort(kind="stable")[:_MAX_KEPT]]
            sketches.append(kept := np.stack([_sketch(rows.vectors[row], signs) for row in own]))
            others = units[own, None] != units[own]
            apart = np.where(others | ~others.any(), cdist(kept, kept), np.inf).min(axis=1)
            reaches.append(np.quantile(apart[copy_numbers[own] == 0], 0.95))
        # A few images can understate their class's spread, so none is tighter than the usual.
        edges = _MARGIN * np.maximum(reaches, max(np.median(reaches), 1e-3))
        owners = np.arange(len(sketches)).repeat([len(kept) for kept in sketches])
        return cls(signs, np.concatenate(sketches), owners, edges.astype(np.float32))

    def familiarity(self, vector: Array, index: int) -> float:
        """Near 1 well inside the class, 0.5 at its edge, and near 0 beyond."""
        start, stop = self.owners.searchsorted([index, index + 1])
        gaps = self.sketches[start:stop] - _sketch(vector, self.signs)
        ratio = float(np.vecdot(gaps, gaps).min()) ** 0.5 / float(self.reaches[index])
        return float(1 / (1 + min(ratio, 1e6) ** _SHARPNESS))


def _sketch(vector: Array, signs: Array) -> Array:
    signed = np.zeros(-(-len(signs) // SKETCH) * SKETCH, np.float32)
    np.multiply(vector, signs, out=signed[: len(signs)])
    folded: Array = signed.reshape(-1, SKETCH).sum(axis=0)
    return folded
