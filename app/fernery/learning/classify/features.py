"""From an image to the one vector that a classifier scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.contrast import normalise_locally, standardise
from fernery.engine.patch_member import PatchMember
from fernery.engine.planes import to_grey
from fernery.engine.symmetry import Poses, in_pose, pool_poses
from fernery.learning.classify.canvas import Canvas
from fernery.learning.descriptor import Descriptor
from fernery.learning.pooling import Pooling

View = Literal["image", "standard", "local", "tone"]


def _beside_mid_grey(image: Array) -> Array:
    """A pair test across these channels compares a pixel with a constant: it sees brightness."""
    grey = to_grey(image)
    return np.dstack([grey, np.full_like(grey, 128), grey])


VIEWS: dict[View, Callable[[Array], Array]] = {
    "image": lambda image: image,
    "standard": lambda image: standardise(to_grey(image)),
    "local": lambda image: normalise_locally(to_grey(image)),
    "tone": _beside_mid_grey,
}
"""What a block's members look at. All but the first need a canvas's 8 bits."""


@dataclass(frozen=True, eq=False)
class Block:
    """A descriptor's histograms of one view of the image."""

    descriptor: Descriptor
    pooling: Pooling
    view: View = "image"
    poses: Poses = 1
    overlap: float = 0.0
    """With either of these two, the pooling is a grid and its norm is hellinger."""
    weight: float = 1.0

    @property
    def is_plain(self) -> bool:
        return self.poses == 1 and not self.overlap

    @cached_property
    def posed(self) -> Descriptor:
        """Each member in each of its poses."""
        if self.poses == 1:
            return self.descriptor
        trees = cast(tuple[PatchMember, ...], self.descriptor.members)
        return Descriptor(in_pose(tree, pose) for tree in trees for pose in range(self.poses))

    @cached_property
    def counting(self) -> Pooling:
        return self.pooling.model_copy(update={"norm": "none"})

    def length(self, shape: Size | None = None) -> int:
        return self.descriptor.length(self.pooling, shape) * (2 if self.poses == 8 else 1)

    def vector(self, image: Array) -> Array:
        view = VIEWS[self.view](image)
        if self.is_plain:
            values = self.descriptor.pool(view, self.pooling).astype(np.float32, copy=False)
        else:
            shape = len(self.descriptor.members), self.poses, *self.pooling.grid, -1
            counts = self.posed.pool(view, self.counting).reshape(shape)
            values = pool_poses(counts, self.overlap).reshape(-1)
        return values if self.weight == 1 else values * np.float32(self.weight)


@dataclass(frozen=True, eq=False)
class Extractor:
    blocks: tuple[Block, ...]
    canvas: Canvas | None = None

    @property
    def color(self) -> bool:
        if self.canvas:
            return self.canvas.color
        return any(block.descriptor.color for block in self.blocks)

    def prepare(self, pixels: Any) -> Array:
        return self.canvas.prepare(pixels) if self.canvas else np.asanyarray(pixels)

    def vector(self, prepared: Array) -> Array:
        return np.concatenate([block.vector(prepared) for block in self.blocks])
