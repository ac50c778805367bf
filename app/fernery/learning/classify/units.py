"""Which images must be held out together: copies, a group, and the pages of one file."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.images.copies import Copies, joined
from fernery.learning.classify.folds import units_per_class
from fernery.learning.examples import Examples


class Units(NamedTuple):
    """Each array but `proven` has an entry an image, equal for those that belong together."""

    specimens: Array
    """Images of different specimens are independent."""
    proven: Array
    """Whether each class has two specimens, so that it can be tested on one that it has not met."""
    for_tuning: Array
    """The specimens, with that of an unproven class taken apart: tuning needs every class."""
    links: tuple[Array, ...]
    """The sets of copies, the groups and the files that make up the specimens."""

    @classmethod
    def of(cls, examples: Examples, copies: Copies | None) -> Self:
        """Without `copies`, only exact repeats count as such."""
        classes, repeats = examples.class_indices, _firsts(examples.keys)
        lossless, near = copies or (repeats, repeats)
        alone = np.arange(len(examples))
        groups = _firsts(examples.groups) if examples.groups else alone
        pages = _firsts(examples.pages_of) if examples.pages_of else alone
        pages = np.where(_spans_classes(pages, classes), alone, pages)  # a whole set in one array

        def lone(*links: Array) -> Array:
            found: Array = (units_per_class(classes, _join(*links)) < 2)[classes]
            return found

        # Where a whole class and more is one picture, a fixed camera made them alike.
        is_scene = np.isin(near, near[lone(near) & _spans_classes(near, classes)])
        near = np.where(is_scene, lossless, near)
        pages = np.where(lone(near, groups, pages), alone, pages)
        if examples.groups:  # the user may know look-alikes to be different specimens
            named = np.array([group is not None for group in examples.groups])
            near = np.where(lone(near, groups, pages) & ~lone(groups) & named, lossless, near)

        specimens = for_tuning = _join(near, groups, pages)
        for step, finer in enumerate((near, lossless, repeats), start=1):
            for_tuning = np.where(lone(for_tuning), finer + step * len(alone), for_tuning)
        proven = units_per_class(classes, specimens) > 1
        return cls(specimens, proven, _firsts(for_tuning.tolist()), (near, groups, pages))


def _firsts(values: Sequence[Hashable]) -> Array:
    """For each value, the place of the first that equals it. None equals nothing."""
    first: dict[Hashable, int] = {}
    return np.array([i if v is None else first.setdefault(v, i) for i, v in enumerate(values)])


def _join(*links: Array) -> Array:
    sets = alone = np.arange(len(links[0]))
    for link in links:
        _, first, inverse = np.unique(link, return_index=True, return_inverse=True)
        sets = joined(sets, alone, first[inverse])
    return sets


def _spans_classes(sets: Array, classes: Array) -> Array:
    """For each image, whether its set, named by its first image, holds another class too."""
    return np.isin(sets, sets[classes != classes[sets]])
