"""The training images as rows for a ridge, under any design."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.features import Block, Extractor
from fernery.learning.classify.folds import units_of
from fernery.learning.classify.tables import Rows, naming, tabulate
from fernery.learning.classify.variations import NONE, Variation
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress, silent


class Design(NamedTuple):
    blocks: tuple[Block, ...]
    variation: Variation = NONE


class Lessons:
    def __init__(self, examples: Examples, canvas: Canvas | None, color: bool, seed: int) -> None:
        self.examples, self.canvas, self.color, self.seed = examples, canvas, color, seed
        self.classes, self.units = examples.class_indices, units_of(examples)
        self.kept: dict[int, Array] = {}
        """Images that are read often, ready prepared."""

    def image(self, index: int) -> Array:
        if index in self.kept:
            return self.kept[index]
        with naming(self.examples, index):
            return Extractor((), self.canvas).prepare(self.examples.read(index, self.color))

    def length(self, design: Design) -> int:
        height, width = self.image(0).shape[:2]
        return sum(block.length((height, width)) for block in design.blocks)

    def rows(
        self,
        design: Design,
        images: Array,
        copies: int = 0,
        progress: Progress = silent,
        compact: bool = True,
    ) -> Rows:
        """`compact` rows are float16, if their norm keeps them in its range."""
        extractor = Extractor(design.blocks, self.canvas)
        min_side = self.canvas.min_side if self.canvas else 1

        def vectors(index: int) -> Iterator[Array]:
            image = self.image(index)
            with naming(self.examples, index):
                yield extractor.vector(image)
            if design.variation != NONE:
                rng = np.random.default_rng([self.seed, index])
                yield from map(
                    extractor.vector, design.variation.copies(image, copies, min_side, rng)
                )

        compact = compact and all(block.pooling.norm == "hellinger" for block in design.blocks)
        table = tabulate(vectors, images, np.float16 if compact else np.float32, progress)
        return Rows(table, self.classes[images], self.units[images])
