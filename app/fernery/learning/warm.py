"""Compiling the common kernels, or loading them from the cache, before anyone waits for them."""

import numpy as np

from fernery.learning.shipped import load, shipped_names
from fernery.learning.training import train

_COLOUR = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
_DEEP = _COLOUR.astype(np.uint16) * 251


def warm_encoding() -> None:
    """Every shipped descriptor on 8-bit images, and the usual trees on deeper ones."""
    usual = [(name, _COLOUR) for name in shipped_names()]
    usual += [(name, _DEEP) for name in ("natural-7x7-d8", "natural-7x7-d10", "lbp-8-2")]
    usual += [("natural-7x7-d8", _DEEP[..., 0].astype(np.float32))]
    for name, image in usual:
        load(name).codes(image)
        load(name).histogram(image)


def warm_training() -> None:
    train([_COLOUR], patches=100)
    train([_COLOUR], patches=100, thresholds=True, scales=[2])
