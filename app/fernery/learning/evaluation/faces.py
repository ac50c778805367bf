"""Fitting faces to one 64x64 frame by their eyes."""

import math
from dataclasses import replace

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.planes import to_planes
from fernery.engine.resample import resample
from fernery.engine.warp import warp
from fernery.errors import InvalidInputError
from fernery.images.raster import Raster
from fernery.learning.examples import Examples, Eyes

SIDE = 64
EYE_ROW, EYE_COLUMNS = 22, (18, 45)


def align_face(image: Array, eyes: Eyes) -> Array:
    """Turn, scale and shift the image so that its eyes land on `EYE_ROW` and `EYE_COLUMNS`."""
    left, right = np.array([eyes[1::-1], eyes[:1:-1]], float)
    if not 1 <= math.dist(left, right) <= math.hypot(*image.shape[:2]):
        raise InvalidInputError(f"The eyes at {eyes} do not fit the image.", code="invalid_eyes")
    apart = EYE_COLUMNS[1] - EYE_COLUMNS[0]
    if (shrink := math.dist(left, right) / apart) > 1.2:  # interpolating alone would alias
        planes = resample(to_planes(image, image.ndim == 3), shrink)
        zoom = np.divide(planes.shape[1:], image.shape[:2])
        left, right = (left + 0.5) * zoom - 0.5, (right + 0.5) * zoom - 0.5
        image = planes.transpose(1, 2, 0) if image.ndim == 3 else planes[0]
    down, across = (right - left) / apart
    matrix = np.array([[across, down], [-down, across]])
    return warp(image, matrix, left - matrix @ (EYE_ROW, EYE_COLUMNS[0]), (SIDE, SIDE))


def with_aligned_faces(examples: Examples) -> Examples:
    eyes = [pair for pair in examples.eyes or () if pair is not None]
    if len(eyes) < len(examples):
        raise InvalidInputError(
            f"Aligning needs eye coordinates for every image, and {len(examples) - len(eyes):,} "
            "have none. Give them in the label file.",
            code="invalid_eyes",
        )

    def aligned(index: int, color: bool) -> Raster:
        raster = examples.load(index, color)
        return Raster(align_face(raster.pixels, eyes[index]), raster.levels)

    return replace(
        examples,
        load=aligned,
        known_signatures=None,
        known_keys=examples.keys,
        shapes=None,
        stack=None,
    )
