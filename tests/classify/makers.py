"""Small image sets whose classes differ in one known way."""

import io

import numpy as np
from PIL import Image
from skimage import data

from fernery.images.files import decode
from fernery.samples import sample_files

ROWS, COLUMNS = np.indices((32, 32))


def to_bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def stripes(direction, rng):
    """Upright, lying, and the two diagonals."""
    along = [COLUMNS, ROWS, 0.7 * (ROWS + COLUMNS), 0.7 * (ROWS - COLUMNS)][direction]
    return to_bytes(
        128 + 60 * np.sin(0.8 * along + rng.uniform(0, 7)) + rng.normal(0, 10, ROWS.shape)
    )


def noise(_, rng):
    return to_bytes(rng.normal(128, 30, ROWS.shape))


def drawn(make, classes, each, seed=0):
    """Images and labels, from `make(class, rng)`."""
    rng, labels = np.random.default_rng(seed), np.arange(classes).repeat(each)
    return [make(label, rng) for label in labels], labels


def samples(split):
    """The bundled textures, cut to 64x64."""
    paths = sample_files(split)
    return [decode(p.read_bytes())[:64, :64] for p in paths], [p.parent.name for p in paths]


def crops(each, side=64, seed=0):
    """Crops of brick, grass and gravel. Odd seeds take the lower halves of the pictures."""
    rng, images = np.random.default_rng(seed), []
    for picture in (data.brick(), data.grass(), data.gravel()):
        half = picture[256:] if seed % 2 else picture[:256]
        for top, left in rng.integers((256 - side, 512 - side), size=(each, 2)):
            images.append(half[top : top + side, left : left + side])
    return images, np.repeat(["brick", "grass", "gravel"], each)


def recompressed(image, quality=75):
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(image)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
