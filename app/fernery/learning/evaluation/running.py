"""Running an evaluation, in parts of one descriptor and one repeat that can run anywhere."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError
from fernery.learning.classify.features import Block
from fernery.learning.classify.fitting import examples_of
from fernery.learning.classify.folds import units_of
from fernery.learning.classify.methods import fit_on_part, scores_of
from fernery.learning.classify.tables import Rows, capped_threads, naming, require_room, tabulate
from fernery.learning.descriptor import Descriptor
from fernery.learning.evaluation.protocols import Fold
from fernery.learning.evaluation.results import EvaluationResult, Tally, summarise, title_of
from fernery.learning.evaluation.spec import EvaluationSpec
from fernery.learning.evaluation.splits import Splits
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress, silent, within
from fernery.learning.recipe import Recipe
from fernery.learning.shipped import load
from fernery.learning.training import learn
from fernery.learning.validation import validated

Contender = Descriptor | Recipe
Stored = Mapping[str, Contender]
"""What each name stands for. One that was learned from these images must be given as its spec."""


def evaluate(
    images: Iterable[Any],
    labels: Iterable[Any],
    descriptors: Iterable[str | dict[str, Any]] = ({},),
    *,
    test: tuple[Iterable[Any], Iterable[Any]] | None = None,
    groups: Iterable[Any] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> EvaluationResult:
    """Compare specs, shipped names and model files. `test` is a pair of images and labels.

    The other keywords are `method`, `protocol`, `repeats`, `background`, `seed` and the pooling.
    """
    fields = options | {"descriptors": list(descriptors)}
    spec = validated(EvaluationSpec.model_validate, fields, "invalid_spec")
    held = None if test is None else examples_of(*test, None)
    stored = {name: load(name) for name in spec.names}
    return run(spec, examples_of(images, labels, groups), held, stored, progress)


def run(
    spec: EvaluationSpec,
    examples: Examples,
    test: Examples | None,
    stored: Stored,
    progress: Progress = silent,
) -> EvaluationResult:
    check(spec, examples, test, stored)
    count = part_count(spec)
    steps = [within(progress, part / count, (part + 1) / count) for part in range(count)]
    return summarise(spec, [run_part(spec, examples, test, stored, *p) for p in enumerate(steps)])


def check(spec: EvaluationSpec, examples: Examples, test: Examples | None, stored: Stored) -> None:
    """Refuse what can be refused without reading an image."""
    splits = Splits(spec, examples, test)
    fold = splits.folds(0)[0][0]
    learning = splits.examples.subset(fold.learn)
    for contender in _contenders(spec, stored):
        if examples.features and contender.reads_pixels:
            raise InvalidInputError(
                "A descriptor reads pixels, but the dataset holds local features.", code="no_pixels"
            )
        if isinstance(contender, Recipe):
            contender.check(learning)
        elif not spec.cell:
            pooling = spec.pooling_for(spec.chosen_method, splits.usual_grid)
            require_room(len(fold.train) + len(fold.test), contender.length(pooling))


def cost(spec: EvaluationSpec, examples: Examples, test: Examples | None, stored: Stored) -> float:
    """Rough CPU seconds."""
    splits = Splits(spec, examples, test)
    tasks = [task for fold in splits.folds(0)[0] for task in splits.tasks(fold)]
    learning = sum(c.cost(examples) for c in _contenders(spec, stored) if isinstance(c, Recipe))
    scoring = len(spec.descriptors) * 5e-4 * len(splits.examples)
    lessons = len({task.learn.tobytes() for task in tasks})
    return spec.repeats * (lessons * learning + len(tasks) * scoring)


def part_count(spec: EvaluationSpec) -> int:
    return len(spec.descriptors) * spec.repeats


def run_part(
    spec: EvaluationSpec,
    examples: Examples,
    test: Examples | None,
    stored: Stored,
    part: int,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Parts go by descriptor, then by repeat. The result is plain JSON, for `summarise`."""
    entry, repeat = divmod(part, spec.repeats)
    contender, named = _contenders(spec, stored)[entry], spec.descriptors[entry]
    splits = Splits(spec, examples, test)
    folds, withheld = splits.folds(repeat)
    relearned = isinstance(contender, Recipe) and contender.needs_data

    # Tasks that learn from the same images share a descriptor and its vectors.
    sharing: dict[bytes, list[tuple[int, Fold]]] = {}
    for number, fold in enumerate(folds):
        for task in splits.tasks(fold):
            sharing.setdefault(task.learn.tobytes() if relearned else b"", []).append(
                (number, task)
            )
    trial = _Trial(spec, splits, contender, repeat, len(folds))
    with capped_threads():
        for step, tasks in enumerate(sharing.values()):
            trial.run(tasks, within(progress, step / len(sharing), (step + 1) / len(sharing)))

    made_by = contender.info.get("spec") if isinstance(contender, Descriptor) else None
    return trial.tally.as_part() | {
        "name": named if isinstance(named, str) else title_of(named),
        "spec": contender.model_dump(mode="json") if isinstance(contender, Recipe) else made_by,
        "relearned": relearned,
        "protocol": splits.protocol.model_dump(mode="json"),
        "pooling": trial.pooling.model_dump(mode="json"),
        "aligned": splits.aligned,
        "repeats_withheld": withheld,
    }


def _contenders(spec: EvaluationSpec, stored: Stored) -> list[Contender]:
    return [stored[entry] if isinstance(entry, str) else entry for entry in spec.descriptors]


class _Trial:
    """One descriptor in one repeat."""

    def __init__(
        self, spec: EvaluationSpec, splits: Splits, contender: Contender, repeat: int, folds: int
    ) -> None:
        self._spec, self._examples, self._contender = spec, splits.examples, contender
        self._repeat, self._units = repeat, units_of(splits.examples)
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
        descriptor = learn(self._contender.model_copy(update={"seed": seed}), examples, progress)
        self.tally.learn_seconds.append(time.perf_counter() - started)
        return descriptor

    def _vectors(self, descriptor: Descriptor, images: Array, progress: Progress) -> Array:
        block = Block(descriptor, self.pooling)

        def timed(index: int) -> list[Array]:
            with naming(self._examples, index):
                image = self._examples.read(index, descriptor.color)
                started = time.perf_counter()
                vector = block.vector(image)
            self.tally.encode_seconds.append(time.perf_counter() - started)
            return [vector]

        return tabulate(timed, images, progress=progress)
