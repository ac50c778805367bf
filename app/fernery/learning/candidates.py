"""The families of tests that a tree or a fern chooses from."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.binary_tests import BinaryTests

Family = Literal["pair", "center", "trio", "filter"]

MAX_POOL = 16_384
"""Where a family has more tests than this, each member draws its own pool of them."""
_FILTER_TAPS, _FILTER_WEIGHTS = 6, (-3, -2, -1, 1, 2, 3)


def _pairs(pixels: Array, centre: Array, rng: np.random.Generator) -> BinaryTests:
    """BRIEF-like: every unordered pair."""
    if len(pixels) * (len(pixels) - 1) // 2 > MAX_POOL:
        return BinaryTests.signs(_distinct(pixels, 2, rng))
    return BinaryTests.signs(pixels[np.column_stack(np.triu_indices(len(pixels), 1))])


def _against_centre(pixels: Array, centre: Array, rng: np.random.Generator) -> BinaryTests:
    """LBP-like: every pixel against the centre, of each channel."""
    pairs = np.stack(np.broadcast_arrays(pixels[:, None], centre[None]), axis=2).reshape(-1, 2, 3)
    return BinaryTests.signs(pairs[(pairs[:, 0] != pairs[:, 1]).any(axis=1)])


def _trios(pixels: Array, centre: Array, rng: np.random.Generator) -> BinaryTests:
    """The mean of two pixels against a third."""
    return BinaryTests.signs(_distinct(pixels, 3, rng), (1, 1, -2))


def _filters(pixels: Array, centre: Array, rng: np.random.Generator) -> BinaryTests:
    """Sparse random filters. Their weights sum to zero, so brightness does not move them."""
    taps = _distinct(pixels, min(_FILTER_TAPS, len(pixels)), rng)
    weights = rng.choice(_FILTER_WEIGHTS, taps.shape[:2])
    weights[:, 0] -= weights.sum(axis=1)
    return BinaryTests.signs(taps, weights)


def _distinct(pixels: Array, taps: int, rng: np.random.Generator) -> Array:
    """A pool of random sets of different pixels."""
    picks = np.empty((MAX_POOL, 0), np.int64)
    for taken in range(taps):
        pick = rng.integers(len(pixels) - taken, size=MAX_POOL)
        for earlier in np.sort(picks, axis=1).T:  # step over the pixels already in the set
            pick += pick >= earlier
        picks = np.column_stack([picks, pick])
    return pixels[picks]


_FAMILIES: dict[Family, Callable[[Array, Array, np.random.Generator], BinaryTests]] = {
    "pair": _pairs,
    "center": _against_centre,
    "trio": _trios,
    "filter": _filters,
}


def candidate_pool(
    family: Family, mask: Array, color: bool, rng: np.random.Generator
) -> BinaryTests:
    """Tests on the pixels of a support's `mask`. In colour they go within and across channels."""
    channels = range(3 if color else 1)
    pixels = np.argwhere(np.dstack([mask for _ in channels]))
    centre = np.array([[mask.shape[0] // 2, mask.shape[1] // 2, channel] for channel in channels])
    return _FAMILIES[family](pixels, centre, rng)
