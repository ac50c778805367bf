"""One look at every training image: its levels, colour and size."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.images.levels import Brightness, Levels
from fernery.learning.classify.canvas import Canvas, Window
from fernery.learning.classify.familiarity import tint_of
from fernery.learning.classify.forests import SCALES, SIDE_PER_SCALE
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress
from fernery.learning.stages import Arrays, Stage, Staged, part_count

_MAX_AREA = 512 * 512
_COLUMNS = "sizes", "tints", "types", "levels", "figures"
_SECONDS_AN_IMAGE, _SECONDS_A_PIXEL = 2e-4, 5e-9


class Survey(NamedTuple):
    sizes: Array
    tints: Array
    levels: Levels | None
    window: Window | None

    @classmethod
    def of(cls, examples: Examples, with_levels: bool, progress: Progress) -> Staged[Self]:
        def look(index: int) -> tuple[Any, ...]:
            progress(index / len(examples), "reading images")
            raster = examples.load(index, True)
            type, levels, *figures = Brightness.of(raster)
            return raster.shape[:2], tint_of(raster), type, levels or (0, 0), figures

        def look_at(images: Array) -> Arrays:
            columns = zip(*thread_map(look, images.tolist()), strict=True)
            return {name: np.array(column) for name, column in zip(_COLUMNS, columns, strict=True)}

        pixels = sum(math.prod(shape[:2]) for shape in examples.shapes or ())
        seconds = len(examples) * _SECONDS_AN_IMAGE + pixels * _SECONDS_A_PIXEL
        runs = np.array_split(np.arange(len(examples)), part_count(seconds, len(examples)))
        found = [part() for part in (yield Stage([partial(look_at, run) for run in runs], seconds))]
        sizes, tints, *brightness = (np.concatenate([f[name] for f in found]) for name in _COLUMNS)
        if not with_levels:
            return cls(sizes, tints, None, None)
        measured = [
            Brightness(type, (black, white) if black < white else None, *figures)
            for type, (black, white), figures in zip(*(b.tolist() for b in brightness), strict=True)
        ]
        levels = examples.levels_of(measured)
        ends = np.array([levels.ends_of(image) for image in measured])
        window = Window.around(levels, ends, examples.class_indices)
        return cls(sizes, tints, levels, window)

    def by_area(self) -> Canvas:
        """Each image is shrunk only as far as it must be."""
        side = int(np.median(self.sizes.min(axis=1)))
        largest_scale = float(np.clip(side / SIDE_PER_SCALE, SCALES[1], SCALES[-1]))
        return Canvas(
            window=self.window,
            color=bool(self.tints.any()),
            refused_below=int(np.clip(self.sizes.min() // 2, 1, 8)),
            min_side=math.ceil(largest_scale * SIDE_PER_SCALE),
            max_area=_MAX_AREA,
        )

    def by_zoom(self) -> Canvas:
        canvas = self.by_area()
        zoom = min(math.sqrt(_MAX_AREA / self.sizes.prod(axis=1).mean()), 1)
        if zoom == 1:
            zoom = max(canvas.min_side / np.median(self.sizes.min(axis=1)), 1)
        return canvas.model_copy(update={"zoom": float(zoom)})

    def scaled(self, canvas: Canvas) -> Array:
        return np.array([canvas.scaled(size) for size in self.sizes.tolist()])
