"""Training patches, drawn evenly by class and then by image.

Memory follows the patches: each image is read once, cut and let go. Everything drawn depends on
the images' content and the seed, never on their order.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.cutting import content_hashes, cut_patches
from fernery.engine.planes import as_image, to_planes
from fernery.engine.ranges import RANGE_TYPES, range_top, to_range
from fernery.engine.resample import resample
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress


class Draw(NamedTuple):
    """One member's request for patches."""

    scale: float
    rng: np.random.Generator


class Patches(NamedTuple):
    pixels: Array
    """(patches, channels, height, width)."""
    classes: Array
    range_top: int | None
    """The range of the pixels, where it was asked for and can be known."""


class Sampler(NamedTuple):
    support: Size
    patches: int
    color: bool = False
    by_value: bool = False
    """The patches' values will be used, not just their order: bring all to one range."""

    def sample(
        self, examples: Examples, draws: Sequence[Draw], progress: Progress
    ) -> list[Patches]:
        examples = examples.on_one_scale() if self.by_value else examples
        unscaled = all(draw.scale == 1 for draw in draws)
        if unscaled and (stack := self._ready_cut(examples)) is not None:
            return self._choose(stack, examples.class_indices, draws)
        return self._cut(examples.in_canonical_order(), draws, progress)

    def _ready_cut(self, examples: Examples) -> Array | None:
        """All images in one array, if each is one patch and all are of one type."""
        if examples.stack is not None:
            return examples.stack if examples.stack.shape[1:3] == self.support else None
        if not examples.shapes or any(tuple(s[:2]) != self.support for s in examples.shapes):
            return None
        patches = [examples.read(index, self.color) for index in range(len(examples))]
        alike = len({(patch.shape, patch.dtype) for patch in patches}) == 1
        return np.stack(patches) if alike else None

    def _choose(self, stack: Array, classes: Array, draws: Sequence[Draw]) -> list[Patches]:
        """Patches that came ready cut are all used or, of too many, equally many a class."""
        pixels = _as_planes(stack, self.color)
        top = range_top(pixels) if self.by_value else None
        pixels = pixels if top is None else to_range(pixels, top)
        if len(pixels) <= self.patches and not self.by_value:
            return [Patches(pixels, classes, top)] * len(draws)

        def choose(draw: Draw) -> Patches:
            by_class = np.lexsort((content_hashes(pixels, int(draw.rng.integers(2**63))), classes))
            sizes = np.bincount(classes)
            ranks = np.arange(len(classes)) - (sizes.cumsum() - sizes).repeat(sizes)
            chosen = by_class[ranks.argsort(kind="stable")[: self.patches]]
            return Patches(pixels[chosen], classes[chosen], top)

        return thread_map(choose, draws)

    def _cut(self, examples: Examples, draws: Sequence[Draw], progress: Progress) -> list[Patches]:
        classes = examples.class_indices
        quotas = np.array([_quotas(classes, self.patches, draw.rng) for draw in draws])
        seeds = np.array([draw.rng.integers(2**63, size=len(classes)) for draw in draws])
        wanted = np.flatnonzero(quotas.any(axis=0)).tolist()

        def cut(index: int) -> tuple[int | None, list[Array]]:
            progress(index / len(classes), "sampling patches")
            image = examples.read(index, self.color)
            planes = to_planes(image, self.color)
            scaled = {
                s: planes if s == 1 else resample(planes, s) for s in {d.scale for d in draws}
            }
            return range_top(image) if self.by_value else None, [
                cut_patches(scaled[draw.scale], self.support, quota, seed)
                for draw, quota, seed in zip(draws, quotas[:, index], seeds[:, index], strict=True)
            ]

        tops, cuts = zip(*thread_map(cut, wanted), strict=True)
        top = _common_range(set(tops))

        def gather(index: int) -> Patches:
            pieces = [pieces[index] for pieces in cuts]
            sizes = [len(piece) for piece in pieces]
            if not any(sizes):
                raise too_small(*(round(side * draws[index].scale) for side in self.support))
            alike = [p if top is None else to_range(p, top) for p in pieces if len(p)]
            return Patches(np.concatenate(alike), classes[wanted].repeat(sizes), top)

        return thread_map(gather, range(len(draws)))


def too_small(height: int, width: int) -> InvalidInputError:
    return InvalidInputError(
        f"No image is large enough for one patch, which takes {height}x{width} pixels.",
        code="image_too_small",
    )


def _as_planes(stack: Array, color: bool) -> Array:
    """(N, h, w[, channels]) as (N, channels, h, w), by way of one tall image."""
    count, height, width = stack.shape[:3]
    tall = as_image(stack.reshape(count * height, *stack.shape[2:]))
    return to_planes(tall, color).reshape(-1, count, height, width).swapaxes(0, 1)


def _quotas(classes: Array, count: int, rng: np.random.Generator) -> Array:
    """Patches for each image, of images sorted by class. What does not divide goes by lot."""

    def shares(total: int, takers: int) -> Array:
        lucky: Array = rng.permutation(takers) < total % takers
        return total // takers + lucky

    sizes = np.bincount(classes)
    return np.concatenate(list(map(shares, shares(count, len(sizes)), sizes)))


def _common_range(tops: set[Any]) -> int | None:
    """The finest of the images' ranges, if all have one."""
    return None if None in tops else max(set(RANGE_TYPES) & tops, key=list(RANGE_TYPES).index)
