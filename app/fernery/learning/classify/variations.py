"""Training copies: the same subject as it might have been photographed another time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.warp import warp

_LEVELS = np.arange(256)


class Variation(NamedTuple):
    """How far a copy may differ, in either direction."""

    name: str
    degrees: float = 0
    zoom: float = 0
    """In octaves, as are stretch and light."""
    stretch: float = 0
    shift: float = 0
    """In shares of the image's size."""
    light: float = 0

    def copies(
        self, image: Array, count: int, min_side: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Each amount is spread evenly over the copies, so that a few cover its range."""
        strata = rng.permuted(np.tile(np.arange(count), (8, 1)), axis=1)
        for amounts in ((strata + rng.random((8, 1))) / max(count, 1) * 2 - 1).T:
            yield self._relit(self._moved(image, amounts[:6], min_side), *amounts[6:])

    def _moved(self, image: Array, amounts: Array, min_side: int) -> Array:
        if not (self.degrees or self.zoom):
            return image
        turn, zoom, stretch, axis = amounts[:4] * (self.degrees, self.zoom, self.stretch, 90)
        slant = _turn(axis) @ np.diag([2**stretch, 2**-stretch]) @ _turn(-axis)
        matrix = slant @ _turn(turn) / 2**zoom
        size = np.array(image.shape[:2])
        # A shifted copy keeps its frame. One of a texture shrinks, to hold no invented border.
        trim = 0 if self.shift else np.rint(size * (1 - min(2**zoom, 1)) / 2).astype(int)
        height, width = np.maximum(size - 2 * trim, min_side).tolist()
        centre = (size - 1) / 2 + amounts[4:] * self.shift * size
        origin = centre - matrix @ ((height - 1) / 2, (width - 1) / 2)
        return warp(image, matrix, origin, (height, width))

    def _relit(self, image: Array, gain: float, gamma: float) -> Array:
        mean = max(float(image[::4, ::4].mean()), 1.0)
        curve = (_LEVELS / mean) ** (2 ** (0.7 * gamma * self.light))
        levels = np.rint(curve * mean * 2 ** (gain * self.light)).clip(0, 255)
        relit: Array = levels.astype(np.uint8).take(image)
        return relit


def _turn(degrees: float) -> Array:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


NONE = Variation("none")
LIGHT = Variation("light", light=0.35)
DISTANCE = Variation("distance and light", zoom=0.8, light=0.35)
VIEWPOINT = Variation("viewpoint and light", degrees=45, zoom=0.8, stretch=0.3, light=0.35)
FRAMING = Variation("framing and light", degrees=10, zoom=0.2, shift=0.06, light=0.35)
