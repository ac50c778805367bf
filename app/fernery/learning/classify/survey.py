"""A first look at the training images: their depth, colour and size."""

import math
from collections.abc import Sequence

import numpy as np

from fernery.learning.classify.canvas import Canvas, Window
from fernery.learning.classify.forests import SCALES, SIDE_PER_SCALE
from fernery.learning.classify.tables import naming
from fernery.learning.examples import Examples

_SURVEYED_IMAGES = 64
_MAX_AREA = 512 * 512
_LARGEST_TEXTURE = 2**24  # up to here, a larger image is taken as more of the same surface


def survey(examples: Examples, rng: np.random.Generator) -> tuple[Canvas, int]:
    """The canvas for these images, and their usual area on it."""
    shapes: list[Sequence[int]] = []
    glimpses = []
    for index in rng.permutation(len(examples))[:_SURVEYED_IMAGES].tolist():
        with naming(examples, index):
            image = examples.read(index, True)
        step = math.isqrt(image.size // _MAX_AREA) + 1
        shapes.append(image.shape[:2])
        glimpses.append(image[::step, ::step].copy())
    shapes = [shape[:2] for shape in examples.shapes or shapes]
    side, areas = int(np.median(np.min(shapes, axis=1))), np.prod(shapes, axis=1)
    largest_scale = float(np.clip(side / SIDE_PER_SCALE, SCALES[1], SCALES[-1]))
    canvas = Canvas(
        window=Window.around(glimpses),
        color=any(image.ndim == 3 and np.ptp(image, axis=2).any() for image in glimpses),
        refused_below=int(np.clip(np.min(shapes) // 2, 1, 8)),
        min_side=math.ceil(largest_scale * SIDE_PER_SCALE),
        max_area=_MAX_AREA if areas.max() > _MAX_AREA else _LARGEST_TEXTURE,
    )
    return canvas, max(int(areas.clip(max=_MAX_AREA).mean()), canvas.min_side**2)
