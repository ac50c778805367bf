"""The forests that the search chooses from, grown when first asked for.

The trees are extremely randomised and never see a label: each node keeps the most even of three
random splits. They do as well here as supervised trees, and held-out images stay held out.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.symmetry import Poses
from fernery.learning.classify.features import VIEWS, Block, View
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_spec import PatchSpec
from fernery.learning.pooling import Pooling
from fernery.learning.progress import silent
from fernery.learning.quantizers.spec import QuantizerSpec

SIDE_PER_SCALE = 12
"""A scale is used if the images have this many pixels a side at it: a patch, and `MAX_CELLS`."""
MAX_CELLS = 8
SCALES = (1, 1.7, 2.9, 5)
SIFT_SIDE = 56
"""Room for SIFT's larger patch in each of four cells."""
_PATCHES = 12_000
_SIFT_WEIGHT = 0.4


class Stand(NamedTuple):
    """Trees of one kind."""

    view: View
    scales: tuple[float, ...]
    support: int = 3
    thresholds: bool = True
    color: bool = False
    depth: int = 8
    weight: float = 1.0


class Layout(NamedTuple):
    poses: Poses
    grid: Size = (1, 1)
    overlap: float = 0.0
    any_scale: bool = False
    """One tree is pooled over a stand's scales. Otherwise each scale has its own."""


_LOCAL = Stand("local", SCALES)
_SIGNS = Stand("grey", SCALES[:3], support=5, thresholds=False), _LOCAL, _LOCAL._replace(support=5)
_TEXTURE = Stand("grey", SCALES), Stand("equalised", SCALES), _LOCAL, Stand("edges", SCALES[1:])
_TONE = Stand("tone", SCALES[2:3], color=True, weight=0.7)
_COLORS = (
    Stand("image", SCALES[2:3], color=True),
    Stand("red", SCALES[1:2]),
    Stand("blue", SCALES[1:2]),
)
_BRIGHTNESS = _TONE, _TONE._replace(depth=2)
FORESTS = {
    "signs": _SIGNS,
    "thresholds": _TEXTURE,
    "thresholds and colour": _TEXTURE + _COLORS,
    "thresholds and brightness": _TEXTURE + _BRIGHTNESS,
    "thresholds, colour and brightness": _TEXTURE + _COLORS + _BRIGHTNESS,
}


class Nursery:
    """Grows each stand once, and makes one block of it for each layout."""

    def __init__(self, images: Sequence[Array], min_side: int, seed: int) -> None:
        self._images, self._min_side, self._seed = images, min_side, seed
        self._trees, self._block = cache(self._grow), cache(self._lay_out)

    def blocks(self, forest: str, layout: Layout) -> tuple[Block, ...]:
        return tuple(self._block(stand, layout) for stand in FORESTS[forest])

    def quantizer(self, layout: Layout) -> Block:
        """Patch-level trees on dense SIFT. They sort arbitrary sets of images, not classes."""
        spec = QuantizerSpec(
            method="patch",
            per_class=False,
            trees=4,
            leaves=256,
            candidates=10,
            patch=(16, 24),
            samples=100_000,
            seed=self._seed,
        )
        sets = Examples.from_arrays(self._images, np.arange(len(self._images)) % 32)
        trees = Descriptor(spec.learn_part(sets, 0, silent).members)
        pooling = Pooling(grid=layout.grid, norm="hellinger")
        return Block(trees, pooling, overlap=layout.overlap, weight=_SIFT_WEIGHT)

    def _lay_out(self, stand: Stand, layout: Layout) -> Block:
        # The last scale has too few positions for a histogram of its own.
        largest = min(self._min_side / SIDE_PER_SCALE, SCALES[-1 if layout.any_scale else -2])
        scales = tuple(scale for scale in stand.scales if scale <= largest) or SCALES[1:2]
        pooled = scales if layout.any_scale and len(scales) > 1 else ()
        grown_at = (scales[len(scales) // 2],) if pooled else scales
        trees = self._trees(stand._replace(scales=grown_at))
        pooling = Pooling(grid=layout.grid, norm="hellinger")
        weight = stand.weight * (len(pooled) or 1) ** 0.5
        return Block(trees, pooling, stand.view, layout.poses, pooled, layout.overlap, weight)

    def _grow(self, stand: Stand) -> Descriptor:
        spec = PatchSpec(
            support=stand.support,
            depth=stand.depth,
            thresholds=stand.thresholds,
            candidates=3 if stand.thresholds else 30,
            patches=_PATCHES,
            scales=stand.scales,
            color=stand.color,
            seed=(self._seed + list(VIEWS).index(stand.view)) % 2**63,
        )
        views = Examples.from_arrays([VIEWS[stand.view](image) for image in self._images])
        return Descriptor(spec.learn_part(views, 0, silent).members)
