"""Compiling the common kernels, or loading them from the cache, before anyone waits for them."""

import numpy as np

from fernery.learning.training import train

_IMAGE = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)


def warm_encoding() -> None:
    tree = train(objective="random")
    for descriptor in (tree, train(objective="random", depth=10), train(kind="lbp", mapping="u2")):
        descriptor.codes(_IMAGE)
        descriptor.histogram(_IMAGE)


def warm_training() -> None:
    train([_IMAGE], patches=100)
    train([_IMAGE], patches=100, thresholds=True, scales=[2])
