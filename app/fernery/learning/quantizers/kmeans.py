"""Lloyd's k-means on the kernel that also encodes, so that every CPU finds the same centres."""

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.vectors.members import nearest

ROUNDS = 15


def cluster(vectors: Array, words: int, rng: np.random.Generator) -> Array:
    """Centres (words, dimensions) for the columns of `vectors`."""

    def at_random(count: int) -> Array:
        return vectors[:, rng.choice(vectors.shape[1], count, replace=count > vectors.shape[1])].T

    centers = at_random(words).astype(np.float32, order="C")
    for remaining in reversed(range(ROUNDS)):
        codes = nearest(vectors, centers)
        sizes = np.bincount(codes, minlength=words)
        used = sizes > 0
        sums = np.stack([np.bincount(codes, values, words) for values in vectors], axis=1)
        centers[used] = sums[used] / sizes[used, None]
        if remaining:
            centers[~used] = at_random(words - used.sum())
    # Sixteenths are exact in binary, and keep the model file short.
    return np.round(centers * 16) / 16 if vectors.dtype == np.uint8 else centers
