"""From an image to the one vector that a classifier scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any, Literal, cast

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.contrast import edge_strength, equalise, normalise_locally
from fernery.engine.patch_member import PatchMember
from fernery.engine.planes import to_grey
from fernery.engine.symmetry import Poses, at_scale, in_pose, pool_poses, pool_scales
from fernery.errors import InvalidInputError
from fernery.images.levels import Levels
from fernery.images.raster import Raster
from fernery.images.sources import holds_features
from fernery.learning.classify.canvas import Canvas
from fernery.learning.descriptor import Descriptor
from fernery.learning.pooling import Pooling, pooling_of

View = Literal["image", "grey", "equalised", "local", "edges", "tone", "red", "blue"]


def _beside_mid_grey(image: Array) -> Array:
    """A pair test across these channels compares a pixel with a constant: it sees brightness."""
    planes = np.full((3, *image.shape[:2]), 128, np.uint8)
    planes[::2] = to_grey(image)
    return planes.transpose(1, 2, 0)  # coders read planes, and need no copy of these


def _excess_of(channel: int, image: Array) -> Array:
    """How far one channel stands above green, doubled: colour without brightness."""
    if image.ndim == 2:
        return np.full_like(image, 128)
    excess: Array = np.subtract(image[..., channel], image[..., 1], dtype=np.int16)
    excess.clip(-64, 63, out=excess)
    excess += 64
    excess *= 2
    return excess.astype(np.uint8)


VIEWS: dict[View, Callable[[Array], Array]] = {
    "image": lambda image: image,
    "grey": to_grey,
    "equalised": lambda image: equalise(to_grey(image)),
    "local": lambda image: normalise_locally(to_grey(image)),
    "edges": lambda image: edge_strength(to_grey(image)),
    "tone": _beside_mid_grey,
    "red": partial(_excess_of, 0),
    "blue": partial(_excess_of, 2),
}
"""What a block's members look at. All but the first need a canvas's 8 bits."""


@dataclass(frozen=True, eq=False)
class Block:
    """A descriptor's histograms of one view of the image."""

    descriptor: Descriptor
    pooling: Pooling
    view: View = "image"
    poses: Poses = 1
    scales: tuple[float, ...] = ()
    """If given, each member runs at all of these in place of its own."""
    overlap: float = 0.0
    """With any of these three, the pooling is a grid and its norm is hellinger."""
    weight: float = 1.0

    @property
    def is_plain(self) -> bool:
        return self.poses == 1 and not self.scales and not self.overlap

    @cached_property
    def posed(self) -> Descriptor:
        """The members that run, by scale, tree and pose."""
        trees = cast(Sequence[PatchMember], self.descriptor.members)
        trees = [at_scale(tree, scale) for scale in self.scales for tree in trees] or trees
        if self.poses > 1:
            trees = [in_pose(tree, pose) for tree in trees for pose in range(self.poses)]
        return Descriptor(trees)

    @cached_property
    def counting(self) -> Pooling:
        return self.pooling.model_copy(update={"norm": "none"})

    def length(self, shape: Size | None = None) -> int:
        deviations = (self.poses == 8) + bool(self.scales)
        return self.descriptor.length(self.pooling, shape) * (1 + deviations)

    def vector(self, image: Any) -> Array:
        return self.vector_of_view(VIEWS[self.view](image))

    def vector_of_view(self, view: Any, tiles: Size = (1, 1)) -> Array:
        """With `tiles`, a block of one cell gives the mean of the vectors of so many parts."""
        bins, count = self.descriptor.members[0].bins, math.prod(tiles)
        if count > 1:  # each part is pooled as if it were another tree
            counts = self.posed.pool(view, pooling_of(grid=tiles, norm="none"))
            counts = counts.reshape(-1, self.poses, count, bins).swapaxes(1, 2)
            values = self._pooled(counts.reshape(-1, self.poses, 1, 1, bins))
            values = values.reshape(len(values) // count, count, -1).sum(axis=1) / np.float32(count)
        elif self.is_plain:
            values = self.descriptor.pool(view, self.pooling).astype(np.float32, copy=False)
        else:
            counts = self.posed.pool(view, self.counting)
            values = self._pooled(counts.reshape(-1, self.poses, *self.pooling.grid, bins))
        values = values.reshape(-1)
        return values if self.weight == 1 else values * np.float32(self.weight)

    def _pooled(self, counts: Array) -> Array:
        values = pool_poses(np.ascontiguousarray(counts), self.overlap)
        if self.scales:
            values = pool_scales(values.reshape(len(self.scales), -1, *values.shape[1:]))
        return values


@dataclass(frozen=True, eq=False)
class Extractor:
    blocks: tuple[Block, ...]
    canvas: Canvas | None = None
    levels: Levels | None = None
    """Of the training images, if the features depend on them."""

    @property
    def color(self) -> bool:
        if self.canvas:
            return self.canvas.color
        return any(block.descriptor.color for block in self.blocks)

    def prepare(self, raster: Raster) -> Any:
        """What the blocks take: 8 bits from a canvas, and otherwise the image with its levels."""
        if holds_features(raster):
            if self.canvas:
                raise InvalidInputError("This classifier reads pixels.", code="no_pixels")
            return raster
        raster = self.levels.conformed(raster) if self.levels else raster
        return self.canvas.prepare(raster.pixels) if self.canvas else raster

    def brightened(self, raster: Raster) -> Raster | None:
        """An image far darker than any that was learned, at their brightness; None for others."""
        if not self.levels or any(block.view == "tone" for block in self.blocks):
            return None
        if (gain := self.levels.exposure_gain(raster)) == 1:
            return None
        darker = self.levels.conformed(raster)
        pixels = darker.pixels * gain
        if darker.pixels.dtype.kind != "f":
            pixels = pixels.clip(max=np.iinfo(darker.pixels.dtype).max).astype(darker.pixels.dtype)
        return Raster(pixels).with_levels(darker.levels)

    def vector(self, prepared: Any) -> Array:
        tiles = self.canvas.tiles(prepared.shape) if self.canvas else (1, 1)
        vectors = []
        for name, blocks in groupby(self.blocks, lambda block: block.view):
            view = VIEWS[name](prepared)
            vectors += [block.vector_of_view(view, tiles) for block in blocks]
        return np.concatenate(vectors)
