"""Forests and vocabularies of local features: the paper's method, and its two baselines."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fernery.engine.cells import Size
from fernery.engine.threads import thread_map
from fernery.engine.vectors.coder import Source
from fernery.engine.vectors.features import OwnFeatures
from fernery.engine.vectors.growing import grow
from fernery.engine.vectors.judges import ImageJudge, PatchJudge
from fernery.engine.vectors.members import VectorTree, Vocabulary
from fernery.engine.vectors.sift import PATCHES, STEP, Sift
from fernery.errors import InvalidInputError, LimitError
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.model_file import MAX_MEMBERS
from fernery.learning.progress import Progress, within
from fernery.learning.quantizers import kmeans
from fernery.learning.quantizers.file import MAX_CENTERS, MAX_LEAVES
from fernery.learning.quantizers.sampling import (
    FEWEST_EACH,
    balanced,
    sample_answers,
    sample_vectors,
)
from fernery.learning.recipe import Recipe

_PART_LEAVES = 5000  # each part reads the images again, so it must have growing enough to do
_SAMPLING_SHARE = 0.25  # of a part's progress
_VECTORS_A_WORD, _FEWEST_VECTORS = 100, 50_000

_Learner = Callable[[int, np.random.Generator], VectorTree | Vocabulary]


def _one_or_many(sizes: Any) -> Any:
    return [sizes] if isinstance(sizes, int | np.integer) else sizes


class QuantizerSpec(Recipe):
    kind: Literal["quantizer"] = "quantizer"
    method: Literal["image", "patch", "kmeans"] = Field(
        "image", description="Trees that rank images or that sort patches; kmeans needs no labels."
    )
    trees: int = Field(10, ge=1, le=1024, description="Trees in each forest, or vocabularies.")
    leaves: int = Field(100, ge=2, le=MAX_CENTERS, description="Codes of each.")
    per_class: bool = Field(True, description="A forest for each class, or one that all share.")
    features: Literal["sift", "own"] | None = Field(
        None, description="own: each array is N x D local features. By default, as the data is."
    )
    patch: Annotated[tuple[int, ...], BeforeValidator(_one_or_many)] = Field(
        PATCHES, description="The sides of SIFT's patches, in pixels."
    )
    step: int = Field(STEP, description="Pixels from one patch to the next.")
    candidates: int = Field(100, ge=1, le=10_000, description="Splits sampled for each new leaf.")
    shortlist: int = Field(
        3, ge=1, description="Candidates that pass the screen, to be tried by the ranker."
    )
    samples: int = Field(
        1_500_000, ge=1000, le=20_000_000, description="About how many local features to use."
    )

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        Sift(self.patch, self.step)
        if self.method != "kmeans" and self.leaves > MAX_LEAVES:
            raise ValueError(f"a tree has {MAX_LEAVES} leaves at most")
        return self

    @property
    def needs_data(self) -> bool:
        return True

    @property
    def needs_labels(self) -> bool:
        return self.method != "kmeans"

    @property
    def reads_pixels(self) -> bool:
        return self.features == "sift"  # left out, it takes what the dataset holds

    @property
    def smallest_image(self) -> Size:
        side = 1 if self.features == "own" else max(self.patch)
        return side, side

    def check(self, examples: Examples | None) -> None:
        super().check(examples)
        if self.method == "image" and examples:
            label, count = Counter(examples.labels).most_common()[-1]
            if count < 2:
                raise InvalidInputError(
                    f"Image-level trees need two images of each class, to train and to validate, "
                    f'but {label!r} has one. Add images, or use "method": "patch".',
                    code="too_few_images",
                )
        if (members := self._members(examples)) > MAX_MEMBERS:
            raise LimitError(
                f"{self.trees} trees for each class make {members:,} members, and the limit is "
                f'{MAX_MEMBERS:,}. Use fewer trees, or "per_class": false.'
            )

    def cost(self, examples: Examples | None) -> float:
        images = min(len(examples or ()), self._most_images(examples))
        reading = (
            self.part_count(examples) * images * (0.001 + 0.03 * len(self.patch) / self.step**2)
        )
        if self.method == "kmeans":
            return reading + self.trees * kmeans.ROUNDS * self._vectors * (self.leaves + 200) * 3e-9
        split = 2e-4 + self.candidates * images * 5e-9
        if self.method == "image":
            ranked = min(self.shortlist, self.candidates)
            targets = 1 if self.per_class or not examples else len(examples.classes)
            split += ranked * targets * (1e-4 + images * self.leaves * 2e-9)
        return reading + self._members(examples) * self.leaves * split

    def rough_bins(self, examples: Examples | None) -> int:
        return self._members(examples) * self.leaves

    def part_count(self, examples: Examples | None) -> int:
        members = self._members(examples)
        return min(-(-members * self.leaves // _PART_LEAVES), members)

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        assert examples is not None
        rng = np.random.default_rng([self.seed, part])
        examples = balanced(examples, self._most_images(examples), rng)
        prepare = self._vocabulary_learner if self.method == "kmeans" else self._tree_learner
        learn = prepare(self._source(examples), examples, rng, within(progress, 0, _SAMPLING_SHARE))
        indices = np.array_split(range(self._members(examples)), self.part_count(examples))[part]
        streams, learning = rng.spawn(len(indices)), within(progress, _SAMPLING_SHARE, 1)

        def member(turn: int) -> VectorTree | Vocabulary:
            learning(turn / len(indices), "growing trees" if self.needs_labels else "clustering")
            return learn(indices[turn], streams[turn])

        return Descriptor(thread_map(member, range(len(indices))))

    def _tree_learner(
        self, source: Source, examples: Examples, rng: np.random.Generator, progress: Progress
    ) -> _Learner:
        answers = sample_answers(source, examples, self.samples, rng, progress)
        sizes = answers.sizes
        classes = examples.class_indices == np.arange(len(examples.classes))[:, None]
        if len(classes) == 2:  # each is the other's rest: rank the rarer
            classes = classes[[classes.sum(axis=1).argmin()]]

        def learn(index: int, rng: np.random.Generator) -> VectorTree:
            targets = classes[[index // self.trees]] if self.per_class else classes
            judge = (
                ImageJudge(targets, sizes, self.leaves, self.shortlist, rng)
                if self.method == "image"
                else PatchJudge(targets, sizes)
            )
            leaves, asked = grow(answers, judge, self.leaves, self.candidates, rng)
            return VectorTree(source, leaves, answers.dimensions[asked], answers.thresholds[asked])

        return learn

    def _vocabulary_learner(
        self, source: Source, examples: Examples, rng: np.random.Generator, progress: Progress
    ) -> _Learner:
        each = -(-self._vectors // len(examples))
        vectors = sample_vectors(source, examples, each, rng, progress)
        return lambda _, rng: Vocabulary(source, kmeans.cluster(vectors, self.leaves, rng))

    def _source(self, examples: Examples) -> Source:
        if self.features == "own" or examples.features:
            return OwnFeatures(examples.read(0, False).shape[1])
        return Sift(self.patch, self.step)

    def _members(self, examples: Examples | None) -> int:
        classes = len(examples.classes) if examples else 0
        return self.trees * (classes if self.needs_labels and self.per_class and classes > 2 else 1)

    def _most_images(self, examples: Examples | None) -> int:
        return max(self.samples // FEWEST_EACH, 2 * len(examples.classes) if examples else 0)

    @property
    def _vectors(self) -> int:
        """How many k-means clusters."""
        return min(self.samples, max(_FEWEST_VECTORS, _VECTORS_A_WORD * self.leaves))
