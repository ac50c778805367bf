"""The forests that the search chooses from, grown when first asked for.

The trees are extremely randomised and never see a label: each node keeps the most even of three
random splits. They do as well here as supervised trees, and held-out images stay held out.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.symmetry import Poses
from fernery.learning.classify.features import VIEWS, Block, View
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_spec import PatchSpec
from fernery.learning.pooling import Pooling
from fernery.learning.progress import silent

SIDE_PER_SCALE = 12
"""A scale is used if the images have this many pixels a side at it: a patch, and 8 cells."""
LARGEST_SCALE = 3.4
_PATCHES = 12_000


class Stand(NamedTuple):
    """Trees of one kind: one for each entry of `scales`."""

    view: View
    scales: tuple[float, ...]
    support: int = 3
    thresholds: bool = True
    color: bool = False
    weight: float = 1.0


class Layout(NamedTuple):
    poses: Poses
    grid: Size = (1, 1)
    overlap: float = 0.0


_LOCAL = Stand("local", (1, 1.5, 2.2))
_STANDARD = Stand("standard", (1, 1.5, 2.2), support=5)
_SIGNS = Stand("image", (1, 1.5, 2.2), support=5, thresholds=False)
_GREY = Stand("image", (1, 1.5, 2.2, 3.4))
_TONE = Stand("tone", (2,), color=True)
_COLOR = Stand("image", (1.5, 2.2), color=True)

GREY_FORESTS = {
    "signs and local contrast": (_SIGNS, _LOCAL),
    "thresholds": (_GREY, _STANDARD, _LOCAL),
    "thresholds and brightness": (_GREY, _STANDARD, _LOCAL, _TONE),
}
COLOR_FORESTS = {"thresholds and colour": (_GREY, _STANDARD, _LOCAL, _COLOR)}
"""Both from the most invariant."""


class Nursery:
    """Grows each stand once, and makes one block of it for each layout."""

    def __init__(self, images: Sequence[Array], min_side: int, seed: int) -> None:
        self._images, self._min_side, self._seed = images, min_side, seed
        self._trees, self._block = cache(self._grow), cache(self._lay_out)

    def blocks(self, forest: Sequence[Stand], layout: Layout) -> tuple[Block, ...]:
        return tuple(self._block(stand, layout) for stand in forest)

    def _lay_out(self, stand: Stand, layout: Layout) -> Block:
        pooling = Pooling(grid=layout.grid, norm="hellinger")
        trees = self._trees(stand)
        return Block(trees, pooling, stand.view, layout.poses, layout.overlap, stand.weight)

    def _grow(self, stand: Stand) -> Descriptor:
        largest = self._min_side / SIDE_PER_SCALE
        spec = PatchSpec(
            support=stand.support,
            thresholds=stand.thresholds,
            candidates=3 if stand.thresholds else 30,
            patches=_PATCHES,
            scales=tuple(scale if scale <= largest else 1 for scale in stand.scales),
            color=stand.color,
            seed=(self._seed + list(VIEWS).index(stand.view)) % 2**63,
        )
        views = Examples.from_arrays([VIEWS[stand.view](image) for image in self._images])
        return Descriptor(spec.learn_part(views, 0, silent).members)
