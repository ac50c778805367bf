"""Growing a vector tree one leaf at a time. A judge says which of the sampled splits is best."""

from typing import NamedTuple, Protocol

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.vectors.answers import Answers, count_yes

_DRAWS = 8  # rounds of candidates before a tree is taken to have nothing left to split


class Candidates(NamedTuple):
    """Splits that could be made, over the images of the sample."""

    leaves: Array
    yes: Array
    """(candidates, images): the vectors that would move to the new leaf."""
    counts: Array
    """(leaves so far, images): the histograms of the tree as it stands."""


class Judge(Protocol):
    def choose(self, candidates: Candidates) -> int:
        """The index of the best candidate, which is then made."""


def grow(
    answers: Answers, judge: Judge, leaves: int, candidates: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The leaf and the question of each split. Split i moves those who say yes to leaf i + 1."""
    masks = np.zeros((leaves, *answers.present.shape), np.int64)
    counts = np.zeros((leaves, masks.shape[2]), np.float32)
    masks[0], counts[0] = answers.present, answers.sizes
    sizes = counts.sum(axis=1)
    splits = np.zeros((2, leaves - 1), np.int64)
    for new in range(1, leaves):
        for _ in range(_DRAWS):
            parents = np.sort(rng.integers(new, size=candidates))  # so that masks stay cached
            questions = rng.integers(len(answers.bits), size=candidates)
            yes = count_yes(masks, parents, answers.bits, questions)
            moved = yes.sum(axis=1)
            if (useful := np.flatnonzero((moved > 0) & (moved < sizes[parents]))).size:
                break
        else:
            useful = np.arange(1)
        best = useful[judge.choose(Candidates(parents[useful], yes[useful], counts[:new]))]
        parent, question = splits[:, new - 1] = parents[best], questions[best]
        masks[new] = masks[parent] & answers.bits[question]
        counts[new], sizes[new] = yes[best], moved[best]
        masks[parent] ^= masks[new]
        counts[parent] -= counts[new]
        sizes[parent] -= sizes[new]
    return splits[0], splits[1]
