"""Small pictures for people: what an image looks like, and what a code looks like."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from fernery.engine.arrays import Array
from fernery.engine.cells import Axis
from fernery.errors import InvalidInputError, NotFoundError
from fernery.learning.descriptor import Descriptor

_PATCHES_AN_IMAGE = 64
_LARGEST_TILE = 32


def thumbnail(image: Array, size: int) -> Array:
    """In 8 bits, and at most `size` pixels a side."""
    step = max(1, max(image.shape[:2]) // (2 * size))
    image = image[::step, ::step]
    picture = Image.fromarray(image if image.dtype == np.uint8 else _stretched(image))
    picture.thumbnail((size, size))
    return np.asarray(picture)


def typical_patches(
    descriptor: Descriptor, member: int, code: int, images: Iterable[Array], count: int
) -> list[Array]:
    """The mean patch of a code, then the `count` patches most like that mean."""
    if member >= len(descriptor.members):
        raise InvalidInputError(f"There is no member {member}.", code="unknown_member")
    if not descriptor.reads_pixels:
        raise InvalidInputError("This descriptor reads your own features, and has no patches.")
    alone = descriptor.select([member])
    found = [patch for image in images for patch in _patches_of(alone, code, image)]
    if not found:
        raise NotFoundError(f"Code {code} is not found in these images.", code="unused_code")
    tiles = np.stack([_stretched(patch) for patch in found])
    mean = tiles.mean(axis=0)
    distances = np.square(tiles - mean).sum(axis=(1, 2, 3))
    return [_stretched(mean), *tiles[distances.argsort(kind="stable")[:count]]]


def _patches_of(descriptor: Descriptor, code: int, image: Array) -> list[Array]:
    """Some of the patches with this code, from all over the image, each HxWx3."""
    try:
        _, (codes, lattice) = next(iter(descriptor.code_maps(image)))
    except InvalidInputError as failure:
        if failure.code == "image_too_small":
            return []
        raise
    places = np.argwhere(codes == code)
    places = places[:: max(1, len(places) // _PATCHES_AN_IMAGE)]
    pixels = np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3))
    height, width = image.shape[:2]
    return [
        pixels[_window(lattice.rows, row, height), _window(lattice.columns, column, width)]
        for row, column in places
    ]


def _window(axis: Axis, position: int, pixels: int) -> slice:
    side = axis.pixels_for(1)
    start = round(axis.first + position * axis.step - (side - 1) / 2)
    start = min(max(start, 0), pixels - side)
    return slice(start, start + side, -(-side // _LARGEST_TILE))


def _stretched(pixels: Array) -> Array:
    """From black at the lowest value to white at the highest; flat is mid-grey."""
    values = pixels / 2.0  # so that no difference overflows
    low, high = values.min(), values.max()
    unit = (values - low) / (high - low) if high > low else np.full(values.shape, 0.5)
    levels: Array = np.rint(unit * 255).astype(np.uint8)
    return levels
