"""The training images as rows for a ridge, under any design."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.images.levels import Levels
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.features import Block, Extractor
from fernery.learning.classify.tables import Rows, tabulate
from fernery.learning.classify.variations import NONE, Variation
from fernery.learning.examples import Examples, naming
from fernery.learning.progress import Progress, silent


class Design(NamedTuple):
    blocks: tuple[Block, ...]
    canvas: Canvas | None = None
    variation: Variation = NONE


class Lessons:
    def __init__(self, examples: Examples, units: Array, levels: Levels | None, seed: int) -> None:
        self.examples, self.units, self.levels, self.seed = examples, units, levels, seed
        self.classes = examples.class_indices
        self.kept: dict[tuple[int, Canvas | None], Array] = {}
        """Images that are read often, ready prepared."""

    def image(self, index: int, canvas: Canvas | None) -> Any:
        if (image := self.kept.get((index, canvas))) is not None:
            return image
        with naming(self.examples.names, index):
            return Extractor((), canvas, self.levels).prepare(self.examples.load(index, True))

    def length(self, design: Design) -> int:
        height, width = self.image(0, design.canvas).shape[:2]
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
        extractor = Extractor(design.blocks)
        min_side = design.canvas.min_side if design.canvas else 1

        def vectors(index: int) -> Iterator[Array]:
            image = self.image(index, design.canvas)
            with naming(self.examples.names, index):
                yield extractor.vector(image)
            if design.variation != NONE:
                rng = np.random.default_rng([self.seed, index])
                yield from map(
                    extractor.vector, design.variation.copies(image, copies, min_side, rng)
                )

        compact = compact and all(block.pooling.norm == "hellinger" for block in design.blocks)
        table = tabulate(vectors, images, np.float16 if compact else np.float32, progress)
        return Rows(table, self.classes[images], self.units[images])
