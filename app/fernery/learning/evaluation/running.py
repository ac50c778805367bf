"""Running an evaluation, in parts of one descriptor and one repeat that can run anywhere."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError, LimitError, naming
from fernery.images.raster import ReadOptions
from fernery.learning.classify.estimate import Worth
from fernery.learning.classify.features import Block
from fernery.learning.classify.methods import fit_on_part, scores_of
from fernery.learning.classify.tables import Rows, capped_threads, require_room, tabulate
from fernery.learning.descriptor import Descriptor
from fernery.learning.evaluation.protocols import Fold
from fernery.learning.evaluation.results import EvaluationResult, Tally, summarise, title_of
from fernery.learning.evaluation.spec import EvaluationSpec
from fernery.learning.evaluation.splits import Splits
from fernery.learning.examples import Examples, name_of
from fernery.learning.labels import Labels
from fernery.learning.progress import Progress, silent, within
from fernery.learning.recipe import Recipe
from fernery.learning.shipped import load
from fernery.learning.training import has_seen, learn, relearning_spec
from fernery.learning.validation import validated

Contender = Descriptor | Recipe
Stored = Mapping[str, Contender]
"""What each name stands for."""

MAX_CONFUSION_COUNTS = 1 << 23

_SECONDS_AN_IMAGE, _SECONDS_A_PIXEL = 5e-4, 5e-9
_SECONDS_A_DISTANCE, _SECONDS_A_PRODUCT = 2e-10, 2e-11  # for each value of a vector


def evaluate(
    images: Iterable[Any],
    labels: Iterable[Any],
    descriptors: Iterable[str | PathLike[str] | dict[str, Any]] = ({},),
    *,
    test: tuple[Iterable[Any], Iterable[Any]] | None = None,
    groups: Iterable[Any] | None = None,
    levels: Any = None,
    bands: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> EvaluationResult:
    """Compare specs, shipped names and model files. `test` is a pair of images and labels.

    The other keywords are `method`, `protocol`, `repeats`, `background`, `seed` and the pooling.
    """
    entries = [fspath(entry) if isinstance(entry, PathLike) else entry for entry in descriptors]
    fields = options | {"descriptors": entries}
    if fields.get("background") is not None:
        fields["background"] = str(fields["background"])
    spec = validated(EvaluationSpec.model_validate, fields, "invalid_spec")
    reading, originals = ReadOptions.of(levels, bands), {}

    def examples_of(images: Iterable[Any], labels: Iterable[Any], groups: Any = None) -> Examples:
        given = Labels.of(labels)
        originals.update(given.originals)
        return Examples.from_arrays(images, given.texts, groups, options=reading).named()

    held = None if test is None else examples_of(*test)
    stored = {name: load(name) for name in spec.names}
    result = Comparison(spec, examples_of(images, labels, groups), held, stored).run(progress)
    return result.relabelled(originals)


class Comparison:
    """Parts go by descriptor, then by repeat."""

    def __init__(
        self, spec: EvaluationSpec, examples: Examples, test: Examples | None, stored: Stored
    ) -> None:
        self._spec, self._given, self._stored = spec, (examples, test), stored
        self.part_count = len(spec.descriptors) * spec.repeats

    def run(self, progress: Progress = silent) -> EvaluationResult:
        self.check()
        count = self.part_count
        steps = [within(progress, part / count, (part + 1) / count) for part in range(count)]
        return summarise(self._spec, [self.run_part(*step) for step in enumerate(steps)])

    def check(self) -> None:
        """Refuse what can be refused without reading an image."""
        splits, (fold, *_) = self._outline
        classes, descriptors = len(splits.examples.classes), len(self._spec.descriptors)
        if (counts := descriptors * classes**2) > MAX_CONFUSION_COUNTS:
            raise LimitError(
                f"{descriptors} confusion matrices of {classes:,} classes hold {counts:,} counts, "
                f"and the limit is {MAX_CONFUSION_COUNTS:,}. Evaluate fewer descriptors at a time."
            )
        learning = splits.examples.subset(fold.learn)
        for entry in self._spec.descriptors:
            contender = self._contender(entry, splits, or_copies=False)
            if splits.examples.features and contender.reads_pixels:
                raise InvalidInputError(
                    "A descriptor reads pixels, but the dataset holds local features.",
                    code="no_pixels",
                )
            if isinstance(contender, Recipe):
                contender.check(learning)
            elif not self._spec.cell:
                require_room(len(fold.train) + len(fold.test), self._length(contender, splits))

    def cost(self) -> float:
        """Rough CPU seconds."""
        (splits, folds), method = self._outline, self._spec.chosen_method
        examples = splits.examples
        tasks = [task for fold in folds for task in splits.tasks(fold)]
        lessons = len({task.learn.tobytes() for task in tasks})
        pixels = sum(math.prod(shape[:2]) for shape in examples.shapes or ())
        encoding = len(examples) * _SECONDS_AN_IMAGE + pixels * _SECONDS_A_PIXEL
        if method.startswith("nn"):  # every test image meets every training image
            fitting = sum(len(t.train) * len(t.test) for t in tasks) * _SECONDS_A_DISTANCE
        else:
            fitting = (
                sum(len(t.train) * min(len(t.train), 6000) for t in tasks) * _SECONDS_A_PRODUCT
            )
        total = 0.0
        for entry in self._spec.descriptors:
            contender = self._contender(entry, splits, or_copies=False)
            learned = isinstance(contender, Recipe)
            learning = contender.cost(examples) if isinstance(contender, Recipe) else 0
            total += (lessons if learned else 1) * (learning + encoding)
            total += fitting * self._length(contender, splits)
        return self._spec.repeats * total

    def run_part(self, part: int, progress: Progress = silent) -> dict[str, Any]:
        """The result is plain JSON, for `summarise`."""
        spec, splits = self._spec, self._splits
        entry, repeat = divmod(part, spec.repeats)
        named = spec.descriptors[entry]
        contender = self._contender(named, splits, or_copies=True)
        folds, withheld = splits.folds(repeat)
        relearned = isinstance(contender, Recipe) and contender.needs_data

        # Tasks that learn from the same images share a descriptor and its vectors.
        sharing: dict[bytes, list[tuple[int, Fold]]] = {}
        for number, fold in enumerate(folds):
            for task in splits.tasks(fold):
                key = task.learn.tobytes() if relearned else b""
                sharing.setdefault(key, []).append((number, task))
        trial = _Trial(spec, splits, contender, repeat, len(folds))
        with capped_threads():
            for step, tasks in enumerate(sharing.values()):
                trial.run(tasks, within(progress, step / len(sharing), (step + 1) / len(sharing)))

        made_by = contender.info.get("spec") if isinstance(contender, Descriptor) else None
        tested = np.unique(np.concatenate([fold.test for fold in folds]))
        classes, count = splits.examples.class_indices[tested], len(splits.examples.classes)
        return trial.tally.as_part() | {
            "name": named if isinstance(named, str) else title_of(named),
            "spec": contender.model_dump(mode="json") if isinstance(contender, Recipe) else made_by,
            "relearned": relearned,
            "protocol": splits.protocol.model_dump(mode="json"),
            "pooling": trial.pooling.model_dump(mode="json"),
            "aligned": splits.aligned,
            "repeats_withheld": withheld,
            "worth": Worth.of(classes, splits.units.specimens[tested], count),
        }

    @cached_property
    def _splits(self) -> Splits:
        return Splits(self._spec, *self._given)

    @cached_property
    def _outline(self) -> tuple[Splits, list[Fold]]:
        splits = Splits(self._spec, *self._given, reading=False)
        return splits, splits.folds(0)[0]

    def _contender(self, entry: str | Recipe, splits: Splits, or_copies: bool) -> Contender:
        """One that has seen these images would flatter itself, so it is learned again."""
        descriptor = self._stored[entry] if isinstance(entry, str) else entry
        if isinstance(descriptor, Recipe):
            return descriptor
        parts = [splits.unaligned, *filter(None, self._given)]  # a fingerprint is of one of these
        if not any(has_seen(descriptor, part, or_copies and part is parts[0]) for part in parts):
            return descriptor
        if (recipe := relearning_spec(descriptor)) is None:
            raise InvalidInputError(
                f"{entry!r} has learned from these images, and does not say how to learn it again "
                "without them. Evaluate it on other images.",
                code="protocol_unfit",
            )
        return recipe

    def _length(self, contender: Contender, splits: Splits) -> int:
        pooling = self._spec.pooling_for(self._spec.chosen_method, splits.usual_grid)
        height, width = (splits.examples.shapes or [(1, 1)])[0][:2]
        bins = (
            contender.rough_bins(splits.examples)
            if isinstance(contender, Recipe)
            else contender.bins
        )
        return bins * sum(rows * columns for rows, columns in pooling.grids((height, width)))


class _Trial:
    """One descriptor in one repeat."""

    def __init__(
        self, spec: EvaluationSpec, splits: Splits, contender: Contender, repeat: int, folds: int
    ) -> None:
        self._spec, self._examples, self._contender = spec, splits.examples, contender
        self._repeat, self._units = repeat, splits.units.for_tuning
        if isinstance(contender, Recipe) and contender.has_thresholds:
            # One scale for every fold, so that none refuses the images of another.
            self._examples = replace(self._examples, known_levels=splits.examples.levels)
        grid = splits.usual_grid if contender.reads_pixels else (1, 1)
        self.pooling = spec.pooling_for(spec.chosen_method, grid)
        self.tally = Tally(splits.examples.classes, folds, spec.background)

    def run(self, tasks: list[tuple[int, Fold]], progress: Progress) -> None:
        method, classes = self._spec.chosen_method, self._examples.class_indices
        descriptor = self._descriptor(tasks[0][1].learn, within(progress, 0, 0.4))
        used = np.unique(np.concatenate([np.append(task.train, task.test) for _, task in tasks]))
        vectors = self._vectors(descriptor, used, within(progress, 0.4, 0.8))
        rows, self.tally.length = Rows(vectors, classes[used], self._units[used]), vectors.shape[1]
        for step, (number, task) in enumerate(tasks):
            progress(0.8 + 0.2 * step / len(tasks), "classifying")
            head, present = fit_on_part(method, rows, used.searchsorted(task.train))
            scores = scores_of(head, vectors[used.searchsorted(task.test)])
            self.tally.add(number, classes[task.test], present, scores, comparable=method == "svm")

    def _descriptor(self, images: Array, progress: Progress) -> Descriptor:
        if isinstance(self._contender, Descriptor):
            return self._contender
        seed = (self._contender.seed + self._repeat) % 2**63
        examples = self._examples.subset(images) if self._contender.needs_data else None
        started = time.perf_counter()
        recipe = self._contender.model_copy(update={"seed": seed})
        descriptor = learn(recipe, examples, progress, to_keep=False)
        self.tally.learn_seconds.append(time.perf_counter() - started)
        return descriptor

    def _vectors(self, descriptor: Descriptor, images: Array, progress: Progress) -> Array:
        block = Block(descriptor, self.pooling)

        def timed(index: int) -> list[Array]:
            with naming(name_of(self._examples.names, index)):
                image = self._examples.load(index, descriptor.color)
                started = time.perf_counter()
                vector = block.vector(image)
            self.tally.encode_seconds.append(time.perf_counter() - started)
            return [vector]

        return tabulate(timed, images, progress=progress)
