"""Even-handed ways to divide images, which keep each unit whole."""

import numpy as np

from fernery.engine.arrays import Array


def units_per_class(classes: Array, units: Array) -> Array:
    span = int(units.max()) + 1
    return np.bincount(np.unique(classes.astype(np.int64) * span + units) // span)


def ranks_in_class(classes: Array, rng: np.random.Generator) -> Array:
    """Each image's place in a random order of its class."""
    order = np.lexsort((rng.random(len(classes)), classes))
    ranks = np.empty(len(classes), np.intp)
    ranks[order] = np.arange(len(classes)) - classes[order].searchsorted(classes[order])
    return ranks


def assign_folds(classes: Array, units: Array, count: int, rng: np.random.Generator) -> Array:
    """Each image's fold. Units are dealt out class by class, so each fold gets its share."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first)), classes[first]))
    folds: Array = (order.argsort() % count)[unit]
    return folds


def balanced_sample(classes: Array, units: Array, size: int, rng: np.random.Generator) -> Array:
    """About `size` images, evenly by class and from as many units as can be.

    Where there are too many classes for two images of each, it holds only some of the classes.
    """
    pairs = np.unique(np.column_stack([classes, units]), axis=0, return_inverse=True)[1]
    order = np.lexsort((rng.random(len(classes)), ranks_in_class(pairs, rng), classes))
    ranks = np.arange(len(classes)) - classes[order].searchsorted(classes[order])
    taken = np.isin(classes[order], rng.permutation(classes.max() + 1)[: size // 2])
    return np.sort(order[taken][ranks[taken].argsort(kind="stable")[:size]])


def batches(classes: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """Sets of about `size` images that cover them all. A rare class lends to every set."""
    count = -(-len(classes) // size)
    if count == 1:
        return [np.arange(len(classes))]
    members = [rng.permutation(np.flatnonzero(classes == c)) for c in np.unique(classes)]
    least = max(2, min(20, size // (4 * len(members))))

    def share(images: Array, batch: int) -> Array:
        length = max(-(-len(images) // count), min(least, len(images)))
        return images.take(batch * length + np.arange(length), mode="wrap")

    return [np.concatenate([share(m, batch) for m in members]) for batch in range(count)]
