"""The local features that a quantizer learns from.

Memory follows the sample: each image is read, drawn from a tile at a time, and let go. What is
drawn depends on the images' content and the seed, never on their order.
"""

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.engine.vectors.answers import WORD, Answers
from fernery.engine.vectors.coder import Source
from fernery.errors import InvalidInputError
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress, silent

QUESTIONS = 1024  # 8 thresholds for each dimension of SIFT, and as many bytes as the vector
FEWEST_EACH, MOST_EACH = 256, 2048  # vectors an image: fewer make too noisy a histogram
_PILOT_IMAGES, _PILOT_EACH = 64, 64


def balanced(examples: Examples, most: int, rng: np.random.Generator) -> Examples:
    """At most so many images, taken from each class in turn, in an order set by their content."""
    ordered = examples.in_canonical_order()
    sizes = np.bincount(ordered.class_indices)
    turns = np.concatenate([rng.permutation(size) for size in sizes])
    return ordered.subset(np.sort(turns.argsort(kind="stable")[:most]))


def draw(source: Source, examples: Examples, index: int, most: int, seed: int) -> Array:
    """Up to `most` of one image's vectors, as (dimensions, vectors)."""
    image = examples.read(index, False)
    try:
        fields = source.fields(image, "valid")
    except InvalidInputError as error:
        if not examples.names:
            raise
        raise InvalidInputError(f"{examples.names[index]}: {error}", code=error.code) from None
    tiles = [(field, tile) for field in fields for tile in field.tiles()]
    ends = np.cumsum([0, *(np.prod(tile.shape) for _, tile in tiles)])
    chosen = np.random.default_rng(seed).choice(ends[-1], min(most, ends[-1]), replace=False)
    chosen.sort()
    by_tile = np.split(chosen, chosen.searchsorted(ends[1:-1]))
    return np.hstack(
        [
            field.vectors(tile).take(positions - start, axis=1)
            for (field, tile), positions, start in zip(tiles, by_tile, ends[:-1], strict=True)
            if positions.size
        ]
    )


def sample_vectors(
    source: Source, examples: Examples, each: int, rng: np.random.Generator, progress: Progress
) -> Array:
    """Up to `each` vectors of every image, side by side."""
    seeds = rng.integers(2**63, size=len(examples))

    def of_image(index: int) -> Array:
        progress(index / len(examples), "sampling local features")
        return draw(source, examples, index, each, seeds[index])

    return np.hstack(thread_map(of_image, range(len(examples))))


def sample_answers(
    source: Source, examples: Examples, samples: int, rng: np.random.Generator, progress: Progress
) -> Answers:
    """Draw questions from a few images, then put them to about `samples` vectors of all."""
    few = balanced(examples, _PILOT_IMAGES, rng)
    pilot = sample_vectors(source, few, _PILOT_EACH * (_PILOT_IMAGES // len(few)), rng, silent)
    dimensions, thresholds = _questions(pilot, rng)
    affordable = samples * QUESTIONS // len(dimensions) // len(examples)
    each = min(WORD * max(1, round(affordable / WORD)), MOST_EACH)
    answers = Answers.blank(dimensions, thresholds, len(examples), each)
    seeds = rng.integers(2**63, size=len(examples))

    def record(index: int) -> None:
        progress(index / len(examples), "sampling local features")
        answers.record(index, draw(source, examples, index, each, seeds[index]))

    thread_map(record, range(len(examples)))
    return answers.trimmed()


def _questions(pilot: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Thresholds are values that occur, above their dimension's least, so each can split."""
    pilot = np.sort(pilot, axis=1)
    lowest = (pilot == pilot[:, :1]).sum(axis=1)
    varied = np.flatnonzero(lowest < pilot.shape[1])
    dimensions = np.resize(varied, max(QUESTIONS, len(varied)))  # all 0 if nothing varies
    last = pilot.shape[1] - 1
    ranks = rng.integers(np.minimum(lowest[dimensions], last), last, endpoint=True)
    return dimensions, pilot[dimensions, ranks]
