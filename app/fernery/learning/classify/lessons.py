"""The training images as rows for a ridge, under any design."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import naming
from fernery.images.levels import Levels
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.features import Block, Extractor
from fernery.learning.classify.tables import Rows, require_one_length, tabulate
from fernery.learning.classify.variations import NONE, Variation
from fernery.learning.examples import Examples, name_of
from fernery.learning.progress import Progress, silent, within
from fernery.learning.stages import Arrays, Stage, Staged, part_count

_MOST_SAVED_VALUES = 2**26
_SECONDS_A_ROW, _SECONDS_A_CODE = 3e-4, 3e-10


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
        with naming(name_of(self.examples.names, index)):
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
            with naming(name_of(self.examples.names, index)):
                yield extractor.vector(image)
            if design.variation != NONE:
                rng = np.random.default_rng([self.seed, index])
                yield from map(
                    extractor.vector, design.variation.copies(image, copies, min_side, rng)
                )

        compact = compact and all(block.pooling.norm == "hellinger" for block in design.blocks)
        table = tabulate(vectors, images, np.float16 if compact else np.float32, progress)
        return Rows(table, self.classes[images], self.units[images])

    def rows_in_parts(
        self, design: Design, images: Array, copies: int, progress: Progress, compact: bool = True
    ) -> Staged[Callable[[], Rows]]:
        """A function that gives the `rows`. They are made in parts, unless saving so many long
        vectors would take more room and time than making them does."""
        length, first = self.length(design), self.image(0, design.canvas)
        if len(self.classes) * (copies + 1) * length > _MOST_SAVED_VALUES:
            return partial(self.rows, design, images, copies, progress, compact)
        members = sum(len(block.posed.members) for block in design.blocks)
        each = _SECONDS_A_ROW + math.prod(first.shape[:2]) * (members + 20) * _SECONDS_A_CODE
        seconds = len(images) * (copies + 1) * each
        runs = np.array_split(images, part_count(seconds, len(images)))

        def encode(number: int) -> Arrays:
            step = within(progress, number / len(runs), (number + 1) / len(runs))
            return {"vectors": self.rows(design, runs[number], copies, step, compact).vectors}

        parts = yield Stage([partial(encode, number) for number in range(len(runs))], seconds)

        def joined() -> Rows:
            tables = [part()["vectors"] for part in parts]
            require_one_length({table.shape[1] for table in tables})
            return Rows(np.concatenate(tables), self.classes[images], self.units[images])

        return joined
